"""The prior on a field's parameters, its estimate from the data, and what the data leave open."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .fields import Field, factors
from .recursions import linearize

_LOOSEST_WEIGHT, _LOOSEST_UNIT = 0.1, 0.01  # precisions
_TIGHTEST = 1e30
_STRICTNESS = 3.0  # with one, a third of the terms that only fit noise would stay
_MOST_CHANGE = 5.0  # the factor on a precision in one step


def loose_prior(field: Field) -> Float[np.ndarray, " parameters"]:
    """Precisions that leave every parameter to the data."""
    return np.repeat(
        [_LOOSEST_WEIGHT, _LOOSEST_UNIT], [field.weights.size, field.units.weights.size]
    )


def uneven_dissipation(field: Field) -> Float[np.ndarray, "parameters parameters"]:
    """The quadratic form that is zero where the quadratic terms add nothing to the divergence.

    A system with linear damping shrinks volumes at one rate everywhere. That does not depend on how
    its hidden coordinates are mixed, as the size of a weight does.
    """
    dimension = field.dimension
    slopes = np.zeros((dimension, *field.weights.shape))
    for column, (first, second) in enumerate(factors(dimension, 2) - 1):
        if first >= 0:
            slopes[second, first, column] += 1
            slopes[first, second, column] += 1
    rows = np.pad(slopes.reshape(dimension, -1), ((0, 0), (0, field.units.weights.size)))
    return rows.T @ rows


def shares_determined(
    precision: Float[np.ndarray, "parameters parameters"], curvature: np.ndarray
) -> Float[np.ndarray, " parameters"]:
    """For each parameter, the share of it that the data rather than the prior decide."""
    posterior, scale = _equilibrated(curvature + precision)
    return 1 - np.diag(np.linalg.solve(posterior, precision * np.outer(scale, scale)))


def divergence_error(
    field: Field,
    points: Float[np.ndarray, "points dim"],
    posterior: Float[np.ndarray, "parameters parameters"],
) -> float:
    """The standard deviation of the field's mean divergence over some points, if its parameters are
    Gaussian with this precision. No mixing of the hidden coordinates changes that mean."""
    slope = _divergence_slope(field, points).flattened()
    matrix, scale = _equilibrated(posterior)
    return float(np.abs((slope * scale) @ np.linalg.solve(matrix, slope * scale)) ** 0.5)


@eqx.filter_jit
@eqx.filter_grad
def _divergence_slope(field: Field, points: Array) -> Any:
    return jnp.trace(linearize(field, points.T)[1]).mean()


def _equilibrated(precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix scaled to a unit diagonal and made safe to solve with, and each row's scale."""
    scale = np.diag(precision) ** -0.5
    rounding = len(scale) * np.finfo(float).eps * np.eye(len(scale))
    return precision * np.outer(scale, scale) + rounding, scale


def learned_prior(
    field: Field, prior: Float[np.ndarray, " parameters"], curvature: np.ndarray
) -> Float[np.ndarray, " parameters"]:
    """Each precision, moved one step towards that which makes the data most probable.

    This is MacKay's automatic relevance determination. A term that the data do not need gets a
    narrow prior, and so stops fitting the noise.
    """
    determined = np.maximum(shares_determined(np.diag(prior), curvature), np.finfo(float).eps)
    wanted = _STRICTNESS * determined / np.maximum(field.flattened() ** 2, 1 / _TIGHTEST)
    wanted = np.clip(wanted, prior / _MOST_CHANGE, prior * _MOST_CHANGE)
    return np.maximum(wanted, loose_prior(field))
