"""The loops over time: free-running, and driven by inputs."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from . import devices, host

Step = Callable[[Any, Any], tuple[Any, Any]]


def run(step: Step, state: PyTree, inputs: PyTree, length: int | None = None) -> tuple[Any, Any]:
    """`lax.scan`, unrolled as suits the device."""
    # The wrapper lets `step` be a module that holds arrays, which `scan` could not hash.
    return lax.scan(functools.partial(step), state, inputs, length=length, unroll=devices.unroll())


def run_driven(
    step: Step, state: Array, inputs: PyTree, spare: int = 0
) -> tuple[Array, Array | None]:
    """`run` for a system that tends to forget its start, cut in time where that fills a device.

    The result equals that of `run` to rounding, whether or not the system does forget. A step's
    output is a vector or None. The outputs get `spare` more columns, for the caller to fill.
    """
    first = jax.tree.map(lambda array: array[0], inputs)
    return _run_driven(eqx.filter_closure_convert(step, state, first), state, inputs, spare=spare)


@eqx.filter_custom_jvp
def _run_driven(step: Step, state: Array, inputs: PyTree, *, spare: int) -> tuple[Any, Any]:
    length = len(jax.tree.leaves(inputs)[0])
    pieces = devices.segments(length, state.size)
    if pieces > 1:
        return _widen(_run_in_pieces(step, state, inputs, length, pieces), spare)
    output = jax.eval_shape(lambda: step(state, jax.tree.map(lambda array: array[0], inputs))[1])
    if output is None:
        return run(step, state, inputs)

    def advance(loop: tuple[Array, Array, Array], item: PyTree) -> tuple[Any, None]:
        time, state, outputs = loop
        state, output = step(state, item)
        return (
            time + 1,
            state,
            lax.dynamic_update_slice(outputs, output[None], (time, 0 * time)),
        ), None

    outputs = host.empty((length, len(output) + spare), state)
    return run(advance, (jnp.uint32(0), state, outputs), inputs)[0][1:]


@_run_driven.def_jvp
def _run_driven_jvp(primals: tuple, tangents: tuple, *, spare: int) -> tuple[Any, Any]:
    # Neither a while loop nor an unfilled buffer has a usable reverse-mode derivative.
    return eqx.filter_jvp(lambda *plain: _widen(run(*plain), spare), primals, tangents)


def _widen(result: tuple[Array, Any], spare: int) -> tuple[Array, Any]:
    last, outputs = result
    return last, jnp.pad(outputs, ((0, 0), (0, spare))) if spare else outputs


def _run_in_pieces(step: Step, state: Array, inputs: PyTree, length: int, count: int) -> tuple:
    """Run all pieces at once from a guess, hand each end to the next piece, and repeat until the
    seams close. Pass k makes piece k exact, so a system that never forgets costs a sequential run.
    """
    span = -(-length // count)

    def cut(array: Array) -> Array:
        padding = [(0, count * span - length)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(count, span, *array.shape[1:])

    def step_or_wait(state: Array, item: tuple[Any, Array]) -> tuple[Array, Any]:
        new, output = step(state, item[0])
        return jnp.where(item[1], new, state), output

    pieces = jax.tree.map(cut, (inputs, jnp.ones(length, bool)))

    def run_all(starts: Array) -> tuple[Array, Any]:
        return jax.vmap(lambda start, piece: run(step_or_wait, start, piece))(starts, pieces)

    def improve(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        passes, starts, _ = loop
        better = jnp.concatenate([state[None], run_all(starts)[0][:-1]])
        rounding = 4 * jnp.finfo(state.dtype).eps * jnp.abs(better).max(axis=1, keepdims=True)
        closed = jnp.all((jnp.abs(better - starts) <= rounding) & jnp.isfinite(better))
        return passes + 1, better, closed

    guess = (jnp.array(1), jnp.broadcast_to(state, (count, *state.shape)), jnp.array(False))
    starts = lax.while_loop(lambda loop: (loop[0] < count) & ~loop[2], improve, guess)[1]
    ends, outputs = run_all(starts)
    return ends[-1], jax.tree.map(lambda y: y.reshape(-1, *y.shape[2:])[:length], outputs)
