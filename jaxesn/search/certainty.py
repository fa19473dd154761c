"""Choosing a network whose Lyapunov exponents the data determine, without knowing the answer."""

from collections.abc import Callable, Sequence

import numpy as np

from .. import devices
from ..checks import NumericalError
from ..embedding import exponents_along, trust
from ..training import Forecaster
from .strategy import Proposal, Strategy, Trial

_MOST = 12  # exponents looked at
_SHORTLIST = 4


def most_certain(
    ranked: Sequence[Trial],
    strategy: Strategy,
    count: int,
    series: np.ndarray,
    *,
    score: Callable[[list[Proposal]], list[Trial]],
    model: Callable[[Trial], Forecaster],
    stays: Callable[[Forecaster], bool],
    advance: Callable[[str], None],
) -> list[Trial]:
    """Let `count` unlike networks vote on the exponents, and give the trial nearest their verdict.

    Each network errs in its own way, so the values pile up only where the data pin them down.
    The exponents that count are those up to the first that makes the sum negative. Of the
    nearest networks that stay on the attractor, one with trusted exponents is preferred. If none
    stays, the list is empty.
    """
    best = model(ranked[0])
    pilot = np.asarray(exponents_along(best, series, min(_MOST, best.dimension)).exponents)
    zero = 10 / (len(series) * float(best.dt))
    k = min(int(np.sum(np.cumsum(pilot) > -zero)) + 1, len(pilot))

    def vote(trial: Trial) -> np.ndarray:
        try:
            return np.asarray(exponents_along(model(trial), series, k).exponents)
        except NumericalError:
            return np.full(k, np.nan)

    floor = float(best.fitting.residual.min())
    voters, size = strategy.forgetful(ranked[0].size, count, floor), ranked[0].size
    ballots = []
    for ballot in devices.in_threads(vote, [proposal.trial for proposal in voters], size):
        ballots.append(ballot)
        advance("comparing exponents")
    distances = _distances_to_mode(np.nan_to_num(ballots, nan=1e30, neginf=-1e30), zero)
    steady = []
    for index in np.argsort(distances)[: max(count // 2, 1)]:
        if np.isfinite(ballots[index]).all() and stays(fitted := model(voters[index].trial)):
            if trust(fitted, series, k).trusted.all():
                return score([voters[index]])
            steady.append(voters[index])
        if len(steady) == _SHORTLIST:
            break
    return score(steady[:1]) if steady else []


def _distances_to_mode(ballots: np.ndarray, zero: float) -> np.ndarray:
    """Each row's relative distance from the median of the tightest half of the rows."""
    middle = np.abs(np.median(ballots, axis=0))
    points = ballots / np.maximum(middle, max(middle[0], zero))
    apart = np.abs(points[:, None] - points[None]).max(axis=2)
    half = (len(points) + 1) // 2
    densest = np.sort(apart, axis=1)[:, half - 1].argmin()
    mode = np.median(points[np.argsort(apart[densest])[:half]], axis=0)
    return np.abs(points - mode).max(axis=1)
