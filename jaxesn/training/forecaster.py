"""A trained network, as a map."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..checks import require_shape
from ..maps import Map
from ..readouts import Linear
from ..reservoirs import Reservoir

Parts = tuple[Float[Array, " size"], Float[Array, " channels"] | None]
"""A state taken apart: the reservoir's own, and the last input if the model keeps it."""


class Scaling(eqx.Module):
    """The change from the data's units to those that the reservoir sees."""

    center: Float[Array, " channels"]
    scale: Float[Array, " channels"]

    def __check_init__(self) -> None:
        require_shape(self.scale, "scale", self.center.shape)

    def encode(self, values: Float[Array, "... channels"]) -> Float[Array, "... channels"]:
        center, scale = (jnp.broadcast_to(x, values.shape) for x in (self.center, self.scale))
        return (values - center) / scale

    def decode(self, values: Float[Array, "... channels"]) -> Float[Array, "... channels"]:
        center, scale = (jnp.broadcast_to(x, values.shape) for x in (self.center, self.scale))
        return values * scale + center


class Fitting(eqx.Module):
    """How a model was fitted, and its root mean square one-step error there, in scaled units."""

    ridge: Float[Array, ""]
    noise: Float[Array, ""]
    washout: Int[Array, ""]
    samples: Int[Array, ""]
    residual: Float[Array, " channels"]
    standardize: bool = eqx.field(static=True)
    intercept: bool = eqx.field(static=True)


class Forecaster(Map):
    """A reservoir fed by its own readout. `fit`, `autofit` and `load` make one.

    Its state is the reservoir's, followed by the last (scaled) input if it has a `carry`.

    Attributes:
        carry: Share of the last input that is added to the readout: one if the readout was fitted
            to the increment, None if it was fitted to the next value.
        mean, spread: Mean and standard deviation of the training data.
    """

    reservoir: Reservoir
    readout: Linear
    scaling: Scaling
    carry: Float[Array, ""] | None
    mean: Float[Array, " channels"]
    spread: Float[Array, " channels"]
    dt: Float[Array, ""]
    fitting: Fitting

    def __check_init__(self) -> None:
        require_shape(self.readout.weights, "The readout", (self.channels, self.reservoir.size))
        for statistic in (self.scaling.center, self.mean, self.spread):
            require_shape(statistic, "A statistic of the channels", (self.channels,))
        require_shape(self.dt, "dt", ())

    @property
    def channels(self) -> int:
        return self.reservoir.inputs

    @property
    def dimension(self) -> int:
        return self.reservoir.size + (0 if self.carry is None else self.channels)

    def step(self, x: Float[Array, " dim"]) -> Float[Array, " dim"]:
        parts = self.split(x)
        return self.join(self.absorb(parts, self.predict(parts)))

    def observe(self, x: Float[Array, " dim"]) -> Float[Array, " channels"]:
        """The next sample, as predicted from the state `x`, in the data's units."""
        return self.scaling.decode(self.predict(self.split(x)))

    def predict(self, parts: Parts) -> Float[Array, " channels"]:
        """The next scaled input."""
        state, last = parts
        output = self.readout(state)
        return output if self.carry is None or last is None else output + self.carry * last

    def absorb(self, parts: Parts, u: Float[Array, " channels"]) -> Parts:
        """The state after the scaled input `u`."""
        return self.reservoir.step(parts[0], u), None if self.carry is None else u

    def split(self, x: Float[Array, " dim"]) -> Parts:
        size = self.reservoir.size
        return x[:size], None if self.carry is None else x[size:]

    def join(self, parts: Parts) -> Float[Array, " dim"]:
        state, last = parts
        return state if self.carry is None or last is None else jnp.concatenate([state, last])
