"""Dimension and overlap over the spectral radius α and the input scale β."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from .._backend import devices
from .._backend.threads import in_threads
from ..analysis.boxes import fit_all
from ..checks import as_array, as_setting
from ..errors import DataError, NumericalError
from ..progress import bar
from ..reservoirs import ESN
from . import grids
from .dimension import box_dimension, lyapunov_dimension
from .separation import TOLERANCE, disagreement, forgets
from .states import WASHOUT, Run, plan, sample
from .symbols import Source, source_for

PAPER_ALPHAS = np.linspace(0.4, 1, 13)
PAPER_BETAS = np.linspace(0.15, 2, 38)


@dataclasses.dataclass(frozen=True)
class Surface:
    """Measures on a grid, with α down the rows.

    Attributes:
        dimension: The box dimension on the paper's grids for two bounded units; for any other
            reservoir the `lyapunov` dimension. `flagged` marks box dimensions that are in doubt.
        overlap: The share of states whose last symbol is in doubt.
        forgets: Whether the echo state property holds.
    """

    alphas: Float[np.ndarray, " alphas"]
    betas: Float[np.ndarray, " betas"]
    dimension: Float[np.ndarray, "alphas betas"]
    flagged: Bool[np.ndarray, "alphas betas"]
    lyapunov: Float[np.ndarray, "alphas betas"]
    overlap: Float[np.ndarray, "alphas betas"]
    forgets: Bool[np.ndarray, "alphas betas"]


def _axis(values: Any, default: np.ndarray, name: str) -> np.ndarray:
    values = np.ravel(as_array(default if values is None else values, name))
    if values.size == 0:
        raise DataError(f"{name} is empty.")
    return as_setting(values, name, float, shape=values.shape)


def _overlap(esn: ESN, how: dict[str, Any], points: int = 10_000) -> float:
    try:
        return float(disagreement(sample(esn, points, depth=1, **how))[0])
    except NumericalError:
        return np.nan


@functools.partial(jax.jit, static_argnums=3)
def _marks(networks: ESN, source: Source, run: Run, lanes: int) -> Array:
    def marks(esn: ESN) -> Array:
        return grids.tally(esn, source, run, lanes, grids.PAPER_SCALES, "uint8")[0]

    return jax.vmap(marks)(networks)


def surface(
    esn: ESN,
    alphas: Any = None,
    betas: Any = None,
    *,
    points: int = 10**7,
    key: PRNGKeyArray | None = None,
    source: Source | None = None,
    progress: bool = True,
) -> Surface:
    """Measure a network at each spectral radius α and input scale β; by default the paper's 494.

    Every setting hears the same symbols. The paper counts 10⁸ `points` at each.
    """
    alphas, betas = _axis(alphas, PAPER_ALPHAS, "alphas"), _axis(betas, PAPER_BETAS, "betas")
    how: dict[str, Any] = {"key": key, "source": source_for(esn, source)}
    esn, (runs, lanes) = esn.replace(spectral_radius=1.0), plan(esn, points, key, WASHOUT)
    settings, batch = list(itertools.product(alphas, betas)), devices.surface_batch()

    def measure(group: Sequence[tuple[float, float]]) -> list[tuple]:
        networks = [esn.replace(spectral_radius=a, input_scale=b) for a, b in group]
        stacked = jax.tree.map(lambda *x: np.stack(x + x[-1:] * (batch - len(x))), *networks)
        lyapunov = np.asarray(jax.vmap(lambda one: lyapunov_dimension(one, **how))(stacked))
        forgetful = np.asarray(jax.vmap(lambda one: forgets(one, **how))(stacked))
        dimensions = [(value, False) for value in lyapunov]
        if grids.fits_square(esn):
            shards = [np.asarray(_marks(stacked, how["source"], run, lanes)) for run in runs]
            for k in range(len(group)):
                counts = grids.occupied([x[k] for x in shards], grids.PAPER_SCALES, esn.dtype)
                box = fit_all(np.array(grids.PAPER_SCALES), counts, points)
                dimensions[k] = box.dimension, box.flagged
        return [
            (*dimensions[k], lyapunov[k], _overlap(one, how), forgetful[k])
            for k, one in enumerate(networks)
        ]

    groups, rows = [settings[k : k + batch] for k in range(0, len(settings), batch)], []
    with bar("Measuring", len(settings), progress) as advance:
        for measured in in_threads(measure, groups, esn.size):
            rows += measured
            advance(by=len(measured))
    columns = (np.reshape(column, (len(alphas), len(betas))) for column in zip(*rows, strict=True))
    return Surface(alphas, betas, *columns)


class Design(NamedTuple):
    """The setting of highest dimension whose overlap is within the tolerance, and its network."""

    alpha: float
    beta: float
    dimension: float
    overlap: float
    esn: ESN


def design(
    esn: ESN,
    alphas: Any = None,
    betas: Any = None,
    *,
    tolerance: float = TOLERANCE,
    key: PRNGKeyArray | None = None,
    source: Source | None = None,
) -> Design:
    """Find the α and β that follow the paper's rule: the highest dimension without overlap.

    A stronger input pulls the symbols' states apart and lowers the dimension. So for each α the
    least of the `betas` that has the echo state property and an overlap of at most `tolerance` is
    refined by bisection, and those are compared by their dimension, as in `Surface`.
    """
    alphas, betas = _axis(alphas, PAPER_ALPHAS, "alphas"), _axis(betas, PAPER_BETAS, "betas")
    tolerance = float(as_setting(tolerance, "tolerance", float, high=1, above=True))
    how: dict[str, Any] = {"key": key, "source": source_for(esn, source)}
    esn, points = esn.replace(spectral_radius=1.0), int(np.clip(20 / tolerance, 10_000, 10**6))

    def best_at(alpha: float) -> Design | None:
        def attempt(beta: float) -> Design | None:
            one = esn.replace(spectral_radius=alpha, input_scale=beta)
            share = _overlap(one, how, points) if forgets(one, **how) else np.inf
            return Design(alpha, beta, np.nan, share, one) if share <= tolerance else None

        found = next(filter(None, map(attempt, np.sort(betas).tolist())), None)
        if found is None:
            return None
        low = float(betas[betas < found.beta].max(initial=betas.min()))
        for _ in range(5 * (low < found.beta)):
            better = attempt(middle := (low + found.beta) / 2)
            found, low = (better, low) if better else (found, middle)
        if grids.fits_square(esn):
            return found._replace(dimension=box_dimension(found.esn, **how).dimension)
        return found._replace(dimension=float(lyapunov_dimension(found.esn, **how)))

    candidates = list(filter(None, map(best_at, alphas.tolist())))
    if not candidates:
        raise DataError(f"No setting keeps the overlap within {tolerance:g}. Try larger betas.")
    return max(candidates, key=lambda candidate: candidate.dimension)
