"""Whether different pasts lead to the same state."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from ..checks import as_count, as_setting
from ..errors import DataError
from ..reservoirs import Reservoir
from .states import WASHOUT, Sample, sample, step_lanes
from .symbols import Source, source_for

TOLERANCE = 1e-3


class SupportVectors(NamedTuple):
    """How many of the points the classifier keeps, and the share of them that it gets right."""

    number: int
    accuracy: float


def support_vectors(
    reservoir: Reservoir,
    points: int = 3000,
    *,
    key: PRNGKeyArray | None = None,
    source: Source | None = None,
    sigma: float = 0.05,
    penalty: float = 2.0,
    washout: int = WASHOUT,
) -> SupportVectors:
    """The paper's measure of overlap: a support vector machine that reads the last symbol.

    Its Gaussian kernel has the width `sigma`, and `penalty` is the paper's C.
    """
    from sklearn.svm import SVC

    gamma = 0.5 / float(as_setting(sigma, "sigma", float, above=True)) ** 2
    drawn = jax.device_get(sample(reservoir, points, key=key, source=source, washout=washout))
    labels = drawn.history[:, 0]
    if len(np.unique(labels)) < 2:
        raise DataError("Every state follows the same symbol, so there is nothing to separate.")
    machine = SVC(C=penalty, gamma=gamma).fit(drawn.states, labels)
    return SupportVectors(int(machine.n_support_.sum()), machine.score(drawn.states, labels))


@dataclasses.dataclass(frozen=True)
class Overlap:
    """How well a state determines the past, judged by its nearest neighbour among the samples.

    Attributes:
        overlapping: The last symbol is in doubt for more than the tolerance, and stays so as the
            samples grow denser. If not, every earlier symbol follows in turn: the paper's ESP II.
        share: Of the states whose neighbour has another last symbol. Where two symbols' states
            only touch, it falls as the samples grow denser; `sparse_share` is from a sixteenth.
        depth: The latest symbols on which 99% of neighbours agree. n samples can show at most
            about log(n / 100) / entropy.
        errors: The share that disagree on any of the last 1, 2, … symbols.
    """

    overlapping: bool
    share: float
    sparse_share: float
    depth: int
    errors: Float[np.ndarray, " lags"] = dataclasses.field(repr=False)


def disagreement(drawn: Sample) -> Float[np.ndarray, " lags"]:
    from sklearn.neighbors import NearestNeighbors

    states, history = np.asarray(drawn.states, np.float64), np.asarray(drawn.history)
    # Among identical states any will do as a neighbour, and a tree over them all is slow.
    _, first, group = np.unique(states, axis=0, return_index=True, return_inverse=True)
    partner = first[group]
    twins = np.flatnonzero(partner != np.arange(len(states)))
    if len(first) > 1:
        search = NearestNeighbors(n_neighbors=1).fit(states[first] - states.mean(axis=0))
        partner[first] = first[search.kneighbors(return_distance=False)[:, 0]]
    partner[first[group[twins]]] = twins
    return np.logical_or.accumulate(history != history[partner], axis=1).mean(axis=0)


def overlap(
    reservoir: Reservoir,
    points: int = 50_000,
    *,
    key: PRNGKeyArray | None = None,
    source: Source | None = None,
    tolerance: float = TOLERANCE,
    washout: int = WASHOUT,
) -> Overlap:
    """Measure how many past symbols a state determines."""
    tolerance = float(as_setting(tolerance, "tolerance", float, high=1))
    points = as_count(points, "points", 64)
    drawn = jax.device_get(sample(reservoir, points, key=key, source=source, washout=washout))
    errors = disagreement(drawn)
    few = Sample(drawn.states[: points // 16], drawn.history[: points // 16], drawn.alphabet)
    share, sparse = float(errors[0]), float(disagreement(few)[0])
    overlapping = share > tolerance and share > 0.6 * sparse
    return Overlap(overlapping, share, sparse, int(np.sum(errors <= 0.01)), errors)


def forgets(
    reservoir: Reservoir,
    *,
    key: PRNGKeyArray | None = None,
    source: Source | None = None,
    steps: int = 4096,
) -> Bool[Array, ""]:
    """The echo state property, tested: whether 32 random starts meet under one stream of symbols.

    Unlike a negative conditional exponent, this also sees two attractors side by side.
    """
    key = jax.random.key(0) if key is None else key
    return _forgets(reservoir, source_for(reservoir, source), key, as_count(steps, "steps"))


@functools.partial(jax.jit, static_argnums=3)
def _forgets(reservoir: Reservoir, source: Source, key: Array, steps: int) -> Array:
    starts, key = jax.random.split(key)

    def step(states: Array, symbol: Array) -> tuple[Array, None]:
        return step_lanes(reservoir, source, states, jnp.repeat(symbol, 32)), None

    states = jax.random.uniform(starts, (reservoir.size, 32), reservoir.dtype, -1, 1)
    return jnp.ptp(lax.scan(step, states, source.draw(key, steps, 1))[0], axis=1).max() < 1e-4
