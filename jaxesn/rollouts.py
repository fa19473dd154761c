"""The loops over time: free-running, and driven by inputs."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from . import devices

Step = Callable[[Any, Any], tuple[Any, Any]]


def run(step: Step, state: PyTree, inputs: PyTree, length: int | None = None) -> tuple[Any, Any]:
    """`lax.scan`, unrolled as suits the device."""
    return lax.scan(step, state, inputs, length=length, unroll=devices.unroll())


def run_driven(step: Step, state: Array, inputs: PyTree) -> tuple[Any, Any]:
    """`run` for a system that tends to forget its start, cut in time where that fills a device.

    The result equals that of `run` to rounding, whether or not the system does forget.
    """
    length = len(jax.tree.leaves(inputs)[0])
    pieces = devices.segments(length, state.size)
    if pieces == 1:
        return run(step, state, inputs)
    span = -(-length // pieces)

    def cut(array: Array) -> Array:
        padding = [(0, pieces * span - length)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(pieces, span, *array.shape[1:])

    def step_or_wait(state: Array, item: tuple[Any, Array]) -> tuple[Array, Any]:
        new, output = step(state, item[0])
        return jnp.where(item[1], new, state), output

    def run_piece(state: Array, piece: PyTree) -> tuple[Array, Any]:
        return run(step_or_wait, state, piece)

    pieced = jax.tree.map(cut, (inputs, jnp.ones(length, bool)))
    end_of = eqx.filter_closure_convert(
        lambda state, piece: run_piece(state, piece)[0],
        state,
        jax.tree.map(lambda array: array[0], pieced),
    )
    ends, outputs = jax.vmap(run_piece)(_piece_starts(end_of, state, pieced), pieced)
    return ends[-1], jax.tree.map(lambda y: y.reshape(-1, *y.shape[2:])[:length], outputs)


@eqx.filter_custom_jvp
def _piece_starts(end_of: Callable[[Array, PyTree], Array], state: Array, pieces: PyTree) -> Array:
    """The state at the start of each piece.

    All pieces run at once from a guess, and each end becomes the next piece's guess, until the
    seams close. Pass k makes piece k exact, so a system that never forgets costs a sequential run.
    """
    count = len(pieces[1])

    def improve(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        passes, starts, _ = loop
        better = jnp.concatenate([state[None], jax.vmap(end_of)(starts, pieces)[:-1]])
        rounding = 4 * jnp.finfo(state.dtype).eps * jnp.abs(better).max(axis=1, keepdims=True)
        closed = jnp.all((jnp.abs(better - starts) <= rounding) & jnp.isfinite(better))
        return passes + 1, better, closed

    guess = (jnp.array(1), jnp.broadcast_to(state, (count, *state.shape)), jnp.array(False))
    return lax.while_loop(lambda loop: (loop[0] < count) & ~loop[2], improve, guess)[1]


@_piece_starts.def_jvp
def _piece_starts_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # A while loop has no reverse-mode derivative, so the pieces take their turns here.
    def in_order(end_of: Callable, state: Array, pieces: PyTree) -> Array:
        return lax.scan(lambda start, piece: (end_of(start, piece), start), state, pieces)[1]

    return eqx.filter_jvp(in_order, primals, tangents)
