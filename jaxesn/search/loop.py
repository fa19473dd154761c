"""Running trials until their number or the clock runs out, or Ctrl-C is pressed."""

import contextlib
import itertools
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Protocol

import jax
import numpy as np

from .._backend import devices
from .._backend.host import is_interrupt
from .._backend.threads import in_threads
from .._backend.tracing import staged
from ..checks import as_setting
from ..data.ranges import Guard
from ..errors import DataError, NumericalError
from ..evaluation import Objective, Outcome
from ..models import Recipe
from ..progress import bar
from .families import Family
from .space import Range
from .strategy import GENERATION, REACH, Strategy
from .trials import Proposal, Trial

_EXPLORED = 4  # one trial in so many belongs to the wide start
_MOST_EXPLORED = 1024
_AT_FULL_SIZE = 12  # one trial in so many, if there is a pilot size
_LATE = 0.6  # the share of a search after which the families that have a parent join it
_LEAST_FOR_LATE = 64  # trials, without which they would crowd out their parents' own
_LEAST_FOR_APPEAL = 64  # trials; a smaller wide start says too little
_APPEAL_BY = 1 / 8  # the share of its seconds, after which a second one would be cut short
_SEEDED = 4  # of its parent's best settings, from which such a family starts
_LEARNING = 0.8  # the share of a search's seconds by which the learners are to be done
_PATIENCE, _LEAST_GAIN = 3 * GENERATION, 0.05  # trials, and what they must take off the best score
_MOST_BATCHED = GENERATION  # more would wait for trials that are not yet proposed


class Judge(Protocol):
    """What a search needs of its objective."""

    @property
    def guard(self) -> Guard:
        """What models are held by while they are tried."""

    @property
    def is_tight(self) -> bool:
        """Whether that holds them tightly to the data's range."""

    def outcomes(self, recipes: Sequence[Recipe]) -> Iterator[Outcome]:
        """The outcome of each recipe in turn, as NumPy arrays."""


class Batched:
    """An objective, evaluated in batches that suit the device."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.guard = objective, jax.device_get(objective.guard)
        self.is_tight = objective.limits is not None

    def outcomes(self, recipes: Sequence[Recipe]) -> Iterator[Outcome]:
        width = max((recipe.width for recipe in recipes), default=1)
        batch = min(devices.search_batch(self.objective.rows, width), _MOST_BATCHED)
        # Only recipes of one structure stack.
        for _, alike in itertools.groupby(recipes, _structure if batch > 1 else lambda _: None):
            own = list(alike)
            if own[0].traceable:
                yield from self.objective.each(_evaluate, own, batch)
            else:
                yield from in_threads(self._eager_outcome, own, width)

    def _eager_outcome(self, recipe: Recipe) -> Outcome:
        """Such a fit raises where a compiled one gives NaN, and must not end the search."""
        try:
            return next(self.objective.each(_evaluate, [recipe], 1))
        except DataError, NumericalError:
            return Outcome(staged(np.full(1, np.inf)))


def _evaluate(recipe: Recipe, objective: Objective) -> Outcome:
    return objective.evaluate(recipe)


def _structure(recipe: Recipe) -> tuple:
    return jax.tree.structure(recipe), [np.shape(leaf) for leaf in jax.tree.leaves(recipe)]


def _has_stalled(tried: Sequence[Trial]) -> bool:
    before, now = (min(trial.rank for trial in part) for part in (tried[:-_PATIENCE], tried))
    return before - now < _LEAST_GAIN


class Search:
    """The trials so far of several families, under one judge.

    Attributes:
        families: By name, those that have had or will have trials.
        learners: The families that find their own settings, and join after the wide start.
        tried: Every trial, in order.
        appeal: Given the trials of the wide start, it may name a better judge. The search then
            begins again under that one.
        may_stop: Whether to end once more trials no longer help, unless there is a pilot size.
        interrupted: Whether Ctrl-C ended the search.
    """

    def __init__(
        self,
        families: Sequence[Family],
        judge: Judge,
        seed: np.ndarray,
        seconds: float | None = None,
        began: float | None = None,
    ) -> None:
        """It is to end so many `seconds` after it `began`, by `time.perf_counter`."""
        self.families = {family.name: family for family in families if not family.learns}
        self.learners = [family for family in families if family.learns]
        if len({family.name for family in families}) < len(families):
            raise DataError(f"Families need distinct names, not {[f.name for f in families]}.")
        self.judge, self.strategy = judge, Strategy(seed, self.families)
        self.began = time.perf_counter() if began is None else began
        self.seconds = np.inf
        if seconds is not None:
            self.seconds = float(as_setting(seconds, "seconds", float, above=True))
        self.tried: list[Trial] = []
        self.appeal: Callable[[Sequence[Trial]], Judge | None] = lambda trials: None
        self.may_stop = self.interrupted = False
        self._shown = 0
        self._leads: list[Trial] = []
        self._pilot = any(len(family.sizes) > 1 for family in families)

    @property
    def ranked(self) -> list[Trial]:
        """The trials, best first. Once the search has moved to full size, only those there."""
        at_full_size = [trial for trial in self.tried if self._is_full_size(trial)]
        has_moved = any(not self.families[trial.family].learns for trial in at_full_size)
        trials = self.tried if self._pilot or not has_moved else at_full_size
        return sorted(trials, key=lambda trial: trial.rank)

    @property
    def parents(self) -> list[Trial]:
        """Those of the `ranked` trials whose settings can be varied."""
        return [trial for trial in self.ranked if not self.families[trial.family].learns]

    def recipe(self, trial: Trial) -> Recipe:
        """The one for a trial's own model, without a guard."""
        return self.families[trial.family].recipe(trial.settings, trial.size)

    def score(self, proposals: Sequence[Proposal]) -> Iterator[Trial]:
        """Try the proposals, without recording them. One whose settings are refused fails."""
        usable, recipes = [], []
        for proposal in sorted(proposals, key=lambda proposal: proposal.family.name):
            try:
                recipes.append(proposal.recipe().guarded(self.judge.guard))
                usable.append(proposal)
            except DataError:
                yield proposal.scored(Outcome(staged(np.full(1, np.inf))), False, self._clock())
        for proposal, outcome in zip(usable, self.judge.outcomes(recipes), strict=True):
            yield proposal.scored(outcome, self.judge.is_tight, self._clock())

    def run(self, proposals: Sequence[Proposal], advance: Callable | None = None) -> list[Trial]:
        """Try the proposals and record them, moving a progress bar on by `advance`."""
        for trial in self.score(proposals):
            self.tried.append(trial)
            if advance is not None:
                advance(f"best score {self.ranked[0].score:.3f}", len(self.tried) - self._shown)
                self._shown = len(self.tried)
        return self.tried[-len(proposals) :]

    def first_look(self, families: Sequence[Family], like: Sequence[Trial] = ()) -> list[Trial]:
        """Two generations of each family's wide start, and its own version of some trials of
        others, best first. They are not recorded, but the wide start will try the best again."""
        proposals = []
        for family in families:
            proposals += self.strategy.explore(family, 2 * GENERATION, pilot=True)
            for trial in like:
                # What the two families do not share stays as it is in the last start.
                shared = {
                    name: value
                    for name, value in trial.settings.items()
                    if name in family.space
                    and isinstance(family.space[name], Range)
                    and np.shape(value) == np.shape(proposals[-1].settings[name])
                }
                settings = {**proposals[-1].settings, **shared}
                proposals.append(proposals[-1]._replace(settings=settings, reach=REACH))
        trials = sorted(self.score(proposals), key=lambda trial: trial.score)
        self._leads.append(trials[0])
        return trials

    def keep(self, wanted: Callable[[Family], bool]) -> None:
        """Search only the families that are `wanted`."""
        for name in [name for name, family in self.families.items() if not wanted(family)]:
            del self.families[name]
        self.learners = list(filter(wanted, self.learners))

    @contextlib.contextmanager
    def searched(self, trials: int, progress: bool, more: int = 0) -> Iterator[Callable | None]:
        """Run the trials, and then the block, which may move the bar on by `more`. Ctrl-C ends
        either; the block is given None if it came first."""
        with bar("Searching", trials + more, progress) as advance:
            with self.until_interrupted(), contextlib.closing(self._generations(trials)) as groups:
                for proposals in groups:
                    self.run(proposals, advance)
            if not self.tried:
                raise DataError(" ".join(family.verdict for family in self.learners))
            with self.until_interrupted():
                yield None if self.interrupted else advance
        best, self._pilot = self.ranked[0], False
        if not self._is_full_size(best):
            self.run([self.strategy.repeat(best, pilot=False)])

    def _clock(self) -> float:
        return time.perf_counter() - self.began

    def _is_full_size(self, trial: Trial) -> bool:
        return trial.size == self.families[trial.family].sizes[-1]

    @contextlib.contextmanager
    def until_interrupted(self) -> Iterator[None]:
        """Ctrl-C ends the block, and no more, once there is a trial to fall back on."""
        try:
            yield
        except BaseException as error:
            if not (is_interrupt(error) and self.tried):
                raise
            self.interrupted = True

    def _generations(self, total: int) -> Generator[list[Proposal]]:
        """Groups of proposals, each made once the last one's trials are in."""
        at_full_size = max(total // _AT_FULL_SIZE, 1) if self._pilot else 0
        self._pilot = self._pilot and total > at_full_size
        late = [family for family in self.families.values() if family.parent is not None]
        late = late if total >= _LEAST_FOR_LATE else []
        if self.families:
            yield from self._opening(max(total - at_full_size, 1))
            if total >= _LEAST_FOR_APPEAL and self._clock() < _APPEAL_BY * self.seconds:
                yield from self._on_appeal(total - at_full_size)
        for family in self.learners:
            yield from self._learned(family)
        if not self.parents or self._is_settled():
            return
        if self._pilot:
            self.may_stop = False  # the trials that it saved would be run at full size
            # Time is shared unlike trials, since one at full size costs many of the pilot's.
            yield from self._refinements(total - at_full_size, self.seconds / 2, total, late)
            best = self.parents[: max(1, min(GENERATION, at_full_size // 2))]
            self._pilot = False
            yield [self.strategy.repeat(trial, pilot=False) for trial in best]
        yield from self._refinements(total, self.seconds, total, late)

    def _on_appeal(self, trials: int) -> Iterator[list[Proposal]]:
        judge = self.appeal(self.tried)
        if judge is None:
            return
        former, self.judge, self.tried = (self.judge, self.tried), judge, []
        try:
            yield from self._opening(trials)
        except BaseException:  # Ctrl-C, after which a whole wide start is better than a part
            self.judge, self.tried = former
            raise

    def _learned(self, family: Family) -> Iterator[list[Proposal]]:
        rivals, objective = self.ranked, getattr(self.judge, "objective", None)
        self.families[family.name] = family

        def time_left() -> float:
            return _LEARNING * self.seconds - self._clock()

        if found := list(family.candidates(objective, rivals, time_left)):
            yield [Proposal(family, 0, settings, reach=0.0) for settings in found]

    def _is_settled(self) -> bool:
        """Whether a learned model leads, and no refinement of the others could catch up."""
        best = self.ranked[0]
        family = self.families[best.family]
        return family.learns and family.settles(best.rank, self.parents[0].rank)

    def _opening(self, trials: int) -> Iterator[list[Proposal]]:
        """The wide start, shared among the families that have no parent."""
        roots = [family for family in self.families.values() if family.parent is None]
        count = min(trials, max(GENERATION, trials // _EXPLORED), _MOST_EXPLORED)
        each = [self.strategy.explore(root, -(-count // len(roots)), self._pilot) for root in roots]
        leads = [
            self.strategy.repeat(x, self._pilot) for x in self._leads if x.family in self.families
        ]
        proposals = list(itertools.chain(leads, *zip(*each, strict=True)))[:count]
        stride = 8 * GENERATION if self.seconds == np.inf else GENERATION
        for first in range(0, count, stride):
            if not self.tried or self.tried[-1].seconds < self.seconds / 3:
                yield proposals[first : first + stride]

    def _refinements(
        self, end: int, deadline: float, total: int, late: list[Family]
    ) -> Iterator[list[Proposal]]:
        """Mutations until there are `end` trials of the `total`. Families leave `late` as they
        join, sooner if the others stall, and if they do better their offspring take over."""
        tried, began = self.tried, len(self.tried)
        while len(tried) < end and tried[-1].seconds < deadline:
            count = min(GENERATION, end - len(tried))
            stalled = self.may_stop and len(tried) >= began + _PATIENCE and _has_stalled(tried)
            if stalled and not late:
                return
            if late and (stalled or max(len(tried) / end, tried[-1].seconds / deadline) > _LATE):
                family, began = late.pop(0), len(tried)
                assert family.parent is not None
                best = [trial for trial in self.ranked if trial.family == family.parent.name]
                seeds = best[: min(count, _SEEDED)]
                yield [self.strategy.repeat(trial, self._pilot, family) for trial in seeds]
            else:
                progress = min(max(len(tried) / total, tried[-1].seconds / self.seconds), 1)
                yield self.strategy.refine(self.parents, count, progress, self._pilot)
