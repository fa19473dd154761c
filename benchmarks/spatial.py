"""A short Kuramoto–Sivashinsky ring, forecast by one network."""

import jax
import numpy as np

import jaxesn as jx
from jaxesn.models.loops import closed_loop

from .common import Report, machine, parser

HEADER = "Valid time", "Peak of 10,000 steps ÷ the data's", "Of them on the limits"
DT, TRAINING, STARTS, AHEAD = 0.25, 20_000, 20, 1500


def field(length, points, seed, samples=TRAINING + STARTS * 300 + AHEAD):
    system = jx.systems.kuramoto_sivashinsky(DT, length=length, points=points)
    return system, np.asarray(
        jx.orbit(system, system.start, samples, discard=1000 + 30_000 * seed)[0]
    )


def exponent_of(system, series):
    return float(jx.lyapunov(system, series[-1], 1, 10**7 // series.shape[1]).exponents[0])


def copies(series):
    """Shifts and reflections, each of which is a solution too. The series itself comes last."""
    return [np.roll(x, k, axis=1) for x in (-series[:, ::-1], series) for k in (43, 29, 14, 0)]


def with_copies(found, training, key):
    """More data want other settings, so those that matter most are swept again."""
    objective = jx.objective(training, horizon=AHEAD * 2 // 3, folds=1)
    holdout, best = objective.holdout, found.best

    def score(model, _):
        states = jx.synchronize(model, holdout.recent)
        values = jx.forecast(model.limited(holdout.limits), states, holdout.horizon)[0]
        return objective.score(values)

    grid = {
        "input_scale": best.input_scale[0] * np.array([0.5, 1, 2]),
        "noise": best.noise * np.array([0.3, 1, 3, 10]),
        "ridge": best.ridge * np.logspace(-4, 2, 4),
    }
    how = {"objective": score, "increment": best.increment, "key": key, "progress": False}
    head = copies(training[: len(holdout.values)])
    chosen = jx.sweep(found.model.reservoir, head, grid, **how).best
    reservoir = found.model.reservoir.replace(input_scale=chosen.pop("input_scale"))
    return jx.refit(found.model.limited(holdout.limits), copies(training), reservoir, **chosen)


def whole_ring(training, seed, trials):
    key = jax.random.key(seed)
    reservoir = jx.Augmented(jx.ESN.random(2000, 64, key=key), squares=True, with_inputs=True)
    found = jx.autofit(training, reservoir=reservoir, dt=DT, key=key, trials=trials, progress=False)
    yield "One network", found.model, found.state
    yield "With copies", *with_copies(found, training, key)


def test(model, state, series, exponent):
    starts = TRAINING + 300 * np.arange(1, STARTS + 1)
    states = jx.synchronize(model, np.stack([series[k - 300 : k] for k in starts]))
    truth = np.stack([series[k : k + AHEAD] for k in starts])
    values = closed_loop(model, states, AHEAD)[0]  # one that diverges is scored, not refused
    times = jx.valid_time(values, truth, scale=model.spread, dt=DT, exponent=exponent)
    run = closed_loop(model, state, 10_000)[0]
    peak = np.abs(run).max() / np.abs(series).max()
    return float(np.median(times)), float(peak), int(model.pinned(run).sum())


def main():
    options = parser(__doc__)
    options.add_argument("--keys", type=int, default=3)
    options.add_argument("--trials", type=int, default=72)
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    exponent = exponent_of(*field(22, 64, 0))
    report.table("L", "Exponent", "Model", "Key", *HEADER)
    for seed in range(arguments.keys):
        series = field(22, 64, seed)[1]
        for name, *fitted in whole_ring(series[:TRAINING], seed, arguments.trials):
            report.row(22, exponent, name, seed, *test(*fitted, series, exponent))


if __name__ == "__main__":
    main()
