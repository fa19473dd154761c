"""`diagnose` on series whose kind is known, and on measured records."""

import collections
import functools
import importlib.util
import warnings
from pathlib import Path

import jax
import numpy as np

import jaxesn as jx
from jaxesn.data.statistics import autocorrelation

from . import specimens
from .common import Report, free_programs, kept, machine, once, parser
from .protocols import RECORDS
from .specimens import APART, CHAOTIC, NOT_CHAOTIC

NOISES, SEEDS = (0.0, 0.1, 0.3, 0.4), 3
HALVES = {"in view": lambda name: name not in APART, "kept apart": APART.__contains__}


def diagnosed(folder, name, make):
    def run():
        specimen = make()
        found = jx.diagnose(specimen.values, progress=False)
        free_programs()
        return found.as_dict() | {"true kind": specimen.kind, "true": specimen.exponent}

    return kept(folder / f"diagnosis {name}.json", run)


def chaotic(folder, name, noise, seed):
    return diagnosed(folder, f"{name} {noise} {seed}", lambda: specimens.chaotic(name, noise, seed))


def not_chaotic(folder, name, seed):
    return diagnosed(folder, f"{name} {seed}", lambda: specimens.not_chaotic(name, seed))


def by_nolds(folder, name, seed):
    """Rosenstein's method, at its defaults and with settings that were tuned on six systems."""
    import nolds

    def run():
        values, _, true = specimens.chaotic(name, 0.1, seed)
        lag = max(int(np.argmax(autocorrelation(values[:, None], 200) < 1 - 1 / np.e)), 1)
        is_map = true > 0.2
        settings = {"lag": lag, "min_tsep": 8 * lag, "fit_offset": lag}
        settings |= {"emb_dim": 3 if is_map else 5, "trajectory_len": (6 if is_map else 8) * lag}
        with warnings.catch_warnings(action="ignore"):
            rates = (
                nolds.lyap_r(values, fit="poly"),
                nolds.lyap_r(values, fit="poly", **settings),
            )
        return [abs(rate / true - 1) for rate in rates]

    return kept(folder / f"nolds {name} {seed}.json", run)


def error(run):
    return abs(run["exponent"] / run["true"] - 1)


def covers(run):
    return run["interval"][0] <= run["true"] <= run["interval"][1]


def count(runs, test):
    return f"{sum(map(test, runs))} of {len(runs)}"


def report_chaotic(report, folder):
    report.table(
        "Noise", *(f"Called chaotic: {half}" for half in HALVES), "Exponent's error: median, worst",
        "Interval covers", "Its half-width: median", "Noise found: median",
    )  # fmt: skip
    for noise in NOISES:
        runs = {x: [chaotic(folder, x, noise, seed) for seed in range(SEEDS)] for x in CHAOTIC}
        every = [run for own in runs.values() for run in own]
        halves = ([x for name in filter(has, runs) for x in runs[name]] for has in HALVES.values())
        widths = [np.ptp(run["interval"]) / 2 / run["true"] for run in every]
        report.row(
            f"{noise:.0%}",
            *(count(half, lambda run: run["kind"] == "chaotic") for half in halves),
            f"{np.median(list(map(error, every))):.0%}, {max(map(error, every)):.0%}",
            count(every, covers),
            f"{np.median(widths):.0%}",
            f"{np.median([run['noise'] for run in every]) * (1 + noise**2) ** 0.5:.1%}",
        )


def report_exponents(report, folder):
    has_nolds = importlib.util.find_spec("nolds") is not None
    peers = ("`nolds.lyap_r`: defaults", "tuned") * has_nolds
    report.table("Error of the exponent at 10% noise", "jaxesn", *peers, "Dimension found")
    rows = []
    for name in CHAOTIC:
        runs = [chaotic(folder, name, 0.1, seed) for seed in range(SEEDS)]
        others = [by_nolds(folder, name, seed) if has_nolds else [] for seed in range(SEEDS)]
        rows.append([np.median(list(map(error, runs))), *np.median(others, axis=0)])
        dimension = np.median([run["dimension"] or np.nan for run in runs])
        label = name + " (kept apart)" * (name in APART)
        report.row(label, *(f"{x:.0%}" for x in rows[-1]), f"{dimension:.1f}")
    report.row("Median", *(f"{x:.1%}" for x in np.median(rows, axis=0)), "")


def report_others(report, folder):
    kinds = ("periodic", "stochastic", "unclear", "chaotic")
    report.table("Not chaotic", "Series", *(f"Called {kind}" for kind in kinds))
    for half, has in HALVES.items():
        names = list(filter(has, NOT_CHAOTIC))
        runs = [not_chaotic(folder, x, k) for x in names for k in range(len(specimens.NOISES))]
        for true in kinds[:2]:
            called = collections.Counter(run["kind"] for run in runs if run["true kind"] == true)
            report.row(f"{true}, {half}", called.total(), *(called[kind] for kind in kinds))


def report_records(report, data):
    report.table(
        "Record", "Kind", "Exponent for each sample", "Noise", "Dimension", "Horizon, samples",
        "`diagnose`, s", "`autofit`, s",
    )  # fmt: skip
    for name, record in RECORDS.items():
        values, seconds = record.read(data), []
        for function in (jx.autofit, jx.diagnose):
            jax.clear_caches()
            taken, found = once(functools.partial(function, values, progress=False))
            seconds.insert(0, taken)
        noise, dimension, exponent, horizon = found.figures.values()
        noise, horizon = noise.partition(" of")[0], horizon.rsplit(" ", 1)[0]
        report.row(name, found.kind, exponent, noise, dimension, horizon, *seconds)


def main():
    options = parser(__doc__)
    options.add_argument("--data", type=Path, help="measure the records in this folder instead")
    options.add_argument("--results", type=Path, default=Path("benchmark-results/cases"))
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    if arguments.data is not None:
        report_records(report, arguments.data)
        return
    for table in (report_chaotic, report_exponents, report_others):
        table(report, arguments.results)


if __name__ == "__main__":
    main()
