"""The measurements behind a verification. Nothing here passes or fails a model."""

import dataclasses
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from .. import analysis, embedding
from .._backend import rollouts
from .._backend.threads import in_threads
from .._backend.tracing import staged
from ..analysis import Homology, Projection, Scaling, Spectrum
from ..analysis.driven import familiar_series, observations
from ..analysis.trust import agrees
from ..data import Dataset
from ..data.channels import Names
from ..embedding import approximation, contraction, family, immersion
from ..errors import DataError, NumericalError
from ..evaluation import Quality
from ..evaluation.holdout import Holdout
from ..maps import Map, orbit
from ..models import Forecaster, synchronize
from ..models.loops import closed_loop
from ..models.model import unnamed
from ..systems import Observation, coordinates, delay_coordinates

_LONGEST = 20_000  # samples of the data that are looked at, from the end
_LANDMARKS = 400
_RUNS = 3  # free runs that may be tried, since one rare pass through a hole can close it


@dataclasses.dataclass(frozen=True)
class Shapes:
    """The driven and autonomous attractors, in the three directions of the reservoir's states that
    best predict the next observations, each scaled to unit variance.

    The states' own principal components will not do: an embedding may be so thin that its holes
    lie in none of the leading ones.
    """

    projection: Projection
    clouds: dict[str, np.ndarray]
    diagrams: dict[str, Homology]

    def project(self, states: np.ndarray) -> np.ndarray:
        """Other states of the model in the clouds' coordinates."""
        return _whitened(states, self.projection)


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
        series: The data, with gaps bridged.
        names, known: The model's names for the channels, if any, and those that are its inputs.
        forecast, truth: The forecast of median error, and what followed.
        run: A long free run; with known inputs, one that is driven by those of the data.
            `escape` is the step at which it left the data's range, if it did; the
            measures of its attractor, `spectrum` and the autonomous shape, are then missing.
        pinned: The share of the run that lies on the model's limits.
        trusted: Which exponents of `spectrum` are the system's.
        dimensions: Correlation dimensions of the data and the run, in the same delay coordinates.
    """

    series: np.ndarray
    names: Names
    known: tuple[int, ...]
    dt: float
    quality: Quality
    forecast: np.ndarray
    truth: np.ndarray
    synchronization: embedding.Synchronization
    run: np.ndarray
    escape: int | None
    pinned: float
    spectrum: Spectrum | None
    trust: analysis.Trust
    trusted: np.ndarray
    equilibria: list[analysis.Equilibrium]
    shapes: Shapes
    dimensions: dict[str, Scaling]
    reference: Reference | None
    matches: list[embedding.Match]


def _whitened(cloud: np.ndarray, projection: Projection) -> np.ndarray:
    spreads = projection.spreads
    return projection(cloud) / np.where(spreads > 1e-6 * spreads[0], spreads, np.inf)


def shapes(model: Forecaster, series: Any, state: Any = None) -> Shapes:
    """The driven attractor and, given a `state` to run free from, the autonomous one.

    Args:
        model: A forecaster. If it has known inputs, those of the series drive the free run.
        series: Observations that drive it.
        state: Where the free run starts. If its Betti numbers are not the driven attractor's, the
            next two runs are tried in turn.
    """
    values, driven = observations(model, series), analysis.driven_states(model, series)
    moving = model.state_at(model.point_of(staged(driven)))
    projection = _predictive(np.asarray(moving), values)
    clouds = {"driven": _whitened(driven, projection)}
    diagrams = {"driven": _homology(clouds["driven"])}
    # Runs as long as the data, since holes shrink as an orbit lengthens.
    for run in () if state is None else _runs_like(model, state, values[-len(moving) :]):
        clouds["autonomous"] = _whitened(np.asarray(run), projection)
        diagrams["autonomous"] = _homology(clouds["autonomous"])
        if diagrams["autonomous"].betti == diagrams["driven"].betti:
            break
    return Shapes(projection, clouds, diagrams)


def _runs_like(model: Forecaster, state: Array, values: np.ndarray) -> Iterator[Array]:
    """The states of consecutive free runs, as long as the values; or of one with their inputs."""
    if model.known:
        yield _states_with_inputs(model, state, values)
        return
    for index in range(_RUNS):
        try:
            states, state = orbit(model, state, len(values))
        except NumericalError:
            if index == 0:
                raise
            return
        yield states


@jax.jit
def _states_with_inputs(model: Forecaster, state: Array, values: Array) -> Array:
    def step(x: Array, given: Array) -> tuple[Array, Array]:
        x = model.step_with(x, given)
        return x, x

    return rollouts.scan(step, state, model.inputs_among(model.scaling.encode(values)))[1]


def _free_run(model: Forecaster, values: np.ndarray, steps: int) -> tuple[Array, np.ndarray]:
    """Where a long run starts, and its values. It follows the data unless it has inputs."""
    if not model.known:
        state = synchronize(model, values)
        return state, np.asarray(closed_loop(model, state, steps)[0])
    washout = max(int(model.fitting.washout), 1)
    state, given = (
        synchronize(model, values[:washout]),
        model.inputs_among(staged(values[washout:][:steps])),
    )
    return state, np.asarray(closed_loop(model, state, len(given), given)[0])


def _delays(series: np.ndarray, like: np.ndarray, columns: int) -> np.ndarray:
    """Delay coordinates in the standard units of `like`, with at least so many `columns`."""
    mean, spread = like.mean(axis=0), np.where(np.ptp(like, axis=0) > 0, like.std(axis=0), 1)
    # The delay is the time in which the data, at their usual speed, move by half their spread.
    speed = np.sqrt(np.mean(((like[2:] - like[:-2]) / spread) ** 2)) / 2
    lag = int(np.clip(0.5 / max(speed, 1e-9), 1, max(len(series) // 20, 1)))
    return np.asarray(delay_coordinates((series - mean) / spread, -(-columns // len(mean)), lag))


def _dimensions(series: np.ndarray, run: np.ndarray | None) -> dict[str, Scaling]:
    # A model that outlives its data would show finer scales, so both are cut to one length.
    clouds = {"data": series} | ({} if run is None else {"model": run[-len(series) :]})
    return {k: analysis.correlation_dimension(_delays(x, series, 5)) for k, x in clouds.items()}


def _predictive(states: np.ndarray, series: np.ndarray) -> Projection:
    ahead = _delays(series[-len(states) :], series, 3)
    mean = states.mean(axis=0)
    weights = np.linalg.lstsq(states[: len(ahead)] - mean, ahead, rcond=1e-5)[0]
    leading = analysis.principal_components((states - mean) @ weights, 3)
    return Projection(mean, leading.axes @ weights.T, leading.spreads)


def _homology(cloud: np.ndarray) -> Homology:
    return analysis.homology(cloud, count=min(_LANDMARKS, len(cloud) // 3))


def gather(
    model: Forecaster,
    series: Any,
    system: Map | None,
    observe: Observation | None,
    x0: Any,
    k: int | None,
    steps: int,
) -> Evidence:
    checked = familiar_series(model, series)
    names, model = model.names, unnamed(model)
    raw = np.asarray(checked)[-_LONGEST:]
    values, dt = observations(model, raw), float(model.dt)
    if system is not None and model.known:
        raise DataError(
            "A system has no inputs, so a model with known ones cannot be set beside it."
        )
    if system is not None and not np.isclose(float(system.dt), dt, rtol=1e-5):
        raise DataError(f"The system has dt {float(system.dt):g}, and the model {dt:g}.")
    start = None if system is None else family.starting_point(system, x0)
    observe = observe or coordinates(*range(model.channels))
    least = 0 if start is None else len(start) + 1
    k = min(k or max(4, least), model.dynamics.dimension or model.dimension)

    dataset = Dataset.of([raw], known=model.known, dtype=model.dtype)
    holdout = Holdout.of(dataset, min(int(model.fitting.washout), len(raw) // 2) or None)
    starts = synchronize(model, np.asarray(holdout.recent))
    forecasts = np.asarray(closed_loop(model, starts, holdout.horizon, holdout.given)[0])
    truth = np.asarray(holdout.truth)
    typical = np.argsort(np.nansum((forecasts - truth) ** 2, axis=(1, 2)))[len(truth) // 2]

    state, run = _free_run(model, values if model.known else raw, steps)
    outside = np.asarray(jax.jit(Holdout.strays)(holdout, model, run))
    escape = int(outside.argmax()) if outside.any() else None
    # Most of the time goes into compiling, which threads can share.
    jobs: list[Callable[[], Any]] = [
        lambda: (
            None if system is None else _reference(model, system, observe, start, values, steps)
        ),
        lambda: analysis.trust(model, raw, k),
        lambda: analysis.equilibria(model, values),
        lambda: None if escape is not None else _spectrum(model, state, k, steps, values),
        lambda: shapes(model, values, state if escape is None else None),
        lambda: _dimensions(values, run if escape is None else None),
    ]
    reference, trust, found, spectrum, attractors, dimensions = in_threads(
        operator.call, jobs, model.dimension
    )
    norm = None if reference is None else reference.inverse_norm
    return Evidence(
        series=values,
        names=names,
        known=model.known,
        dt=dt,
        quality=Quality.of(forecasts, holdout, dt),
        forecast=forecasts[typical],
        truth=truth[typical],
        synchronization=contraction.conclude(model, values, norm, sampled=True),
        run=run,
        escape=escape,
        pinned=0.0 if model.limits is None else float(model.pinned(staged(run)).mean()),
        spectrum=jax.device_get(spectrum),
        trust=trust,
        trusted=np.zeros(k, bool) if spectrum is None else agrees(spectrum, trust),
        equilibria=found,
        shapes=attractors,
        dimensions=dimensions,
        reference=reference,
        matches=[]
        if reference is None
        else embedding.match_equilibria(found, reference.equilibria, observe),
    )


def _spectrum(model: Forecaster, state: Array, k: int, steps: int, values: np.ndarray) -> Spectrum:
    """That of the free run, without the model that `lyapunov` keeps beside it."""
    found = analysis.lyapunov(model, state, k, steps, series=values)
    return Spectrum(found.exponents, found.errors, found.running, found.times)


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
        homology=_homology(_whitened(points, projection)),
        embedding=None if image is None else immersion.judge(image),
        conjugacy=None if image is None else approximation.compare(model, path, image),
    )
