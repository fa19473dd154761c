"""Models from an input series to another series: observers, filters, identified systems."""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from .. import devices, linalg
from ..checks import DataError, NumericalError, has_nonfinite, is_concrete, require_shape
from ..readouts import Linear, regress
from ..reservoirs import Reservoir
from ..reservoirs.base import Resets, plain, roll
from ..series import (
    as_series_list,
    bridge,
    bridged,
    is_several,
    may_have_gaps,
    padded_length,
    unpadded,
)
from .design import Driven, in_chunks
from .forecaster import Fitting, Scaling
from .pairs import Pairs


class Filter(eqx.Module):
    """A reservoir whose readout gives targets other than its inputs. `predict` runs it.

    `fit` and `autofit` make one when they are given `targets`. Its state is the reservoir's.
    """

    reservoir: Reservoir
    readout: Linear
    scaling: Scaling
    target_scaling: Scaling
    fitting: Fitting | None = None

    def __check_init__(self) -> None:
        require_shape(self.readout.weights, "The readout", (self.outputs, self.reservoir.width))
        require_shape(self.scaling.center, "The scaling", (self.reservoir.inputs,))

    @property
    def outputs(self) -> int:
        return self.target_scaling.center.shape[-1]

    @property
    def dimension(self) -> int:
        return self.reservoir.size


@functools.partial(jax.jit, static_argnames=("solver", "chunk", "intercept"))
def fit_pairs(
    reservoir: Reservoir,
    pairs: Pairs,
    ridge: Array,
    noise: Array | None,
    key: Array | None,
    *,
    solver: str,
    chunk: int | None,
    intercept: bool,
) -> tuple[Filter, Array]:
    """The differentiable core of `fit` with targets."""
    samples = pairs.samples
    inputs = samples.jittered(noise, key)

    def solve(mask: Array) -> tuple[tuple, tuple]:
        design = Driven.of(reservoir, pairs.rows(mask)._replace(inputs=inputs), solver, chunk)
        readout, last, residual = regress(design, ridge, solver=solver, intercept=intercept)
        centers = jnp.broadcast_to(readout.center, readout.weights.shape)
        return (readout.weights, centers, readout.level, residual), last

    (weights, centers, level, residual), last = pairs.by_channel(solve)
    level += jnp.sum(weights * (centers[:1] - centers), axis=1)
    fitting = samples.fitting(ridge, noise, residual, intercept)
    fitting = eqx.tree_at(
        lambda f: f.samples, fitting, pairs.known.any(axis=1).sum(dtype=jnp.int32)
    )
    readout = Linear(weights, centers[0], level)
    return Filter(reservoir, readout, samples.scaling, pairs.scaling, fitting), last


def predict(
    model: Filter, inputs: Any, state: Float[ArrayLike, "*series dim"] | None = None
) -> tuple[Any, Float[Array, "*series dim"]]:
    """A filter's `(time, outputs)` for these inputs, and the state from which to go on.

    It starts from zero, so the first outputs are poor, unless it is given a `state`: the one from
    `fit` continues the training data. Gaps are bridged. Several series give a list of outputs (an
    array, for a 3-D array) and a stack of states.
    """
    if not isinstance(model, Filter):
        raise DataError("predict needs a model that was fitted with targets. Use forecast.")
    reservoir = model.reservoir
    items = as_series_list(inputs, "inputs", channels=reservoir.inputs, dtype=reservoir.dtype)
    several = is_several(inputs, reservoir.inputs)
    if state is not None:
        state = reservoir.as_state(state, (len(items),) * several)
    if not several:
        return _predict_one(model, items[0], state)
    starts = [None] * len(items) if state is None else state
    runs = [_predict_one(model, *pair) for pair in zip(items, starts, strict=True)]
    outputs, states = map(list, zip(*runs, strict=True))
    stack = (lambda x: jax.device_put(np.stack(x))) if is_concrete(runs) else jnp.stack
    return outputs if isinstance(inputs, list | tuple) else stack(outputs), stack(states)


def _predict_one(model: Filter, inputs: Any, state: Any) -> tuple[Array, Array]:
    if not is_concrete(model, inputs, state):
        return _predict(model, bridge(inputs) if may_have_gaps(inputs) else inputs, 0, state)
    inputs = np.asarray(inputs)
    if np.isnan(inputs).all(axis=0).any():
        raise DataError(f"Input {np.isnan(inputs).all(axis=0).argmax()} is all gaps.")
    wait = padded_length(len(inputs)) - len(inputs)
    padded = bridged(np.pad(inputs, ((wait, 0), (0, 0)), mode="edge"))
    outputs, last = _predict(model, padded, np.int32(wait), state)
    if has_nonfinite(outputs := unpadded(outputs, wait)):
        raise NumericalError("The outputs overflowed. Use tanh, or inputs like those fitted.")
    return outputs, last


@jax.jit
def _predict(model: Filter, inputs: Array, wait: Array, state: Array | None) -> tuple[Array, Array]:
    """The first `wait` rows are padding."""
    reservoir, readout, length = model.reservoir, model.readout, len(inputs)
    start = reservoir.initial_state() if state is None else state

    def advance(state: Array, chunk: tuple[Array, Array]) -> tuple[Array, Array]:
        resets = Resets(chunk[1], start)
        if model.outputs <= linalg.FEW:  # then no features need be stored
            return roll(reservoir, state, chunk[0], resets, keep=lambda x, _: readout(x))
        state, features = roll(reservoir, state, chunk[0], resets, keep=plain)
        return state, jax.vmap(lambda x: readout(x))(features)

    rows = devices.chunk_rows(length, reservoir.width, "normal")
    parts = model.scaling.encode(inputs), jnp.arange(length, dtype=jnp.int32) < wait
    last, outputs = lax.scan(advance, start, tuple(in_chunks(part, rows) for part in parts))
    outputs = outputs.reshape(-1, model.outputs)[-length:]
    return model.target_scaling.decode(outputs), last
