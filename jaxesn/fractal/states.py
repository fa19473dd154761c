"""A reservoir's states under a stream of symbols: many lanes side by side, a block at a time."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .._backend import devices
from ..checks import as_count, has_nonfinite
from ..errors import DataError, NumericalError
from ..reservoirs import ESN, Reservoir
from .symbols import Source, source_for, symbol_values, words

WASHOUT = 1024
_BLOCK = 32
_SHARDS = 2  # runs that share nothing, so that a CPU can give each a core


class Lanes(NamedTuple):
    """Independent runs of one reservoir. The lanes are on the last axis, which vectorises best."""

    states: Float[Array, "size lanes"]
    last: Int[Array, " lanes"]
    key: PRNGKeyArray


def step_lanes(reservoir: Reservoir, source: Source, states: Array, symbols: Array) -> Array:
    inputs = symbol_values(source, symbols).astype(reservoir.dtype)
    return jax.vmap(reservoir.step, 1, 1)(states, inputs)


def advance(
    reservoir: Reservoir, source: Source, lanes: Lanes, visit: Callable[..., Any], total: Any
) -> tuple[Lanes, Any, Any]:
    """One block of steps. After each, `visit(total, states, symbols)` gives `(total, output)`."""

    def step(loop: tuple[Array, Any], symbols: Array) -> tuple[tuple[Array, Any], Any]:
        states = step_lanes(reservoir, source, loop[0], symbols)
        total, output = visit(loop[1], states, symbols)
        return (states, total), output

    key, now = jax.random.split(lanes.key)
    symbols = source.draw(now, _BLOCK, len(lanes.last), lanes.last)
    (states, total), outputs = lax.scan(step, (lanes.states, total), symbols)
    return Lanes(states, symbols[-1], key), total, outputs


def settle(reservoir: Reservoir, source: Source, key: Array, count: int, washout: Any) -> Lanes:
    """`count` lanes that have run for at least `washout` steps."""
    key, first = jax.random.split(key)
    states = jnp.tile(reservoir.initial_state()[:, None], (1, count))
    return lax.fori_loop(
        0,
        -(-washout // _BLOCK),
        lambda _, lanes: advance(reservoir, source, lanes, lambda *_: (None, None), None)[0],
        Lanes(states, source.draw(first, 1, count)[0], key),
    )


class Run(NamedTuple):
    """One shard of a stream of points."""

    key: PRNGKeyArray
    points: np.ndarray
    washout: np.ndarray


def plan(reservoir: Reservoir, points: Any, key: Any, washout: Any) -> tuple[list[Run], int]:
    """The shards that make up `points`, and the lanes in each."""
    points, washout = as_count(points, "points"), np.int32(as_count(washout, "washout", 0))
    lanes = devices.lanes(points // _SHARDS, reservoir.size)
    keys = jax.random.split(jax.random.key(0) if key is None else key, _SHARDS)
    shares = [np.array(divmod((points + k) // _SHARDS, lanes), np.int32) for k in range(_SHARDS)]
    return [Run(keys[k], shares[k], np.asarray(washout)) for k in range(_SHARDS)], lanes


def fold(
    reservoir: Reservoir, source: Source, run: Run, count: int, add: Callable[..., Any], total: Any
) -> tuple[Any, Array]:
    """Reduce a shard's states by `add(total, states, wanted)`, and give the last states too.

    The last block runs past the end, so `wanted` marks the lanes that count.
    """
    steps, rest = run.points

    def visit(loop: tuple[Array, Any], states: Array, _: Array) -> tuple[Any, None]:
        wanted = jnp.arange(count) < jnp.where(loop[0] == steps, rest, count * (loop[0] < steps))
        return (loop[0] + 1, add(loop[1], states, wanted)), None

    start = (settle(reservoir, source, run.key, count, run.washout), (jnp.int32(0), total))
    lanes, (_, total) = lax.fori_loop(
        0,
        steps // _BLOCK + 1,
        lambda _, x: advance(reservoir, source, x[0], visit, x[1])[:2],
        start,
    )
    return total, lanes.states


_settle = jax.jit(settle, static_argnums=3)


@functools.partial(jax.jit, static_argnums=3)
def _blocks(reservoir: Reservoir, source: Source, lanes: Lanes, count: int) -> tuple[Lanes, Array]:
    def block(lanes: Lanes, _: None) -> tuple[Lanes, Array]:
        return advance(reservoir, source, lanes, lambda _, x, __: (None, x.T), None)[::2]

    lanes, states = lax.scan(block, lanes, length=count)
    return lanes, states.reshape(-1, reservoir.size)


def state_chunks(
    reservoir: Reservoir,
    points: int,
    *,
    key: PRNGKeyArray | None = None,
    source: Source | None = None,
    washout: int = WASHOUT,
) -> Iterator[Float[np.ndarray, "chunk size"]]:
    """The states that `box_dimension` counts for the same arguments, a chunk at a time."""
    source = source_for(reservoir, source)
    runs, count = plan(reservoir, points, key, washout)
    blocks = -(-min(points // _SHARDS + 1, 2**20, 2**24 // reservoir.size) // (_BLOCK * count))
    for run in runs:
        lanes = _settle(reservoir, source, run.key, count, run.washout)
        left = int(run.points[0]) * count + int(run.points[1])
        while left > 0:
            lanes, states = _blocks(reservoir, source, lanes, blocks)
            require_bounded(lanes.states)
            yield np.asarray(states)[:left]
            left -= len(states)


def require_bounded(states: Array) -> None:
    if has_nonfinite(states):
        raise NumericalError("The reservoir's state overflowed. Lower its spectral radius.")


class Sample(NamedTuple):
    """States, each with the symbols that led to it: places in the `alphabet`, the latest first."""

    states: Float[Array, "points size"]
    history: Int[Array, "points depth"]
    alphabet: Float[Array, "symbols channels"]


def sample(
    reservoir: Reservoir,
    points: int = 20_000,
    *,
    key: PRNGKeyArray | None = None,
    source: Source | None = None,
    depth: int = _BLOCK,
    washout: int = WASHOUT,
) -> Sample:
    """States far enough apart in time that their last `depth` symbols do not overlap."""
    source, key = source_for(reservoir, source), jax.random.key(0) if key is None else key
    counts = as_count(points, "points", 2), as_count(depth, "depth")
    result = _sample(reservoir, source, key, as_count(washout, "washout", 0), *counts)
    require_bounded(result.states)
    return result


@functools.partial(jax.jit, static_argnums=(4, 5))
def _sample(
    reservoir: Reservoir, source: Source, key: Array, washout: Array, points: int, depth: int
) -> Sample:
    count, blocks = min(points, 256), -(-depth // _BLOCK)

    def block(lanes: Lanes, _: None) -> tuple[Lanes, Array]:
        return advance(reservoir, source, lanes, lambda _, __, u: (None, u), None)[::2]

    def take(lanes: Lanes, _: None) -> tuple[Lanes, tuple[Array, Array]]:
        lanes, symbols = lax.scan(block, lanes, length=blocks)
        return lanes, (lanes.states.T, symbols.reshape(-1, count)[::-1][:depth].T)

    start = settle(reservoir, source, key, count, washout)
    found = lax.scan(take, start, length=-(-points // count))[1]
    states, history = (x.reshape(-1, x.shape[-1])[:points] for x in found)
    return Sample(states, history, source.alphabet)


def square_images(
    reservoir: Reservoir, iterations: int = 1, alphabet: Any = (-1, 1)
) -> Float[Array, "words 401 2"]:
    """Where the boundary of [−1, 1]² lies after each word of `iterations` symbols."""
    if reservoir.size != 2:
        raise DataError(f"Only two units have a square, not {reservoir.size}.")
    corners = [-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]
    outline = np.transpose([np.interp(np.linspace(0, 4, 401), range(5), c) for c in corners])

    def image(word: Any, point: Any) -> Array:
        return lax.scan(lambda x, u: (reservoir.step(x, u), None), point, word)[0]

    inputs = words(iterations, alphabet)[-1].astype(reservoir.dtype)
    return jax.vmap(jax.vmap(image, (None, 0)), (0, None))(inputs, outline.astype(reservoir.dtype))


def paper_network(alpha: Any = 1.0, beta: Any = 0.45) -> ESN:
    """x ← tanh(α W x + β w_in u) with the two-unit W and w_in that Mayer and Obst print."""
    recurrent = np.array([[0.0169, 0.5711], [1.2895, 0.2509]], jnp.result_type(float))
    inputs = np.array([0.8436, 0.7381], recurrent.dtype)
    # The printed W has a spectral radius of one to the digits given, so α is the radius.
    given = ESN.from_matrices(recurrent, inputs)
    unit = dataclasses.replace(given, spectral_radius=jnp.ones((), recurrent.dtype))
    return unit.replace(spectral_radius=alpha, input_scale=beta)
