"""The Echo State Family and Map (2.2.1 and 2.2.2): a system's image in a reservoir."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from .._backend import devices, linalg
from ..analysis.driven import as_reservoir
from ..checks import as_count, require_finite
from ..errors import DataError
from ..maps import Map, orbit
from ..models import Forecaster
from ..reservoirs import Reservoir
from ..systems import Observation
from ..systems.base import System


class Track(NamedTuple):
    """An orbit, with all that the map f needs of it: ω, Dω and Dφ⁻¹ at each point."""

    points: Float[Array, "time dim"]
    inputs: Float[Array, "time channels"]
    input_slopes: Float[Array, "time channels dim"]
    inverse_slopes: Float[Array, "time dim dim"]


class Image(eqx.Module):
    """Points of an orbit, their images f(x) in the reservoir, and the derivatives Df(x)."""

    points: Float[Array, "time dim"]
    states: Float[Array, "time size"]
    derivatives: Float[Array, "time size dim"]


def echo_state_map(
    network: Reservoir | Forecaster,
    system: System,
    observe: Observation,
    depth: int,
    initial: Float[Array, " size"] | None = None,
) -> Callable[[Float[Array, " dim"]], Float[Array, " size"]]:
    """The member f_k of the family, for k = `depth` and r₀ = `initial`, as a function of a point.

    It steps back `depth` − 1 times and drives the reservoir forward again, and tends to the Echo
    State Map as the depth grows. Backwards a dissipative system leaves its attractor within a few
    e-foldings of its most negative exponent; beyond that depth use `image`.
    """
    reservoir, depth = as_reservoir(network), as_count(depth, "depth", 0)

    def member(x: Array) -> Array:
        past = lax.scan(
            lambda y, _: (system.inverse(y), _observed(observe, y, reservoir.inputs)),
            system.as_point(x),
            length=depth,
        )[1]
        start = reservoir.initial_state() if initial is None else initial
        return lax.scan(lambda r, u: (reservoir.step(r, u), None), start, past, reverse=True)[0]

    return member


def _observed(observe: Observation, x: Array, channels: int) -> Array:
    value = jnp.ravel(jnp.asarray(observe(x), x.dtype))
    if len(value) != channels:
        raise DataError(f"observe gives {len(value)} numbers, and the reservoir takes {channels}.")
    return value


def starting_point(system: Map, x0: Any) -> Array:
    x0 = getattr(system, "start", None) if x0 is None else x0
    if x0 is None:
        raise DataError("This system has no start of its own. Give x0, a point near its attractor.")
    return system.as_point(x0)


def track(system: Map, observe: Observation, channels: int, x0: Any, steps: int) -> Track:
    """An orbit on the attractor. Dφ⁻¹ comes from inverting Dφ, so nothing is run backwards."""
    result = _track(
        system,
        observe,
        channels,
        orbit(system, starting_point(system, x0), steps + 1, discard=1000)[0],
    )
    require_finite(result.inputs, "What observe gives")
    return result


@eqx.filter_jit
def _track(system: Map, observe: Observation, channels: int, points: Array) -> Track:
    def seen(x: Array) -> Array:
        return _observed(observe, x, channels)

    slopes = inverse_slopes(system, points[:-1])
    return Track(
        points[1:], jax.vmap(seen)(points[1:]), jax.vmap(jax.jacfwd(seen))(points[1:]), slopes
    )


def inverse_slopes(system: Map, points: Float[Array, "time dim"]) -> Float[Array, "time dim dim"]:
    """Dφ⁻¹ at the point after each of these."""
    return devices.map_over(jnp.linalg.inv, jax.vmap(jax.jacfwd(system.step))(points))


@jax.jit
def push(reservoir: Reservoir, path: Track) -> Image:
    """f_k and Df_k along a track, where k grows by one with each point, from r₀ = 0."""
    dim = path.points.shape[1]

    def advance(loop: tuple[Array, Array], here: Track) -> tuple[tuple[Array, Array], tuple]:
        state, derivative = loop
        earlier = linalg.matmul(derivative, here.inverse_slopes)

        def nearby(c: Array) -> tuple[Array, Array]:
            u = here.inputs + linalg.matmul(here.input_slopes, c)
            new = reservoir.step(state + linalg.matmul(earlier, c), u)
            return new, new

        derivative, state = jax.jacfwd(nearby, has_aux=True)(jnp.zeros(dim, state.dtype))
        return (state, derivative), (state, derivative)

    start = (reservoir.initial_state(), jnp.zeros((reservoir.size, dim), reservoir.dtype))
    return Image(path.points, *lax.scan(advance, start, path)[1])


def after(washout: int, along: Any) -> Any:
    return jax.tree.map(lambda array: array[washout:], along)


def image(
    network: Reservoir | Forecaster,
    system: Map,
    observe: Observation,
    x0: Float[ArrayLike, " dim"] | None = None,
    *,
    steps: int = 2000,
    washout: int = 200,
) -> Image:
    """The Echo State Map and its derivative along a forward orbit, at least `washout` deep."""
    reservoir, washout = as_reservoir(network), as_count(washout, "washout", 0)
    path = track(system, observe, reservoir.inputs, x0, as_count(steps, "steps") + washout)
    return after(washout, push(reservoir, path))


def convergence(
    network: Reservoir | Forecaster,
    system: Map,
    observe: Observation,
    x0: Float[ArrayLike, " dim"] | None = None,
    *,
    depth: int = 50,
    samples: int = 100,
) -> Float[Array, " depth"]:
    """‖f_k − f‖ in the C¹ norm for k = 1, …, `depth`, with suprema over `samples` of an orbit.

    f is stood for by a member at least five times deeper.
    """
    reservoir = as_reservoir(network)
    depth, samples = as_count(depth, "depth"), as_count(samples, "samples")
    starts = 5 * depth + 7 * np.arange(samples)
    windows = np.add.outer(starts, np.arange(depth))
    path = track(system, observe, reservoir.inputs, x0, int(windows.max()) + 1)
    limit = jax.tree.map(lambda array: array[windows], push(reservoir, path))
    members = jax.vmap(push, (None, 0))(reservoir, jax.tree.map(lambda array: array[windows], path))
    values = jnp.linalg.norm(members.states - limit.states, axis=-1)
    slopes = jnp.linalg.matrix_norm(members.derivatives - limit.derivatives, ord=2)
    return values.max(axis=0) + slopes.max(axis=0)


def derivative_bound(
    reservoir: Reservoir, inverse_norm: ArrayLike, observation_norm: ArrayLike = 1.0
) -> Float[Array, ""]:
    """The bound on ‖Df‖ in the proof of Lemma 2.3.5, from sup ‖Dφ⁻¹‖ and sup ‖Dω‖.

    With a leak a it reads a Lip(σ) ‖W_in‖ ‖Dω‖ / (1 − (1 − a + a Lip(σ) ‖A‖) ‖Dφ⁻¹‖), and it is
    infinite where that denominator is not positive.
    """
    room = 1 - jnp.multiply(reservoir.lipschitz, inverse_norm)
    return jnp.where(
        room > 0, jnp.multiply(reservoir.input_lipschitz, observation_norm) / room, jnp.inf
    )
