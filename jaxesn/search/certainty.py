"""Choosing a network whose Lyapunov exponents the data determine, without knowing the answer."""

from collections.abc import Callable, Sequence

import numpy as np

from .. import devices
from ..checks import NumericalError
from ..embedding import exponents_along, trust
from ..training import Forecaster
from .strategy import GENERATION, Proposal, Strategy, Trial

_MOST = 12  # exponents looked at
_VOTERS = 7


def most_certain(
    ranked: Sequence[Trial],
    strategy: Strategy,
    count: int,
    series: np.ndarray,
    *,
    score: Callable[[list[Proposal]], list[Trial]],
    model: Callable[[Trial], Forecaster],
) -> list[Trial]:
    """Try `count` variations of the best forecasters, and order them by how well siblings agree.

    The exponents that count are those up to the first that makes the sum negative. Among the
    trials of least doubt, the one nearest their median comes first: chance flatters a single one.
    """
    size, best = ranked[0].size, model(ranked[0])
    pilot = np.asarray(exponents_along(best, series, min(_MOST, best.dimension)).exponents)
    zero = 10 / (len(series) * float(best.dt))
    k = min(int(np.sum(np.cumsum(pilot) > -zero)) + 1, len(pilot))

    def weigh(trial: Trial) -> tuple[float, np.ndarray, Trial]:
        try:
            evidence = None if trial.escapes else trust(model(trial), series, k)
        except NumericalError:
            evidence = None
        if evidence is None:
            return np.inf, np.zeros(k), trial
        return float(evidence.doubt.max()), evidence.exponents, trial

    weighed: list[tuple[float, np.ndarray, Trial]] = []
    while len(weighed) < count:
        opening = len(weighed) < 0.4 * count
        pool = ranked[:GENERATION] if opening else [trial for *_, trial in weighed[: GENERATION // 2]]
        parents = [pool[i % len(pool)] for i in range(min(GENERATION, count - len(weighed)))]
        trials = score(strategy.vary(size, parents, louder=2.5 if opening else 0.0))
        weighed += devices.in_threads(weigh, trials, 2 * size)
        weighed.sort(key=lambda item: item[0])
    voters = [item for item in weighed[:_VOTERS] if item[0] < min(3 * weighed[0][0], np.inf)]
    if not voters:
        return []
    median = np.median([exponents for _, exponents, _ in voters], axis=0)
    unit = np.abs(median).max()
    voters.sort(key=lambda item: item[0] + np.abs(item[1] - median).max() / unit)
    return [trial for *_, trial in voters]
