"""A trained model's driven phase, as a reservoir."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..checks import DataError
from ..reservoirs import Reservoir, drive
from ..series import as_series, bridged
from ..training import Forecaster
from ..training.forecaster import require_forecaster


class Listener(Reservoir):
    """The model fed with observations in the data's units. Its states are the model's."""

    model: Forecaster

    @property
    def size(self) -> int:
        return self.model.dimension

    @property
    def inputs(self) -> int:
        return self.model.channels

    @property
    def dtype(self) -> np.dtype:
        return self.model.dt.dtype

    @property
    def lipschitz(self) -> Any:
        return self.model.reservoir.lipschitz

    def initial_state(self) -> Float[Array, " size"]:
        model = self.model
        return model.join((model.reservoir.initial_state(), jnp.zeros_like(model.mean)))

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        model = self.model
        return model.join(model.absorb(model.split(state), model.scaling.encode(u)))


def as_reservoir(network: Reservoir | Forecaster) -> Reservoir:
    return Listener(network) if isinstance(network, Forecaster) else network


def observations(model: Forecaster, series: Any) -> np.ndarray:
    """A checked series for this model, with its gaps bridged."""
    require_forecaster(model)
    values = np.asarray(as_series(series, channels=model.channels, dtype=model.dt.dtype))
    if len(values) < (least := int(model.fitting.washout) + 20):
        raise DataError(f"The series has {len(values)} samples, and this model needs {least}.")
    return bridged(values)


def driven_states(model: Forecaster, series: Any) -> Float[np.ndarray, "time-washout dim"]:
    """The model's states as it observes a series, from the end of the washout on."""
    states = drive(Listener(model), observations(model, series))[0]
    return np.asarray(states)[int(model.fitting.washout) :]
