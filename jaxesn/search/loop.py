"""Running trials until their number or the clock runs out, or Ctrl-C is pressed."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from ..checks import DataError, as_count, as_setting, default_float
from ..progress import bar
from ..reservoirs import ESN, Reservoir
from ..training.design import require_fit
from .evaluation import Outcome, Setting
from .strategy import GENERATION, Proposal, Strategy, Trial

Evaluate = Callable[[list[Setting]], Iterator[Outcome]]
_SQUARES_AT = 0.6  # the share of a search after which squared states, which cost more, are tried
_PILOT = 300  # a much larger network's settings are first found at this size, and carry over


class Search:
    """The trials so far, of a given `reservoir` or else of an `ESN` of `size` units."""

    def __init__(
        self,
        reservoir: Reservoir | None,
        size: int,
        channels: int,
        key: PRNGKeyArray | None,
        seconds: float | None,
        degree: int = 6,
    ) -> None:
        self.began = time.perf_counter()
        self.seconds = np.inf
        if seconds is not None:
            self.seconds = float(as_setting(seconds, "seconds", float, above=True))
        draw_key, self.key, seed = jax.random.split(jax.random.key(0) if key is None else key, 3)
        self.seed = np.asarray(jax.random.key_data(seed))
        self.draws: dict[int, Reservoir]
        if reservoir is None:
            sizes = {size := as_count(size, "size"), _PILOT if size > 1.5 * _PILOT else size}
            require_fit(max(sizes), max(sizes), default_float())
            self.draws = {n: ESN.random(n, channels, key=draw_key, degree=degree) for n in sizes}
        elif "leak" in reservoir.hyperparameters:
            self.draws = {reservoir.size: reservoir.replace(spectral_radius=1.0)}
        else:
            raise DataError(f"{type(reservoir).__name__} has nothing to search. Sweep its ridge.")
        self.size = max(self.draws)
        self.tried: list[Trial] = []
        self.settings: dict[Trial, Setting] = {}
        self.interrupted, self.may_square = False, reservoir is None

    def start(self, evaluate: Evaluate, period: float, aim: str) -> None:
        draw, self.may_square = self.draws[self.size], self.may_square and aim != "exponents"
        scales = len(draw.hyperparameters["input_scale"])
        self.evaluate, self.strategy = (
            evaluate,
            Strategy(self.seed, scales, period, draw.dtype, aim),
        )

    def prefer_changes(self, differenced: Callable[[Reservoir], Reservoir]) -> None:
        """Search networks that are fed the data's changes, unless a first look shows plain ones to
        be far better. What seems a trend may be a rare switch between parts of an attractor."""

        def best(draw: Reservoir) -> float:
            proposals = self.strategy.explore(draw.size, 2 * GENERATION)
            outcomes = self.evaluate([proposal.setting(draw) for proposal in proposals])
            return min(
                p.scored(outcome).score for p, outcome in zip(proposals, outcomes, strict=True)
            )

        plain, self.strategy.differenced = best(pilot := self.draws[min(self.draws)]), True
        if best(differenced(pilot)) < plain + max(1, abs(plain) / 10):
            self.draws = {size: differenced(draw) for size, draw in self.draws.items()}
        else:
            self.strategy.differenced = False

    @property
    def ranked(self) -> list[Trial]:
        """The trials at the latest size, best first."""
        latest = [trial for trial in self.tried if trial.size == self.tried[-1].size]
        return sorted(latest, key=lambda trial: trial.rank)

    def reservoir(self, trial: Trial) -> Reservoir:
        return trial.reservoir(self.draws[trial.size])

    def run(self, proposals: list[Proposal], advance: Any = None) -> list[Trial]:
        for squares in sorted({proposal.trial.squares for proposal in proposals}):
            alike = [proposal for proposal in proposals if proposal.trial.squares == squares]
            settings = [proposal.setting(self.draws[proposal.trial.size]) for proposal in alike]
            for k, outcome in enumerate(self.evaluate(settings)):
                self.tried.append(alike[k].scored(outcome, time.perf_counter() - self.began))
                self.settings[self.tried[-1]] = settings[k]
                if advance is not None:
                    advance(f"best score {self.ranked[0].score:.3f}")
        return self.tried[-len(proposals) :]

    @contextlib.contextmanager
    def searched(self, trials: int, progress: bool, more: int = 0) -> Iterator[Callable | None]:
        """Run the trials, and then the block, which may move the bar on by `more`. Ctrl-C ends
        either; the block is given None if it came first."""
        with bar("Searching", trials + more, progress) as advance:
            with self._until_interrupted():
                for proposals in self._generations(trials):
                    self.run(proposals, advance)
            with self._until_interrupted():
                yield None if self.interrupted else advance
        if self.tried[-1].size != self.size:
            self.run(self.strategy.repeat(self.size, self.ranked[:1]))

    @contextlib.contextmanager
    def _until_interrupted(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            if not self.tried:
                raise
            self.interrupted = True

    def _generations(self, total: int) -> Iterator[list[Proposal]]:
        """Groups of proposals, each made once the last one's trials are in."""
        tried, strategy, size, seconds = self.tried, self.strategy, self.size, self.seconds
        full = 0 if len(self.draws) == 1 else max(total // 12, 1)
        pilot = min(self.draws) if total > full else size
        # Time is shared unlike trials, since one at full size costs many of the pilot's.
        stages = [(pilot, total - full, seconds / 2 if full else seconds), (size, total, seconds)]
        count = min(max(total - full, 1), max(GENERATION, (total - full) // 4), 1024)
        opening = strategy.explore(pilot, count)
        stride = 8 * GENERATION if seconds == np.inf else GENERATION
        for k in range(0, len(opening), stride):
            if not tried or tried[-1].seconds < seconds / 3:
                yield opening[k : k + stride]
        waiting = self.may_square and total >= 8 * GENERATION
        for units, end, deadline in stages:
            if tried[-1].size != units:
                yield strategy.repeat(units, self.ranked[: max(1, min(GENERATION, full // 2))])
            while len(tried) < end and tried[-1].seconds < deadline:
                spent = min(max(len(tried) / total, tried[-1].seconds / seconds), 1)
                count = min(GENERATION, end - len(tried))
                if waiting and max(len(tried) / end, tried[-1].seconds / deadline) > _SQUARES_AT:
                    # If these do better, their offspring take over.
                    yield strategy.repeat(units, self.ranked[: min(count, 4)], squares=True)
                    waiting = False
                else:
                    yield strategy.refine(units, count, self.ranked, spent)
