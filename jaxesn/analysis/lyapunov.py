"""The Lyapunov exponents of a system or a model."""

from typing import Any, overload

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._backend import devices
from .._backend.tracing import is_concrete
from ..checks import as_count
from ..data.channels import channel_labels
from ..data.series import Series
from ..errors import DataError, NumericalError
from ..maps import Map
from ..models import Forecaster
from ..models.loops import closed_loop
from .driven import observations
from .exponents import Spectrum, along_orbit, exponents_wanted, growth_rates, require_bounded
from .posterior import of_model
from .trust import ModelSpectrum


@overload
def lyapunov(
    system: Forecaster,
    x0: ArrayLike,
    k: int | None = None,
    steps: int = 50_000,
    *,
    discard: int | None = None,
    series: Series | None = None,
) -> ModelSpectrum: ...
@overload
def lyapunov(
    system: Map,
    x0: ArrayLike,
    k: int | None = None,
    steps: int = 50_000,
    *,
    discard: int | None = None,
) -> Spectrum: ...
def lyapunov(
    system: Map,
    x0: Float[ArrayLike, " dim"],
    k: int | None = None,
    steps: int = 50_000,
    *,
    discard: int | None = None,
    series: Series | None = None,
) -> Spectrum:
    """The largest Lyapunov exponents of a system or a model, by the QR method.

    A flow whose step is too long to resolve them all is run again in shorter steps, for the same
    time. Under a transformation those exponents are NaN instead.

    Args:
        system: Any `Map`: equations, or a trained forecaster.
        x0: Where its orbit starts; for a model, a state.
        k: How many exponents; by default the dimension, up to four.
        steps: The length of the orbit that counts.
        discard: Steps taken first, to let the orbit reach its attractor and the directions line
            up: by default a tenth as many, up to 2,000.
        series: For a model, data like those it was fitted on, by which `intervals` are found. By
            default its own run stands in. A model with known inputs needs it: the run is driven
            by those of the series, and is no longer than it.

    Returns:
        The `Spectrum`, per unit time. A model's `intervals` include its own uncertainty, and its
        `trusted` marks the narrow ones. A state-space model's `errors` come from its posterior.

    Raises:
        DataError: If the start or the series does not suit the system.
        NumericalError: If the orbit overflows, or a model's comes to rest against its limits.
    """
    if not isinstance(system, Forecaster):
        return along_orbit(system, x0, k, steps, discard=discard)
    start, system = system.as_point(x0), system.without_blend()
    x0 = start[: system.dimension]
    if system.known:
        found = _with_inputs(system, x0, k, steps, discard, series)
    else:
        found = of_model(system, x0, k, steps, discard)
        _require_moving(system, x0, found, steps)
    estimates = (found.exponents, found.errors, found.running, found.times)
    return ModelSpectrum(*estimates, system, jnp.asarray(x0), series)


def _require_moving(model: Forecaster, x0: Any, found: Spectrum, steps: int) -> None:
    """Where the limits hold a run still, the network's own slopes are huge and mean nothing."""
    if model.limits is None or model.posterior is not None or not is_concrete(model, found):
        return
    if model.stalled(np.asarray(closed_loop(model, x0, steps)[0])):
        raise NumericalError(
            "The model's free run comes to rest against its limits, so it has no exponents. Use "
            "jx.analysis.exponents_along(model, series, k), or jx.diagnose(series)."
        )


def _with_inputs(
    model: Forecaster,
    x0: ArrayLike,
    k: int | None,
    steps: int,
    discard: int | None,
    series: Series | None,
) -> Spectrum:
    if series is None:
        raise DataError(
            f"The exponents depend on the known inputs {channel_labels(model.known, model.names)}. "
            "Give series=, whose inputs then drive the model."
        )
    point, values = model.as_point(x0), observations(model, series)
    steps, k = as_count(steps, "steps"), exponents_wanted(k, len(point))
    if discard is None:
        discard = min(steps // 10, len(values) // 10, 2000)
    if as_count(discard, "discard", 0) > len(values) // 2:
        raise DataError(f"A series of {len(values)} samples is too short to discard {discard}.")
    with devices.for_stepping((model, point, values[:1]), len(point)):
        return require_bounded(_driven(model, point, values[: discard + steps], k, discard))


@jax.jit(static_argnums=(3, 4))
def _driven(model: Forecaster, x0: Array, values: Array, k: int, discard: int) -> Spectrum:
    inputs = model.inputs_among(model.scaling.encode(values))
    return Spectrum.of(growth_rates(model.step_with, x0, inputs, k)[discard:], model.dt)
