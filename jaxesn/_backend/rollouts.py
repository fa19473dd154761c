"""The loops over time: free-running, and driven by inputs."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Int, PyTree

from . import devices, host
from .padding import pad
from .tracing import pick

Step = Callable[[Any, Any], tuple[Any, Any]]


def scan(step: Step, state: PyTree, inputs: PyTree, length: int | None = None) -> tuple[Any, Any]:
    """`lax.scan`, unrolled as suits the device."""
    # The wrapper lets `step` be a module that holds arrays, which `scan` could not hash.
    return lax.scan(functools.partial(step), state, inputs, length=length, unroll=devices.unroll())


def run(
    step: Step,
    state: PyTree,
    inputs: PyTree,
    *,
    length: int | None = None,
    count: Int[Array, ""] | None = None,
    spare: int = 0,
    forgets: bool = False,
) -> tuple[Any, Any]:
    """`scan` for a step whose output is a vector or None, in the way that suits the device.

    Args:
        step: Takes a state and a row of the inputs to the next state and an output.
        state: The first state.
        inputs: Arrays with time along the first axis, or None.
        length: The number of rows, if there are no inputs.
        count: Stop after so many steps; the other rows are padding, and their outputs zero.
        spare: More columns of output, for the caller to fill.
        forgets: The system tends to forget its start, so an accelerator may cut it in time. The
            result is the same to rounding, whether or not it does forget.

    Returns:
        The last state, and the outputs.
    """
    length = length or len(jax.tree.leaves(inputs)[0])
    converted = eqx.filter_closure_convert(step, state, pick(inputs, 0))
    return _run(converted, state, inputs, count, length=length, spare=spare, forgets=forgets)


def in_chunks(tree: PyTree, count: Int[Array, ""], chunk: int) -> tuple[Any, Int[Array, " chunks"]]:
    """The rows cut into chunks, and how many of the first `count` rows lie in each."""
    chunks = -(-len(jax.tree.leaves(tree)[0]) // chunk)

    def cut(array: Array) -> Array:
        return jnp.asarray(pad(array, chunks * chunk)).reshape(chunks, chunk, *array.shape[1:])

    counts = jnp.clip(count - chunk * jnp.arange(chunks, dtype=jnp.int32), 0, chunk)
    return jax.tree.map(cut, tree), counts


@eqx.filter_custom_jvp
def _run(
    step: Step,
    state: PyTree,
    inputs: PyTree,
    count: Array | None,
    *,
    length: int,
    spare: int,
    forgets: bool,
) -> tuple[Any, Any]:
    size = sum(leaf.size for leaf in jax.tree.leaves(state))
    pieces = devices.segments(length, size) if forgets else 1
    if pieces > 1:
        return _widen(_run_in_pieces(step, state, inputs, count, length, pieces), spare)
    if not devices.on_cpu():  # there a loop of unknown length waits on the host at every step
        return _widen(_run_masked(step, state, inputs, count, length), spare)

    def advance(loop: tuple[Array, Any, Any]) -> tuple[Array, Any, Any]:
        time, state, outputs = loop
        row = jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, time, keepdims=False), inputs)
        state, output = step(state, row)
        if output is not None:
            outputs = lax.dynamic_update_slice(outputs, output[None], (time, 0 * time))
        return time + 1, state, outputs

    end = jnp.uint32(length) if count is None else count.astype(jnp.uint32)
    output = jax.eval_shape(lambda: step(state, pick(inputs, 0))[1])
    outputs = None
    if output is not None:
        outputs = host.empty((length, len(output) + spare), output.dtype, filled=end)
    return lax.while_loop(lambda loop: loop[0] < end, advance, (jnp.uint32(0), state, outputs))[1:]


@_run.def_jvp
def _run_jvp(
    primals: tuple, tangents: tuple, *, length: int, spare: int, forgets: bool
) -> tuple[Any, Any]:
    # Neither a while loop nor an unfilled buffer has a usable reverse-mode derivative.
    def differentiable(*arguments: Any) -> tuple[Any, Any]:
        step, state, inputs, count = arguments
        return _widen(_run_masked(step, state, inputs, count, length), spare)

    return eqx.filter_jvp(differentiable, primals, tangents)


def _widen(result: tuple[Any, Any], spare: int) -> tuple[Any, Any]:
    last, outputs = result
    # Under `vmap` this moves the batch axis to the front, where the while loop has it. JAX mixes
    # the axes up if a function and its custom derivative put it in different places.
    outputs = jax.tree.map(lambda y: y.ravel().reshape(y.shape), outputs)
    return last, jnp.pad(outputs, ((0, 0), (0, spare))) if spare else outputs


def _run_masked(
    step: Step, state: PyTree, inputs: PyTree, count: Array | None, length: int
) -> tuple[Any, Any]:
    """A scan over all the rows, in which the state waits after the first `count`."""
    if count is None:
        return scan(step, state, inputs, length)

    def step_or_wait(state: PyTree, item: tuple[Any, Array]) -> tuple[Any, Any]:
        row, active = item
        new, output = step(state, row)
        waiting = state, jax.tree.map(jnp.zeros_like, output)
        return jax.tree.map(functools.partial(jnp.where, active), (new, output), waiting)

    return scan(step_or_wait, state, (inputs, jnp.arange(length, dtype=jnp.int32) < count))


def _run_in_pieces(
    step: Step, state: PyTree, inputs: PyTree, count: Array | None, length: int, pieces: int
) -> tuple[Any, Any]:
    """Run all pieces at once from a guess, hand each end to the next piece, and repeat until the
    seams close. Pass k makes piece k exact, so a system that never forgets costs a sequential run.
    """
    span = -(-length // pieces)
    rows, counts = in_chunks(inputs, jnp.int32(length) if count is None else count, span)
    first, unravel = ravel_pytree(state)

    def run_piece(start: Array, rows: PyTree, count: Array) -> tuple[Array, Any]:
        end, outputs = _run_masked(step, unravel(start), rows, count, span)
        return ravel_pytree(end)[0], outputs

    def improve(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        passes, starts, _ = loop
        ends = jax.vmap(run_piece)(starts, rows, counts)[0]
        # A piece of padding would only hand its start on, and take a pass to do so.
        better = jnp.where(counts[:, None] > 0, jnp.concatenate([first[None], ends[:-1]]), starts)
        rounding = 4 * jnp.finfo(first.dtype).eps * jnp.abs(better).max(axis=1, keepdims=True)
        closed = jnp.all((jnp.abs(better - starts) <= rounding) & jnp.isfinite(better))
        return passes + 1, better, closed

    guess = (jnp.array(1), jnp.tile(first, (len(counts), 1)), jnp.array(False))
    starts = lax.while_loop(lambda loop: (loop[0] < len(counts)) & ~loop[2], improve, guess)[1]
    ends, outputs = jax.vmap(run_piece)(starts, rows, counts)
    last = ends[jnp.maximum(jnp.sum(counts > 0) - 1, 0)]
    return unravel(last), jax.tree.map(lambda y: y.reshape(-1, *y.shape[2:])[:length], outputs)
