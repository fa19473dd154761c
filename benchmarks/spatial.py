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
    """Shifts and reflections, each of which is a solution too. The series itself comes last."""
    shifts = range(49, -1, -7)
    return [np.roll(x, k, axis=1) for x in (-series[:, ::-1], series) for k in shifts]


def steadied(found, training, expand, key):
    """Fit to more data than were searched. Those need more noise, so that is swept again."""
    holdout, best = Holdout.of([training], horizon=AHEAD * 2 // 3), found.best

    def score(model, state):
        model, states = model.limited(holdout.limits), jx.synchronize(model, holdout.recent)
        pinned = model.pinned(jx.forecast(model, state, 5000)[0]).any()
        return closed_loop_score(jx.forecast(model, states, holdout.horizon)[0], holdout) + pinned

    grid = {
        "noise": best.noise * np.array([3, 6, 12, 24]),
        "ridge": best.ridge * np.array([1e-2, 1e2]),
    }
    head, how = expand(training[: len(holdout.samples.inputs)]), {"key": key, "progress": False}
    swept = jx.sweep(
        found.model.reservoir, head, grid, objective=score, increment=best.increment, **how
    )
    return jx.refit(found.model.limited(holdout.limits), expand(training), key=key, **swept.best)


def whole_ring(training, seed, trials):
    key = jax.random.key(seed)
    reservoir = jx.Augmented(jx.ESN.random(2000, 64, key=key), squares=True, with_inputs=True)
    found = jx.autofit(training, reservoir=reservoir, dt=DT, key=key, trials=trials, progress=False)
    yield "One network", found.model, found.state
    yield "With copies", *steadied(found, training, copies, key)


def in_groups(training, seed, trials):
    key, reservoir = jax.random.key(seed), local(training.shape[1], seed)
    how = {"dt": DT, "key": key, "trials": trials * 2 // 3, "progress": False}
    found = jx.autofit(training[:3000], reservoir=reservoir, **how)
    yield "Local", *steadied(found, training, lambda series: series, key)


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
    report.table(
        "L",
        "Exponent",
        "Model",
        "Key",
        "Valid time",
        "Peak of 10,000 steps ÷ the data's",
        "Of them on the limits",
    )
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
