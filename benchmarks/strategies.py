"""Ways to search, given the same seconds each: the held-out score that they reach."""

import functools
import time

import cmaes
import jax
import numpy as np

import jaxesn as jx
from jaxesn.data import Dataset
from jaxesn.search.automatic import pose
from jaxesn.search.families import EchoState
from jaxesn.search.loop import Batched, Search
from jaxesn.search.trials import Proposal

from . import flows
from .common import Report, machine, once, parser

KEY = jax.random.key(0)


class Run:
    """One method's run. `share` of the seconds may be spent by the end of each stage."""

    def __init__(self, series, seconds, seed):
        self.series, self.seconds = series, seconds
        problem, _ = pose(Dataset.of(series), "forecast", 300, None, KEY)
        draws = {n: jx.ESN.random(n, series.shape[1], key=KEY) for n in (100, 300)}
        self.family = EchoState(problem, draws)
        self.search = Search([self.family], Batched(jx.objective(series)), np.array([seed]))
        self.strategy, self.began = self.search.strategy, time.perf_counter()

    def spent(self):
        return (time.perf_counter() - self.began) / self.seconds

    def ranked(self):
        latest = [trial for trial in self.search.tried if trial.size == self.search.tried[-1].size]
        return sorted(latest, key=lambda trial: trial.rank)

    def explore(self, share, pilot=False):
        while self.spent() < share:
            self.search.run(self.strategy.explore(self.family, 8, pilot))

    def mutate(self, share, pilot=False):
        while self.spent() < share:
            self.search.run(self.strategy.refine(self.ranked(), 8, min(self.spent(), 1), pilot))


def random(run):
    run.explore(1)


def mutation(run):
    run.explore(0.25)
    run.mutate(1)


def cma_es(run):
    run.explore(0.25)
    best, whole = run.ranked()[0], run.family.space
    space = jx.search.Space({name: whole[name] for name in whole if name != "increment"})
    steps = np.concatenate([np.full(part.width, part.step) for part in space.values()])
    optimizer = cmaes.CMA(space.encode(best.settings) / steps, 1.5, population_size=8, seed=0)
    while run.spent() < 1:
        points = [optimizer.ask() for _ in range(8)]
        settings = [{**best.settings, **space.decode(point * steps)} for point in points]
        trials = run.search.run([Proposal(run.family, 300, own, 2) for own in settings])
        optimizer.tell([(x, trial.rank) for x, trial in zip(points, trials, strict=True)])


def halving(run):
    run.explore(0.15, pilot=True)
    run.mutate(0.35, pilot=True)
    run.search.run([run.strategy.repeat(trial, pilot=False) for trial in run.ranked()[:16:2]])
    run.mutate(1)


def gradients(run, steps=8):
    """Mutation for half of the time, then as many steps of `tune` as take about the other half."""
    run.explore(0.25)
    run.mutate(0.5)
    best = run.ranked()[0]
    tuned = jx.tune(
        run.family.reservoir(best.settings, 300),
        run.series,
        ridge=best.ridge,
        noise=best.noise,
        increment=best.increment,
        steps=steps,
        learning_rate=0.05,
        progress=False,
        free=["spectral_radius", "input_scale", "bias_scale", "leak", "ridge", "noise"],
    )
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
            warm = Run(series, 1, seed)
            for pilot in (True, False):
                warm.search.run(warm.strategy.explore(warm.family, 1, pilot))
            gradients(warm, steps=1)
            scores = []
            for method in methods:
                run = Run(series, arguments.seconds, seed)
                seconds, score = once(functools.partial(method, run))
                scores.append(run.ranked()[0].score if score is None else score)
            report.row(f"{name}, {len(channels)} seen, {noise:.0%} noise", *scores, seconds)


if __name__ == "__main__":
    main()
