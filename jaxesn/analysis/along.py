"""The exponents of a model's closed loop, with its Jacobians taken along measured series."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from .._backend import devices
from .._backend.padding import closely_padded_length
from .._backend.tracing import array_module, is_concrete, staged, to_device
from ..checks import as_count
from ..data.gaps import bridge, bridged
from ..data.series import Series
from ..models import Forecaster
from ..models.model import unnamed
from .driven import Listener, familiar_series
from .exponents import Spectrum, growth_rates

_LINING_UP = 500  # steps at most, after the washout, in which the directions settle


def exponents_along(model: Forecaster, series: Series, k: int) -> Spectrum:
    """The exponents of a model's closed loop, with its Jacobians taken along measured series.

    Unlike those of a free run, they do not depend on the model staying near the data by itself.

    Args:
        model: A forecaster.
        series: `(time, channels)`, or a list of such series. Gaps are bridged.
        k: How many exponents.

    Returns:
        The `Spectrum`, per unit time.

    Raises:
        DataError: If the series do not suit the model.
    """
    model = model.without_blend()
    growth = growth_along(model, familiar_series(model, series), as_count(k, "k"))
    return to_device(Spectrum.of(staged(growth), model.dt))


def growth_along(model: Forecaster, series: list[Any], k: int) -> Float[np.ndarray, "steps k"]:
    """The `growth_rates` along checked series, end to end and without their washouts."""
    washout, parts = int(model.fitting.washout), []
    for item in series:
        length = len(item)
        if is_concrete(item):
            extra = closely_padded_length(length) - length
            item = np.pad(bridged(np.asarray(item)), ((0, extra), (0, 0)), "edge")
        else:
            item = bridge(item)
        with devices.for_stepping(model, model.dimension):
            growth = _growth(unnamed(model), item, k)
        first = washout + min((length - washout) // 10, _LINING_UP)
        parts.append(array_module(growth).asarray(growth)[first:length])
    return array_module(parts).concatenate(parts)


@eqx.filter_jit
def _growth(model: Forecaster, series: Array, k: int) -> Array:
    def guided(x: Array, u: Array) -> Array:
        """The data's own value, with the slope of the prediction; a known input has none."""
        guess = model.estimate(model.split(x))
        slope = jnp.where(model.is_known, 0, guess - lax.stop_gradient(guess))
        return model.step_with(x, u + slope)

    return growth_rates(guided, Listener(model).initial_state(), model.scaling.encode(series), k)
