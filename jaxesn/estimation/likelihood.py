"""The likelihood of a tracker on stretches of data, and its derivatives. All of it is compiled."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from .._backend.linalg import matmul
from .recursions import (
    Belief,
    Correction,
    Hindsight,
    carried_back,
    no_hindsight,
    product,
    retrace,
    smoothed,
    variances,
)
from .segments import CHUNK, Lanes
from .tracker import Tracker


class Row(NamedTuple):
    """What one step of the filter leaves for the derivatives. A *trace* is a stack of these."""

    before: Belief
    correction: Correction
    jacobian: Float[Array, "dim dim lanes"]
    midpoint: Float[Array, "dim lanes"]


class Derivatives(NamedTuple):
    """How to raise the likelihood.

    Attributes:
        gradient, curvature: Of the log-likelihood by the field's parameters, with the gains held
            fixed. The curvature is that of Gauss and Newton.
        noise_ratio, process_ratio: By what factor the data would have each variance changed.
        states: The smoothed state at each row.
    """

    gradient: Float[Array, " parameters"]
    curvature: Float[Array, "parameters parameters"]
    noise_ratio: Float[Array, " channels"]
    process_ratio: Float[Array, " dim"]
    states: Float[Array, "rows dim lanes"]


def _step(tracker: Tracker, before: Belief, sample: Array) -> tuple[Belief, Row]:
    corrected, correction = tracker.corrected(before, sample)
    after, jacobian = tracker.predicted(corrected)
    midpoint = tracker.equations.inside((corrected.mean + after.mean) / 2)
    return after, Row(before, correction, jacobian, midpoint)


@jax.jit
def empty_trace(tracker: Tracker, start: Belief, lanes: Lanes) -> Row:
    """Room for `run` to write in."""
    row = jax.eval_shape(_step, tracker, start, lanes.samples[0])[1]
    return jax.tree.map(lambda x: jnp.zeros((len(lanes.samples), *x.shape), x.dtype), row)


@jax.jit(donate_argnames="trace")
def run(
    tracker: Tracker, start: Belief, lanes: Lanes, trace: Row
) -> tuple[Float[Array, " lanes"], Row]:
    """Filter each lane, and give its deviance and the trace, which is written over the old one."""

    def advance(time: Array, loop: tuple[Array, Belief, Row]) -> tuple[Array, Belief, Row]:
        deviance, belief, trace = loop
        belief, row = _step(tracker, belief, lanes.samples[time])
        trace = jax.tree.map(
            lambda x, y: lax.dynamic_update_index_in_dim(x, y, time, 0), trace, row
        )
        counted = jnp.where(time < lanes.settling, 0, row.correction.deviance.sum(axis=0))
        return deviance + counted, belief, trace

    first = (jnp.zeros_like(start.mean[0]), start, trace)
    deviance, _, trace = lax.fori_loop(0, lanes.used, advance, first)
    return deviance, trace


@jax.jit
def derivatives(
    tracker: Tracker, trace: Row, lanes: Lanes, weights: Float[Array, " lanes"]
) -> Derivatives:
    """From the trace of these lanes, with a weight on the log-likelihood of each."""
    return Derivatives(
        *_gauss_newton(tracker, trace, lanes, weights), *_smooth(trace, lanes, weights)
    )


def _smooth(trace: Row, lanes: Lanes, weights: Array) -> tuple[Array, Array, Array]:
    """A variance is right when the squared scores of its noise add up to their information."""

    def go_back(done: Array, loop: tuple[Hindsight, Array, Array]) -> tuple[Any, Array, Array]:
        later, sums, states = loop
        time = lanes.used - 1 - done
        row = jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, time, keepdims=False), trace)
        earlier, noise = retrace(carried_back(later, row.jacobian), row.correction)
        scores = jnp.concatenate([noise.score, later.score])
        information = jnp.concatenate([noise.information, variances(later.information)])
        state = smoothed(row.before, earlier).mean
        states = lax.dynamic_update_index_in_dim(states, state, time, 0)
        counted = jnp.where(time < lanes.settling, 0, jnp.stack([scores**2, information]))
        return earlier, sums + counted, states

    _, channels, dimension, width = trace.correction.gain.shape
    last = no_hindsight(jax.tree.map(lambda x: x[0], trace.before))
    sums = jnp.zeros((2, channels + dimension, width), weights.dtype)
    _, sums, states = lax.fori_loop(0, lanes.used, go_back, (last, sums, trace.before.mean))
    ratios = jnp.divide(*matmul(sums, weights))
    return ratios[:channels], ratios[channels:], states


def _gauss_newton(
    tracker: Tracker, trace: Row, lanes: Lanes, weights: Array
) -> tuple[Array, Array]:
    """The derivative of the filter's mean by each parameter obeys a linear recursion, which is run
    beside the trace."""
    field, width = tracker.equations.field, len(weights)

    def through(matrix: Array, by_parameters: Array) -> Array:
        columns = range(matrix.shape[1])
        return sum(matrix[:, k, None, None] * by_parameters[None, k] for k in columns)  # type: ignore[return-value]

    def advance(blocks: list[Array], terms: Any) -> tuple[list[Array], list[Array]]:
        whitening, transition, direct = terms
        moved = [
            through(transition, block) + left[:, :, None] * right[None, None]
            for block, (left, right) in zip(blocks, direct, strict=True)
        ]
        return moved, [through(whitening, block) for block in blocks]

    def add_chunk(index: Array, loop: tuple[list[Array], Array, Array]) -> tuple[Any, Array, Array]:
        blocks, gradient, curvature = loop
        rows = jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, index * CHUNK, CHUNK), trace)
        counted = index * CHUNK + jnp.arange(CHUNK)[:, None, None] >= lanes.settling
        roots = jnp.sqrt(jnp.where(counted, rows.correction.precision * weights[None, None], 0))
        terms = jax.vmap(functools.partial(_linear_terms, tracker))(rows, roots)
        blocks, slopes = lax.scan(advance, blocks, terms)
        residuals = (rows.correction.innovation * roots).reshape(-1, width)
        stacked = [part.reshape(len(residuals), -1, width).swapaxes(0, 1) for part in slopes]
        design = jnp.concatenate(stacked).reshape(len(gradient), -1)
        gradient += matmul(design, residuals.ravel())
        return blocks, gradient, curvature + matmul(design, design.T)

    zeros = functools.partial(jnp.zeros, dtype=weights.dtype)
    parts = [part for part in (field.weights, field.units.weights) if part.size]
    size = sum(part.size for part in parts)
    blocks = [zeros((field.dimension, *part.shape, width)) for part in parts]
    return lax.fori_loop(
        0, lanes.used // CHUNK, add_chunk, (blocks, zeros(size), zeros((size, size)))
    )[1:]


def _linear_terms(tracker: Tracker, row: Row, roots: Array) -> tuple[Array, Array, Any]:
    """How a change of the mean before a sample moves its whitened predictions and the next mean,
    and how the parameters move that mean directly, by the midpoint rule."""
    equations = tracker.equations
    identity = jnp.eye(equations.dimension, dtype=roots.dtype)[..., None]
    kept, whitening = jnp.broadcast_to(identity, row.jacobian.shape), []
    for gain, slope, root in zip(row.correction.gain, row.correction.slope, roots, strict=True):
        seen = product(slope[None], kept)
        whitening.append(seen[0] * root[None])
        kept -= gain[:, None] * seen
    mixing = equations.angle * (identity + row.jacobian) / 2
    direct = equations.field.sensitivities(row.midpoint, mixing)
    return jnp.stack(whitening), product(row.jacobian, kept), direct
