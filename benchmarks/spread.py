"""autofit at its defaults on a fixed spread of cases: clean, noisy, partial, measured and trending.

Run it before and after any change to the search. By default it calls public functions only, so it
also runs on an earlier version.
"""

import functools

import jax
import numpy as np
from reservoirpy import datasets as reservoirpy_data
from statsmodels import datasets as statsmodels_data

import jaxesn as jx

from .common import Report, machine, once, parser
from .flows import Task, flow

STARTS = 64


def simulated(name, channels, noise, seed):
    """The median valid time from later starts."""
    task = Task.of(*flow(name), channels, noise, seed, STARTS)
    return (task.training,), lambda found: task.test(found.model)


def measured(series, training, ahead, statistic):
    """A statistic of the forecasts' mean squared errors over the training data's variance."""
    series = np.asarray(series, float).reshape(-1, 1)
    starts = np.unique(np.linspace(training, len(series) - ahead, STARTS).astype(int))
    seen = min(training, 400)
    recent = np.stack([series[k - seen : k] for k in starts])
    truth = np.stack([series[k : k + ahead] for k in starts])

    def error(found):
        values = jx.forecast(found.model, jx.synchronize(found.model, recent), ahead)[0]
        squares = np.nanmean((np.asarray(values) - truth) ** 2, axis=(1, 2))
        return float(statistic(squares) / np.nanvar(series[:training]))

    return (series[:training],), error


def laser(_seed):
    return measured(reservoirpy_data.santafe_laser(), 5000, 100, np.median)


def sunspots(_seed):
    return measured(statsmodels_data.sunspots.load().data["SUNACTIVITY"], 247, 11, np.median)


def carbon_dioxide(_seed):
    return measured(statsmodels_data.co2.load().data["co2"], 1800, 104, np.mean)


def narma(seed):
    u, y = jx.systems.narma(5000, key=jax.random.key(seed))

    def error(found):
        return float(jx.nmse(jx.predict(found.model, u[3000:], found.state)[0], y[3000:]))

    return (u[:3000], y[:3000]), error


VALID, ERROR = "valid time", "NMSE"
CASES = {
    "clean": ("Lorenz", VALID, functools.partial(simulated, "lorenz", [0, 1, 2], 0)),
    "noisy": ("Lorenz, 1% noise", VALID, functools.partial(simulated, "lorenz", [0, 1, 2], 0.01)),
    "partial": ("Lorenz from x", VALID, functools.partial(simulated, "lorenz", [0], 0)),
    "partial-2": ("Rössler from x", VALID, functools.partial(simulated, "rossler", [0], 0)),
    "noisy-partial": (
        "Rucklidge from x, 1% noise",
        VALID,
        functools.partial(simulated, "rucklidge", [0], 0.01),
    ),
    "laser": ("Laser, 100 steps", f"median {ERROR}", laser),
    "short": ("Sunspots, 11 years", f"median {ERROR}", sunspots),
    "trend": ("Weekly CO₂, 2 years", f"mean {ERROR}", carbon_dioxide),
    "filter": ("NARMA-10, with targets", ERROR, narma),
}


def main():
    options = parser(__doc__)
    options.add_argument("--keys", type=int, default=5)
    options.add_argument("--first-key", type=int, default=0)
    options.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    options.add_argument("--unscreened", action="store_true", help="without the Gaussian process")
    arguments = options.parse_args()
    if arguments.unscreened:
        jx.search.strategy.CANDIDATES = 1
    report = Report(arguments.out)
    report.say(machine())
    report.table("Case", "Measure", "Median", "By key", "Seconds: first key, median of the rest")
    for title, measure, make in map(CASES.get, arguments.cases):
        results, times = [], []
        for seed in range(arguments.first_key, arguments.first_key + arguments.keys):
            data, test = make(seed)
            search = functools.partial(jx.autofit, *data, key=jax.random.key(seed), progress=False)
            seconds, found = once(search)
            results.append(test(found))
            times.append(seconds)
        by_key = ", ".join(f"{result:.3g}" for result in results)
        timing = f"{times[0]:.0f}, {np.median(times[1:] or times):.0f}"
        report.row(title, measure, float(np.median(results)), by_key, timing)
        jax.clear_caches()


if __name__ == "__main__":
    main()
