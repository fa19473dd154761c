"""Training data: one series or several, joined end to end and lined up against their targets."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..checks import DataError, is_concrete
from ..readouts import Linear, Tiled
from ..reservoirs import Local, Reservoir
from ..series import bridge, center_and_spread, may_have_gaps
from .design import Rows
from .forecaster import Fitting, Forecaster, Scaling


class Samples(eqx.Module):
    """Scaled inputs without gaps. `usable[k]` says that the state after row k may be fitted."""

    inputs: Float[Array, "time channels"]
    first: Bool[Array, " time"]
    usable: Bool[Array, " time"]
    scaling: Scaling
    mean: Float[Array, " channels"]
    spread: Float[Array, " channels"]
    washout: Int[Array, ""]
    gaps: Int[Array, ""]
    standardize: bool = eqx.field(static=True)

    @property
    def ends(self) -> Bool[Array, " time"]:
        """The rows after which another series begins."""
        return jnp.append(self.first[1:], False)

    def suited_to(self, reservoir: Reservoir) -> "Samples":
        """Groups that share a readout must be scaled alike."""
        if not (isinstance(reservoir, Local) and reservoir.shared and self.standardize):
            return self
        means, spreads = (x.reshape(reservoir.groups, -1) for x in (self.mean, self.spread))
        mean, apart = center_and_spread(means)
        spread = jnp.hypot(apart, jnp.sqrt(jnp.mean(spreads**2, axis=0)))
        scaling = Scaling.of(*(jnp.tile(x, reservoir.groups) for x in (mean, spread)))
        inputs = scaling.encode(self.scaling.decode(self.inputs))
        return dataclasses.replace(self, inputs=inputs, scaling=scaling)

    def jittered(self, noise: Array | None, key: PRNGKeyArray | None) -> Array:
        """The inputs with noise, in units of each channel's spread."""
        if noise is None:
            return self.inputs
        key, inputs = jax.random.key(0) if key is None else key, self.inputs
        size = noise * self.spread / self.scaling.scale
        return inputs + size[None] * jax.random.normal(key, inputs.shape, inputs.dtype)

    def next_rows(self, carry: Array | None, noise: Array | None, key: PRNGKeyArray | None) -> Rows:
        """Each sample as the target of the one before it, less `carry` times that one."""
        inputs, targets = self.jittered(noise, key), jnp.roll(self.inputs, -1, axis=0)
        targets = targets if carry is None else targets - carry * inputs
        return Rows(inputs, targets, self.ends, self.usable.astype(inputs.dtype))

    def fitting(
        self, ridge: Array, noise: Array | None, residual: Array, intercept: bool
    ) -> Fitting:
        noise = jnp.zeros_like(ridge) if noise is None else noise
        count = jnp.int32(len(self.inputs))
        return Fitting(
            ridge, noise, self.washout, count, residual, self.standardize, intercept, self.gaps
        )

    def forecaster(
        self,
        reservoir: Reservoir,
        readout: Linear | Tiled,
        *,
        carry: Array | None,
        dt: Array,
        ridge: Array,
        noise: Array | None,
        residual: Array,
        intercept: bool = True,
    ) -> Forecaster:
        return Forecaster(
            reservoir=reservoir, readout=readout, scaling=self.scaling, carry=carry, mean=self.mean,
            spread=self.spread, dt=dt, fitting=self.fitting(ridge, noise, residual, intercept),
        )  # fmt: skip


def join(series: list[Any], washout: int, ahead: int = 1) -> tuple[Any, np.ndarray]:
    """The series end to end, and each row's place in its own. Refuses too little to fit.

    A target lies so many rows `ahead` of its input.
    """
    lengths = [len(item) for item in series]
    if min(lengths) <= washout + ahead:
        which = f"Series {np.argmin(lengths)}" if len(series) > 1 else "The series"
        raise DataError(
            f"{which} has {min(lengths)} samples, which leaves nothing to fit after a washout of "
            f"{washout}. Give at least {washout + ahead + 1} samples, or a shorter washout."
        )
    concrete = is_concrete(series)
    values = series[0] if len(series) == 1 else (np if concrete else jnp).concatenate(series)
    position = np.concatenate([np.arange(length, dtype=np.int32) for length in lengths])
    if concrete and may_have_gaps(values):
        missing = np.isnan(np.asarray(values))
        if missing.all(axis=0).any():
            raise DataError(f"Channel {missing.all(axis=0).argmax()} is all gaps. Leave it out.")
        if ahead and missing[position > washout].any(axis=1).all():
            raise DataError("Every sample after the washout has a gap, so there is nothing to fit.")
    return values, position


def prepare(
    values: Float[Array, "time channels"],
    position: Int[Array, " time"],
    washout: Any,
    *,
    standardize: bool,
    gaps: bool,
    ahead: int = 1,
    statistics: tuple[Array, Array] | None = None,
) -> Samples:
    """Scale the values, by their own mean and spread unless given `statistics`, bridge their gaps,
    and mark the rows to fit."""
    mean, spread = statistics or center_and_spread(values)
    scaling, first = Scaling.of(mean, spread, standardize), position == 0
    usable, count = position >= washout, jnp.isnan(values).sum(dtype=jnp.int32)
    if ahead:
        usable &= ~jnp.roll(first, -1).at[-1].set(True)
    if gaps:
        missing = jnp.isnan(values).any(axis=1)
        usable = _clear_of_gaps(usable & ~jnp.roll(missing, -ahead), missing, washout)
        values = bridge(values - mean[None], first) + mean[None]
    inputs = scaling.encode(values)
    return Samples(
        inputs, first, usable, scaling, mean, spread, jnp.int32(washout), count, standardize
    )


def _clear_of_gaps(usable: Array, missing: Array, washout: Any) -> Array:
    """Mask a washout after each gap, since the state remembers the bridge's error.

    Where gaps are so many that this would cost over half the rows, the wait is shortened.
    """
    time = jnp.arange(len(missing), dtype=jnp.int32)
    age = jnp.minimum(time - lax.cummax(jnp.where(missing, time, -len(time))), washout)
    counts = jnp.zeros_like(time).at[age].add(usable.astype(jnp.int32))
    median = jnp.argmax(2 * jnp.cumsum(counts) > counts.sum())
    return usable & (age >= median.astype(jnp.int32))
