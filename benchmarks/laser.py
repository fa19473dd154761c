"""The Santa Fe laser: autofit beside ReservoirPy tuned by Optuna for the same time.

Both train on the first 5,000 samples, then forecast 100 steps from 20 later starts. The data
(Hübner, Abraham and Weiss) are loaded from ReservoirPy.
"""

import functools

import jax
import numpy as np
import optuna
from reservoirpy import datasets, mat_gen, nodes

import jaxesn as jx

from .common import Report, machine, once, parser

TRAINING, SEEN, AHEAD = 5000, 200, 100


def windows(series, starts):
    return (
        np.stack([series[k - SEEN : k] for k in starts]),
        np.stack([series[k : k + AHEAD] for k in starts]),
    )


def peer_forecasts(settings, seed, training, recent):
    """Fit by ReservoirPy. Its forecasts run side by side in NumPy, so that it gets more trials."""
    mean, spread = training.mean(), training.std()
    scaled = (training - mean) / spread
    reservoir = nodes.Reservoir(
        300, lr=settings["leak"], sr=settings["radius"], input_scaling=settings["input"],
        input_connectivity=1.0, rc_connectivity=0.02, Win=mat_gen.uniform, seed=seed,
        bias=settings["bias"] * np.random.default_rng(seed).uniform(-1, 1, 300),
    )  # fmt: skip
    readout = nodes.Ridge(settings["ridge"], solver="qr")
    (reservoir >> readout).fit(scaled[:-1], scaled[1:], warmup=SEEN)
    states, values = np.zeros((len(recent), 300)), []
    for k in range(SEEN + AHEAD):
        u = (recent[:, k] - mean) / spread if k < SEEN else states @ readout.Wout + readout.bias
        total = (reservoir.W @ states.T + reservoir.Win @ u.T).T + reservoir.bias
        states += reservoir.lr * (np.tanh(total) - states)
        values.append(u * spread + mean)
    return np.stack(values[SEEN:], axis=1)


def tune_peer(training, seconds, seed):
    cut = 4 * len(training) // 5
    recent, truth = windows(training, np.linspace(cut, len(training) - AHEAD, 20).astype(int))

    def objective(trial):
        ranges = {"leak": (0.1, 1), "radius": (0.05, 1.5), "input": (0.02, 3), "ridge": (1e-12, 10)}
        settings = {k: trial.suggest_float(k, *limits, log=True) for k, limits in ranges.items()}
        settings["bias"] = trial.suggest_float("bias", 0, 2)
        values = peer_forecasts(settings, seed, training[:cut], recent)
        return float(np.mean(np.log(jx.nmse(values, truth))))

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, timeout=seconds)
    return study.best_params


def main():
    options = parser(__doc__)
    options.add_argument("--keys", type=int, default=3)
    arguments = options.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    series = np.asarray(datasets.santafe_laser(), float).reshape(-1, 1)
    training, margin = series[:TRAINING], np.ptp(series) / 2
    recent, truth = windows(
        series, np.linspace(TRAINING + SEEN, len(series) - AHEAD, 20).astype(int)
    )
    report = Report(arguments.out)
    report.say(machine("reservoirpy", "optuna"))
    report.table("Key", "Seconds each", "Median NMSE", "ReservoirPy's", "Forecasts within range")
    for seed in range(arguments.keys):
        search = functools.partial(jx.autofit, training, key=jax.random.key(seed), progress=False)
        seconds, found = once(search)
        ours = np.asarray(jx.forecast(found.model, jx.synchronize(found.model, recent), AHEAD)[0])
        theirs = peer_forecasts(tune_peer(training, seconds, seed), seed, training, recent)
        inside = ((ours >= series.min() - margin) & (ours <= series.max() + margin)).all(
            axis=(1, 2)
        )
        errors = [float(np.median(jx.nmse(values, truth))) for values in (ours, theirs)]
        report.row(seed, seconds, *errors, f"{inside.sum()} of {len(inside)}")


if __name__ == "__main__":
    main()
