"""Recipes: all that it takes to fit a model, but the data."""

import abc
import dataclasses
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from .._backend import devices
from .._backend.memory import require_room
from .._backend.tracing import is_concrete, pick, staged
from ..checks import as_count, as_setting, require_choice
from ..data import Block, Dataset, Scaling, Statistics, Stream
from ..data.ranges import Guard
from ..data.scaling import center_and_spread
from ..errors import DataError
from ..maps import Map
from ..readouts import SOLVERS, choose_solver
from ..reservoirs import Reservoir
from ..weights import pad_to_common_width
from .baselines import Baseline, LastValue
from .cross_validation import held_out_errors
from .filters import Filter
from .forecaster import Forecaster
from .model import Fitting, Model
from .physics import Physics
from .regressions import Method, Progress, Regressions, Rows, regressions


class Recipe(eqx.Module):
    """How to fit a model. `fit`, the objectives and the search all fit through one.

    Its numbers are array leaves, so recipes stack for `vmap`, and a new value compiles nothing.
    One recipe may stand for several *variants* that share most of the work, such as several ridges.
    They must pass through the same states under teacher forcing.

    Attributes:
        guard: The limits and the corridor that the model is to have.
        traceable: Whether `fit` runs under `jit`. If not, it is called with concrete values, in
            several threads at once.
    """

    guard: eqx.AbstractVar[Guard]
    traceable: ClassVar[bool] = True

    @property
    @abc.abstractmethod
    def width(self) -> int:
        """The number of features, by which a search sizes its batches."""

    @abc.abstractmethod
    def fit(self, block: Block, earlier: Any = None) -> tuple[Model, Float[Array, " dim"]]:
        """The stack of a model for each variant, and the state after the last row.

        `earlier` is what `absorb` gave for the blocks before this one.
        """

    def fit_folds(self, block: Block, masks: Bool[Array, "folds time"]) -> Model:
        """The models by fold and variant. Each fold fits the rows of its mask."""
        return devices.map_over(
            lambda mask: self.fit(dataclasses.replace(block, mask=mask))[0], masks
        )

    def drawn(self, keys: PRNGKeyArray) -> list[Self]:
        """The members of an ensemble: this model, and another draw of it for each later key."""
        raise DataError(f"{type(self).__name__} cannot draw the members of an ensemble.")

    def absorb(self, block: Block, earlier: Any = None) -> Any:
        """What must be kept of this block and the `earlier` ones, for more to follow."""
        raise DataError(f"{type(self).__name__} cannot fit data that come in pieces.")

    def cross_validate(self, block: Block, folds: int) -> Float[Array, "variants outputs"]:
        """The mean squared error of the scaled targets, each fold's by a fit to the others."""
        raise DataError(f"{type(self).__name__} cannot be searched with targets.")

    @property
    def disturbs_state(self) -> bool:
        """Whether `fit` ends in another state than the data alone would lead to."""
        return True

    def planned(self, data: Dataset | Stream) -> Self:
        """The recipe with any choices made that depend on the size of the data.

        Raises:
            DataError: If the fit cannot be held in memory.
        """
        return self

    def stackable(self) -> Self:
        """An equivalent recipe whose structure does not depend on its values."""
        return self

    def guarded(self, guard: Guard) -> Self:
        """The recipe for the same model under another guard."""
        return dataclasses.replace(self, guard=guard)


class RidgeRecipe(Recipe):
    """A reservoir whose readout is fitted by ridge regression. Build one with `of`.

    Attributes:
        ridges: One for each variant.
        noise: None for none. The other attributes are as in `fit`.
    """

    reservoir: Reservoir
    ridges: Float[Array, " variants"]
    noise: Float[Array, ""] | None
    key: PRNGKeyArray | None
    baseline: Baseline | None
    guard: Guard
    standardize: bool = eqx.field(static=True)
    intercept: bool = eqx.field(static=True)
    solver: str = eqx.field(static=True)
    chunk: int | None = eqx.field(static=True)

    @classmethod
    def of(
        cls,
        reservoir: Reservoir,
        *,
        ridge: ArrayLike = 1e-6,
        noise: ArrayLike = 0.0,
        key: PRNGKeyArray | None = None,
        increment: bool = False,
        physics: Map | None = None,
        standardize: bool = True,
        intercept: bool = True,
        solver: str = "auto",
        chunk: int | None = None,
        several: bool = False,
    ) -> "RidgeRecipe":
        """Check the settings, which are those of `fit`.

        Args:
            several: Whether `ridge` may be a vector, each entry of which gives a variant.

        Raises:
            DataError: If a setting lies outside its range. A traced one becomes NaN instead.
        """
        dtype = reservoir.dtype
        require_choice(solver, "solver", ("auto", *SOLVERS))
        ridges = as_setting(ridge, "ridge", dtype, shape=np.shape(ridge)[:1] if several else ())
        jitter = as_setting(noise, "noise", dtype)
        noisy = not is_concrete(jitter) or bool(jitter > 0)
        baseline: Baseline | None = None
        if physics is not None:
            if not is_concrete(increment) or increment:
                raise DataError("Give physics or increment, not both: each is the first guess.")
            baseline = Physics.of(physics, reservoir.inputs, dtype)
        elif not is_concrete(increment):
            baseline = LastValue(jnp.asarray(increment, bool).astype(dtype))
        elif increment:
            baseline = LastValue(staged(np.ones((), dtype)))
        return cls(
            reservoir=_with_typed_floats(reservoir),
            ridges=ridges.reshape(-1),
            noise=jitter if noisy else None,
            key=key,
            baseline=baseline,
            guard=Guard(),
            standardize=bool(standardize),
            intercept=bool(intercept),
            solver=solver,
            chunk=None if chunk is None else as_count(chunk, "chunk"),
        )

    @property
    def width(self) -> int:
        return self.reservoir.width

    @property
    def disturbs_state(self) -> bool:
        return self.noise is not None

    def planned(self, data: Dataset | Stream) -> Self:
        reservoir, rows, width = self.reservoir, data.samples, self.width
        if data.targets is not None and self.baseline is not None:
            raise DataError(
                "increment and physics are for a forecaster, and cannot go with targets."
            )
        if data.targets is None and (sites := reservoir.site_layout) is not None:
            rows *= sites.groups if sites.shared else 1
            width //= sites.groups
        dtype, bounded = reservoir.dtype, reservoir.bounded
        solver = choose_solver(self.solver, self.ridges, rows, width, dtype, bounded)
        require_fit(rows, width, dtype, solver)
        return dataclasses.replace(self, solver=solver)

    def drawn(self, keys: PRNGKeyArray) -> list[Self]:
        networks = pad_to_common_width([self.reservoir, *map(self.reservoir.redraw, keys[1:])])
        return [
            dataclasses.replace(self, reservoir=network, key=key)
            for network, key in zip(networks, keys, strict=True)
        ]

    def stackable(self) -> Self:
        zero = staged(np.zeros((), self.reservoir.dtype))
        noise = zero if self.noise is None else self.noise
        return dataclasses.replace(self, noise=noise, baseline=self.baseline or LastValue(zero))

    def absorb(self, block: Block, earlier: Progress | None = None) -> Progress:
        return self._regressions(block, block.statistics()).absorb(earlier)

    def fit(
        self, block: Block, earlier: Progress | None = None
    ) -> tuple[Model, Float[Array, " dim"]]:
        statistics = block.statistics()
        parts = self._regressions(block, statistics)
        readouts, residuals, units = parts.solve(earlier, self.ridges)
        scaling, target_scaling = self._scalings(block, statistics)
        limits, corridor = self.guard

        def model(readout: Any, residual: Array, ridge: Array) -> Model:
            fitting = Fitting(
                ridge=ridge,
                noise=jnp.zeros_like(ridge) if self.noise is None else self.noise,
                washout=block.washout,
                samples=statistics.samples,
                residual=residual,
                standardize=self.standardize,
                intercept=self.intercept,
                gaps=statistics.gaps,
                extent=statistics.extent,
            )
            if block.targets is not None:
                return Filter(
                    self.reservoir, readout, scaling, target_scaling, fitting, limits=limits
                )
            return Forecaster(
                reservoir=self.reservoir,
                readout=readout,
                scaling=scaling,
                mean=statistics.mean,
                spread=statistics.spread,
                dt=block.dt,
                fitting=fitting,
                baseline=self.baseline and self.baseline.scaled_by(scaling),
                limits=limits,
                corridor=corridor,
                known=block.known,
            )

        models = jax.vmap(model)(readouts, residuals, self.ridges)
        first = pick(models, 0)
        return models, first.join(first.state_of(units, parts.rows.inputs[block.length - 1]))

    def cross_validate(self, block: Block, folds: int) -> Float[Array, "variants outputs"]:
        rows = self._rows(block, block.statistics())
        return held_out_errors(
            self.reservoir, rows, self.ridges, folds, self.intercept, self._solver
        )

    @property
    def _solver(self) -> str:
        """QR, which is always safe, if none has been `planned`."""
        return "qr" if self.solver == "auto" else self.solver

    def _regressions(self, block: Block, statistics: Statistics) -> Regressions:
        method = Method(block.length, self._solver, self.chunk, self.intercept, block.padded)
        rows = self._rows(block, statistics)
        return regressions(method, self.reservoir, rows, of_sites=block.targets is None)

    def _scalings(self, block: Block, statistics: Statistics) -> tuple[Scaling, Scaling]:
        """Those of the inputs and of the targets."""
        mean, spread, channels = statistics.mean, statistics.spread, self.reservoir.inputs
        if block.targets is not None:
            return (
                Scaling.of(mean[:channels], spread[:channels], self.standardize),
                Scaling.of(mean[channels:], spread[channels:], self.standardize),
            )
        sites = self.reservoir.site_layout
        if sites is not None and sites.shared:  # groups that share a readout must be scaled alike
            pooled_mean, between = center_and_spread(mean.reshape(sites.groups, -1))
            within = jnp.sqrt(jnp.mean(spread.reshape(sites.groups, -1) ** 2, axis=0))
            mean = jnp.tile(pooled_mean, sites.groups)
            spread = jnp.tile(jnp.hypot(between, within), sites.groups)
        scaling = Scaling.of(mean, spread, self.standardize)
        return scaling, scaling

    def _rows(self, block: Block, statistics: Statistics) -> Rows:
        """Inputs are lined up against their targets here, and nowhere else."""
        scaling, target_scaling = self._scalings(block, statistics)
        scaled = scaling.encode(block.filled(statistics))
        inputs, fitted = block.own(scaled), block.usable(statistics)[:, None]
        if self.noise is not None:
            size = self.noise * statistics.spread[: self.reservoir.inputs] / scaling.scale
            inputs += size[None] * block.noise(jax.random.key(0) if self.key is None else self.key)
        if block.targets is None:
            targets = block.own(jnp.roll(scaled, -1, axis=0))
            if self.baseline is not None:
                targets -= jax.vmap(self.baseline.scaled_by(scaling))(inputs)
            return Rows(inputs, targets, block.ends(), fitted)
        targets = target_scaling.encode_gaps(block.own(block.targets))
        present = ~jnp.isnan(targets)
        fitted &= present[:, :1] if block.targets_aligned else present
        return Rows(inputs, jnp.where(present, targets, 0), block.ends(), fitted)


def require_own_names(hyperparameters: Iterable[str]) -> None:
    """Refuse to search a reservoir's hyperparameter that is named like one of `fit`'s options."""
    for name in hyperparameters:
        if name in ("ridge", "noise", "increment", "seed"):
            raise DataError(
                f"A search takes {name} for an option of the fit. Give the reservoir's "
                "hyperparameter another name."
            )


def _with_typed_floats(reservoir: Reservoir) -> Reservoir:
    """A field that is a Python float would leave compiled code in JAX's precision, not its own."""
    leaves, structure = jax.tree.flatten(reservoir)
    if not any(type(leaf) is float for leaf in leaves):
        return reservoir
    typed = [np.asarray(x, reservoir.dtype) if type(x) is float else x for x in leaves]
    return jax.tree.unflatten(structure, typed)


def require_fit(rows: int, width: int, dtype: DTypeLike, solver: str = "qr") -> None:
    """Refuse a regression of so many rows and features if the device has no room for it."""
    chunks = 2 if solver == "qr" else 1  # QR works on a transposed copy
    held = 3 * width + chunks * devices.chunk_rows(rows, width, solver)
    require_room(held * width, dtype, f"A fit of {width:,} features", "Use fewer units")
