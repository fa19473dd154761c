"""The prior on a field's parameters, and its estimate from the data."""

import numpy as np
from jaxtyping import Float

from .fields import Field

_LOOSEST_WEIGHT, _LOOSEST_UNIT = 0.1, 0.01  # precisions
_TIGHTEST = 1e30
_STRICTNESS = 3.0  # with one, a third of the terms that only fit noise would stay
_MOST_CHANGE = 5.0  # the factor on a precision in one step


def loose_prior(field: Field) -> Float[np.ndarray, " parameters"]:
    """Precisions that leave every parameter to the data."""
    return np.repeat([_LOOSEST_WEIGHT, _LOOSEST_UNIT], [field.weights.size, field.units.size])


def shares_determined(
    prior: Float[np.ndarray, " parameters"], curvature: np.ndarray
) -> Float[np.ndarray, " parameters"]:
    """For each parameter, the share of its prior variance that the data remove."""
    scale = (np.diag(curvature) + prior) ** -0.5
    scaled = (curvature + np.diag(prior)) * np.outer(scale, scale)
    rounding = len(prior) * np.finfo(float).eps
    variances = np.diag(np.linalg.inv(scaled + rounding * np.eye(len(prior)))) * scale**2
    return np.clip(1 - prior * variances, rounding, 1)


def learned_prior(
    field: Field, prior: Float[np.ndarray, " parameters"], curvature: np.ndarray
) -> Float[np.ndarray, " parameters"]:
    """Each precision, moved one step towards that which makes the data most probable.

    This is MacKay's automatic relevance determination. A term that the data do not need gets a
    narrow prior, and so stops fitting the noise.
    """
    determined = shares_determined(prior, curvature)
    wanted = _STRICTNESS * determined / np.maximum(field.flattened() ** 2, 1 / _TIGHTEST)
    wanted = np.clip(wanted, prior / _MOST_CHANGE, prior * _MOST_CHANGE)
    return np.maximum(wanted, loose_prior(field))
