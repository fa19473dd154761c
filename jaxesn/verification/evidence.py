"""The measurements behind a verification. Nothing here passes or fails a model."""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from .. import analysis, embedding
from .._backend.threads import in_threads
from .._backend.tracing import staged
from ..analysis import Homology, Scaling, Spectrum
from ..analysis.delays import delays
from ..analysis.driven import familiar_series
from ..data import Dataset
from ..data.channels import Names
from ..data.gaps import bridged
from ..data.timeline import time_unit
from ..diagnosis import Diagnosis
from ..diagnosis.diagnosing import diagnosis_of
from ..embedding import approximation, contraction, family, immersion
from ..errors import DataError
from ..evaluation import Quality
from ..evaluation.holdout import PARTS, Holdout
from ..maps import Map
from ..models import Forecaster, residuals, synchronize
from ..models.loops import closed_loop
from ..models.model import unnamed
from ..systems import Observation, coordinates
from .runs import Runs, runs_of
from .shapes import Shapes, holes, shapes, states_along, whitened

_LONGEST = 20_000  # samples of the data that are looked at, from the end


class OneStep(NamedTuple):
    """The NMSE one step ahead, over the last fifth of the longest series."""

    model: float
    mean: float
    persistence: float


@dataclasses.dataclass(frozen=True)
class Reference:
    """What the true system adds. The theorems on `embedding` and `conjugacy` are about a driven
    network, so a model whose dynamics are not its own closed loop has neither."""

    spectrum: Spectrum
    inverse_norm: float
    equilibria: list[analysis.Equilibrium]
    homology: Homology
    embedding: embedding.Embedding | None
    conjugacy: approximation.Conjugacy | None


@dataclasses.dataclass(frozen=True)
class Evidence:
    """What was measured.

    Attributes:
        model, data: What `verify` was given; of long data, the end.
        series: The longest of those series, with gaps bridged.
        names, known: The model's names for the channels, if any, and those that are its inputs.
        errors: Its `residuals` along that series, which `one_step` sums up.
        forecast, truth: The forecast of median error, and what followed.
        runs: Its long runs. Without a free one that stays in range, `spectrum` and the autonomous
            shape are missing.
        pinned: The share of the run that lies on the model's limits.
        trust: The intervals of the exponents, and which are the system's.
        diagnosis: That of the data, if they are noisy and the model has no inputs.
        dimensions: Correlation dimensions of the data and the run, in the same delay coordinates.
    """

    model: Forecaster
    data: list[np.ndarray]
    series: np.ndarray
    names: Names
    known: tuple[int, ...]
    dt: float
    quality: Quality
    errors: np.ndarray
    one_step: OneStep
    forecast: np.ndarray
    truth: np.ndarray
    synchronization: embedding.Synchronization
    runs: Runs
    pinned: float
    spectrum: Spectrum | None
    trust: analysis.Trust
    diagnosis: Diagnosis | None
    equilibria: list[analysis.Equilibrium]
    shapes: Shapes
    dimensions: dict[str, Scaling]
    reference: Reference | None
    matches: list[embedding.Match]

    def diagnosed(self) -> Diagnosis | None:
        """The `diagnosis`, which is made now if the checks did not need one."""
        return self.diagnosis or _diagnosis(self.model, self.data)

    @property
    def unit(self) -> str:
        """The name of the unit of time."""
        return time_unit(self.model.sampling, self.dt)

    @property
    def run(self) -> np.ndarray:
        """The long run that is set beside the data."""
        return self.runs.judged

    @property
    def escape(self) -> int | None:
        """The step at which that run left the data's range, if it did."""
        return self.runs.escape

    @property
    def trusted(self) -> np.ndarray:
        """Which exponents of `spectrum` are the system's."""
        return self.trust.trusted & (self.spectrum is not None)


def gather(
    given: Forecaster,
    series: Any,
    system: Map | None,
    observe: Observation | None,
    x0: Any,
    k: int | None,
    steps: int,
) -> Evidence:
    """Measure all that `verify` judges. Its arguments are those of `verify`."""
    model, washout = given.without_blend(), int(given.fitting.washout)
    checked = Dataset.of(
        list(map(np.asarray, familiar_series(model, series))),
        washout=washout,
        known=model.known,
        dtype=model.dtype,
    ).last(_LONGEST)
    model, data, dt = unnamed(model), checked.series, float(model.dt)
    longest = max(data, key=len)
    values = bridged(longest)
    _require_comparable(model, system)
    start = None if system is None else family.starting_point(system, x0)
    observe = observe or coordinates(*range(model.channels))
    least = 0 if start is None else len(start) + 1
    k = min(k or max(4, least), model.dynamics.dimension or model.dimension)

    holdout = Holdout.of(checked, min(washout, min(map(len, data)) // 2) or None)
    starts = synchronize(model, np.asarray(holdout.recent))
    forecasts = np.asarray(closed_loop(model, starts, holdout.horizon, holdout.given)[0])
    truth = np.asarray(holdout.truth)
    typical = np.argsort(np.nansum((forecasts - truth) ** 2, axis=(1, 2)))[len(truth) // 2]

    errors = np.asarray(residuals(model, longest))
    runs = runs_of(model, data, errors, holdout, steps)
    # Most of the time goes into compiling, which threads can share.
    jobs: list[Callable[[], Any]] = [
        lambda: _exponents(model, data, runs, k, steps),
        lambda: _diagnosis(given, data) if runs.is_noisy else None,
        lambda: (
            None if system is None else _reference(model, system, observe, start, values, steps)
        ),
        lambda: [] if runs.detrended else analysis.equilibria(model, values),
        lambda: _shapes(model, data, runs),
        lambda: {} if runs.detrended else _dimensions(runs),
    ]
    (spectrum, trust), diagnosis, reference, found, attractors, dimensions = in_threads(
        operator.call, jobs, model.dimension
    )
    norm = None if reference is None else reference.inverse_norm
    is_held = model.limits is not None and not runs.detrended
    return Evidence(
        model=given,
        data=data,
        series=values,
        names=given.names,
        known=model.known,
        dt=dt,
        quality=Quality.of(forecasts, holdout, dt),
        errors=errors,
        one_step=_one_step(model, longest, errors),
        forecast=forecasts[typical],
        truth=truth[typical],
        synchronization=contraction.conclude(model, values, norm, sampled=True),
        runs=runs,
        pinned=float(model.pinned(staged(runs.judged)).mean()) if is_held else 0.0,
        spectrum=spectrum,
        trust=trust,
        diagnosis=diagnosis,
        equilibria=found,
        shapes=attractors,
        dimensions=dimensions,
        reference=reference,
        matches=[]
        if reference is None
        else embedding.match_equilibria(found, reference.equilibria, observe),
    )


def _require_comparable(model: Forecaster, system: Map | None) -> None:
    if system is None:
        return
    if model.known:
        raise DataError(
            "A system has no inputs, so a model with known ones cannot be set beside it."
        )
    if not np.isclose(float(system.dt), float(model.dt), rtol=1e-5):
        raise DataError(f"The system has dt {float(system.dt):g}, and the model {model.dt:g}.")


def _diagnosis(model: Forecaster, data: list[np.ndarray]) -> Diagnosis | None:
    """None for data that inputs drive, or that are too short or too still for one."""
    dataset = Dataset(data, None, 0, model.dt, sampling=model.sampling)
    try:
        return None if model.known else diagnosis_of(dataset, None, progress=False)
    except DataError:
        return None


def _one_step(model: Forecaster, series: np.ndarray, errors: np.ndarray) -> OneStep:
    spread = np.nanstd(series, axis=0)
    usual = np.maximum(model.fitting.residual, np.finfo(model.dtype).eps) * model.scaling.scale
    misses = (
        errors * np.asarray(usual),
        series - np.nanmean(series, axis=0),
        np.diff(series, axis=0, prepend=np.nan),
    )
    squares = (np.stack(misses) / np.where(spread > 0, spread, 1)) ** 2
    counted = np.isfinite(errors) & np.isfinite(misses[2])
    rows = np.flatnonzero(counted.any(axis=1))[-(len(series) // PARTS) :]
    return OneStep(*squares[:, rows][:, counted[rows]].mean(axis=1).tolist())


def _exponents(
    model: Forecaster, data: list[np.ndarray], runs: Runs, k: int, steps: int
) -> tuple[Spectrum | None, analysis.Trust]:
    """The free run's spectrum, without the model that `lyapunov` keeps beside it; and its trust."""
    spectrum = None
    if runs.free is not None and runs.free_escape is None:
        found = analysis.lyapunov(model, runs.state, k, steps, series=max(runs.data, key=len))
        parts = found.exponents, found.errors, found.running, found.times
        spectrum = jax.device_get(Spectrum(*parts))
    return spectrum, analysis.trust(model, data, k, spectrum)


def _shapes(model: Forecaster, data: list[np.ndarray], runs: Runs) -> Shapes:
    if runs.detrended or runs.escape is not None:
        return shapes(model, data)
    if not runs.is_noisy:
        return shapes(model, data, runs.state)
    return shapes(model, data).with_runs(states_along(model, runs.judged, sum(map(len, data))))


def _dimensions(runs: Runs) -> dict[str, Scaling]:
    like = max(runs.data, key=len)
    clouds = {"data": np.concatenate([delays(item, like, 5) for item in runs.data])}
    if runs.escape is None:
        # A model that outlives its data would show finer scales, so both are cut to one length.
        clouds["model"] = delays(runs.judged[-sum(map(len, runs.data)) :], like, 5)
    return {name: analysis.correlation_dimension(cloud) for name, cloud in clouds.items()}


def _reference(
    model: Forecaster,
    system: Map,
    observe: Observation,
    start: Any,
    series: np.ndarray,
    steps: int,
) -> Reference:
    washout = int(model.fitting.washout)
    path = family.track(system, observe, model.channels, start, max(len(series), 1000) + washout)
    image = None
    if isinstance(model.dynamics, Forecaster):
        image = family.push(analysis.Listener(model), path)
    path, image = family.after(washout, (path, image))
    points = np.asarray(path.points)
    true = analysis.equilibria(system, points)
    projection = analysis.principal_components(points, min(3, len(start)))
    return Reference(
        spectrum=jax.device_get(analysis.lyapunov(system, points[-1], len(start), steps)),
        inverse_norm=float(np.linalg.matrix_norm(path.inverse_slopes, ord=2).max()),
        equilibria=true,
        homology=holes([whitened(points, projection)]),
        embedding=None if image is None else immersion.judge(image),
        conjugacy=None if image is None else approximation.compare(model, path, image),
    )
