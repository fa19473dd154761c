"""ReservoirPy with its QR solver, tuned by Optuna on the same held-out forecasts as autofit."""

import numpy as np
import optuna
from reservoirpy import mat_gen, nodes

import jaxesn as jx

UNITS = 300
RANGES = {
    "leak": (0.03, 1),
    "radius": (0.003, 1.5),
    "input": (0.02, 3),
    "ridge": (1e-30, 1),
    "noise": (1e-15, 0.1),
}


def forecasts(settings, seed, training, recent, steps):
    """Fit by ReservoirPy. Its forecasts run side by side in NumPy, so that it gets more trials."""
    mean, spread, random = training.mean(0), training.std(0), np.random.default_rng(seed)
    scaled, seen = (training - mean) / spread, min(200, len(training) // 8)
    reservoir = nodes.Reservoir(
        UNITS, lr=settings["leak"], sr=settings["radius"], input_scaling=settings["input"],
        input_connectivity=1.0, rc_connectivity=6 / UNITS, Win=mat_gen.uniform, seed=seed,
        bias=settings["bias"] * random.uniform(-1, 1, UNITS),
    )  # fmt: skip
    readout = nodes.Ridge(settings["ridge"], solver="qr")
    inputs = scaled[:-1] + settings["noise"] * random.normal(size=scaled[:-1].shape)
    (reservoir >> readout).fit(inputs, scaled[1:], warmup=seen)
    states, values, seen = np.zeros((len(recent), UNITS)), [], recent.shape[1]
    for k in range(seen + steps):
        u = (recent[:, k] - mean) / spread if k < seen else states @ readout.Wout + readout.bias
        total = (reservoir.W @ states.T + reservoir.Win @ u.T).T + reservoir.bias
        states += reservoir.lr * (np.tanh(total) - states)
        values.append(u * spread + mean)
    return np.stack(values[seen:], axis=1)


def tune(training, seconds, seed):
    """The finished study, whose `best_params` go to `forecasts`."""
    held_out = jx.objective(training, folds=1)
    holdout = held_out.holdout
    head, recent = training[: len(holdout.values)], np.asarray(holdout.recent)
    held_out.score(holdout.truth)  # compiles off the clock

    def objective(trial):
        settings = {k: trial.suggest_float(k, *limits, log=True) for k, limits in RANGES.items()}
        settings["bias"] = trial.suggest_float("bias", 0, 2)
        values = forecasts(settings, seed, head, recent, holdout.horizon)
        return float(held_out.score(values))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, timeout=seconds, catch=np.linalg.LinAlgError)
    return study
