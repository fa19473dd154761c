"""A model's equilibria beside those of the true system (Section 3.1)."""

import dataclasses
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Complex, Float

from ..analysis import Equilibrium
from ..systems import Observation


@dataclasses.dataclass(frozen=True)
class Match:
    """A true equilibrium and the model's nearest, with the runner-up to show how clear that is.

    Attributes:
        distance, runner_up: In the data's units, to the nearest equilibrium and the next.
        rates: For each true rate, the nearest of the model's. `rate_distances` and
            `rate_runners_up` say how far that one and the next are.
    """

    true: Equilibrium
    found: Equilibrium
    distance: float
    runner_up: float
    rates: Complex[np.ndarray, " dim"]
    rate_distances: Float[np.ndarray, " dim"]
    rate_runners_up: Float[np.ndarray, " dim"]


def match_equilibria(
    found: Sequence[Equilibrium], true: Sequence[Equilibrium], observe: Observation | None = None
) -> list[Match]:
    """Pair each of a system's equilibria with the nearest of a model's, if it has any.

    `observe` is how the model saw the system; without it, it saw the whole state.
    """
    matches = []
    for point in true if found else ():
        seen = point.state if observe is None else np.ravel(observe(jnp.asarray(point.state)))
        distances = [float(np.linalg.norm(other.observed - seen)) for other in found]
        nearest = found[int(np.argmin(distances))]
        gaps = np.abs(point.rates[:, None] - np.append(nearest.rates, np.inf))
        best, second = np.sort(gaps, axis=1)[:, :2].T
        first, runner_up = sorted([*distances, np.inf])[:2]
        rates = nearest.rates[gaps.argmin(axis=1)]
        matches.append(Match(point, nearest, first, runner_up, rates, best, second))
    return matches
