"""Training data: one series or several, joined end to end and lined up against their targets."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from .. import devices, rollouts
from ..checks import DataError, is_concrete
from ..readouts import Design, Linear
from ..reservoirs import Reservoir
from ..series import bridge, center_and_spread, may_have_gaps
from .forecaster import Fitting, Forecaster, Scaling


class Samples(eqx.Module):
    """Scaled inputs without gaps. `usable[k]` says that row k + 1 may be fitted from row k."""

    inputs: Float[Array, "time channels"]
    first: Bool[Array, " time"]
    usable: Bool[Array, " time"]
    scaling: Scaling
    mean: Float[Array, " channels"]
    spread: Float[Array, " channels"]
    washout: Int[Array, ""]
    standardize: bool = eqx.field(static=True)

    def forecaster(
        self,
        reservoir: Reservoir,
        readout: Linear,
        *,
        carry: Array | None,
        dt: Array,
        ridge: Array,
        noise: Array | None,
        residual: Array,
        intercept: bool = True,
    ) -> Forecaster:
        noise = jnp.zeros_like(ridge) if noise is None else noise
        count = jnp.int32(len(self.inputs))
        fitting = Fitting(ridge, noise, self.washout, count, residual, self.standardize, intercept)
        return Forecaster(
            reservoir=reservoir, readout=readout, scaling=self.scaling, carry=carry, mean=self.mean,
            spread=self.spread, dt=dt, fitting=fitting,
        )  # fmt: skip


def join(series: list[Any], washout: int) -> tuple[Any, np.ndarray]:
    """The series end to end, and each row's place in its own. Refuses too little to fit."""
    lengths = [len(item) for item in series]
    if min(lengths) < washout + 2:
        which = f"Series {np.argmin(lengths)}" if len(series) > 1 else "The series"
        raise DataError(
            f"{which} has {min(lengths)} samples, which leaves nothing to fit after a washout of "
            f"{washout}. Give at least {washout + 2} samples, or a shorter washout."
        )
    concrete = is_concrete(series)
    values = series[0] if len(series) == 1 else (np if concrete else jnp).concatenate(series)
    position = np.concatenate([np.arange(length, dtype=np.int32) for length in lengths])
    if concrete and may_have_gaps(values):
        missing = np.isnan(np.asarray(values))
        if missing.all(axis=0).any():
            raise DataError(f"Channel {missing.all(axis=0).argmax()} is all gaps. Leave it out.")
        if missing[position > washout].any(axis=1).all():
            raise DataError("Every sample after the washout has a gap, so there is nothing to fit.")
    return values, position


def prepare(
    values: Float[Array, "time channels"],
    position: Int[Array, " time"],
    washout: Any,
    *,
    standardize: bool,
    gaps: bool,
) -> Samples:
    """Scale the values, bridge their gaps, and mark the rows to fit."""
    mean, spread = center_and_spread(values)
    scaling = Scaling(jnp.zeros_like(mean), jnp.ones_like(mean))
    if standardize:
        scaling = Scaling(mean, jnp.where(spread > 0, spread, 1))
    first = position == 0
    usable = (position >= washout) & ~jnp.roll(first, -1)
    if gaps:
        missing = jnp.isnan(values).any(axis=1)
        usable = _clear_of_gaps(usable & ~jnp.roll(missing, -1), missing, washout)
        values = bridge(values - mean[None], first) + mean[None]
    inputs = scaling.encode(values)
    return Samples(inputs, first, usable, scaling, mean, spread, jnp.int32(washout), standardize)


def _clear_of_gaps(usable: Array, missing: Array, washout: Any) -> Array:
    """Mask a washout after each gap, since the state remembers the bridge's error.

    Where gaps are so many that this would cost over half the rows, the wait is shortened.
    """
    time = jnp.arange(len(missing), dtype=jnp.int32)
    age = jnp.minimum(time - lax.cummax(jnp.where(missing, time, -len(time))), washout)
    counts = jnp.zeros_like(time).at[age].add(usable.astype(jnp.int32))
    median = jnp.argmax(2 * jnp.cumsum(counts) > counts.sum())
    return usable & (age >= median.astype(jnp.int32))


class _Rows(NamedTuple):
    inputs: Array
    targets: Array
    restart: Array
    weight: Array


class NextSample(Design):
    """The regression of each sample on the reservoir's state after the sample before it."""

    reservoir: Reservoir
    chunks: _Rows

    @classmethod
    def of(
        cls,
        reservoir: Reservoir,
        samples: Samples,
        *,
        carry: Array | None,
        noise: Array | None,
        key: PRNGKeyArray | None,
        solver: str,
        chunk: int | None = None,
    ) -> "NextSample":
        inputs, targets = samples.inputs, jnp.roll(samples.inputs, -1, axis=0)
        if noise is not None:
            key = jax.random.key(0) if key is None else key
            size = noise * samples.spread / samples.scaling.scale
            inputs = inputs + size[None] * jax.random.normal(key, inputs.shape, inputs.dtype)
        if carry is not None:
            targets = targets - carry * inputs
        length = len(inputs)
        chunk = min(chunk or devices.chunk_rows(length, reservoir.size, solver), length)

        def cut(array: Array) -> Array:
            # Padding goes in front, as rows of no weight that restart the reservoir.
            padding = [(-length % chunk, 0)] + [(0, 0)] * (array.ndim - 1)
            padded = jnp.pad(array, padding, constant_values=array.dtype == bool)
            return padded.reshape(-1, chunk, *array.shape[1:])

        restart = jnp.append(samples.first[1:], False)
        rows = _Rows(inputs, targets, restart, samples.usable.astype(inputs.dtype))
        return cls(reservoir=reservoir, chunks=jax.tree.map(cut, rows))

    @property
    def shape(self) -> tuple[int, int]:
        return self.reservoir.size, self.chunks.targets.shape[-1]

    def initial_state(self) -> Array:
        return self.reservoir.initial_state()

    def rows(self, state: Array, chunk: _Rows) -> tuple[Array, Array]:
        def advance(state: Array, item: _Rows) -> tuple[Array, Array]:
            state = self.reservoir.step(state, item.inputs)
            return jnp.where(item.restart, self.initial_state(), state), item.weight * state

        tails = jnp.pad(chunk.targets, ((0, 0), (0, 1)), constant_values=1)
        last, rows = rollouts.run_driven(advance, state, chunk, spare=tails.shape[1])
        assert rows is not None
        return last, rows.at[:, self.reservoir.size :].set(chunk.weight[:, None] * tails)
