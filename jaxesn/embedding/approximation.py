"""How near a trained model comes to the conclusions of Theorem 2.4.13."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._backend import linalg
from ..analysis.driven import Listener
from ..analysis.exponents import along_orbit
from ..analysis.results import Result
from ..checks import as_count
from ..maps import Map
from ..models import Forecaster
from ..systems import Observation
from .family import Image, Track, after, push, track


class Conjugacy(Result):
    """Suprema over samples of an orbit, for the learned map ψ and the Echo State Map f.

    Attributes:
        residual: ‖ψ∘f − f∘φ‖, as a share of the states' RMS radius.
        value_error: ‖W^out f − ω∘φ‖, the readout's error, in the data's units.
        slope_error: The norm of that error's derivative by the system's point.
    """

    residual: Float[Array, ""]
    value_error: Float[Array, ""]
    slope_error: Float[Array, ""]

    @property
    def c1_error(self) -> Float[Array, ""]:
        """The readout's error in the C¹ norm, which more units can make small (Theorem 2.4.5)."""
        return self.value_error + self.slope_error


def conjugacy(
    model: Forecaster,
    system: Map,
    observe: Observation,
    x0: Float[ArrayLike, " dim"] | None = None,
    *,
    steps: int = 2000,
) -> Conjugacy:
    """Compare the learned map with the true one, along an orbit of the system."""
    model, washout = model.without_blend(), int(model.fitting.washout)
    path = track(system, observe, model.channels, x0, as_count(steps, "steps", 2) + washout)
    return compare(model, *after(washout, (path, push(Listener(model), path))))


@jax.jit
def compare(model: Forecaster, path: Track, image: Image) -> Conjugacy:
    def errors(state: Array, derivative: Array, later: Array, then: Track) -> Array:
        def predicted(c: Array) -> Array:
            return model.observe(state + linalg.matmul(derivative, c))

        zero = jnp.zeros_like(then.points)
        true_slope = linalg.matmul(then.input_slopes, jnp.linalg.inv(then.inverse_slopes))
        slope = jnp.linalg.matrix_norm(jax.jacfwd(predicted)(zero) - true_slope, ord=2)
        value = jnp.linalg.norm(predicted(zero) - then.inputs)
        return jnp.stack([jnp.linalg.norm(model.step(state) - later), value, slope])

    rows = (image.states[:-1], image.derivatives[:-1], image.states[1:], after(1, path))
    residual, value, slope = jax.lax.map(lambda row: errors(*row), rows).max(axis=0)
    return Conjugacy(residual / jnp.sqrt(image.states.var(axis=0).sum()), value, slope)


@dataclasses.dataclass(frozen=True)
class Hyperbolicity:
    """Average rates along a model's attractor and across it (Definition 2.4.6), per unit time."""

    tangent: Float[np.ndarray, " dim"]
    transverse: float

    @property
    def normally_hyperbolic(self) -> bool:
        """What lies off the manifold decays, and faster than anything on it does."""
        return bool(self.transverse < min(0.0, self.tangent.min()))

    @classmethod
    def of(
        cls, exponents: Float[ArrayLike, " k"], tangent: Float[ArrayLike, " dim"]
    ) -> "Hyperbolicity":
        """Pair each of the system's `tangent` rates with the nearest of a model's `exponents`, of
        which there must be more. The largest one left over is the transverse rate."""
        from scipy.optimize import linear_sum_assignment

        own, true = np.asarray(exponents), np.asarray(tangent)
        paired = linear_sum_assignment(np.minimum(np.abs(true[:, None] - own), 1e300))[1]
        return cls(true, float(np.delete(own, paired).max()))


def hyperbolicity(
    model: Forecaster,
    state: Float[ArrayLike, " dim"],
    tangent: Float[ArrayLike, " m"],
    steps: int = 20_000,
) -> Hyperbolicity:
    """Set the model's transverse rate against the system's exponents, `tangent`."""
    loop = model.without_blend()
    spectrum = along_orbit(
        loop, model.as_point(state)[: loop.dimension], np.size(tangent) + 1, steps
    )
    return Hyperbolicity.of(spectrum.exponents, tangent)
