"""Fitting the constants of equations to measurements of all their coordinates."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from .._backend.padding import padded_length
from .._backend.tracing import is_concrete
from ..checks import require_choice
from ..data import Dataset
from ..data.series import Series
from ..errors import DataError
from ..maps import Map
from ..models.physics import Physics, constants, with_constants

_MOST_VALUES = 100_000  # rows times channels
_ROUNDS, _HALVINGS = 30, 8
_SETTLED = 1e-8  # the share of the errors that the constants may still explain
_UNDETERMINED = 1e-8  # a singular value, as a share of the largest


def fit_constants(physics: Map, series: Series, names: Sequence[str] | None = None) -> Map:
    """The same equations, with the constants that explain the data.

    Least squares on noisy samples would be biased, since the same noise enters a step's error and
    its slope. So the errors are made orthogonal to the slopes at a prediction from the sample
    before, which is the method of instrumental variables. It assumes that the noise is white.

    Args:
        physics: A flow or a map whose coordinates are the channels, with the data's `dt`.
        series: `(time, channels)`, or a list of such series. NaN is a gap.
        names: Which of its `jaxesn.models.constants` to fit; by default all.

    Returns:
        The map. What the data do not determine stays as it was.

    Raises:
        DataError: If the physics does not suit the data, a name is unknown, or no three samples in
            a row are without a gap; or under a transformation.
    """
    if not is_concrete(physics, series):
        raise DataError("fit_constants decides as it goes, so it cannot be traced.")
    dataset = Dataset.of(series)
    physics = Physics.of(physics, dataset.channels, dataset.dtype).system
    free = constants(physics)
    for name in names or ():
        require_choice(name, "A constant", free)
    chosen = {name: free[name] for name in (free if names is None else names)}
    if not chosen:
        return physics
    triples = _triples(dataset)
    padded = np.resize(triples, (padded_length(len(triples)), *triples.shape[1:]))
    spread = triples[:, 1].std(axis=0)
    weights = 1 / np.where(spread > 0, spread, np.inf)

    def equations(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What is to be zero, and its derivative."""
        parts = _linearized(physics, unravel(values), padded)
        errors, slopes, instruments = (
            (np.asarray(x, float)[: len(triples)].T * weights[:, None]).reshape(*x.shape[2:], -1)
            for x in parts
        )
        sizes = np.maximum(np.linalg.norm(instruments, axis=1, keepdims=True), np.finfo(float).tiny)
        return instruments / sizes @ errors, instruments / sizes @ slopes.T

    flat, unravel = ravel_pytree(chosen)
    values = np.asarray(flat)
    with np.errstate(all="ignore"):
        left, slopes = equations(values)
        if not np.isfinite(slopes).all() or not np.isfinite(left).all():
            raise DataError("The physics gives NaN or infinity on these data.")
        first = np.linalg.norm(left)
        for _ in range(_ROUNDS):
            sizes = np.where(slopes.any(axis=0), np.linalg.norm(slopes, axis=0), 1)
            step = np.linalg.lstsq(slopes / sizes, left, _UNDETERMINED)[0] / sizes
            for share in 0.5 ** np.arange(_HALVINGS):
                trial = (values + share * step).astype(values.dtype)
                if np.linalg.norm((found := equations(trial))[0]) < np.linalg.norm(left):
                    break
            else:
                break
            values, (left, slopes) = trial, found
            if np.linalg.norm(left) < _SETTLED * first:
                break
    return with_constants(physics, unravel(values))


def _triples(dataset: Dataset) -> np.ndarray:
    """Runs of three samples without a gap, spread over the data."""
    windows = [np.stack([x[:-2], x[1:-1], x[2:]], axis=1) for x in dataset.series]
    triples = np.concatenate(windows)
    triples = triples[np.isfinite(triples).all(axis=(1, 2))]
    if len(triples) == 0:
        raise DataError("Fitting constants needs three samples in a row without a gap.")
    return triples[:: -(-triples[:, 0].size // _MOST_VALUES)]


@eqx.filter_jit
def _linearized(physics: Map, free: dict[str, Array], triples: Array) -> tuple[Array, Array, Array]:
    """Each step's error, its slope by the constants, and that slope at the predicted sample."""
    flat, unravel = ravel_pytree(free)

    def onward(points: Array, item: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        def step(values: Array) -> tuple[Array, Array]:
            system = with_constants(physics, unravel(values))
            return (jax.vmap(system.step)(jnp.where(item[1], item[0], points)),) * 2

        slopes, following = jax.jacfwd(step, has_aux=True)(flat)
        return following, (slopes, following)

    # From the first sample, on from there, and from the second. A loop compiles the physics once.
    starts = triples.swapaxes(0, 1)[np.array([0, 0, 1])], np.array([True, False, True])
    slopes, following = jax.lax.scan(onward, triples[:, 0], starts)[1]
    return triples[:, 2] - following[2], slopes[2], slopes[1]
