"""Denoising by any forecaster, through the likelihood of its one-step errors.

Tweedie's formula says that the mean of a true value, given data with Gaussian noise of variance σ²,
is the datum plus σ² times the gradient of the data's log-density. A forecaster gives that density.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._backend import rollouts
from .._backend.padding import closely_padded_length, pad
from .._backend.tracing import is_concrete, to_device
from ..data.gaps import bridged
from ..errors import DataError
from ..models import Forecaster
from ..models.model import State
from .guesses import noise_variance

_FEWEST = 50  # samples after the washout, from which the errors' size is taken
_FILLING_ROUNDS = 100
_MOST_REMOVED = 0.9  # of the noise's variance; the estimates behind it are no more precise


def by_tweedie(model: Forecaster, series: Any) -> Any:
    """The values, errors and states of `denoise`. The washout is left as it was measured."""
    if not is_concrete(model, series):
        raise DataError("Only a state-space model can denoise under jit, vmap or grad.")
    values, washout = np.asarray(model.scaling.encode(series)), int(model.fitting.washout)
    missing, length = np.isnan(values), len(values)
    if (~missing[washout:]).sum(axis=0).min() < _FEWEST:
        raise DataError(
            f"This model needs {_FEWEST} values of each channel after the first {washout}."
        )
    counted = (
        (np.arange(length) >= washout)[:, None] & ~model.is_known & (np.asarray(model.spread) > 0)
    )
    residual = np.maximum(np.asarray(model.fitting.residual), np.finfo(values.dtype).eps)
    size, weights = closely_padded_length(length), (counted / residual**2).astype(values.dtype)

    def surprise(filled: np.ndarray) -> Any:
        (total, states), slope = _surprise(model, pad(filled, size), pad(weights, size))
        return float(total), np.asarray(slope)[:length], np.asarray(states)[:length]

    filled = _filled(values, surprise)
    slope = surprise(filled)[1] * (counted & ~missing)
    information = np.sum(slope**2, axis=0) / np.maximum(np.sum(counted & ~missing, axis=0), 1)
    # No more noise is possible than the one-step errors hold, nor than would leave no signal.
    noise = np.minimum(noise_variance(values), residual**2)
    noise = np.minimum(noise, _MOST_REMOVED / np.maximum(information, np.finfo(float).tiny))
    clean = (filled - noise * slope).astype(values.dtype)
    variances = np.where(counted, noise * (1 - noise * information), noise)
    variances = np.where(missing, _variances_in_gaps(filled, missing, residual), variances)
    errors = (np.sqrt(variances) * np.asarray(model.scaling.scale)).astype(values.dtype)
    decoded = np.asarray(model.scaling.decode(clean))
    if model.limits is not None:
        decoded = np.clip(decoded, *np.asarray(model.limits))
    return to_device((decoded, errors, surprise(clean)[2]))


@jax.jit
def _surprise(model: Forecaster, values: Array, weights: Array) -> Any:
    """Minus the log-density of scaled values and the states that they lead to, and its gradient."""

    def step(state: State, sample: Array) -> tuple[State, tuple[Array, Array]]:
        after = model.update(state, sample)
        return after, (sample - model.estimate(state), model.join(after))

    def total(values: Array) -> tuple[Array, Array]:
        errors, states = rollouts.scan(step, model.initial_state(), values)[1]
        return jnp.sum(weights * errors**2) / 2, states

    return jax.value_and_grad(total, has_aux=True)(values)


def _filled(values: np.ndarray, surprise: Any) -> np.ndarray:
    """The most probable values of the gaps, from straight lines across them."""
    from scipy.optimize import minimize

    missing, filled = np.isnan(values), np.array(bridged(values))
    if not missing.any():
        return filled

    def cost(guess: np.ndarray) -> tuple[float, np.ndarray]:
        filled[missing] = guess
        total, slope, _ = surprise(filled)
        return total, slope[missing].astype(float)

    channels = np.nonzero(missing)[1]
    bounds = np.stack([np.nanmin(values, axis=0)[channels], np.nanmax(values, axis=0)[channels]], 1)
    options = {"maxiter": _FILLING_ROUNDS}
    filled[missing] = minimize(cost, filled[missing], jac=True, bounds=bounds, options=options).x
    return filled


def _variances_in_gaps(filled: np.ndarray, missing: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """On the safe side: how far the data stray from a straight line across a gap that long."""
    variances = np.zeros_like(filled)
    for channel, (own, gaps) in enumerate(zip(filled.T, missing.T, strict=True)):
        edges = np.flatnonzero(np.diff(gaps, prepend=False, append=False)).reshape(-1, 2)
        reaches = np.minimum((edges[:, 1] - edges[:, 0]) // 2 + 1, (len(own) - 1) // 2)
        for reach in np.unique(reaches):
            strays = own[reach:-reach] - (own[2 * reach :] + own[: -2 * reach]) / 2
            for first, end in edges[reaches == reach]:
                variances[first:end, channel] = max(np.mean(strays**2), residual[channel] ** 2)
    return variances
