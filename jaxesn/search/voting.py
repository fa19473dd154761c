"""Choosing a network whose Lyapunov exponents the data determine, without knowing the answer."""

from collections.abc import Callable

import numpy as np

from .._backend.threads import in_threads
from ..analysis import exponents_along, trust
from ..data import Dataset
from ..errors import NumericalError
from ..evaluation import ForecastObjective
from ..models import Forecaster
from ..models.fitting import fit_recipe
from .finalists import long_run
from .loop import Search
from .trials import Proposal, Trial

_MOST = 12  # exponents looked at
_SHORTLIST = 4


def needing_no_vote(search: Search) -> list[Trial]:
    """The trials of a state-space model that needs no process noise, or that beats every
    network. Its exponents are then better than those of any vote."""
    ranked = search.ranked
    learned = [trial for trial in ranked if search.families[trial.family].learns]
    # Beside another trial, one is exact only by assumption.
    explains = len(learned) == 1 and learned[0].settings.get("exact") and learned[0].score < 0
    return [trial for trial in learned if explains or trial is ranked[0]]


def elect(
    search: Search,
    objective: ForecastObjective,
    dataset: Dataset,
    count: int,
    advance: Callable[[str], None],
) -> list[Trial]:
    """Let `count` unlike networks vote on the exponents, and give the trial nearest their verdict.

    Each network errs in its own way, so the values pile up only where the data pin them down.
    The exponents that count are those up to the first that makes the sum negative. Of the
    nearest networks that stay on the attractor, one with trusted exponents is preferred. If none
    stays, the list is empty.
    """
    series, leader = max(dataset.series, key=len), search.parents[0]
    best = fit_recipe(search.recipe(leader), dataset)[0]
    pilot = np.asarray(exponents_along(best, series, min(_MOST, best.dimension)).exponents)
    zero = 10 / (len(series) * float(best.dt))
    k = min(int(np.sum(np.cumsum(pilot) > -zero)) + 1, len(pilot))

    def model(voter: Proposal) -> Forecaster:
        return fit_recipe(voter.family.recipe(voter.settings, voter.size), dataset)[0]

    def vote(voter: Proposal) -> np.ndarray:
        try:
            return np.asarray(exponents_along(model(voter), series, k).exponents)
        except NumericalError:
            return np.full(k, np.nan)

    floor = float(best.fitting.residual.min())
    voters = [_forgetful(search, leader, floor) for _ in range(count)]
    ballots = []
    for ballot in in_threads(vote, voters, leader.size):
        ballots.append(ballot)
        advance("comparing exponents")
    distances = _distances_to_mode(np.nan_to_num(ballots, nan=1e30, neginf=-1e30), zero)
    steady = []
    for index in np.argsort(distances)[: max(count // 2, 1)]:
        if not np.isfinite(ballots[index]).all():
            continue
        fitted = model(voters[index])
        if not any(long_run(fitted, objective)):
            if trust(fitted, series, k).trusted.all():
                return search.run([voters[index]])
            steady.append(voters[index])
        if len(steady) == _SHORTLIST:
            break
    return search.run(steady[:1]) if steady else []


def _forgetful(search: Search, leader: Trial, floor: float) -> Proposal:
    """A random network of short memory, fitted with noise from the error `floor` upwards.

    It is driven hard: with few delays to draw on, the readout needs rich features of each. Settings
    that an ESN does not have stay those of the leader.
    """
    radius, bias, noise, ridge, scale = search.strategy.random.random(5).tolist()
    noise = min(max(floor, 1e-30) * 10 ** (2 * noise), 1e-2)
    drawn = {
        "spectral_radius": 10 ** (radius - 1.7),
        "bias_scale": 0.3 + 1.2 * bias,
        "leak": 1.0,
        "input_scale": 10 ** (0.5 * scale) / np.size(leader.settings.get("input_scale", 1)),
        "noise": noise,
        "ridge": noise**2 * 10 ** (4 * ridge - 12),
        "increment": False,
    }
    family = search.families[leader.family]
    settings = family.space.decode(family.space.encode({**leader.settings, **drawn}))
    return Proposal(family, leader.size, settings, reach=0.0)


def _distances_to_mode(ballots: np.ndarray, zero: float) -> np.ndarray:
    """Each row's relative distance from the median of the tightest half of the rows."""
    middle = np.abs(np.median(ballots, axis=0))
    points = ballots / np.maximum(middle, max(middle[0], zero))
    apart = np.abs(points[:, None] - points[None]).max(axis=2)
    half = (len(points) + 1) // 2
    densest = np.sort(apart, axis=1)[:, half - 1].argmin()
    mode = np.median(points[np.argsort(apart[densest])[:half]], axis=0)
    return np.abs(points - mode).max(axis=1)
