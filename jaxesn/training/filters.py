"""Models from an input series to another series: observers, filters, identified systems."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from .. import devices, linalg
from ..checks import DataError, NumericalError, has_nonfinite, is_concrete, require_shape
from ..readouts import Linear, regress
from ..reservoirs import Reservoir
from ..reservoirs.base import Resets, roll
from ..series import (
    as_series_list,
    bridge,
    bridged,
    center_and_spread,
    is_several,
    may_have_gaps,
    padded_length,
    unpadded,
)
from .design import Driven, Rows, in_chunks
from .forecaster import Fitting, Scaling
from .samples import Samples, join, prepare


class Filter(eqx.Module):
    """A reservoir whose readout gives targets other than its inputs. `predict` runs it.

    `fit` and `autofit` make one when they are given `targets`. Its state is the reservoir's.
    """

    reservoir: Reservoir
    readout: Linear
    scaling: Scaling
    target_scaling: Scaling
    fitting: Fitting | None = None

    def __check_init__(self) -> None:
        require_shape(self.readout.weights, "The readout", (self.outputs, self.reservoir.width))
        require_shape(self.scaling.center, "The scaling", (self.reservoir.inputs,))

    @property
    def outputs(self) -> int:
        return self.target_scaling.center.shape[-1]

    @property
    def dimension(self) -> int:
        return self.reservoir.size


class Pairs(eqx.Module):
    """Inputs lined up against scaled targets. `known` marks the targets to fit.

    `alike` promises that those are at the same times in every channel.
    """

    samples: Samples
    targets: Float[Array, "time outputs"]
    known: Bool[Array, "time outputs"]
    scaling: Scaling
    alike: bool = eqx.field(static=True)

    @classmethod
    def of(
        cls, inputs: list[Any], targets: list[Any], washout: int, standardize: bool = True
    ) -> "Pairs":
        """From checked series, of which those that are concrete are padded to a round length."""
        values, position = join(inputs, washout, ahead=0)
        wanted = (np if is_concrete(targets) else jnp).concatenate(targets)
        xp = np if (concrete := is_concrete(values, wanted)) else jnp
        count = xp.int32(xp.isnan(values).sum() + xp.isnan(wanted).sum())
        if concrete:
            front = (padded_length(len(values)) - len(values), 0)
            alike = bool(np.all((missing := np.isnan(wanted)) == missing[:, :1]))
            values, wanted = (
                np.pad(x, (front, (0, 0)), constant_values=np.nan) for x in (values, wanted)
            )
            position = np.pad(position, front)
        else:
            alike = wanted.shape[1] == 1 or not may_have_gaps(wanted)
        gaps = any(map(may_have_gaps, inputs))
        pairs = _pairs(values, wanted, position, np.int32(washout), standardize, alike, gaps)
        if is_concrete(pairs) and not (enough := np.asarray(pairs.known).any(axis=0)).all():
            raise DataError(
                f"Target {enough.argmin()} has no value after the washout where the inputs are "
                "known too, so there is nothing to fit."
            )
        return eqx.tree_at(
            lambda p: p.samples.gaps, pairs, np.asarray(count) if concrete else count
        )

    def rows(self, weight: Bool[Array, " time"]) -> Rows:
        samples = self.samples
        return Rows(samples.inputs, self.targets, samples.ends, weight.astype(self.targets.dtype))

    def by_channel(self, function: Callable[[Array], tuple[Any, Any]]) -> tuple[Any, Any]:
        """`function(mask)` gives a tree with a row for each target, and one that masks leave alone.

        Each target's row comes from its own mask. Neighbours with the same mask share a call.
        """
        if self.alike:
            return function(self.known[:, 0])

        def advance(loop: tuple, item: tuple[Array, Array]) -> tuple[tuple, Any]:
            (before, result), (k, mask) = loop, item
            same = (k > 0) & (mask == before).all()
            result = lax.cond(same, lambda: result, lambda: function(mask))
            return (mask, result), jax.tree.map(lambda leaf: leaf[k], result[0])

        masks = self.known.T
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, masks[0]))
        (_, last), rows = lax.scan(advance, (masks[0], blank), (jnp.arange(len(masks)), masks))
        return rows, last[1]


@functools.partial(jax.jit, static_argnums=(4, 5, 6))
def _pairs(
    values: Array, targets: Array, position: Array, washout: Array, standardize: bool, alike: bool,
    gaps: bool,
) -> Pairs:  # fmt: skip
    samples = prepare(values, position, washout, standardize=standardize, gaps=gaps, ahead=0)
    samples = eqx.tree_at(lambda s: s.inputs, samples, replace_fn=jnp.nan_to_num)  # the padding
    scaling = Scaling.of(*center_and_spread(targets), standardize)
    known = samples.usable[:, None] & ~jnp.isnan(targets)
    scaled = scaling.encode(jnp.where(known, targets, scaling.center[None]))
    return Pairs(samples, scaled, known, scaling, alike)


def as_targets(targets: Any, inputs: list[Any]) -> list[Any]:
    """The targets of checked inputs: as many series, each of the same length."""
    single = len(inputs) == 1 and len(targets) == len(inputs[0]) > 1
    items = as_series_list([targets] if single else targets, "targets", dtype=inputs[0].dtype,
                           several=True)  # fmt: skip
    lengths = [list(map(len, side)) for side in (inputs, items)]
    if lengths[0] != lengths[1]:
        shown = [str(side[:6])[1:-1] + ", …" * (len(side) > 6) for side in lengths]
        if len(inputs) == 1:
            shown[1] = str(len(targets))
        raise DataError(
            f"Each input needs a target, but the inputs have length {shown[0]} and the targets "
            f"{shown[1]}. Time runs down the rows; write NaN for a target that is missing."
        )
    return items


def require_missing_together(targets: Any) -> Any:
    """For fits that keep one summary of the rows for all targets."""
    if is_concrete(targets) and ((missing := np.isnan(targets)) != missing[:, :1]).any():
        row = (missing != missing[:, :1]).any(axis=1).argmax()
        raise DataError(
            f"Row {row} lacks only some of its targets. Learn those apart, or use fit, which masks "
            "each target by itself."
        )
    return targets


@functools.partial(jax.jit, static_argnames=("solver", "chunk", "intercept"))
def fit_pairs(
    reservoir: Reservoir,
    pairs: Pairs,
    ridge: Array,
    noise: Array | None,
    key: Array | None,
    *,
    solver: str,
    chunk: int | None,
    intercept: bool,
) -> tuple[Filter, Array]:
    """The differentiable core of `fit` with targets."""
    samples = pairs.samples
    inputs = samples.jittered(noise, key)

    def solve(mask: Array) -> tuple[tuple, tuple]:
        design = Driven.of(reservoir, pairs.rows(mask)._replace(inputs=inputs), solver, chunk)
        readout, last, residual = regress(design, ridge, solver=solver, intercept=intercept)
        centers = jnp.broadcast_to(readout.center, readout.weights.shape)
        return (readout.weights, centers, readout.level, residual), last

    (weights, centers, level, residual), last = pairs.by_channel(solve)
    level += jnp.sum(weights * (centers[:1] - centers), axis=1)
    fitting = samples.fitting(ridge, noise, residual, intercept)
    fitting = eqx.tree_at(
        lambda f: f.samples, fitting, pairs.known.any(axis=1).sum(dtype=jnp.int32)
    )
    readout = Linear(weights, centers[0], level)
    return Filter(reservoir, readout, samples.scaling, pairs.scaling, fitting), last


def predict(
    model: Filter, inputs: Any, state: Float[ArrayLike, "*series dim"] | None = None
) -> tuple[Any, Float[Array, "*series dim"]]:
    """A filter's `(time, outputs)` for these inputs, and the state from which to go on.

    It starts from zero, so the first outputs are poor, unless it is given a `state`: the one from
    `fit` continues the training data. Gaps are bridged. Several series give a list of outputs (an
    array, for a 3-D array) and a stack of states.
    """
    if not isinstance(model, Filter):
        raise DataError("predict needs a model that was fitted with targets. Use forecast.")
    reservoir = model.reservoir
    items = as_series_list(inputs, "inputs", channels=reservoir.inputs, dtype=reservoir.dtype)
    several = is_several(inputs, reservoir.inputs)
    if state is not None:
        state = reservoir.as_state(state, (len(items),) * several)
    if not several:
        return _predict_one(model, items[0], state)
    starts = [None] * len(items) if state is None else state
    runs = [_predict_one(model, *pair) for pair in zip(items, starts, strict=True)]
    outputs, states = map(list, zip(*runs, strict=True))
    stack = (lambda x: jax.device_put(np.stack(x))) if is_concrete(runs) else jnp.stack
    return outputs if isinstance(inputs, list | tuple) else stack(outputs), stack(states)


def _predict_one(model: Filter, inputs: Any, state: Any) -> tuple[Array, Array]:
    if not is_concrete(model, inputs, state):
        return _predict(model, bridge(inputs) if may_have_gaps(inputs) else inputs, 0, state)
    inputs = np.asarray(inputs)
    if np.isnan(inputs).all(axis=0).any():
        raise DataError(f"Input {np.isnan(inputs).all(axis=0).argmax()} is all gaps.")
    wait = padded_length(len(inputs)) - len(inputs)
    padded = bridged(np.pad(inputs, ((wait, 0), (0, 0)), mode="edge"))
    outputs, last = _predict(model, padded, np.int32(wait), state)
    if has_nonfinite(outputs := unpadded(outputs, wait)):
        raise NumericalError("The outputs overflowed. Use tanh, or inputs like those fitted.")
    return outputs, last


@jax.jit
def _predict(model: Filter, inputs: Array, wait: Array, state: Array | None) -> tuple[Array, Array]:
    """The first `wait` rows are padding."""
    reservoir, readout, length = model.reservoir, model.readout, len(inputs)
    start = reservoir.initial_state() if state is None else state

    def advance(state: Array, chunk: tuple[Array, Array]) -> tuple[Array, Array]:
        resets, weights = Resets(chunk[1], start), jnp.ones(len(chunk[1]), start.dtype)
        state, features = roll(reservoir, state, chunk[0], resets, weights=weights)
        return state, linalg.matmul(features - readout.center[None], readout.weights.T)

    rows = devices.chunk_rows(length, reservoir.width, "normal")
    parts = model.scaling.encode(inputs), jnp.arange(length, dtype=jnp.int32) < wait
    last, outputs = lax.scan(advance, start, tuple(in_chunks(part, rows) for part in parts))
    outputs = outputs.reshape(-1, model.outputs)[-length:] + readout.level[None]
    return model.target_scaling.decode(outputs), last
