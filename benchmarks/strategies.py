"""Ways to search, given the same seconds each: the held-out score that they reach."""

import time

import cmaes
import jax
import numpy as np
from jaxesn.search.evaluation import evaluate_all
from jaxesn.search.holdout import Holdout, mean_period

import jaxesn as jx
from jaxesn.search.strategy import Strategy

from . import flows
from .common import Report, machine, once, parser

KEY = jax.random.key(0)


class Search:
    """One method's run. `share` of the seconds may be spent by the end of each stage."""

    def __init__(self, series, seconds, seed):
        self.series, self.seconds, self.holdout = series, seconds, Holdout.of([series])
        channels = series.shape[1]
        self.strategy = Strategy(seed, channels, mean_period([series]), np.dtype(float), "forecast")
        self.draws = {n: jx.ESN.random(n, channels, key=KEY) for n in (100, 300)}
        self.tried, self.began = [], time.perf_counter()

    def spent(self):
        return (time.perf_counter() - self.began) / self.seconds

    def run(self, proposals):
        settings = [p.setting(self.draws[p.trial.size]) for p in proposals]
        outcomes = evaluate_all(settings, self.holdout, KEY)
        trials = [p.scored(outcome) for p, outcome in zip(proposals, outcomes, strict=True)]
        self.tried += trials
        return trials

    def ranked(self):
        return sorted(
            (t for t in self.tried if t.size == self.tried[-1].size), key=lambda t: t.rank
        )

    def explore(self, share, size=300):
        while self.spent() < share:
            self.run(self.strategy.explore(size, 8))

    def mutate(self, share, size=300):
        while self.spent() < share:
            self.run(self.strategy.refine(size, 8, self.ranked(), self.spent()))


def random(search):
    search.explore(1)


def mutation(search):
    search.explore(0.25)
    search.mutate(1)


def cma_es(search):
    search.explore(0.25)
    strategy, best = search.strategy, search.ranked()[0]
    start = strategy.point(best) / strategy.step
    optimizer = cmaes.CMA(start, 1.5, population_size=8, seed=0)
    while search.spent() < 1:
        points = [optimizer.ask() for _ in range(8)]
        trials = search.run(
            [strategy.proposal(300, x * strategy.step, best.increment, 2) for x in points]
        )
        optimizer.tell([(x, trial.rank) for x, trial in zip(points, trials, strict=True)])


def halving(search):
    search.explore(0.15, 100)
    search.mutate(0.35, 100)
    search.run(search.strategy.repeat(300, search.ranked()[:16:2]))
    search.mutate(1)


def gradients(search, steps=8):
    """Mutation for half of the time, then as many steps of `tune` as take about the other half."""
    search.explore(0.25)
    search.mutate(0.5)
    best = search.ranked()[0]
    tuned = jx.tune(
        best.reservoir(search.draws[300]), search.series, ridge=best.ridge, noise=best.noise,
        increment=best.increment, steps=steps, learning_rate=0.05, progress=False,
        free=["spectral_radius", "input_scale", "bias_scale", "leak", "ridge", "noise"],
    )  # fmt: skip
    return float(np.log(tuned.loss))


def main():
    options = parser(__doc__)
    options.add_argument("--seconds", type=float, default=6)
    options.add_argument("--flows", nargs="*", default=["lorenz"], choices=flows.FLOWS)
    arguments = options.parse_args()
    methods, report = (random, mutation, cma_es, halving, gradients), Report(arguments.out)
    report.say(machine("cmaes"))
    report.table("Case", *(method.__name__ for method in methods), "Seconds with gradients")
    for seed, name in enumerate(arguments.flows):
        for channels, noise in (([0, 1, 2], 0), ([0], 0), ([0, 1, 2], 0.01), ([0], 0.01)):
            series = flows.Task.of(*flows.flow(name), channels, noise).training
            warm = Search(series, 1, seed)
            warm.run(warm.strategy.explore(100, 1)), warm.run(warm.strategy.explore(300, 1))
            jx.tune(warm.draws[300], series, noise=1e-3, steps=1, progress=False)
            scores = []
            for method in methods:
                search = Search(series, arguments.seconds, seed)
                seconds, score = once(lambda: method(search))  # noqa: B023
                scores.append(search.ranked()[0].score if score is None else score)
            report.row(f"{name}, {len(channels)} seen, {noise:.0%} noise", *scores, seconds)


if __name__ == "__main__":
    main()
