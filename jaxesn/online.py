"""Readouts that learn while the data arrive."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from ._backend.memory import require_room
from ._backend.padding import closely_padded_length
from ._backend.threads import blas_threads
from ._backend.tracing import is_concrete, staged, to_device
from .checks import as_count, as_setting, has_nonfinite
from .data import Block, Dataset, Scaling
from .data.dataset import missing_together
from .data.gaps import may_have_gaps
from .data.series import Series, as_series
from .errors import DataError, NumericalError
from .models import Filter, Fitting, Forecaster
from .readouts.recursive import LMS, RLS, Rule
from .reservoirs import Reservoir
from .reservoirs.base import Resets, features_of, roll

__all__ = ["Learner", "force", "lms", "rls"]


class Learner(eqx.Module):
    """A reservoir, its `state`, and a readout that is still learning. `rls` and `lms` make one.

    No statistics of the data are known beforehand, so as in `drive` the inputs are not scaled.
    """

    reservoir: Reservoir
    rule: Rule
    state: Float[Array, " size"]

    @property
    def model(self) -> Filter:
        """What has been learned so far, for `predict` and `save`."""
        dtype, counts = self.reservoir.dtype, (self.reservoir.inputs, len(self.rule.weights))
        inputs, targets = (Scaling(jnp.zeros(n, dtype), jnp.ones(n, dtype)) for n in counts)
        return Filter(self.reservoir, self.rule.readout, inputs, targets)

    def learn(
        self, inputs: Float[ArrayLike, "time channels"], targets: Float[ArrayLike, "time outputs"]
    ) -> tuple[Float[Array, "time outputs"], "Learner"]:
        """What was predicted for each target just before it was learned, and the learner after.

        Any number of rows may come at once; many are quicker. A row whose targets are NaN, or whose
        inputs have a gap, is predicted but not learned. Through a gap the reservoir waits.
        """
        dtype = self.reservoir.dtype
        inputs = as_series(inputs, "inputs", channels=self.reservoir.inputs, dtype=dtype)
        targets = as_series(targets, "targets", channels=len(self.rule.weights), dtype=dtype)
        if len(targets) != (length := len(inputs)):
            raise DataError(f"There are {length} inputs and {len(targets)} targets.")
        if is_concrete(targets) and not missing_together(np.asarray(targets)):
            raise DataError(
                "A row lacks only some of its targets. Learn those apart, or use fit, which masks "
                "each target by itself."
            )
        gaps = may_have_gaps(inputs)
        if not is_concrete(self, inputs, targets):
            guesses, rule, state = _learn(self, inputs, targets, 0, gaps)
            return guesses, dataclasses.replace(self, rule=rule, state=state)
        wait = (
            0 if length == 1 else (16 if length <= 16 else closely_padded_length(length)) - length
        )
        if wait:
            inputs, targets = (np.pad(x, ((wait, 0), (0, 0))) for x in (inputs, targets))
        with blas_threads(self.reservoir.width):
            guesses, rule, state = _learn(self, inputs, targets, np.int32(wait), gaps)
            overflowed = has_nonfinite(rule.weights)
        if overflowed:
            raise NumericalError("The readout overflowed. Lower the rate, or scale the inputs.")
        guesses = jax.device_put(np.asarray(guesses)[wait:]) if wait else guesses
        return guesses, Learner(self.reservoir, rule, state)


@jax.jit(static_argnums=4)
def _learn(
    learner: Learner, inputs: Array, targets: Array, wait: Array, gaps: bool
) -> tuple[Array, Rule, Array]:
    """The first `wait` rows are padding."""
    reservoir, length = learner.reservoir, len(inputs)

    def step_or_wait(state: Array, u: Array) -> tuple[Array, Array]:
        state = jnp.where(jnp.isnan(u).any(), state, reservoir.step(state, jnp.nan_to_num(u)))
        return state, reservoir.features(state)

    def advance(loop: tuple[Rule, Array], block: tuple[Array, Array, Array]) -> tuple[Any, Array]:
        (rule, state), (inputs, targets, padding) = loop, block
        if gaps:
            inputs = jnp.where(padding[:, None], jnp.nan, inputs)
            state, features = lax.scan(step_or_wait, state, inputs)
        else:
            state, features = roll(
                reservoir, state, inputs, Resets(padding, state), keep=features_of(reservoir)
            )
        skipped = padding | jnp.isnan(inputs).any(axis=1)
        rule, guesses = rule.update(features, jnp.where(skipped[:, None], jnp.nan, targets))
        return (rule, state), guesses

    padding = jnp.arange(length, dtype=jnp.int32) < wait
    size = min(learner.rule.block, length)
    blocks = _in_blocks(inputs, size), _in_blocks(targets, size), _in_blocks(padding, size)
    (rule, state), guesses = lax.scan(advance, (learner.rule, learner.state), blocks)
    return guesses.reshape(-1, targets.shape[1])[-length:], rule, state


def _in_blocks(array: Array, block: int) -> Array:
    """More padding goes in front, as zeros or True."""
    padding = [(-len(array) % block, 0)] + [(0, 0)] * (array.ndim - 1)
    padded = jnp.pad(array, padding, constant_values=array.dtype == bool)
    return padded.reshape(-1, block, *array.shape[1:])


def rls(
    reservoir: Reservoir, outputs: int = 1, *, ridge: ArrayLike = 1e-4, forgetting: ArrayLike = 1.0
) -> Learner:
    """Recursive least squares. It remembers about 1 / (1 − `forgetting`) rows.

    Without forgetting, its readout is at each step the one that `fit` would give for the rows so
    far, with `standardize=False` and no washout.
    """
    dtype, width = reservoir.dtype, reservoir.width
    require_room(4 * width**2, dtype, f"RLS on {width:,} features", "Use fewer units, or lms")
    penalty = as_setting(ridge, "ridge", dtype, above=True)
    fading = as_setting(forgetting, "forgetting", dtype, high=1, above=True)
    rule = RLS.init(width, as_count(outputs, "outputs"), penalty, fading)
    return to_device(Learner(reservoir, rule, reservoir.initial_state()))


def lms(
    reservoir: Reservoir, outputs: int = 1, *, rate: ArrayLike = 0.5, normalize: bool = True
) -> Learner:
    """Least mean squares: slower to learn than `rls`, at a cost linear in the units.

    Normalised, it is stable at any `rate` below 2. If not, the rate must be below about 2 / units.
    """
    dtype = reservoir.dtype
    step = as_setting(rate, "rate", dtype, high=2 if normalize else np.inf, above=True)
    weights = np.zeros((as_count(outputs, "outputs"), reservoir.width + 1), dtype)
    rule = LMS(weights=staged(weights), rate=step, normalize=bool(normalize), block=256)
    return to_device(Learner(reservoir, rule, reservoir.initial_state()))


def force(
    reservoir: Reservoir,
    series: Series,
    *,
    ridge: ArrayLike = 1.0,
    washout: int | None = None,
    dt: ArrayLike | None = None,
) -> tuple[Forecaster, Float[Array, " dim"]]:
    """Learn to generate a series by FORCE (Sussillo and Abbott, "Generating coherent patterns of
    activity from chaotic neural networks").

    After the washout the reservoir is fed its own output, while RLS keeps that close to the series.

    Args:
        reservoir: FORCE can tame one that is chaotic by itself.
        series: One `(time, channels)` series. NaN is a gap.
        ridge: As in `rls`.
        washout, dt: As in `fit`.

    Returns:
        The model, and its state after the last sample.

    Raises:
        DataError: If the series or a setting cannot be used.
        NumericalError: If the readout overflows.
    """
    how: dict[str, Any] = {"channels": reservoir.inputs, "dtype": reservoir.dtype}
    dataset = Dataset.of(series, washout=washout, dt=dt, **how)
    if len(dataset.series) > 1:
        raise DataError(f"FORCE learns one series, not {len(dataset.series)}.")
    learner = rls(reservoir, reservoir.inputs, ridge=ridge)
    model, state = _force(learner, dataset.block(), dataset.washout)
    if has_nonfinite(model.readout):
        raise NumericalError("The readout overflowed. Use tanh, or a larger ridge.")
    return model.named(dataset.names, sampling=dataset.sampling), state


@jax.jit(static_argnums=2)
def _force(learner: Learner, block: Block, washout: int) -> tuple[Forecaster, Array]:
    reservoir, statistics = learner.reservoir, block.statistics()
    scaling = Scaling.of(statistics.mean, statistics.spread)

    def advance(loop: tuple[Any, Array], target: Array) -> tuple[Any, Array]:
        rule, guess = loop[0].update(reservoir.features(loop[1])[None], target[None])
        return (rule, reservoir.step(loop[1], guess[0])), guess[0] - target

    state = roll(reservoir, learner.state, scaling.encode(block.filled(statistics))[: washout + 1])[
        0
    ]
    targets = scaling.encode_gaps(block.inputs[washout + 1 :])
    (rule, state), errors = lax.scan(advance, (learner.rule, state), targets)
    assert isinstance(rule, RLS)
    fitting = Fitting(
        ridge=rule.ridge,
        noise=jnp.zeros_like(rule.ridge),
        washout=block.washout,
        samples=statistics.samples,
        residual=jnp.sqrt(jnp.nan_to_num(jnp.nanmean(errors[len(errors) // 2 :] ** 2, axis=0))),
        standardize=True,
        intercept=True,
        gaps=statistics.gaps,
    )
    model = Forecaster(
        reservoir=reservoir,
        readout=rule.readout,
        scaling=scaling,
        mean=statistics.mean,
        spread=statistics.spread,
        dt=block.dt,
        fitting=fitting,
    )
    return model, state
