"""Readouts that learn while the data arrive."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from . import devices
from .checks import (
    DataError,
    NumericalError,
    as_count,
    as_setting,
    has_nonfinite,
    is_concrete,
    to_device,
)
from .limits import require_room
from .readouts.recursive import LMS, RLS, Rule
from .reservoirs import Reservoir
from .reservoirs.base import Resets, plain, roll
from .series import as_series, may_have_gaps, padded_length, unpadded
from .training import Filter, Forecaster
from .training.design import in_chunks
from .training.fitting import default_washout
from .training.forecaster import Scaling
from .training.pairs import require_missing_together
from .training.samples import join, prepare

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
        scalings = (Scaling(jnp.zeros(n, dtype), jnp.ones(n, dtype)) for n in counts)
        return Filter(self.reservoir, self.rule.readout, *scalings)  # type: ignore[arg-type]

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
        gaps, targets = may_have_gaps(inputs), require_missing_together(targets)
        if not is_concrete(self, inputs, targets):
            guesses, rule, state = _learn(self, inputs, targets, 0, gaps)
            return guesses, dataclasses.replace(self, rule=rule, state=state)
        wait = 0 if length == 1 else (16 if length <= 16 else padded_length(length)) - length
        if wait:
            inputs, targets = (np.pad(x, ((wait, 0), (0, 0))) for x in (inputs, targets))
        with devices.blas_threads(self.reservoir.width):
            guesses, rule, state = _learn(self, inputs, targets, np.int32(wait), gaps)
            overflowed = has_nonfinite(rule.weights)
        if overflowed:
            raise NumericalError("The readout overflowed. Lower the rate, or scale the inputs.")
        return unpadded(guesses, wait), Learner(self.reservoir, rule, state)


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
            state, features = roll(reservoir, state, inputs, Resets(padding, state), keep=plain)
        skipped = padding | jnp.isnan(inputs).any(axis=1)
        rule, guesses = rule.update(features, jnp.where(skipped[:, None], jnp.nan, targets))
        return (rule, state), guesses

    padding = jnp.arange(length, dtype=jnp.int32) < wait
    blocks = [in_chunks(x, min(learner.rule.block, length)) for x in (inputs, targets, padding)]
    (rule, state), guesses = lax.scan(advance, (learner.rule, learner.state), tuple(blocks))
    return guesses.reshape(-1, targets.shape[1])[-length:], rule, state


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
    rule = LMS(weights=weights, rate=step, normalize=bool(normalize), block=256)
    return to_device(Learner(reservoir, rule, reservoir.initial_state()))


def force(
    reservoir: Reservoir,
    series: Float[ArrayLike, "time channels"],
    *,
    ridge: ArrayLike = 1.0,
    washout: int | None = None,
    dt: ArrayLike = 1.0,
) -> tuple[Forecaster, Float[Array, " dim"]]:
    """Learn to generate a series by FORCE (Sussillo and Abbott, "Generating coherent patterns of
    activity from chaotic neural networks").

    After the washout the reservoir is fed its own output, while RLS keeps that close to the series.
    """
    dtype = reservoir.dtype
    values = as_series(series, channels=reservoir.inputs, dtype=dtype)
    washout = default_washout([values]) if washout is None else as_count(washout, "washout", 0)
    learner = rls(reservoir, reservoir.inputs, ridge=ridge)
    step = as_setting(dt, "dt", dtype, above=True)
    model, state = _force(learner, *join([values], washout), washout, step)
    if has_nonfinite(model.readout):
        raise NumericalError("The readout overflowed. Use tanh, or a larger ridge.")
    return model, state


@jax.jit(static_argnums=3)
def _force(
    learner: Learner, values: Array, position: Array, washout: int, dt: Array
) -> tuple[Forecaster, Array]:
    reservoir = learner.reservoir
    samples = prepare(values, position, washout, standardize=True, gaps=True)

    def advance(loop: tuple[Any, Array], target: Array) -> tuple[Any, Array]:
        rule, guess = loop[0].update(reservoir.features(loop[1])[None], target[None])
        return (rule, reservoir.step(loop[1], guess[0])), guess[0] - target

    state = roll(reservoir, learner.state, samples.inputs[: washout + 1])[0]
    targets = samples.scaling.encode(values[washout + 1 :])
    (rule, state), errors = lax.scan(advance, (learner.rule, state), targets)
    residual = jnp.sqrt(jnp.nan_to_num(jnp.nanmean(errors[len(errors) // 2 :] ** 2, axis=0)))
    how: dict[str, Any] = {"ridge": rule.ridge, "noise": None, "residual": residual}
    return samples.forecaster(reservoir, rule.readout, carry=None, dt=dt, **how), state
