"""The shape of a model's attractor, when the data drive it and when it runs by itself."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .. import analysis
from .._backend import rollouts
from .._backend.tracing import staged
from ..analysis import Homology, Projection
from ..analysis.delays import delays
from ..analysis.driven import familiar_series
from ..data.gaps import bridged
from ..data.series import Series
from ..errors import NumericalError
from ..maps import orbit
from ..models import Forecaster
from ..reservoirs import drive

_LANDMARKS = 400
_RUNS = 3  # of which the median counts, since a hole's size varies from run to run
_HEADING = 0.4  # its weight beside the position; with more, the two ways out of a saddle part
_STRIDE = 0.3  # the distance over which a heading is taken, in standard deviations
_LONGEST_STEP = 1.0  # of an orbit that has a heading at all


@dataclasses.dataclass(frozen=True)
class Shapes:
    """The driven and autonomous attractors, in the three directions of the reservoir's states that
    best predict the next observations, each scaled to unit variance.

    The states' own principal components will not do: an embedding may be so thin that its holes
    lie in none of the leading ones.

    Attributes:
        projection: From the model's states to those directions.
        clouds: The `"driven"` orbit and, if there is one, the `"autonomous"`.
        diagrams: The persistent homology of each.
    """

    projection: Projection
    clouds: dict[str, np.ndarray]
    diagrams: dict[str, Homology]

    def project(self, states: np.ndarray) -> np.ndarray:
        """Other states of the model in the clouds' coordinates."""
        return whitened(states, self.projection)

    def with_runs(self, runs: Iterator[Any]) -> "Shapes":
        """With the autonomous attractor, from those of these runs of states whose holes are the
        median in number."""
        clouds = [self.project(np.asarray(run)) for run in runs]
        found = sorted(((x, holes([x])) for x in clouds), key=lambda pair: pair[1].betti[1])
        cloud, diagram = found[len(found) // 2]
        more = {"autonomous": cloud}, {"autonomous": diagram}
        return Shapes(self.projection, self.clouds | more[0], self.diagrams | more[1])


def shapes(
    model: Forecaster, series: Series, state: Float[ArrayLike, " dim"] | None = None
) -> Shapes:
    """The driven attractor and, given a `state` to run free from, the autonomous one.

    Args:
        model: A forecaster. If it has known inputs, those of the series drive the free run.
        series: Observations that drive it: one series, or a list of them.
        state: Where three free runs start, one after another. The median one counts.

    Returns:
        The `Shapes`.

    Raises:
        DataError: If the series do not suit the model.
        NumericalError: If the first run overflows.
    """
    items = [bridged(np.asarray(item)) for item in familiar_series(model, series)]
    driven = [analysis.driven_states(model, item) for item in items]
    moving = [np.asarray(model.state_at(model.point_of(staged(own)))) for own in driven]
    projection = _predictive(moving, items)
    orbits = [whitened(own, projection) for own in driven]
    found = Shapes(projection, {"driven": np.concatenate(orbits)}, {"driven": holes(orbits)})
    if state is None:
        return found
    if model.known:
        longest = max(items, key=len)[int(model.fitting.washout) :]
        return found.with_runs(iter([_states_with_inputs(model, state, longest)]))
    # Runs as long as the data, since holes shrink as an orbit lengthens.
    return found.with_runs(_free_runs(model, state, sum(map(len, driven))))


def _free_runs(model: Forecaster, state: Any, steps: int) -> Iterator[Array]:
    for index in range(_RUNS):
        try:
            states, state = orbit(model, state, steps)
        except NumericalError:
            if index == 0:
                raise
            return
        yield states


def states_along(model: Forecaster, run: np.ndarray, length: int) -> Iterator[np.ndarray]:
    """The states along the last stretches of a noisy run, which are as long as the data."""
    length = min(length, len(run))
    for end in range(len(run), length - 1, -length)[:_RUNS]:
        states = drive(analysis.Listener(model), run[end - length : end])[0]
        yield np.asarray(states)[min(int(model.fitting.washout), length // 2) :]


@jax.jit
def _states_with_inputs(model: Forecaster, state: Array, values: Array) -> Array:
    def step(x: Array, given: Array) -> tuple[Array, Array]:
        x = model.step_with(x, given)
        return x, x

    return rollouts.scan(step, state, model.inputs_among(model.scaling.encode(values)))[1]


def whitened(cloud: np.ndarray, projection: Projection) -> np.ndarray:
    """The projected points, each direction in its own standard deviations."""
    spreads = projection.spreads
    return projection(cloud) / np.where(spreads > 1e-6 * spreads[0], spreads, np.inf)


def _predictive(states: list[np.ndarray], series: list[np.ndarray]) -> Projection:
    longest = max(series, key=len)
    ahead = [delays(x[-len(own) :], longest, 3) for own, x in zip(states, series, strict=True)]
    mean = np.concatenate(states).mean(axis=0)
    rows = np.concatenate([own[: len(x)] for own, x in zip(states, ahead, strict=True)]) - mean
    weights = np.linalg.lstsq(rows, np.concatenate(ahead), rcond=1e-5)[0]
    leading = analysis.principal_components(rows @ weights, 3)
    return Projection(mean, leading.axes @ weights.T, leading.spreads)


def holes(orbits: list[np.ndarray]) -> Homology:
    """The homology of whitened orbits, with each point's heading beside its position.

    One rare pass near a focus fills most of the hole round it. The heading still turns through a
    whole circle there, so the hole stays open.
    """
    lag = _lag(orbits)
    cloud = np.concatenate([_with_heading(points, lag) for points in orbits])
    return analysis.homology(cloud, count=min(_LANDMARKS, len(cloud) // 3))


def _lag(orbits: list[np.ndarray]) -> int:
    """The steps on either side of a point that give its heading; none for a map."""
    longest = max(orbits, key=len)
    step = np.median(np.linalg.norm(np.diff(longest, axis=0), axis=1))
    if not 0 < step < _LONGEST_STEP:
        return 0
    return int(np.clip(_STRIDE / step / 2, 1, max(min(map(len, orbits)) // 10, 1)))


def _with_heading(points: np.ndarray, lag: int) -> np.ndarray:
    if lag == 0:
        return points
    moves = points[2 * lag :] - points[: -2 * lag]
    lengths = np.linalg.norm(moves, axis=1, keepdims=True)
    rounding = np.finfo(points.dtype).eps ** 0.5
    return np.c_[points[lag:-lag], _HEADING * moves / np.maximum(lengths, rounding)]
