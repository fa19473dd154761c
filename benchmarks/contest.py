"""autofit against a tuned ReservoirPy on 16 flows, with the same seconds a side for each case.

Each side of each case is a file in the results folder, so a stopped run goes on where it was.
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


def ours(task, seconds):
    options = {"dt": task.dt, "key": jax.random.key(0), "progress": False}
    used, found = once(lambda: jx.autofit(task.training, seconds=0.8 * seconds, **options))
    # The first trial's time is all compilation.
    course = [(t.seconds - found.trials[0].seconds, t.score) for t in found.trials]
    return {"valid": task.test(found.model), "seconds": used, "course": course}


def peer(task, seconds):
    study = tuned_peer.tune(task.training, seconds, 0)
    steps = task.truth.shape[1] // (5 if study.best_value > -12 else 1)  # these fail early
    values = tuned_peer.forecasts(study.best_params, 0, task.training, task.recent, steps)
    return {"valid": task.valid_time(values), "score": study.best_value}


SIDES = {"ours": ours, "peer": peer}


def outcome(own, other):
    level = min((time for time, score in own["course"] if score <= other["score"]), default=np.inf)
    return {"ours": own["valid"], "peer": other["valid"], "level": level}


def main():
    options = parser(__doc__)
    options.add_argument("--results", type=Path, default=Path("benchmark-results/contest"))
    options.add_argument("--seconds", type=float, default=30)
    options.add_argument("--part", default="1/1", help="k/n: play only every n-th flow")
    options.add_argument("--sides", nargs="*", choices=SIDES, default=list(SIDES))
    arguments = options.parse_args()
    part, parts = map(int, arguments.part.split("/"))
    results = {}
    for name, seen, noise in CASES:
        paths = {s: arguments.results / f"{name} {seen} {noise:g} {s}.json" for s in SIDES}
        for side in arguments.sides:
            if name in list(flows.FLOWS)[part - 1 :: parts] and not paths[side].exists():
                channels = [0] if seen == "x alone" else [0, 1, 2]
                task = flows.Task.of(*flows.flow(name), channels, noise, starts=128)
                result = SIDES[side](task, arguments.seconds)
                print(name, seen, noise, side, f"{result['valid']:.2f}", flush=True)
                with replacing(paths[side]) as file:
                    file.write(json.dumps(result).encode())
        if all(path.exists() for path in paths.values()):
            sides = (json.loads(path.read_text()) for path in paths.values())
            results[name, seen, noise] = outcome(*sides)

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
