"""autofit against a tuned ReservoirPy on 16 flows, with the same seconds a side for each case.

Each finished case is a file in the results folder, so a stopped run goes on where it was.
"""

import itertools
import json
from pathlib import Path

import jax
import numpy as np

import jaxesn as jx
from jaxesn.atomic import replacing

from . import flows, tuned_peer
from .common import Report, machine, once, parser

CASES = list(itertools.product(flows.FLOWS, ("full state", "x alone"), (0.0, 0.01)))


def play(name, seen, noise, seconds):
    task = flows.Task.of(*flows.flow(name), [0] if seen == "x alone" else [0, 1, 2], noise)
    options = {"dt": task.dt, "key": jax.random.key(0), "progress": False}
    used, found = once(lambda: jx.autofit(task.training, seconds=seconds - 3, **options))
    study = tuned_peer.tune(task.training, seconds, 0)
    steps = task.truth.shape[1] // (5 if noise else 1)
    values = tuned_peer.forecasts(study.best_params, 0, task.training, task.recent, steps)
    # The first trial's time is all compilation.
    level = [
        t.seconds - found.trials[0].seconds for t in found.trials if t.score <= study.best_value
    ]
    return {
        "ours": task.test(found.model),
        "peer": task.valid_time(values),
        "level": level[0] if level else np.inf,
        "seconds": used,
        "trials": [len(found.trials), len(study.trials)],
    }


def main():
    options = parser(__doc__)
    options.add_argument("--results", type=Path, default=Path("contest-results"))
    options.add_argument("--seconds", type=float, default=30)
    options.add_argument("--part", default="1/1", help="k/n: play only every n-th flow")
    arguments = options.parse_args()
    part, parts = map(int, arguments.part.split("/"))
    paths = {case: arguments.results / "{} {} {:g}.json".format(*case) for case in CASES}
    for case, path in paths.items():
        if case[0] in list(flows.FLOWS)[part - 1 :: parts] and not path.exists():
            result = play(*case, arguments.seconds)
            print(*case, result, flush=True)
            with replacing(path) as file:
                file.write(json.dumps(result).encode())
    results = {case: json.loads(path.read_text()) for case, path in paths.items() if path.exists()}

    report = Report(arguments.out)
    report.say(machine("reservoirpy", "optuna"))
    report.table(
        "Flows", "Cases", "Won", "Median ratio of valid times", "Median seconds to the peer's score"
    )
    for label, developed in (("Developed on", True), ("Kept apart", False)):
        rows = [r for case, r in results.items() if (case[0] in flows.DEVELOPMENT) == developed]
        ratios = np.array([r["ours"] / max(r["peer"], 1e-9) for r in rows])
        level = float(np.median([r["level"] for r in rows]))
        report.row(label, len(rows), np.sum(ratios > 1), float(np.median(ratios)), level)
    report.table("Valid time, ours / peer's", "Full state", "With noise", "x alone", "With noise")
    for name in flows.FLOWS:
        rows = [results.get(case) for case in CASES if case[0] == name]
        report.row(name, *("{ours:.1f} / {peer:.1f}".format(**r) if r else "" for r in rows))


if __name__ == "__main__":
    main()
