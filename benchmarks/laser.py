"""The Santa Fe laser (Hübner, Abraham and Weiss), as ReservoirPy carries it.

By default autofit and a ReservoirPy tuned for the same time train on the first 5,000 samples, then
forecast 100 steps from 20 later starts.
"""

import functools

import jax
import numpy as np
from reservoirpy import datasets

import jaxesn as jx

from .common import Report, machine, once, parser

SERIES = np.asarray(datasets.santafe_laser(), float).reshape(-1, 1)
TRAINING, SEEN, AHEAD = 5000, 200, 100


def windows(count):
    starts = np.linspace(TRAINING + SEEN, len(SERIES) - AHEAD, count).astype(int)
    return (
        np.stack([SERIES[k - SEEN : k] for k in starts]),
        np.stack([SERIES[k : k + AHEAD] for k in starts]),
    )


def beside_the_peer(report, keys):
    from . import tuned_peer

    training, (recent, truth) = SERIES[:TRAINING], windows(20)
    low, high = SERIES.min() - np.ptp(SERIES) / 2, SERIES.max() + np.ptp(SERIES) / 2
    report.table("Key", "Seconds each", "Median NMSE", "ReservoirPy's", "Forecasts within range")
    for seed in range(keys):
        search = functools.partial(jx.autofit, training, key=jax.random.key(seed), progress=False)
        seconds, found = once(search)
        ours = np.asarray(jx.forecast(found.model, jx.synchronize(found.model, recent), AHEAD)[0])
        settings = tuned_peer.tune(training, seconds, seed).best_params
        theirs = tuned_peer.forecasts(settings, seed, training, recent, AHEAD)
        inside = ((ours >= low) & (ours <= high)).all(axis=(1, 2))
        errors = [float(np.median(jx.nmse(values, truth))) for values in (ours, theirs)]
        report.row(seed, seconds, *errors, f"{inside.sum()} of {len(inside)}")


def competition(report, keys):
    training, truth, rows = SERIES[:1000], SERIES[1000:1100], []
    report.table("Key", "NMSE, one model", "Median of an ensemble of 20")
    for seed in range(keys):
        found = jx.autofit(training, key=jax.random.key(seed), progress=False)
        whole, states = jx.ensemble(found.model, training, 20, key=jax.random.key(seed))
        runs = (
            jx.forecast(found.model, found.state, AHEAD)[0],
            whole.forecast(states, AHEAD)[0].values,
        )
        rows.append([float(jx.nmse(values, truth)) for values in runs])
        report.row(seed, *rows[-1])
    report.row("Median", *np.median(rows, axis=0).tolist())


def main():
    options = parser(__doc__)
    options.add_argument("--keys", type=int, default=3)
    options.add_argument("--competition", action="store_true", help="1,000 samples, then 100 free")
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine("reservoirpy", *["optuna"] * (not arguments.competition)))
    (competition if arguments.competition else beside_the_peer)(report, arguments.keys)


if __name__ == "__main__":
    main()
