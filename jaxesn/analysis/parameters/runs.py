"""Free runs at a value of the parameter, and whether they keep near the data."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ..._backend import rollouts
from ..._backend.tracing import staged
from ...models import Forecaster
from ...models.synchronizing import state_after

# Shares of the data's range, by which a run may pass their expected ends: often, and ever.
_ROOM, _FURTHEST = 0.15, 1.0
_OFTEN = 0.02  # of a run's steps


class Ground(eqx.Module):
    """Where the data lie, for each value of the parameter.

    Attributes:
        values: The parameter's mean in each example.
        windows: Stretches of each, after which runs start.
        extent: The least and the greatest value of each channel in all the data.
        trend: Those of one example, as a straight line in the parameter: its slope, and its
            value at zero.
    """

    values: Float[Array, " examples"]
    windows: Float[Array, "examples starts time channels"]
    extent: Float[Array, "2 channels"]
    trend: Float[Array, "2 2 channels"]

    @classmethod
    def of(cls, model: Forecaster, starts: int) -> "Ground":
        """For a model with a `variation`."""
        assert model.variation is not None
        examples = np.asarray(model.variation.examples)
        values, data = examples[:, :, -1].mean(axis=1), examples[:, :, :-1]
        length = int(np.clip(model.fitting.washout, 1, data.shape[1] // 2))
        ends = np.linspace(data.shape[1], length, starts).astype(int)
        ranges = np.c_[data.min(axis=1), data.max(axis=1)]
        slopes = np.linalg.lstsq((values - values.mean())[:, None], ranges - ranges.mean(axis=0))[0]
        trend = np.r_[slopes, ranges.mean(axis=0) - slopes * values.mean()].reshape(2, 2, -1)
        windows = data[:, ends[:, None] + np.arange(-length, 0)]
        return cls(*map(staged, (values, windows, np.asarray(model.fitting.extent)[:, :-1], trend)))

    def states(self, fixed: Forecaster, value: Array) -> Float[Array, "starts dim"]:
        """Those of the model at this value, after the data that are nearest to it."""
        return state_after(fixed, self.windows[jnp.abs(self.values - value).argmin()])

    def excess(self, values: Float[Array, " channels"], value: Array) -> Float[Array, ""]:
        """How far a sample lies beyond the data, and beyond where their ranges are heading."""
        expected, size = self.trend[0] * value + self.trend[1], jnp.ptp(self.extent, axis=0)
        low = jnp.minimum(self.extent[0], expected[0])
        high = jnp.maximum(self.extent[1], expected[1])
        beyond = jnp.maximum(low - values, values - high) / jnp.where(size > 0, size, jnp.inf)
        return jnp.nan_to_num(beyond, nan=jnp.inf).max()


def run(
    fixed: Forecaster, ground: Ground, value: Array, steps: int, channel: Any = None
) -> tuple[Bool[Array, ""], Float[Array, " dim"], Array | None]:
    """Whether the attractor is lost, a state on it, and perhaps one channel of each run.

    A start from another value's data may miss this attractor's basin. So a run counts only if it
    is still near the data after a tenth of its steps, and one that is not holds NaN.
    """

    def step(state: Array, _: None) -> tuple[Array, tuple]:
        sample = jnp.where(fixed.is_known, fixed.mean, fixed.observe(state))
        shown = None if channel is None else sample[channel]
        return fixed.step(state), (ground.excess(sample, value), shown)

    each = jax.vmap(lambda state: rollouts.scan(step, state, None, steps))
    states, (excess, values) = each(ground.states(fixed, value))
    excess = excess[:, steps // 10 :]
    counts = excess[:, 0] < _ROOM
    leaves = (jnp.mean(excess > _ROOM, axis=1) > _OFTEN) | (excess.max(axis=1) > _FURTHEST)
    values = None if values is None else jnp.where(counts[:, None], values, jnp.nan)
    return (counts & leaves).any() | ~counts.any(), states[counts.argmax()], values
