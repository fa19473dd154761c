"""The regressions of targets on a driven reservoir's features: one, or one for each part."""

import abc
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from .._backend import devices, rollouts
from .._backend.tracing import pick
from ..readouts import SOLVERS, Design, Linear, Ridge, Tiled, accumulate, solve
from ..reservoirs import Reservoir
from ..reservoirs.base import Resets, group_features, join_groups, roll


class Rows(NamedTuple):
    """Each scaled input, and the target for the state that it leads to.

    Attributes:
        ends: Whether another series begins after this row.
        fitted: Whether to fit it: one column for all targets, or one for each.
    """

    inputs: Float[Array, "time inputs"]
    targets: Float[Array, "time outputs"]
    ends: Bool[Array, " time"]
    fitted: Bool[Array, "time masks"]


class Progress(NamedTuple):
    """How far a fit has come: the summary of its rows, and the reservoir's state after them.

    Where there are several regressions, they are stacked.
    """

    summary: Ridge
    state: Array


class Solution(NamedTuple):
    """A readout and its residual for each ridge, and the reservoir's state after the last row."""

    readouts: Any
    residuals: Float[Array, "ridges outputs"]
    state: Float[Array, " size"]


class Driven(Design):
    """One row for each time; or with `tiles`, one for each time and group of sites."""

    reservoir: Reservoir
    chunks: Rows
    counts: Int[Array, " chunks"]
    start: Float[Array, " size"]
    tiles: int = eqx.field(static=True, default=1)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of features and targets in a row."""
        width = jax.eval_shape(self._features, self.start).size
        return width // self.tiles, self.chunks.targets.shape[-1] // self.tiles

    def _features(self, state: Array) -> Array:
        if self.tiles > 1:
            return group_features(self.reservoir, state)
        return self.reservoir.features(state)

    def rows(self, state: Array, chunk: Rows, count: Array) -> tuple[Array, Array, Array]:
        width, outputs = self.shape
        weights = chunk.fitted[:, 0].astype(chunk.targets.dtype)
        last, rows = roll(
            self.reservoir,
            state,
            chunk.inputs,
            Resets(chunk.ends, self.reservoir.initial_state()),
            keep=lambda state, weight: weight * self._features(state),
            extras=weights,
            count=count,
            spare=outputs + 1 if self.tiles == 1 else 0,
        )
        tails = jnp.pad(chunk.targets.reshape(-1, outputs), ((0, 0), (0, 1)), constant_values=1)
        tails *= jnp.repeat(weights, self.tiles)[:, None]
        if self.tiles > 1:
            rows = jnp.concatenate([rows.reshape(-1, width), tails], axis=1)
            return last, rows, count * self.tiles
        return last, rows.at[:, width:].set(tails), count


class Method(eqx.Module):
    """How each regression is carried out.

    Attributes:
        length: The rows that are not padding.
        chunk: The rows to hold at once; by default as suits the device.
        padded: Whether there may be much padding, so that equal chunks would gain nothing.
    """

    length: Int[Array, ""]
    solver: str = eqx.field(static=True)
    chunk: int | None = eqx.field(static=True)
    intercept: bool = eqx.field(static=True)
    padded: bool = eqx.field(static=True)

    def design(
        self, reservoir: Reservoir, rows: Rows, earlier: Progress | None = None, tiles: int = 1
    ) -> Driven:
        """The rows in chunks, going on from any `earlier` ones."""
        size, width = len(rows.inputs), reservoir.width // tiles
        if self.padded and devices.on_cpu():
            held = devices.most_rows(width, self.solver)
        else:
            held = devices.chunk_rows(size * tiles, width, self.solver)
        chunk = min(self.chunk or -(-held // tiles), size)
        chunks, counts = rollouts.in_chunks(rows, self.length, chunk)
        start = reservoir.initial_state() if earlier is None else earlier.state
        return Driven(reservoir=reservoir, chunks=chunks, counts=counts, start=start, tiles=tiles)

    def absorb(self, design: Driven, earlier: Progress | None) -> Progress:
        """The progress after this design's rows."""
        if earlier is not None:
            return Progress(*accumulate(design, earlier.summary))
        blank = SOLVERS[self.solver].init(*design.shape, design.start.dtype, self.intercept)
        return Progress(*accumulate(design, blank))

    def solve(self, design: Driven, earlier: Progress | None, ridges: Array) -> Solution:
        """One rollout and one factorisation serve all the ridges."""
        summary, last = self.absorb(design, earlier)
        solved = devices.map_over(lambda ridge: solve(design, summary, last, ridge), ridges)
        readouts, states, residuals = solved
        return Solution(readouts, residuals, states[0])


class Regressions(eqx.Module):
    """The independent regressions into which a fit falls."""

    method: Method
    reservoir: Reservoir
    rows: Rows

    @abc.abstractmethod
    def absorb(self, earlier: Progress | None) -> Progress:
        """The progress after these rows, for more to follow."""

    @abc.abstractmethod
    def solve(self, earlier: Progress | None, ridges: Float[Array, " ridges"]) -> Solution:
        """The readouts, after these last rows. They have derivatives if none came `earlier`."""


class Joint(Regressions):
    """One regression of all the targets on all the features."""

    def absorb(self, earlier: Progress | None) -> Progress:
        return self.method.absorb(self.method.design(self.reservoir, self.rows, earlier), earlier)

    def solve(self, earlier: Progress | None, ridges: Float[Array, " ridges"]) -> Solution:
        design = self.method.design(self.reservoir, self.rows, earlier)
        return self.method.solve(design, earlier, ridges)


class SharedByGroups(Regressions):
    """One regression, to which each group of sites adds its own rows."""

    groups: int = eqx.field(static=True)

    def absorb(self, earlier: Progress | None) -> Progress:
        return self.method.absorb(self._design(earlier), earlier)

    def solve(self, earlier: Progress | None, ridges: Float[Array, " ridges"]) -> Solution:
        readouts, residuals, state = self.method.solve(self._design(earlier), earlier, ridges)
        return Solution(Tiled(readouts, self.groups), jnp.tile(residuals, (1, self.groups)), state)

    def _design(self, earlier: Progress | None) -> Driven:
        return self.method.design(self.reservoir, self.rows, earlier, self.groups)


class ByGroup(Regressions):
    """A regression for each group of sites, one after another, so that the cost is linear."""

    windows: Float[Array, "groups time window"]

    def absorb(self, earlier: Progress | None) -> Progress:
        return self._each(self.method.absorb, earlier)

    def solve(self, earlier: Progress | None, ridges: Float[Array, " ridges"]) -> Solution:
        readouts, residuals, states = self._each(
            functools.partial(self.method.solve, ridges=ridges), earlier
        )
        by_ridge = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), readouts)
        return Solution(
            Tiled(by_ridge, len(self.windows)),
            jnp.concatenate(residuals, axis=-1),
            join_groups(self.reservoir, states),
        )

    def _each(self, function: Callable[[Driven, Any], Any], earlier: Progress | None) -> Any:
        def one(item: tuple[Array, Array, Array, Progress | None]) -> Any:
            index, inputs, targets, earlier = item
            rows = self.rows._replace(inputs=inputs, targets=targets)
            return function(
                self.method.design(self.reservoir.group_reservoir(index), rows, earlier), earlier
            )

        groups, length, _ = self.windows.shape
        targets = self.rows.targets.reshape(length, groups, -1).swapaxes(0, 1)
        return lax.map(one, (jnp.arange(groups), self.windows, targets, earlier))


class ByTarget(Regressions):
    """A regression for each target, since they are missing at different times."""

    def absorb(self, earlier: Progress | None) -> Progress:
        return self._each(Joint.absorb, earlier, lambda progress, _: progress)

    def solve(self, earlier: Progress | None, ridges: Float[Array, " ridges"]) -> Solution:
        def own_part(solution: Solution, target: Array) -> tuple:
            readouts, residuals, state = solution
            own = (x[:, target] for x in (readouts.weights, readouts.level, residuals))
            return *own, readouts.center, state

        parts = self._each(lambda joint, earlier: joint.solve(earlier, ridges), earlier, own_part)
        weights, levels, residuals, centers = (part.swapaxes(0, 1) for part in parts[:-1])
        # Each was fitted about the mean of its own rows, and a readout has one centre.
        levels += jnp.sum(weights * (centers[:, :1] - centers), axis=-1)
        return Solution(jax.vmap(Linear)(weights, centers[:, 0], levels), residuals, parts[-1][0])

    def _each(self, function: Callable, earlier: Progress | None, keep: Callable) -> Any:
        def joint(mask: Array) -> Joint:
            return Joint(self.method, self.reservoir, self.rows._replace(fitted=mask[:, None]))

        masks = self.rows.fitted.T
        if earlier is None:
            return for_each_mask(lambda mask: function(joint(mask), None), masks, keep)
        if earlier.state.ndim == 1:  # until now the targets were missing together
            earlier = jax.tree.map(lambda leaf: jnp.stack([leaf] * len(masks)), earlier)

        def one(target: Array) -> Any:
            return keep(function(joint(masks[target]), pick(earlier, target)), target)

        return lax.map(one, jnp.arange(len(masks)))


def for_each_mask(
    function: Callable[[Array], Any],
    masks: Bool[Array, "targets time"],
    keep: Callable[[Any, Array], Any],
) -> Any:
    """The stack of `keep(function(mask), target)`. Neighbours with the same mask share a call.

    So targets that turn out to be missing together, as traced ones may, cost only one fit.
    """

    def advance(loop: tuple[Array, Any], target: Array) -> tuple[tuple[Array, Any], Any]:
        (before, result), mask = loop, masks[target]
        same = (target > 0) & (mask == before).all()
        result = lax.cond(same, lambda: result, lambda: function(mask))
        return (mask, result), keep(result, target)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, masks[0]))
    return lax.scan(advance, (masks[0], blank), jnp.arange(len(masks)))[1]


def regressions(method: Method, reservoir: Reservoir, rows: Rows, of_sites: bool) -> Regressions:
    """Those that suit the reservoir and the rows.

    Args:
        of_sites: Whether the targets are the input's own channels, so that each group of a local
            reservoir has its own.
    """
    sites = reservoir.site_layout if of_sites else None
    if sites is not None and sites.shared:
        return SharedByGroups(method, reservoir, rows, sites.groups)
    if sites is not None:
        return ByGroup(method, reservoir, rows, jax.vmap(sites.windows, out_axes=1)(rows.inputs))
    if rows.fitted.shape[1] > 1:
        return ByTarget(method, reservoir, rows)
    return Joint(method, reservoir, rows)
