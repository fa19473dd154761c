"""The prior on a field's parameters, and its estimate from the data."""

import numpy as np
from jaxtyping import Float

from .fields import Field, factors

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
    scale = np.diag(curvature + precision) ** -0.5
    scales, rounding = np.outer(scale, scale), len(scale) * np.finfo(float).eps
    posterior = (curvature + precision) * scales + rounding * np.eye(len(scale))
    return 1 - np.diag(np.linalg.solve(posterior, precision * scales))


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
