"""Telling whole sequences apart, by a ridge regression on their pooled features."""

from collections.abc import Iterator
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from .._backend import devices
from .._backend.memory import require_room
from .._backend.threads import in_threads
from ..data import Scaling
from ..data.gaps import bridged
from ..reservoirs import Reservoir


class Pooling(eqx.Module):
    """A sequence's features, averaged over each of several overlapping `phases` of its length."""

    reservoir: Reservoir
    scaling: Scaling
    phases: int = eqx.field(static=True)

    def __call__(self, sequences: list[np.ndarray]) -> Float[np.ndarray, "sequences features"]:
        reservoir, lengths = self.reservoir, np.array(list(map(len, sequences)), np.int32)
        shape = len(sequences), self.phases * reservoir.width
        require_room(3 * shape[0] * shape[1], float, "Pooling", "Use fewer units or sequences")
        pooled, order = np.empty(shape), np.argsort(-lengths, kind="stable")
        # The loop's length is a value and the buffer's a power of four, so few sizes compile.
        span, batch = (
            4 ** max((int(lengths.max()) - 1).bit_length() + 1 >> 1, 3),
            devices.sequences(),
        )

        def run(chosen: np.ndarray) -> np.ndarray:
            inputs = np.zeros((span, batch, reservoir.inputs), reservoir.dtype)
            for place, k in enumerate(chosen):
                inputs[: lengths[k], place] = bridged(sequences[k])
            sums = _pool(
                reservoir, self.scaling, inputs, np.resize(lengths[chosen], batch), self.phases
            )
            return np.asarray(sums)[: len(chosen)]

        groups = np.split(order, range(batch, len(order), batch))
        for chosen, rows in zip(groups, in_threads(run, groups, 0), strict=True):
            pooled[chosen] = rows
        return pooled


@jax.jit(static_argnums=4)
def _pool(
    reservoir: Reservoir, scaling: Scaling, inputs: Array, lengths: Array, phases: int
) -> Array:
    dtype, count = inputs.dtype, len(lengths)

    def advance(time: Array, loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        states, sums, totals = loop
        states = jax.vmap(reservoir.step)(states, scaling.encode(inputs[time]))
        place = phases * (time.astype(dtype) + 0.5) / lengths.astype(dtype) - 0.5
        weights = (
            jnp.exp(-2 * (place[:, None] - jnp.arange(phases, dtype=dtype)[None]) ** 2) + 1e-30
        )
        weights = jnp.where((time < lengths)[:, None], weights, 0)[..., None]
        features = jax.vmap(reservoir.features)(states)[:, None]
        return states, sums + jnp.where(weights > 0, weights * features, 0), totals + weights

    blank = (jnp.zeros((count, phases, n), dtype) for n in (reservoir.width, 1))
    start = jnp.tile(reservoir.initial_state(), (count, 1))
    _, sums, totals = lax.fori_loop(jnp.int32(0), lengths.max(), advance, (start, *blank))
    return (sums / totals).reshape(count, -1)


class Discriminant(NamedTuple):
    """Class scores `features @ weights + intercept`, whose softmax is the probabilities.

    `loss` is the mean negative log probability of the right class, each row left out in turn.
    """

    weights: Float[np.ndarray, "features classes"]
    intercept: Float[np.ndarray, " classes"]
    ridge: float
    loss: float


def discriminants(
    features: Float[np.ndarray, "rows features"],
    labels: Int[np.ndarray, " rows"],
    ridges: np.ndarray,
) -> Iterator[Discriminant]:
    """One for each ridge, from one eigendecomposition."""
    from scipy.linalg import eigh

    targets = np.eye(labels.max() + 1)[labels]
    center, level = features.mean(axis=0), targets.mean(axis=0)
    features, targets, wide = features - center, targets - level, len(features) < len(center)
    powers, vectors = eigh(features @ features.T if wide else features.T @ features, driver="evd")
    floor = 1e3 * np.finfo(float).eps * powers[-1] + np.finfo(float).tiny
    powers, vectors = powers[powers > floor], vectors[:, powers > floor]
    left = vectors if wide else features @ (vectors / np.sqrt(powers))
    right = (left.T @ features).T / np.sqrt(powers) if wide else vectors
    projected, squares = left.T @ targets, left**2
    for ridge in ridges:
        damped = powers + max(ridge, 1e3 * floor)
        leverage = squares @ (powers / damped) + 1 / len(labels)
        misfit = targets - left @ (projected * (powers / damped)[:, None])
        left_out = targets + level - misfit / np.maximum(1 - leverage, 1e-14)[:, None]
        sharpness, loss = calibrate(left_out, labels)
        weights = right @ (projected * (np.sqrt(powers) / damped)[:, None])
        yield Discriminant(
            sharpness * weights, sharpness * (level - center @ weights), float(ridge), loss
        )


def calibrate(scores: Float[np.ndarray, "rows classes"], labels: np.ndarray) -> tuple[float, float]:
    """The factor on the scores whose softmax fits the labels best, and its loss.

    One more row counts as a narrow miss, so that perfect scores do not give certainty.
    """
    from scipy.optimize import minimize_scalar

    behind = scores - scores.max(axis=1, keepdims=True)
    wrong = 0.2 - behind[np.arange(len(labels)), labels].sum()

    def loss(log_factor: float) -> float:
        factor = np.exp(log_factor)
        return (np.log(np.exp(factor * behind).sum(axis=1)).sum() + factor * wrong) / len(labels)

    best = minimize_scalar(loss, bounds=(-5, 7), options={"xatol": 1e-2})
    return float(np.exp(best.x)), float(best.fun)
