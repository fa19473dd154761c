"""Equilibria of a system or a model, and their eigenvalues."""

import dataclasses
import itertools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float

from .._backend import devices, linalg
from .._backend.tracing import array_module, is_concrete, pick, staged
from ..checks import as_count
from ..data.series import Series, as_series
from ..maps import Map
from ..models import Forecaster
from ..models.model import unnamed
from ..reservoirs import drive
from .delays import distances_at_rest
from .driven import Listener, observations
from .homology import farthest_points
from .newton import Newton, newton

_FAR = 0.5
_CONVERGED = 10  # times the root of rounding, in a state


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Equilibrium:
    """A fixed point of a map. Under `vmap` every field is an array, with leading axes.

    Attributes:
        observed: Where it is in the data's units.
        state: Where it is in the map's own space, and `path` how Newton's method got there.
        multipliers: Eigenvalues of the Jacobian, largest first. A model has one for each unit, and
            most are the reservoir's own.
        rates: log(multiplier) / dt, to compare with a flow's eigenvalues.
        residual: ‖step(state) − state‖.
        distance: To the nearest state that the data visit, in units of those states' RMS radius.
            For a network it is at least that in the data's delay coordinates, since a network of
            short memory has nearly the same state whether the data rest at a value or pass it.
    """

    observed: Float[np.ndarray, "... channels"]
    residual: float
    distance: float
    rates: Complex[np.ndarray, "... coordinates"] = dataclasses.field(repr=False)
    multipliers: Complex[np.ndarray, "... coordinates"] = dataclasses.field(repr=False)
    state: Float[np.ndarray, "... dim"] = dataclasses.field(repr=False)
    path: Float[np.ndarray, "... iterations dim"] = dataclasses.field(repr=False)

    @property
    def far(self) -> bool:
        """Over half a radius from the data, where a model only extrapolates."""
        return self.distance > _FAR


def equilibria(
    system: Map, series: Series, *, starts: int = 48, slots: int = 8
) -> list[Equilibrium]:
    """The fixed points that Newton's method finds from starts across the data.

    A model's limits are left aside, and any known inputs are held at their training mean.

    Args:
        system: Any `Map`: equations, or a trained forecaster.
        series: For a model, observations; for any other map, points of an orbit.
        starts: How many to try.
        slots: The length of the result under `jit` or `vmap`, where it cannot depend on what is
            found. The slots that are left over hold NaN.

    Returns:
        The distinct fixed points, nearest to the data first.

    Raises:
        DataError: If the series does not suit the system.
    """
    starts, slots = as_count(starts, "starts"), as_count(slots, "slots")
    model = None
    if isinstance(system, Forecaster):
        data = observations(system, series)
        cloud, washout = drive(Listener(system.without_blend()), data)[0], system.fitting.washout
        model = unnamed(system)
        system, cloud = model.dynamics.unguarded(), model.point_of(cloud)
        if not isinstance(system, Forecaster):  # equations, whose own points are the starts
            data = cloud[int(washout) if is_concrete(washout) else 0 :]
    else:
        data = as_series(series, channels=system.dimension, dtype=system.dt.dtype, gaps=False)
        cloud, washout = data, staged(np.int32(0))
    data = array_module(data).asarray(data)
    spread = array_module(data).where(data.max(axis=0) > data.min(axis=0), data.std(axis=0), 1)
    with devices.for_stepping((system, data[:1]), cloud.shape[1]):
        runs, places = _search(system, _guesses(data, spread, starts))

    # What follows is little work on arrays of many shapes, so it stays on the host where it can.
    concrete = is_concrete(runs, places, cloud, washout)
    xp = np if concrete else jnp
    runs, places, cloud, washout = jax.tree.map(xp.asarray, (runs, places, cloud, washout))
    with np.errstate(all="ignore"):  # the runs that failed hold anything
        radius, distances = _distances(runs.point, cloud, washout)
        if isinstance(system, Forecaster):
            distances = xp.maximum(distances, distances_at_rest(places, xp.asarray(data)))
        tolerance = np.finfo(data.dtype).eps ** 0.5 * radius
        found = _distinct(places / spread[None], runs.residual, runs.residual < tolerance / 30)
        order = xp.argsort(xp.where(found, distances, np.inf))
        points = [
            _equilibrium(system, *pick((runs, places, distances, found), order[slot]))
            for slot in range(found.sum() if concrete else min(slots, len(order)))
        ]
    if model is not None and model.dimension != system.dimension:
        points = [_in_terms_of(model, point) for point in points]
    return [_tidied(point, tolerance) for point in points] if concrete else points


def equilibrium_near(model: Forecaster, guess: np.ndarray) -> Equilibrium | None:
    """What Newton's method finds from a guess in the data's units. Its `distance` is NaN."""
    system = unnamed(model).unguarded()
    run, place = pick(jax.device_get(_search(system, guess[None].astype(model.dtype))), 0)
    if not run.residual < _CONVERGED * np.finfo(model.dtype).eps ** 0.5:
        return None
    with np.errstate(all="ignore"):  # a network without memory has multipliers of zero
        return _equilibrium(system, run, place, np.nan, True)


def _in_terms_of(model: Forecaster, point: Any) -> Equilibrium:
    """One of the model's dynamics, in the model's states and the data's units."""
    state, path = model.state_at(point.state), model.state_at(point.path)
    observed = array_module(state).asarray(model.unguarded().observe(state))
    return dataclasses.replace(point, observed=observed, state=state, path=path)


def _guesses(data: Any, spread: Any, starts: int) -> Any:
    xp, mean = array_module(data), data.mean(axis=0, keepdims=True)
    farthest = itertools.islice(farthest_points(data / spread[None]), starts)
    spaced = data[xp.stack([index for index, _ in farthest])]
    # An equilibrium often sits in a hole of the attractor, so some starts are drawn inwards.
    return xp.concatenate([mean, spaced[::2], (3 * spaced[1::2] + mean) / 4])


def _distances(states: Any, cloud: Any, washout: Any) -> tuple[Any, Any]:
    """The RMS radius of the cloud after its washout, and each state's distance from it in radii."""
    xp = array_module(states, cloud, washout)
    product: Any = np.matmul if xp is np else linalg.matmul
    counted = xp.arange(len(cloud))[:, None] >= washout
    mean = cloud.mean(axis=0, where=counted, keepdims=True)
    cloud, states = cloud - mean, states - mean
    squares = xp.sum(cloud**2, axis=1, keepdims=True)
    radius = xp.sqrt(squares.mean(where=counted))
    radius = xp.where(radius > 0, radius, 1)
    apart = squares - 2 * product(cloud, states.T) + xp.sum(states**2, axis=1)[None]
    nearest = xp.where(counted, apart, np.inf).min(axis=0)
    return radius, xp.sqrt(xp.maximum(nearest, 0)) / radius


def _distinct(places: Any, residuals: Any, converged: Any) -> Any:
    """Which runs have converged, and to a place that no more precise run has reached."""
    xp = array_module(places)
    converged &= xp.isfinite(places).all(axis=1)
    same = (
        xp.abs(places[:, None] - places[None]).max(axis=2) < 10 * np.finfo(places.dtype).eps ** 0.25
    )
    ranks = xp.argsort(xp.argsort(residuals))
    return converged & ~(same & converged[None] & (ranks[None] < ranks[:, None])).any(axis=1)


def _equilibrium(system: Map, run: Any, place: Any, distance: Any, found: Any) -> Equilibrium:
    xp = array_module(run, system)
    jacobian = xp.asarray(_jacobian(system, run.point))
    multipliers = linalg.eigenvalues(xp.where(found, jacobian, 0))
    multipliers = multipliers[xp.lexsort((-multipliers.imag, -xp.abs(multipliers)))]
    dt = xp.asarray(system.dt)
    rates = xp.log(xp.abs(multipliers)) / dt + 1j * xp.angle(multipliers) / dt
    point = Equilibrium(place, run.residual, distance, rates, multipliers, run.point, run.path)
    return jax.tree.map(lambda leaf: xp.where(found, leaf, np.nan), point)


def _tidied(point: Equilibrium, tolerance: float) -> Equilibrium:
    """With plain numbers, and without the steps in which Newton's method had come to rest."""
    moved = np.linalg.norm(np.diff(point.path, axis=0), axis=1) > tolerance
    return dataclasses.replace(
        point,
        residual=float(point.residual),
        distance=float(point.distance),
        path=point.path[np.append(True, moved)],
    )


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

    def next_input(u: Array) -> Array:
        estimate = model.estimate(model.split(settled(u)))
        return jnp.where(model.is_known, model.scaling.encode(model.mean), estimate)

    def lift(before: Array, item: tuple[Array, Array]) -> tuple[Array, Array]:
        state = lax.cond(item[1], lambda: settled(item[0]), lambda: before)
        return state, state

    def solve(guess: Array) -> tuple[Newton, Array]:
        run = newton(next_input, model.scaling.encode(guess), 16)
        moved = jnp.append(True, (run.path[1:] != run.path[:-1]).any(axis=1))
        path = lax.scan(lift, listener.initial_state(), (run.path, moved))[1]
        residual = jnp.linalg.norm(model.step(path[-1]) - path[-1])
        return Newton(path, residual), model.scaling.decode(run.point)

    return lax.map(solve, guesses)
