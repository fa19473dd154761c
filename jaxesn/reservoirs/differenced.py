"""A reservoir for series with a trend."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped

from .._backend.tracing import staged, to_device
from ..checks import require_shape
from .base import Reservoir
from .wrapper import Wrapper


class Differenced(Wrapper):
    """`reservoir` is fed `gain` · (u − `share` · the input before), channel by channel.

    A trend leads the inputs where the network has never been, but not their changes. Fit it with
    `increment=True`. The state ends with the last input, and a one if there has been any.
    """

    reservoir: Reservoir
    share: Float[Array, " inputs"]
    gain: Float[Array, " inputs"]

    def __check_init__(self) -> None:
        for part in (self.share, self.gain):
            require_shape(part, "share and gain", (self.inputs,))

    @classmethod
    def of(cls, reservoir: Reservoir, series: list[np.ndarray], which: np.ndarray) -> "Differenced":
        """One that sees the changes of the channels `which` are marked, at about unit size."""
        steps = np.concatenate([np.diff(item, axis=0) for item in series]).astype(float)
        spread = np.nanstd(np.concatenate(series).astype(float), axis=0)
        pace = np.sqrt(np.nanmean(steps**2, axis=0))
        gain = np.divide(spread, pace, out=np.ones_like(pace), where=which & (pace > 0))
        share, gain = which.astype(reservoir.dtype), gain.astype(reservoir.dtype)
        return to_device(cls(reservoir, staged(share), staged(gain)))

    @property
    def inputs(self) -> int:
        return self.reservoir.inputs

    @property
    def size(self) -> int:
        return self.reservoir.size + self.inputs + 1

    @property
    def width(self) -> int:
        return self.reservoir.width

    @property
    def lipschitz(self) -> float:
        return np.inf

    def initial_state(self) -> Float[Array, " size"]:
        return jnp.pad(self.reservoir.initial_state(), (0, self.inputs + 1))

    def features(self, state: Float[Array, " size"]) -> Float[Array, " width"]:
        return self.reservoir.features(state[: self.reservoir.size])

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        own, last = state[: self.reservoir.size], state[self.reservoir.size : -1]
        change = self.gain * (u - self.share * jnp.where(state[-1] > 0, last, u))
        return jnp.concatenate([self.reservoir.step(own, change), u, jnp.ones(1, u.dtype)])

    def group_reservoir(self, index: Int[Array, ""]) -> "Differenced":
        inner = self.reservoir.group_reservoir(index)
        return Differenced(inner, self._windows(self.share)[index], self._windows(self.gain)[index])

    def group_states(self, state: Shaped[Array, " size"]) -> Shaped[Array, "groups part"]:
        inner = self.reservoir.group_states(state[: self.reservoir.size])
        last = self._windows(state[self.reservoir.size : -1])
        return jnp.concatenate([inner, last, jnp.tile(state[-1:], (len(inner), 1))], axis=1)

    def _windows(self, values: Array) -> Array:
        return values[None] if self.site_layout is None else self.site_layout.windows(values)
