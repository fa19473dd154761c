"""A trained network, as a map."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..checks import DataError, as_float, as_setting, is_concrete, require_shape
from ..maps import Map
from ..readouts import Linear, Tiled
from ..reservoirs import Reservoir

Parts = tuple[Float[Array, " size"], Float[Array, " channels"] | None]
"""A state taken apart: the reservoir's own, and the last input if the model keeps it."""


class Scaling(eqx.Module):
    """The change from the data's units to those that the reservoir sees."""

    center: Float[Array, " channels"]
    scale: Float[Array, " channels"]

    def __check_init__(self) -> None:
        require_shape(self.scale, "scale", self.center.shape)

    @classmethod
    def of(cls, mean: Array, spread: Array, standardize: bool = True) -> "Scaling":
        """To zero mean and unit variance; or without `standardize`, no change."""
        if not standardize:
            return cls(jnp.zeros_like(mean), jnp.ones_like(mean))
        return cls(mean, jnp.where(spread > 0, spread, 1))

    @classmethod
    def over(cls, series: list[np.ndarray]) -> "Scaling":
        """`of` for series on the host, without compiling for their length."""
        values = np.concatenate(series)
        if np.isnan(values).all(axis=0).any():
            raise DataError(f"Channel {np.isnan(values).all(axis=0).argmax()} is all gaps.")
        origin = np.nanmax(values, axis=0)
        shifted = (values - origin).astype(float)
        mean, spread = origin + np.nanmean(shifted, axis=0), np.nanstd(shifted, axis=0)
        return cls(*(x.astype(values.dtype) for x in (mean, np.where(spread > 0, spread, 1))))

    def encode(self, values: Float[Array, "... channels"]) -> Float[Array, "... channels"]:
        center, scale = (jnp.broadcast_to(x, values.shape) for x in (self.center, self.scale))
        return (values - center) / scale

    def decode(self, values: Float[Array, "... channels"]) -> Float[Array, "... channels"]:
        center, scale = (jnp.broadcast_to(x, values.shape) for x in (self.center, self.scale))
        return values * scale + center


class Fitting(eqx.Module):
    """How a model was fitted, and its root mean square one-step error there, in scaled units.

    `gaps` counts the values that were missing from the data.
    """

    ridge: Float[Array, ""]
    noise: Float[Array, ""]
    washout: Int[Array, ""]
    samples: Int[Array, ""]
    residual: Float[Array, " channels"]
    standardize: bool = eqx.field(static=True)
    intercept: bool = eqx.field(static=True)
    gaps: Int[Array, ""] | None = None


class Forecaster(Map):
    """A reservoir fed by its own readout. `fit`, `autofit` and `load` make one.

    Its state is the reservoir's, followed by the last (scaled) input if it has a `carry`.

    Attributes:
        carry: Share of the last input that is added to the readout: one if the readout was fitted
            to the increment, None if it was fitted to the next value.
        mean, spread: Mean and standard deviation of the training data.
        limits: The lowest and highest predictions that it may make, if any. Set them by `limited`.
    """

    reservoir: Reservoir
    readout: Linear | Tiled
    scaling: Scaling
    carry: Float[Array, ""] | None
    mean: Float[Array, " channels"]
    spread: Float[Array, " channels"]
    dt: Float[Array, ""]
    fitting: Fitting
    limits: Float[Array, "2 channels"] | None = None

    def __check_init__(self) -> None:
        require_shape(self.readout, "The readout", (self.channels, self.reservoir.width))
        for statistic in (self.scaling.center, self.mean, self.spread):
            require_shape(statistic, "A statistic of the channels", (self.channels,))
        require_shape(self.dt, "dt", ())
        if self.limits is not None:
            require_shape(self.limits, "limits", (2, self.channels))

    def limited(self, limits: Any) -> "Forecaster":
        """The same model, but with its predictions held between (low, high), in the data's units.

        A network that has seen too little of an attractor flies off where it meets something new.
        Held in range, it mostly finds its way back.
        """
        if limits is not None:
            if len(limits) != 2:
                raise DataError(f"limits must be a pair (low, high), not {limits}.")
            dtype = self.dt.dtype
            far = np.finfo(dtype).max ** 0.5  # stands for infinity, which no file may hold
            ends = (jnp.clip(as_float(end, "limits", dtype), -far, far) for end in limits)
            how: dict[str, Any] = {"low": -np.inf, "shape": (self.channels,)}
            limits = jnp.stack([as_setting(end, "Each limit", dtype, **how) for end in ends])
            if is_concrete(limits) and np.any(limits[0] > limits[1]):
                raise DataError(f"limits must be (low, high), not {limits.tolist()}.")
        return dataclasses.replace(self, limits=limits)

    def pinned(self, values: Float[Array, "... channels"]) -> Bool[Array, "..."]:
        """Which predictions lie on the limits."""
        if self.limits is None:
            return jnp.zeros(values.shape[:-1], bool)
        low, high, spread = (jnp.broadcast_to(x, values.shape) for x in (*self.limits, self.spread))
        return ((jnp.minimum(values - low, high - values) < 1e-4 * spread) & (spread > 0)).any(-1)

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
        output = self.readout(self.reservoir.features(state))
        if self.carry is not None and last is not None:
            output += self.carry * last
        return (
            output if self.limits is None else jnp.clip(output, *self.scaling.encode(self.limits))
        )

    def absorb(self, parts: Parts, u: Float[Array, " channels"]) -> Parts:
        """The state after the scaled input `u`."""
        return self.reservoir.step(parts[0], u), None if self.carry is None else u

    def split(self, x: Float[Array, " dim"]) -> Parts:
        size = self.reservoir.size
        return x[:size], None if self.carry is None else x[size:]

    def join(self, parts: Parts) -> Float[Array, " dim"]:
        state, last = parts
        return state if self.carry is None or last is None else jnp.concatenate([state, last])


def require_forecaster(model: Any) -> None:
    if not isinstance(model, Forecaster):
        raise DataError(
            f"This needs a Forecaster, not a {type(model).__name__}. Run a Filter with predict, "
            "and an Ensemble by its own methods."
        )
