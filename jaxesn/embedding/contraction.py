"""Whether a reservoir synchronises with what drives it, and whether Theorem 2.2.2 says so."""

import dataclasses
import enum
import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._backend import devices
from ..analysis.driven import as_reservoir, conditional_exponents
from ..errors import DataError
from ..maps import Map
from ..models import Forecaster
from ..reservoirs import Reservoir
from .family import inverse_slopes


class Verdict(enum.StrEnum):
    PROVED = "proved in C¹"
    HOLDS_ON_SAMPLES = "the C¹ bound holds on the samples"
    CONTRACTS = "proved in C0; the system is needed for C¹"
    SYNCHRONIZES = "synchronises, though the bound fails"
    DOES_NOT_SYNCHRONIZE = "does not synchronise"


@dataclasses.dataclass(frozen=True)
class Synchronization:
    """The bound of Theorem 2.2.2, which is sufficient, beside the measured rate of forgetting.

    Attributes:
        contraction: 1 − a + a Lip(σ) ‖A‖₂ for a leak a. Below one it proves contraction in C⁰.
        bound: That times max(1, sup ‖Dφ⁻¹‖), if the supremum is known. Below one it is met.
        conditional: The largest conditional Lyapunov exponent, per step.
        washout: Steps in which the start is forgotten to rounding; None if it never is.
    """

    verdict: Verdict
    contraction: float
    inverse_norm: float | None
    bound: float | None
    conditional: float
    washout: int | None


@eqx.filter_jit
def inverse_norm(system: Map, points: Float[ArrayLike, "time dim"]) -> Float[Array, ""]:
    """The largest ‖Dφ⁻¹‖₂ over points of an orbit: an estimate of the supremum from below."""
    slopes = inverse_slopes(system, jnp.asarray(points, system.dt.dtype))
    return devices.map_over(jnp.linalg.svdvals, slopes).max()


def synchronization(
    network: Reservoir | Forecaster,
    inputs: Float[ArrayLike, "time channels"],
    *,
    system: Map | None = None,
    points: Float[ArrayLike, "time dim"] | None = None,
    supremum: float | None = None,
) -> Synchronization:
    """Judge a reservoir, or a model's, on the series that drives it.

    A proof in C¹ needs the caller's own `supremum` of ‖Dφ⁻¹‖. With the `system` and `points` of an
    orbit it is estimated, and the bound can then hold only on those samples.
    """
    if (system is None) != (points is None):
        raise DataError("Give both the system and points of its orbit, or neither.")
    norm = supremum
    if system is not None and points is not None:
        norm = float(inverse_norm(system, points))
        if supremum is not None and supremum < norm * (1 - 1e-6):
            raise DataError(
                f"supremum is {supremum}, but the norm reaches {norm:.4g} on the points."
            )
    return conclude(network, inputs, supremum or norm, sampled=supremum is None)


def conclude(
    network: Reservoir | Forecaster, inputs: Any, norm: float | None, *, sampled: bool
) -> Synchronization:
    """The verdict, given sup ‖Dφ⁻¹‖ if it is known, and whether that is only `sampled`."""
    reservoir = as_reservoir(network)
    rate = float(conditional_exponents(reservoir, inputs).exponents[0])
    contraction = float(reservoir.lipschitz)
    bound = None if norm is None else contraction * max(1.0, norm)
    if bound is not None and bound < 1:
        verdict = Verdict.HOLDS_ON_SAMPLES if sampled else Verdict.PROVED
    elif bound is None and contraction < 1:
        verdict = Verdict.CONTRACTS
    else:
        verdict = Verdict.SYNCHRONIZES if rate < 0 else Verdict.DOES_NOT_SYNCHRONIZE
    # A margin, since the rate is an average and the decay may pause.
    washout = (
        math.ceil(1.2 * np.log(np.finfo(reservoir.dtype).eps) / rate) + 1 if rate < 0 else None
    )
    washout = reservoir.size if rate == -np.inf else washout  # a delay line forgets outright
    return Synchronization(verdict, contraction, norm, bound, rate, washout)
