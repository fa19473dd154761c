"""Which settings to try next: a wide random start, then mutations of the best so far."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from ..evaluation import penalties
from .families import Family
from .space import Moves
from .surrogate import Surrogate
from .trials import Proposal, Trial

GENERATION = 8
REACH = 2.5  # decades on either side over which a ladder is tried, once its place is roughly known
_ELITE = 12  # the trials that may be parents
CANDIDATES = 30  # mutations made for each that is tried
_FOR_STAYERS = 0.3  # of the generations, if all of the elite escape


class Strategy:
    """Proposes settings for several families, whose trials compete to be parents."""

    def __init__(self, seed: np.ndarray, families: Mapping[str, Family]) -> None:
        self.random = np.random.default_rng(seed)
        self.families = families
        self._surrogates: dict[Family, Surrogate] = collections.defaultdict(Surrogate)

    def explore(self, family: Family, count: int, pilot: bool) -> list[Proposal]:
        """A Latin hypercube over all that tends to work, at the `pilot` size or the full one."""
        names = list(family.space)
        strata = np.transpose([self.random.permutation(count) for _ in names])
        cells = (strata + self.random.random(strata.shape)) / count
        openings = (family.opening(dict(zip(names, cell, strict=True))) for cell in cells)
        return [Proposal(family, size_of(family, pilot), *opening) for opening in openings]

    def refine(
        self, ranked: Sequence[Trial], count: int, progress: float, pilot: bool
    ) -> list[Proposal]:
        """Mutations of the best trials, which shrink as `progress` goes from zero to one."""
        elite = self._elite(ranked)
        # Families that stem from one another share a space, and so learn from each other's trials.
        places = self._parents(len(elite), count, progress)
        roots = collections.Counter(self._family(elite[place]).root for place in places)
        proposals = []
        for root, share in roots.items():
            own_elite, own_trials = (
                [trial for trial in trials if self._family(trial).root is root]
                for trials in (elite, ranked)
            )
            proposals += self._mutations(root, own_elite, own_trials, share, progress, pilot)
        return proposals

    def repeat(self, trial: Trial, pilot: bool, family: Family | None = None) -> Proposal:
        """A trial's settings again: at another size, or in a `family` with the same space."""
        family = family or self._family(trial)
        settings = family.space.decode(family.space.encode(trial.settings))
        return Proposal(family, size_of(family, pilot), settings, REACH)

    def _family(self, trial: Trial) -> Family:
        return self.families[trial.family]

    def _elite(self, ranked: Sequence[Trial]) -> list[Trial]:
        def rank_as_parent(trial: Trial) -> float:
            return trial.penalized(penalties.stability(trial.escapes, trial.stalls, parent=True))

        elite = sorted(ranked, key=rank_as_parent)[:_ELITE]
        stayers = [trial for trial in ranked if not trial.escapes][:_ELITE]
        crowded_out = stayers and all(trial.escapes for trial in elite)
        return stayers if crowded_out and self.random.random() < _FOR_STAYERS else elite

    def _parents(self, elite: int, count: int, progress: float) -> np.ndarray:
        """Places in the elite. The first are the likeliest, and more so as the search goes on."""
        return (elite * (1 - 0.6 * progress) * self.random.random(count) ** 2).astype(int)

    def _mutations(
        self,
        root: Family,
        elite: list[Trial],
        ranked: list[Trial],
        count: int,
        progress: float,
        pilot: bool,
    ) -> list[Proposal]:
        """Each is the best of several candidates, as judged by a surrogate of the ranked trials."""
        space, normal, total = root.space, self.random.normal, count * CANDIDATES
        points = np.array([space.encode(trial.settings) for trial in elite])
        scatter = (points - points.mean(axis=0)) / np.sqrt(len(elite))
        places = self._parents(len(elite), total, progress)
        parents = [elite[place] for place in places]
        moves = Moves(
            self.random,
            sizes=(1.2 - 0.8 * progress) * np.exp(0.5 * normal(size=(total, 1))),
            escaped=np.array([[parent.escapes] for parent in parents]),
        )
        drift = 0.6 * normal(size=(total, len(elite))) @ scatter
        mutants = space.mutate(points[places], moves, drift)

        def smoothed(points: np.ndarray, trials: list[Trial]) -> np.ndarray:
            derived = [trial.family != root.name for trial in trials]
            return np.column_stack([space.smoothed(points), np.divide(derived, 2)])

        tried = np.array([space.encode(trial.settings) for trial in ranked])
        surrogate = self._surrogates[root]
        surrogate.fit(smoothed(tried, ranked), np.array([trial.rank for trial in ranked]))
        acquisition = surrogate.acquisition(smoothed(mutants, parents)).reshape(count, -1)
        proposals = []
        for index in acquisition.argmin(axis=1) + CANDIDATES * np.arange(count):
            family, settings = self._family(parents[index]), space.decode(mutants[index])
            proposals.append(Proposal(family, size_of(family, pilot), settings, REACH - progress))
        return proposals


def size_of(family: Family, pilot: bool) -> int:
    return family.sizes[0] if pilot else family.sizes[-1]
