"""`autofit` at its defaults on measured records, beside the rivals: errors, and 90% intervals."""

from pathlib import Path

import jax
import numpy as np

import jaxesn as jx

from . import rivals
from .common import Report, kept, machine, parser
from .protocols import FURTHER, RECORDS, Task
from .rivals import LEVEL


def scores(task, values, lower, upper):
    found = {"error": task.error(values), "values": values.size}
    if lower is not None:
        found["coverage"] = task.coverage(lower, upper)
        found["interval score"] = task.interval_score(lower, upper, LEVEL)
    return found


def ours(task, key, told):
    horizon = task.horizon if told else None
    model = jx.autofit(
        task.training, horizon=horizon, key=jax.random.key(key), progress=False
    ).model
    states = jx.synchronize(model, [past[:, None] for past in task.pasts])
    parts = jx.models.intervals(model, states, task.horizon, LEVEL)
    jax.clear_caches()
    return scores(task, *(np.asarray(part)[..., 0] for part in parts))


def results(name, task, keys, folder):
    """The rivals' by name, and our runs with the horizon and without, on so many `keys` each."""
    methods = [rivals.autoregression, rivals.neighbours, *[rivals.chronos] * rivals.has_chronos()]
    others = {
        method.__name__: kept(
            folder / f"{name}-{method.__name__}.json", lambda f=method: scores(task, *f(task))
        )
        for method in methods
    }
    runs = {
        told: [
            kept(folder / f"{name}-{key}-{told}.json", lambda k=key, t=told: ours(task, k, t))
            for key in range(count)
        ]
        for told, count in zip((True, False), keys, strict=True)
    }
    return others, runs[True], runs[False]


def median(runs, field):
    return float(np.median([run[field] for run in runs]))


def report_errors(report, found, records):
    names = list(next(iter(found.values()))[0])
    report.table(
        "Record", "Samples", "Steps", *map(str.capitalize, names), "jaxesn, by key", "÷ best rival",
        "The same without `horizon`",
    )  # fmt: skip
    ratios = []
    for name, (others, told, untold) in found.items():
        best = min(result["error"] for result in others.values())
        ratios.append([median(runs, "error") / best for runs in (told, untold)])
        report.row(
            name, f"{len(records[name].series):,}", records[name].horizon,
            *(others[method]["error"] for method in names),
            ", ".join(f"{run['error']:.3g}" for run in told),
            *(f"{ratio:.2f}" for ratio in ratios[-1]),
        )  # fmt: skip
    means = np.exp(np.log(ratios).mean(axis=0))
    report.row("Geometric mean", *[""] * (3 + len(names)), *(f"{x:.3f}" for x in means))


def report_intervals(report, found):
    """Our figures are means over the keys."""
    names = [name for name, x in next(iter(found.values()))[0].items() if "coverage" in x]
    report.table("Coverage; interval score", "jaxesn", *map(str.capitalize, names))
    fields, rows, counts = ("coverage", "interval score"), [], []
    for name, (others, told, _) in found.items():
        methods = [told, *([others[method]] for method in names)]
        rows.append([[np.mean([run[x] for run in runs]) for x in fields] for runs in methods])
        counts.append(told[0]["values"])
        report.row(name, *(f"{share:.0%}; {score:.2f}" for share, score in rows[-1]))
    for label, weights in (("Mean of the records", None), ("All values pooled", counts)):
        means = np.average(rows, axis=0, weights=weights)
        report.row(label, *(f"{share:.1%}; {score:.2f}" for share, score in means))


def main():
    options = parser(__doc__)
    options.add_argument("--data", type=Path, required=True)
    options.add_argument("--results", type=Path, default=Path("benchmark-results/cases"))
    options.add_argument("--further", action="store_true", help="the five further records")
    options.add_argument(
        "--keys", type=int, nargs=2, default=[3, 3], help="with and without horizon"
    )
    arguments = options.parse_args()
    chosen = FURTHER if arguments.further else RECORDS
    tasks = {name: Task(x.read(arguments.data), x.horizon) for name, x in chosen.items()}
    found = {name: results(name, x, arguments.keys, arguments.results) for name, x in tasks.items()}
    report = Report(arguments.out)
    report.say(machine(*["chronos-forecasting"] * rivals.has_chronos()))
    report_errors(report, found, tasks)
    report_intervals(report, found)


if __name__ == "__main__":
    main()
