"""Equilibria of a system or a model, and their eigenvalues (Section 3.1)."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float

from .. import devices
from ..analysis import Newton, landmarks, newton
from ..checks import as_count
from ..maps import Map
from ..series import as_series
from ..systems import Observation
from ..training import Forecaster
from .listener import Listener, driven_states, observations

_FAR = 0.5


@dataclasses.dataclass(frozen=True)
class Equilibrium:
    """A fixed point of a map.

    Attributes:
        observed: Where it is in the data's units.
        state: Where it is in the map's own space, and `path` how Newton's method got there.
        multipliers: Eigenvalues of the Jacobian, largest first. A model has one for each unit, and
            most are the reservoir's own.
        rates: log(multiplier) / dt, to compare with a flow's eigenvalues.
        residual: ‖step(state) − state‖.
        distance: To the nearest state that the data visit, in units of those states' RMS radius.
    """

    observed: Float[np.ndarray, " channels"]
    residual: float
    distance: float
    rates: Complex[np.ndarray, " dim"] = dataclasses.field(repr=False)
    multipliers: Complex[np.ndarray, " dim"] = dataclasses.field(repr=False)
    state: Float[np.ndarray, " dim"] = dataclasses.field(repr=False)
    path: Float[np.ndarray, "iterations dim"] = dataclasses.field(repr=False)

    @property
    def far(self) -> bool:
        """Over half a radius from the data, where a model only extrapolates."""
        return self.distance > _FAR


def equilibria(system: Map, series: Any, *, starts: int = 48) -> list[Equilibrium]:
    """The fixed points that Newton's method finds from `starts` across the data, nearest first.

    For a model `series` holds observations, and for any other map points of an orbit.
    """
    starts = as_count(starts, "starts")
    if isinstance(system, Forecaster):
        data, cloud = observations(system, series), driven_states(system, series)
    else:
        checked = as_series(series, channels=system.dimension, dtype=system.dt.dtype, gaps=False)
        data = cloud = np.asarray(checked)
    spread = np.where(np.ptp(data, axis=0) > 0, data.std(axis=0), 1)
    mean, spaced = data.mean(axis=0), data[landmarks(data / spread, starts)[0]]
    # An equilibrium often sits in a hole of the attractor, so some starts are drawn inwards.
    guesses = np.concatenate([mean[None], spaced[::2], (3 * spaced[1::2] + mean) / 4])
    with devices.for_stepping(system, cloud.shape[1]):
        runs, where = jax.device_get(_search(system, guesses))
    radius = np.sqrt(cloud.var(axis=0).sum()) or 1.0
    root = np.sqrt(np.finfo(data.dtype).eps)
    found: list[Equilibrium] = []
    for k in np.argsort(runs.residual):
        converged = runs.residual[k] < root * radius / 30 and np.isfinite(where[k]).all()
        if not converged or any(
            np.abs((where[k] - p.observed) / spread).max() < root**0.5 * 10 for p in found
        ):
            continue
        state, path = runs.point[k], runs.path[k]
        multipliers = np.linalg.eigvals(_jacobian(system, state)).astype(complex)
        multipliers = multipliers[np.lexsort((-multipliers.imag, -np.abs(multipliers)))]
        with np.errstate(divide="ignore"):
            rates = np.log(np.abs(multipliers)) / float(system.dt) + 1j * np.angle(
                multipliers
            ) / float(system.dt)
        distance = np.linalg.norm(cloud - state, axis=1).min() / radius
        moved = np.append(True, np.linalg.norm(np.diff(path, axis=0), axis=1) > root * radius)
        found.append(
            Equilibrium(
                where[k],
                float(runs.residual[k]),
                float(distance),
                rates,
                multipliers,
                state,
                path[moved],
            )
        )
    return sorted(found, key=lambda point: point.distance)


@eqx.filter_jit
def _jacobian(system: Map, x: Array) -> Array:
    return jax.jacfwd(system.step)(x)


@eqx.filter_jit
def _search(system: Map, guesses: Array) -> tuple[Newton, Array]:
    """Each guess's run in the map's own space, and where it ends in the data's units."""
    if not isinstance(system, Forecaster):
        runs = lax.map(lambda guess: newton(system.step, guess), guesses)
        return runs, runs.point
    model, listener = system, Listener(system)

    # At an equilibrium the input is constant, so Newton's method needs only as many unknowns as
    # there are channels. That also keeps it among states on which the readout means something.
    def settled(u: Array) -> Array:
        def changing(loop: tuple[Array, Array, Array]) -> Array:
            count, state, before = loop
            still = jnp.abs(state - before).max() <= jnp.finfo(u.dtype).eps * jnp.abs(state).max()
            return (count < 8) | ((count < 2000) & ~still)

        def advance(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            return loop[0] + 1, listener.step(loop[1], model.scaling.decode(u)), loop[1]

        start = listener.initial_state()
        return lax.while_loop(changing, advance, (jnp.array(0), start, start))[1]

    def lift(before: Array, item: tuple[Array, Array]) -> tuple[Array, Array]:
        state = lax.cond(item[1], lambda: settled(item[0]), lambda: before)
        return state, state

    def solve(guess: Array) -> tuple[Newton, Array]:
        run = newton(
            lambda u: model.predict(model.split(settled(u))), model.scaling.encode(guess), 16
        )
        moved = jnp.append(True, (run.path[1:] != run.path[:-1]).any(axis=1))
        path = lax.scan(lift, listener.initial_state(), (run.path, moved))[1]
        residual = jnp.linalg.norm(model.step(path[-1]) - path[-1])
        return Newton(path, residual), model.scaling.decode(run.point)

    return lax.map(solve, guesses)


@dataclasses.dataclass(frozen=True)
class Match:
    """A true equilibrium and the model's nearest, with the runner-up to show how clear that is.

    Attributes:
        distance, runner_up: In the data's units, to the nearest equilibrium and the next.
        rates: For each true rate, the nearest of the model's. `rate_distances` and
            `rate_runners_up` say how far that one and the next are.
    """

    true: Equilibrium
    found: Equilibrium
    distance: float
    runner_up: float
    rates: Complex[np.ndarray, " dim"]
    rate_distances: Float[np.ndarray, " dim"]
    rate_runners_up: Float[np.ndarray, " dim"]


def match_equilibria(
    found: Sequence[Equilibrium], true: Sequence[Equilibrium], observe: Observation | None = None
) -> list[Match]:
    """Pair each of a system's equilibria with the nearest of a model's, if it has any.

    `observe` is how the model saw the system; without it, it saw the whole state.
    """
    matches = []
    for point in true if found else ():
        seen = point.state if observe is None else np.ravel(observe(jnp.asarray(point.state)))
        distances = [float(np.linalg.norm(other.observed - seen)) for other in found]
        nearest = found[int(np.argmin(distances))]
        gaps = np.abs(point.rates[:, None] - np.append(nearest.rates, np.inf))
        best, second = np.sort(gaps, axis=1)[:, :2].T
        first, runner_up = sorted([*distances, np.inf])[:2]
        rates = nearest.rates[gaps.argmin(axis=1)]
        matches.append(Match(point, nearest, first, runner_up, rates, best, second))
    return matches
