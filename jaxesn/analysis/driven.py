"""A trained model's driven phase, and how quickly a driven system forgets its start."""

from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._backend import devices
from .._backend.tracing import is_concrete
from ..checks import as_count, as_setting
from ..data.gaps import bridge, bridged
from ..data.series import as_series
from ..errors import DataError
from ..models import Forecaster
from ..models.forecaster import require_forecaster
from ..models.model import as_observations
from ..models.screening import require_familiar
from ..reservoirs import Reservoir, drive
from .exponents import Spectrum, growth_rates

_LEAST_AFTER_WASHOUT = 20  # samples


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
        return self.model.dtype

    @property
    def lipschitz(self) -> Any:
        return self.model.reservoir.lipschitz

    def initial_state(self) -> Float[Array, " size"]:
        return self.model.join(self.model.initial_state())

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        model = self.model
        return model.join(model.update(model.split(state), model.scaling.encode(u)))


def as_reservoir(network: Reservoir | Forecaster) -> Reservoir:
    return Listener(network.without_blend()) if isinstance(network, Forecaster) else network


def shortest_for(model: Forecaster) -> int:
    """The fewest samples of a series along which the model can be analysed."""
    return int(model.fitting.washout) + _LEAST_AFTER_WASHOUT


def familiar_series(model: Forecaster, series: Any) -> list[Any]:
    """One or several series, checked against all that the model knows of its training data."""
    require_forecaster(model)
    items = as_observations(model, series, "series")
    require_familiar(model, items, "series", strict=True)
    shortest = min(map(len, items))
    if is_concrete(model.fitting.washout) and shortest < (least := shortest_for(model)):
        raise DataError(f"The series has {shortest} samples, and this model needs {least}.")
    return items


def observations(model: Forecaster, series: Any) -> Any:
    """One checked series for this model, with its gaps bridged."""
    values, *others = familiar_series(model, series)
    if others:
        raise DataError(f"This needs one series, not {len(others) + 1}.")
    return bridged(np.asarray(values)) if is_concrete(values) else bridge(values)


def driven_states(model: Forecaster, series: Any) -> Float[np.ndarray, "states dim"]:
    """The model's states as it observes a series, from the end of the washout on."""
    states = drive(Listener(model), observations(model, series))[0]
    return np.asarray(states)[int(model.fitting.washout) :]


def conditional_exponents(
    network: Reservoir | Forecaster,
    inputs: Float[ArrayLike, "time channels"],
    k: int = 1,
    *,
    dt: ArrayLike | None = None,
) -> Spectrum:
    """The `k` largest Lyapunov exponents of a reservoir while these inputs drive it.

    They are per unit of `dt`: by default a model's own, and one step for a bare reservoir. If the
    first lies below the system's most negative exponent, the Echo State Map is smooth on average.
    """
    reservoir = as_reservoir(network)
    channels, names = reservoir.inputs, getattr(network, "names", None)
    values = as_series(
        inputs, "inputs", channels=channels, dtype=reservoir.dtype, names=names, gaps=False
    )
    if (k := as_count(k, "k")) > reservoir.size:
        raise DataError(f"k is {k}, but the reservoir has only {reservoir.size} exponents.")
    dt = getattr(network, "dt", 1.0) if dt is None else dt
    step = as_setting(dt, "dt", reservoir.dtype, above=True)
    with devices.for_stepping((reservoir, step, values[:1]), reservoir.size):
        return _conditional(reservoir, values, k, step)


@eqx.filter_jit
def _conditional(reservoir: Reservoir, inputs: Array, k: int, dt: Array) -> Spectrum:
    growth = growth_rates(reservoir.step, reservoir.initial_state(), inputs, k)
    return Spectrum.of(growth[min(len(growth) // 10, 500) :], dt)
