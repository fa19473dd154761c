"""autofit through measurement noise, beside the best that the true equations can do."""

import itertools

import numpy as np

from . import cases, flows
from .cases import CHANNELS, Case
from .common import Report, machine, parser

NOISES, KEYS, CLEAN_KEYS = (0.01, 0.1), 10, 3


def run_of(results, *case):
    case = Case(*case)
    return results.ours(case) | (results.yardsticks(case) if case.noise else {})


def misses(run):
    """Each exponent's error as a share of it; for the zero one, of the largest."""
    true = np.array(run["true"])
    return np.abs(run["exponents"] - true) / np.abs(true[[0, 0, 2]])


def share_of_limit(run):
    return run["valid"] / run["limit"]


def third(run):
    error = "" if np.isnan(run["errors"][2]) else f" ± {run['errors'][2]:.2g}"
    return f"{run['exponents'][2]:.2f}{error}{'' if run['trusted'][2] else '?'}"


def lorenz(report, results):
    report.table(
        "Lorenz",
        "Share of the limit: median, eighth best, worst",
        "Error of the third exponent: the same",
        "Keys with all three trusted",
        "Worst error of the noise",
        "Most noise left by `denoise`",
        "Least by Savitzky–Golay",
    )
    for seen, noise in itertools.product(CHANNELS, NOISES):
        runs = [run_of(results, "lorenz", seen, noise, key) for key in range(KEYS)]
        shares = sorted(map(share_of_limit, runs), reverse=True)
        errors = sorted(misses(run)[2] for run in runs)
        report.row(
            f"{seen}, {noise:.0%} noise",
            ", ".join(f"{x:.2f}" for x in (np.median(shares), shares[7], shares[-1])),
            ", ".join(f"{x:.1%}" for x in (np.median(errors), errors[7], errors[-1])),
            sum(all(run["trusted"]) for run in runs),
            f"{np.max([run['noise'] for run in runs]):.1%}",
            f"{max(run['left'] for run in runs):.0%}",
            f"{min(run['savitzky'] for run in runs):.0%}",
        )
        yield from runs[noise == 0.01 :]  # the table of flows has that first key too


def each_flow(report, results):
    columns = ("limit", "share", "third exponent")
    report.table("1% noise", "True third", *(f"{x}: {y}" for x in CHANNELS for y in columns))
    shares = {}
    for name in [*flows.FLOWS, "yu-wang"]:
        runs = [run_of(results, name, seen, 0.01) for seen in CHANNELS]
        shares[name], cells = list(map(share_of_limit, runs)), []
        for run, share in zip(runs, shares[name], strict=True):
            mark = "" if run["family"] == "state-space" else " (ESN)"
            cells += [f"{run['limit']:.1f}", f"{share:.2f}{mark}", third(run)]
        report.row(name, f"{runs[0]['true'][2]:.2f}", *cells)
        yield from runs
    medians = np.median([shares[name] for name in flows.FLOWS], axis=0)
    report.row("Median of the first 16", "", *(x for m in medians for x in ("", f"{m:.2f}", "")))


def clean(report, results):
    report.table("From clean x", "True third", "Third exponent, by key", "Valid time, by key")
    for name, label in (("lorenz", "10, 28, 8/3"), ("lorenz-16", "16, 45.92, 4")):
        runs = [run_of(results, name, "x", 0.0, key) for key in range(CLEAN_KEYS)]
        times = ", ".join(f"{run['valid']:.1f}" for run in runs)
        report.row(
            f"Lorenz at {label}", f"{runs[0]['true'][2]:.2f}", ", ".join(map(third, runs)), times
        )
        yield from runs


def say_coverage(report, runs):
    off = np.array([np.abs(np.subtract(run["exponents"], run["true"])) for run in runs])
    covered = off <= np.array([run["errors"] for run in runs])
    trusted = np.array([run["trusted"] for run in runs])
    worst = np.array(list(map(misses, runs)))[trusted].max(initial=0)
    report.say()
    report.say(
        f"The 95% intervals cover {covered.sum()} of the {covered.size} exponents of these runs. "
        f"Of the {trusted.sum()} that are trusted they cover {covered[trusted].sum()}, and the "
        f"worst is {worst:.1%} off."
    )


def main():
    options = parser(__doc__)
    cases.add_option(options)
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    tables = (table(report, arguments.results) for table in (lorenz, each_flow, clean))
    say_coverage(report, list(itertools.chain(*tables)))


if __name__ == "__main__":
    main()
