"""How often the 95% intervals of exponents hold the truth: for equations, and for networks."""

import itertools
from pathlib import Path

import jax
import numpy as np

import jaxesn as jx

from . import flows
from .cases import CHANNELS, Case
from .common import Report, free_programs, kept, machine, parser

# The rule was set on the first four.
FLOWS = ("lorenz", "rossler", "halvorsen", "chua", "chen", "rucklidge", "sprott-b", "arneodo")
NOISES = (0.0, 0.01, 0.1)
RUNS, STEPS, TRIALS = 200, 20_000, 48


def equations(report):
    report.table(f"Equations, {RUNS} runs of {STEPS:,} steps", "First", "Second", "Third")
    for name in ("lorenz", "rossler", "chen"):
        system = flows.system(name)
        starts = jx.orbit(system, system.start, RUNS * 100, discard=3000)[0][::100] + 1e-4
        spectra = [jx.lyapunov(system, start, 3, STEPS) for start in np.asarray(starts)]
        exponents, errors = np.array([(x.exponents, x.errors) for x in spectra]).swapaxes(0, 1)
        true = exponents.mean(axis=0) * [1, 0, 1]
        covered = np.abs(exponents - true) < errors
        report.row(name, *(f"{share:.0%}" for share in covered.mean(axis=0)))


def network(case):
    task = case.task()
    options = {"families": ["esn"], "trials": TRIALS, "dt": task.dt, "progress": False}
    found = jx.autofit(task.training, key=jax.random.key(case.key), **options)
    return found.model.without_blend(), found.state[: found.model.without_blend().dimension]


def judged(case, model, state):
    spectrum = jx.lyapunov(model, state, 3, series=case.task().training)
    trust = spectrum.trust()
    parts = {"true": flows.flow(case.flow)[1], "exponents": spectrum.exponents}
    parts |= {"intervals": trust.intervals, "trusted": trust.trusted}
    return {name: np.asarray(part).tolist() for name, part in parts.items()}


def row(report, label, runs):
    true, intervals, exponents, trusted = (
        np.array([run[name] for run in runs])
        for name in ("true", "intervals", "exponents", "trusted")
    )
    covered = (intervals[..., 0] <= true) & (true <= intervals[..., 1])
    off = np.abs(exponents - true) / np.abs(true[:, [0, 0, 2]])
    width = np.median(np.diff(intervals[:, 0])[:, 0] / 2 / true[:, 0])
    report.row(
        label,
        ", ".join(f"{count}" for count in covered.sum(axis=0)) + f" of {len(runs)}",
        f"{width:.0%}",
        int(np.isinf(intervals[:, 2, 0]).sum()),
        int(trusted.sum()),
        f"{off[trusted].max():.1%}" if trusted.any() else "",
    )


def networks(report, folder):
    def run(case):
        path = folder / f"{' '.join(map(str, case))} trust.json"
        result = kept(path, lambda: judged(case, *network(case)))
        free_programs()
        return result

    cases = list(itertools.starmap(Case, itertools.product(FLOWS, CHANNELS, NOISES)))
    runs = {case: run(case) for case in cases}
    report.table(
        "Networks", "Covered: first, second, third", "Half-width of the first: median",
        "Third open below", "Trusted", "Worst of those",
    )  # fmt: skip
    for seen, noise in itertools.product(CHANNELS, NOISES):
        own = [runs[case] for case in cases if (case.seen, case.noise) == (seen, noise)]
        row(report, f"{seen}, {noise:.0%} noise", own)
    row(report, "All", list(runs.values()))
    row(report, "The last four flows", [runs[x] for x in cases if x.flow in FLOWS[4:]])


def main():
    options = parser(__doc__)
    options.add_argument("--results", type=Path, default=Path("benchmark-results/cases"))
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    equations(report)
    networks(report, arguments.results)


if __name__ == "__main__":
    main()
