"""The value beyond the data at which the attractor is lost."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from ..._backend.threads import in_threads
from ...models import Forecaster
from .runs import Ground, run

_STARTS = 8
_LOOKS, _HALVINGS = 4, 8  # values along the way, and then steps of bisection
_COVERING = 4.0  # times the members' scatter, since they share most of their data
_SHARED_ERROR = 0.03  # of the distance from the data; `benchmarks/tipping.py` has the coverage
_QUARTILES = 1.35  # standard deviations between them


class Tipping(NamedTuple):
    """A value past which free runs leave the data's part of the state space.

    Attributes:
        value: The median of the `members`.
        interval: The 95% interval. An end is infinite if many of them keep their attractor.
        members: That of each independent model; infinite if it keeps its attractor throughout.
    """

    value: float
    interval: tuple[float, float]
    members: Float[np.ndarray, " members"]


def tipping(model: Forecaster, edge: float, end: float, steps: int) -> Tipping | None:
    """That between the data's last value and the `end`, if most members lose their attractor."""
    assert model.variation is not None
    ground, members = Ground.of(model, _STARTS), model.variation.members

    def share_of_the_way(member: Forecaster) -> float:
        def is_lost(share: float) -> bool:
            value = np.asarray(edge + share * (end - edge), model.dtype)
            return bool(_is_lost(member, ground, value, steps))

        far = next((k / _LOOKS for k in range(1, _LOOKS + 1) if is_lost(k / _LOOKS)), np.inf)
        near = far - 1 / _LOOKS
        for _ in range(_HALVINGS if np.isfinite(far) else 0):
            middle = (near + far) / 2
            near, far = (near, middle) if is_lost(middle) else (middle, far)
        return (near + far) / 2

    shares = np.array(list(in_threads(share_of_the_way, members, model.reservoir.size)))
    if not np.isfinite(middle := np.median(shares)):
        return None
    lower, upper = np.quantile(shares, [0.25, 0.75], method="nearest")
    scatter = (upper - lower if np.isfinite(upper) else 2 * (middle - lower)) / _QUARTILES
    error = np.hypot(_COVERING * scatter, _SHARED_ERROR * middle) + 0.5**_HALVINGS / _LOOKS
    ends = np.array([max(middle - error, 0), middle + error if np.isfinite(upper) else np.inf])
    low, high = np.sort(edge + ends * (end - edge)).tolist()
    return Tipping(float(edge + middle * (end - edge)), (low, high), edge + shares * (end - edge))


@jax.jit(static_argnums=3)
def _is_lost(model: Forecaster, ground: Ground, value: Array, steps: int) -> Array:
    return run(model.at(value), ground, value, steps)[0]
