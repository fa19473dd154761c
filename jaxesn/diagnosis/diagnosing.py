"""`diagnose`: the tests, one after another."""

import contextlib
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .._backend import devices
from .._backend.tracing import is_concrete
from ..analysis import correlation_dimension
from ..analysis.delays import delays
from ..data import Dataset
from ..data.gaps import bridged
from ..data.series import Series
from ..data.timeline import time_unit
from ..errors import DataError
from ..progress import bar
from . import judging, networks, skill
from .cycles import Cycles
from .divergence import learn
from .preparation import FLOOR, SHORTEST, Prepared, prepare
from .result import Diagnosis

_STAGES = 3
_UNDERESTIMATE = 1.2  # by which cleaning falls short of the noise, since it takes out only a part


def diagnose(
    series: Series,
    *,
    dt: float | None = None,
    key: PRNGKeyArray | None = None,
    keep_outliers: bool = False,
    progress: bool = True,
) -> Diagnosis:
    """Say whether a measured series is chaotic, periodic or stochastic, and why.

    It is called chaotic on two grounds together. Networks predict unseen parts of it better than a
    linear model, by more than they do on random series with its spectrum and distribution. And in
    independent networks, on most stretches of the data, nearby states move apart.

    A trend is taken out first. Finely sampled data are averaged to about twelve samples a period,
    and the last 8,192 of those are used. It computes in float64, whatever JAX's flag says.

    Args:
        series: `(time, channels)` in any units, or a list of such series. NaN is a gap. Of more
            than six channels, the six leading principal components are used.
        dt: The time between samples, as in `fit`. Times and rates are in its unit.
        key: For the networks and the surrogates; a fixed one by default.
        keep_outliers: As in `autofit`.
        progress: Show a progress bar on standard error.

    Returns:
        The `Diagnosis`.

    Raises:
        DataError: If no channel varies, there are no 50 samples without a long gap, or the call is
            under a transformation.
    """
    if not is_concrete(series, dt, key):
        raise DataError("diagnose decides as it goes, so it cannot run under jit, vmap or grad.")
    with _in_float64():
        dataset = Dataset.of(series, dt=dt, dtype=np.float64).screened(keep_outliers)[0]
    return diagnosis_of(dataset, key, progress)


def diagnosis_of(dataset: Dataset, key: PRNGKeyArray | None, progress: bool) -> Diagnosis:
    """`diagnose` for checked data."""
    if len(longest := max(dataset.series, key=len)) < SHORTEST:
        raise DataError(
            f"A diagnosis needs {SHORTEST} samples, but got shape {longest.shape}. Series are "
            "(time, channels)."
        )
    with _in_float64(), bar("Diagnosing", _STAGES, progress) as advance:
        return _diagnosed(dataset, jax.random.key(0) if key is None else key, advance)


@contextlib.contextmanager
def _in_float64() -> Iterator[None]:
    device = contextlib.nullcontext() if devices.has_float64() else devices.on_host()
    with device, jax.enable_x64(True):
        yield


def _diagnosed(dataset: Dataset, key: PRNGKeyArray, advance: Callable[[str], None]) -> Diagnosis:
    choosing, testing, learning, seed = jax.random.split(key, 4)
    random = np.random.default_rng(np.asarray(jax.random.key_data(seed)))
    data = prepare([np.asarray(x, float) for x in dataset.series], choosing, random)
    series, step = data.series, data.stride * float(dataset.dt)
    unit = time_unit(dataset.sampling, dataset.dt)

    choice = networks.choose(series, choosing)
    advance("surrogates")
    nonlinearity = skill.Nonlinearity.of(choice.predictor.redraw(testing), series, random)
    advance("exponents")
    learned = learn(choice.forecasters, series, learning)
    advance("done")

    cycles = Cycles.of(bridged(max(series, key=len)), 1 - nonlinearity.linear_nmse, step)
    kind, reasons = judging.judged(nonlinearity, learned.divergence, cycles, data, unit)
    noise = _noise_variance(data, learned.noise)
    return Diagnosis(
        kind=kind,
        reasons=(*reasons, *judging.caveats(data)),
        noise=noise**0.5,
        dimension=np.nan if kind == "stochastic" else _dimension(learned.attractor),
        horizon=step * skill.leads_kept(choice.errors, noise / data.stride),
        drifts=bool(data.detrended.any() or data.unsettled.any()),
        leads=step * np.arange(1, len(choice.errors) + 1),
        errors=choice.errors,
        unit=unit,
        nonlinearity=nonlinearity,
        divergence=learned.divergence.in_units_of(step),
        cycles=cycles,
    )


def _noise_variance(data: Prepared, removed: np.ndarray) -> float:
    """As a share of the measured samples' variance. Their roughness gives it well for a flow, but
    is too high for a map."""
    averaged = max(float(np.mean((_UNDERESTIMATE * removed) ** 2)) - FLOOR**2, 0)
    return min(data.roughness, data.stride * averaged)


def _dimension(attractor: np.ndarray) -> float:
    try:
        return correlation_dimension(delays(attractor, attractor, 5)).dimension
    except DataError:  # too few points
        return np.nan
