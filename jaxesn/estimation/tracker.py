"""The Kalman filter of learned equations, as a reservoir."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from ..checks import require_shape
from ..reservoirs import Reservoir
from .fields import Equations
from .recursions import Belief, Correction, correct, in_lanes, predict, variances

_SURPRISE = 4.0  # standard deviations of an innovation, beyond which the filter was too sure
_CURVATURE = 0.1  # the second derivative that is assumed of the field, in scaled units
_WIDEST = 3.0  # the mean variance of a belief that knows nothing


class Tracker(Reservoir):
    """An extended Kalman filter that finds the state of its equations from any start.

    Its state is the belief about the coming sample: the mean, and then the covariance, flattened.
    Its features are the mean. All is in scaled units.

    Attributes:
        equations: Their first coordinates are the channels.
        noise: The variance of each channel's measurement noise.
        process: The variance that each coordinate gains in a radian, by chance or by error.
    """

    equations: Equations
    noise: Float[Array, " channels"]
    process: Float[Array, " dim"]

    def __check_init__(self) -> None:
        require_shape(self.process, "The process noise", self.equations.box[..., 0, :].shape)

    @property
    def size(self) -> int:
        return self.width * (self.width + 1)

    @property
    def width(self) -> int:
        return self.equations.dimension

    @property
    def inputs(self) -> int:
        return self.noise.shape[-1]

    @property
    def dtype(self) -> np.dtype:
        return self.noise.dtype

    def initial_state(self) -> Float[Array, " size"]:
        width, dtype = self.width, self.dtype
        return self.state_of(Belief(jnp.zeros(width, dtype), jnp.eye(width, dtype=dtype)))

    def features(self, state: Float[Array, " size"]) -> Float[Array, " dim"]:
        return state[: self.width]

    def belief_of(self, state: Float[Array, " size"]) -> Belief:
        """A state taken apart."""
        return Belief(state[: self.width], state[self.width :].reshape(self.width, self.width))

    def state_of(self, belief: Belief) -> Float[Array, " size"]:
        """A belief as one array."""
        return jnp.concatenate([belief.mean, belief.covariance.ravel()])

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        """Take in a sample, in which NaN is a gap, and predict the next."""

        def onward(_: Any, belief: Belief) -> Belief:
            return self.predicted(belief)[0]

        belief = self.corrected(self.belief_of(state), u)[0]
        return self.state_of(lax.fori_loop(0, self.equations.substeps, onward, belief))

    def corrected(
        self, belief: Belief, sample: Float[Array, "channels *lanes"]
    ) -> tuple[Belief, Correction]:
        """The belief after a sample."""
        return correct(belief, sample, lambda point: point[: self.inputs], self.noise, _SURPRISE)

    def predicted(self, belief: Belief) -> tuple[Belief, Float[Array, "dim dim *lanes"]]:
        """The belief one Runge–Kutta step later, and that step's Jacobian.

        A plain extended filter takes its linearisation for exact, and grows sure of a wrong state
        before it has found the right one. So the error of second order counts as process noise, as
        does rounding.
        """
        own = jnp.abs(variances(belief.covariance))
        shrinking = jnp.maximum(own.mean(axis=0, keepdims=True) / _WIDEST, 1)
        own /= shrinking
        curved = _CURVATURE * jnp.minimum(own.sum(axis=0, keepdims=True), 1)
        process = self.equations.angle * (in_lanes(self.process, own) + curved**2)
        process += 4 * jnp.finfo(own.dtype).eps * own
        bounded = Belief(self.equations.inside(belief.mean), belief.covariance / shrinking[None])
        return predict(bounded, self.equations.substep, process)
