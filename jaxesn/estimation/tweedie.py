"""Denoising by any forecaster, through the likelihood of its one-step errors.

Tweedie's formula says that the mean of a true value, given data with Gaussian noise of variance σ²,
is the datum plus σ² times the gradient of the data's log-density. A forecaster gives that density.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._backend import rollouts
from .._backend.padding import closely_padded_length, pad
from .._backend.tracing import is_concrete, to_device
from ..data.gaps import bridged
from ..errors import DataError
from ..models import Forecaster
from ..models.model import State, unnamed
from .guesses import noise_variance

_FEWEST = 50  # samples after the washout, from which the errors' size is taken
_FILLING_ROUNDS = 100
_MOST_REMOVED = 0.9  # of the noise's variance; the estimates behind it are no more precise


def by_tweedie(model: Forecaster, series: Any) -> Any:
    """The values, errors and states of `denoise`. The washout is left as it was measured."""
    if not is_concrete(model, series):
        raise DataError("Only a state-space model can denoise under jit, vmap or grad.")
    density = _Density(model, series)
    washout, missing, counted = int(model.fitting.washout), density.missing, density.counted
    if (~missing[washout:]).sum(axis=0).min() < _FEWEST:
        raise DataError(
            f"This model needs {_FEWEST} values of each channel after the first {washout}."
        )
    filled = _filled(density.values, density.surprise)
    slope = density.slope(filled)
    information = _information(slope, counted & ~missing)
    noise = np.minimum(noise_variance(density.values), _most_noise(model, information))
    clean = (filled - noise * slope).astype(filled.dtype)
    variances = np.where(counted, noise * (1 - noise * information), noise)
    variances = np.where(missing, _variances_in_gaps(filled, missing, _residual(model)), variances)
    errors = (np.sqrt(variances) * np.asarray(model.scaling.scale)).astype(filled.dtype)
    decoded = _decoded(model, clean)
    if model.limits is not None:
        decoded = np.clip(decoded, *np.asarray(model.limits))
    return to_device((decoded, errors, density.surprise(clean)[2]))


def cleaned(
    models: Sequence[Forecaster], series: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], Float[np.ndarray, " channels"]]:
    """Series without gaps, and less all the noise that they may hold by these models' mean density.

    It does not take the signal for smooth, so it serves for maps too. The models share a scaling.

    Returns:
        The series, and the standard deviation of that noise, in the data's units.
    """
    filled, slopes, measured = [], [], []
    for item in series:
        densities = [_Density(model, item) for model in models]
        filled.append(_filled(densities[0].values, densities[0].surprise))
        slopes.append(np.mean([density.slope(filled[-1]) for density in densities], axis=0))
        measured.append(densities[0].counted & ~densities[0].missing)
    information = _information(np.concatenate(slopes), np.concatenate(measured))
    noise = _most_noise(models[0], information)
    clean = [
        _decoded(models[0], x - noise * slope) for x, slope in zip(filled, slopes, strict=True)
    ]
    return clean, np.sqrt(noise) * np.asarray(models[0].scaling.scale)


class _Density:
    """What a model's one-step errors say of one series, in scaled units."""

    def __init__(self, model: Forecaster, series: Any) -> None:
        center, scale = map(np.asarray, (model.scaling.center, model.scaling.scale))
        self.model, self.values = unnamed(model), (np.asarray(series) - center) / scale
        self.missing = np.isnan(self.values)
        settled = np.arange(len(self.values))[:, None] >= int(model.fitting.washout)
        self.counted = settled & ~model.is_known & (np.asarray(model.spread) > 0)

    def surprise(self, filled: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Minus the log-density, its gradient, and the states."""
        length, size = len(filled), closely_padded_length(len(filled))
        weights = (self.counted / _residual(self.model) ** 2).astype(filled.dtype)
        (total, states), slope = _surprise(self.model, pad(filled, size), pad(weights, size))
        return float(total), np.asarray(slope)[:length], np.asarray(states)[:length]

    def slope(self, filled: np.ndarray) -> np.ndarray:
        """The gradient, at the samples that were measured."""
        return self.surprise(filled)[1] * (self.counted & ~self.missing)


def _residual(model: Forecaster) -> np.ndarray:
    return np.maximum(np.asarray(model.fitting.residual), np.finfo(model.dtype).eps)


def _information(slope: np.ndarray, measured: np.ndarray) -> np.ndarray:
    return np.sum(slope**2, axis=0) / np.maximum(measured.sum(axis=0), 1)


def _most_noise(model: Forecaster, information: np.ndarray) -> np.ndarray:
    """No more is possible than the one-step errors hold, nor than would leave no signal."""
    return np.minimum(
        _residual(model) ** 2, _MOST_REMOVED / np.maximum(information, np.finfo(float).tiny)
    )


def _decoded(model: Forecaster, values: np.ndarray) -> np.ndarray:
    center, scale = map(np.asarray, (model.scaling.center, model.scaling.scale))
    return (values * scale + center).astype(model.dtype)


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
