"""The steps of the extended Kalman filter and of its smoother. Every filter here is made of these.

Arrays may have trailing axes of *lanes*: independent filters that run side by side. `vmap` would
put those axes first, where a CPU cannot use its vector instructions on matrices this small.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from .._backend.linalg.products import FEW, matmul

_UNROLLED = 4  # channels, up to which their updates are compiled one after the other

Function = Callable[[Float[Array, "dim *lanes"]], Float[Array, "outputs *lanes"]]


class Belief(NamedTuple):
    """A Gaussian over the state."""

    mean: Float[Array, "dim *lanes"]
    covariance: Float[Array, "dim dim *lanes"]


class Correction(NamedTuple):
    """What a sample did to a belief. Its channels are taken in one by one.

    Attributes:
        innovation: Each value less its prediction from all that came before; zero in a gap.
        precision: One over the innovation's variance; zero in a gap.
        gain: How far the state moves for a unit innovation.
        slope: The derivative of the observation by the state.
        deviance: Minus twice the log-likelihood, without its constant term.
    """

    innovation: Float[Array, "channels *lanes"]
    precision: Float[Array, "channels *lanes"]
    gain: Float[Array, "channels dim *lanes"]
    slope: Float[Array, "channels dim *lanes"]
    deviance: Float[Array, "channels *lanes"]


class Hindsight(NamedTuple):
    """What later samples say about a quantity: the gradient of their log-likelihood by it, and the
    variance of that gradient."""

    score: Float[Array, "dim *lanes"]
    information: Float[Array, "dim ..."]


def product(
    left: Float[Array, "rows inner *lanes"], right: Float[Array, "inner columns *#lanes"]
) -> Float[Array, "rows columns *lanes"]:
    """The matrix product in each lane."""
    if left.ndim == 2 and len(right) > FEW:
        return matmul(left, right)
    return jnp.sum(left[:, :, None] * right[None], axis=1)


def apply(
    matrix: Float[Array, "rows dim *lanes"], vector: Float[Array, "dim *lanes"]
) -> Float[Array, "rows *lanes"]:
    """The product of a matrix and a vector in each lane."""
    return jnp.sum(matrix * vector[None], axis=1)


def in_lanes(array: Array, like: Float[Array, "dim *lanes"]) -> Array:
    """An array that all lanes share, with axes of length one for them."""
    return array.reshape(array.shape + (1,) * (like.ndim - 1))


def variances(covariance: Float[Array, "dim dim *lanes"]) -> Float[Array, "dim *lanes"]:
    """The diagonal in each lane."""
    identity = jnp.eye(len(covariance), dtype=covariance.dtype)
    return jnp.sum(covariance * in_lanes(identity, covariance[0]), axis=1)


def transformed(
    matrix: Float[Array, "rows dim *lanes"], covariance: Float[Array, "dim dim *lanes"]
) -> Float[Array, "rows rows *lanes"]:
    """M P Mᵀ, made exactly symmetric."""
    result = product(product(matrix, covariance), matrix.swapaxes(0, 1))
    return (result + result.swapaxes(0, 1)) / 2


def linearize(
    function: Function, point: Float[Array, "dim *lanes"]
) -> tuple[Float[Array, "outputs *lanes"], Float[Array, "outputs dim *lanes"]]:
    """The value and the Jacobian in each lane."""

    def moved(shift: Array) -> tuple[Array, Array]:
        value = function(point + in_lanes(shift, point))
        return value, value

    jacobian, value = jax.jacfwd(moved, has_aux=True)(jnp.zeros(len(point), point.dtype))
    return value, jnp.moveaxis(jacobian, -1, 1)


def correct(
    belief: Belief,
    sample: Float[Array, "channels *lanes"],
    observe: Function,
    noise: Float[Array, " channels"],
    surprise: float = math.inf,
) -> tuple[Belief, Correction]:
    """Take in a sample, in which NaN is a gap.

    Args:
        belief: Before the sample.
        sample: The measured values.
        observe: What would be measured at a state, without noise.
        noise: The variance of each channel's noise.
        surprise: An innovation of more standard deviations than this shows that the filter was
            too sure. Its covariance is widened to match, and the deviance grows only slowly.
    """
    expected, slopes = linearize(observe, belief.mean)

    def take_in(current: Belief, channel: tuple[Array, ...]) -> tuple[Belief, Correction]:
        value, guess, slope, own_noise = channel
        mean, covariance = current
        missing = jnp.isnan(value)
        guess += jnp.sum(slope * (mean - belief.mean), axis=0)
        innovation = jnp.where(missing, guess, value) - guess
        cross = apply(covariance, slope)
        variance = jnp.maximum(jnp.sum(slope * cross, axis=0), 0) + own_noise
        precision = jnp.where(missing, 0, 1 / variance)
        gain = cross * precision[None]
        mean, covariance = mean + gain * innovation[None], covariance - gain[:, None] * cross[None]
        deviance = jnp.where(missing, 0, jnp.log(variance))
        if surprise < math.inf:
            widening = jnp.maximum(innovation**2 * precision / surprise**2, 1)
            covariance, precision = covariance * widening[None, None], precision / widening
            deviance += surprise**2 * jnp.log(widening)
        deviance += innovation**2 * precision
        return Belief(mean, covariance), Correction(innovation, precision, gain, slope, deviance)

    channels = (sample, expected, slopes, noise)
    return _each_channel(take_in, belief, channels)


def predict(
    belief: Belief, step: Function, process: Float[Array, "dim *lanes"]
) -> tuple[Belief, Float[Array, "dim dim *lanes"]]:
    """The belief one step later, with `process` added to its variances, and the step's Jacobian."""
    mean, jacobian = linearize(step, belief.mean)
    added = in_lanes(jnp.eye(len(mean), dtype=mean.dtype), mean) * process[None]
    return Belief(mean, transformed(jacobian, belief.covariance) + added), jacobian


def no_hindsight(belief: Belief) -> Hindsight:
    """That after the last sample."""
    return Hindsight(jnp.zeros_like(belief.mean), jnp.zeros_like(belief.covariance))


def carried_back(later: Hindsight, jacobian: Float[Array, "dim dim *lanes"]) -> Hindsight:
    """The hindsight on the state before a prediction."""
    back = jacobian.swapaxes(0, 1)
    return Hindsight(apply(back, later.score), transformed(back, later.information))


def retrace(after: Hindsight, correction: Correction) -> tuple[Hindsight, Hindsight]:
    """Go back over a correction.

    This is the modified Bryson–Frazier smoother. It inverts no covariance, which matters because
    that of a dissipative system without process noise is singular.

    Returns:
        The hindsight on the state before the correction, and on the noise of each channel.
    """

    def take_back(state: Hindsight, channel: Correction) -> tuple[Hindsight, Hindsight]:
        innovation, precision, gain, slope, _ = channel
        through_gain = apply(state.information, gain)
        score = innovation * precision - jnp.sum(gain * state.score, axis=0)
        information = precision + jnp.sum(gain * through_gain, axis=0)
        half = slope[:, None] * (slope * information[None] / 2 - through_gain)[None]
        earlier = state.score + slope * score[None], state.information + half + half.swapaxes(0, 1)
        return Hindsight(*earlier), Hindsight(score, information)

    return _each_channel(take_back, after, correction, reverse=True)


def smoothed(belief: Belief, hindsight: Hindsight) -> Belief:
    """A belief, revised by all the samples that came after it."""
    mean, covariance = belief
    return Belief(
        mean + apply(covariance, hindsight.score),
        covariance - transformed(covariance, hindsight.information),
    )


def _each_channel(step: Callable, state: tuple, channels: tuple, reverse: bool = False) -> tuple:
    return lax.scan(step, state, channels, reverse=reverse, unroll=len(channels[0]) <= _UNROLLED)
