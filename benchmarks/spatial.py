"""The Kuramoto–Sivashinsky equation: a short ring by one network, a long one by local ones."""

import jax
import numpy as np

import jaxesn as jx
from jaxesn.search.evaluation import closed_loop_score
from jaxesn.search.holdout import Holdout
from jaxesn.training.forecasting import closed_loop

from .common import Report, machine, parser, side_by_side

DT, SPAN, HALO, UNITS = 0.25, 16, 8, 500
TRAINING, STARTS, AHEAD = 20_000, 20, 1500


def field(length, points, seed, samples=TRAINING + STARTS * 300 + AHEAD):
    system = jx.systems.kuramoto_sivashinsky(DT, length=length, points=points)
    return system, np.asarray(
        jx.orbit(system, system.start, samples, discard=1000 + 30_000 * seed)[0]
    )


def local(points, seed):
    esn = jx.ESN.random(UNITS, SPAN + 2 * HALO, key=jax.random.key(seed))
    return jx.Local(jx.Augmented(esn, squares=True), points // SPAN, HALO, shared=True)


def copies(series):
    """Shifts and reflections, each of which is a solution too."""
    return [np.roll(x, k, axis=1) for x in (-series[:, ::-1], series) for k in (43, 29, 14, 0)]


def whole_ring(training, seed, trials):
    """One network, tuned as it is. Fitted to the copies too, it can bear less noise and ridge."""
    esn = jx.ESN.random(2000, 64, key=jax.random.key(seed))
    how = {"dt": DT, "key": jax.random.key(seed), "progress": False}
    reservoir = jx.Augmented(esn, squares=True, with_inputs=True)
    found = jx.autofit(training, reservoir=reservoir, trials=trials, **how)
    yield "One network", found.model, found.state
    holdout, best = Holdout.of([training], horizon=AHEAD * 2 // 3), found.best

    def score(model, _):
        values = jx.forecast(model, jx.synchronize(model, holdout.recent), holdout.horizon)[0]
        return jax.numpy.where((abs(values) < 10).all(), closed_loop_score(values, holdout), np.inf)

    grid = {
        "input_scale": best.input_scale[0] * np.array([0.5, 1, 2]),
        "noise": best.noise * np.array([0.1, 0.3, 1]),
        "ridge": best.ridge * np.logspace(-4, 2, 4),
    }
    head, how = copies(training[: len(holdout.samples.inputs)]), how | {"increment": best.increment}
    swept = jx.sweep(found.model.reservoir, head, grid, objective=score, **how)
    chosen = swept.best
    reservoir = found.model.reservoir.replace(input_scale=chosen.pop("input_scale"))
    yield "With copies", *jx.refit(found.model.limited(None), copies(training), reservoir, **chosen)


def in_groups(training, seed, trials):
    """Tuned on the first 3,000 samples, and fitted to all."""
    how = {"dt": DT, "key": jax.random.key(seed), "trials": trials, "progress": False}
    found = jx.autofit(training[:3000], reservoir=local(training.shape[1], seed), **how)
    yield "Local", *jx.refit(found.model.limited(None), training)


def test(model, state, series, exponent):
    starts = TRAINING + 300 * np.arange(1, STARTS + 1)
    states = jx.synchronize(model, np.stack([series[k - 300 : k] for k in starts]))
    truth = np.stack([series[k : k + AHEAD] for k in starts])
    values = closed_loop(model, states, AHEAD)[0]  # one that diverges is scored, not refused
    times = jx.valid_time(values, truth, scale=model.spread, dt=DT, exponent=exponent)
    peak = np.abs(closed_loop(model, state, 10_000)[0]).max() / np.abs(series).max()
    return float(np.median(times)), float(peak)


def main():
    options = parser(__doc__)
    options.add_argument("--keys", type=int, default=3)
    options.add_argument("--trials", type=int, default=72)
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    report.table("L", "Exponent", "Model", "Key", "Valid time", "Peak of 10,000 steps ÷ the data's")
    cases = (22, 64, whole_ring, arguments.keys), (200, 512, in_groups, 1)
    for length, points, method, keys in cases:
        system, series = field(length, points, 0)
        exponent = float(jx.lyapunov(system, series[-1], 1, 10**7 // points).exponents[0])
        for seed in range(keys):
            series = field(length, points, seed)[1]
            for name, *fitted in method(series[:TRAINING], seed, arguments.trials):
                report.row(length, exponent, name, seed, *test(*fitted, series, exponent))

    report.table("L", "Fit of 5,000 samples, s", "Forecast, µs a step")
    for length in (100, 200, 400):
        series, reservoir = (
            field(length, 256 * length // 100, 0, 5000)[1],
            local(256 * length // 100, 0),
        )
        fit = lambda: jx.fit(reservoir, series, ridge=1e-3, noise=1e-2)  # noqa: B023, E731
        fitted = fit()
        calls = {"fit": fit, "forecast": lambda: jx.forecast(*fitted, 1000)}  # noqa: B023
        times = side_by_side(calls, 2)
        report.row(length, times["fit"], times["forecast"] * 1000)


if __name__ == "__main__":
    main()
