"""Whether autofit's models stay in range on measured records, from every later origin.

Each record is fitted on its first four fifths. A forecast starts at every later sample, and a long
one at up to 64 of them.
"""

from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jaxesn as jx

from . import identification
from .common import Report, machine, parser
from .identification import SYSTEMS, UNSCORED

HORIZONS = {
    "sunspots.csv": 11,
    "records/nile.csv": 5,
    "records/co2_monthly.csv": 24,
    "co2.csv": 104,
    "records/vostok.csv": 50,
    "records/chua_circuit.csv": 20,
    "records/ecg.csv": 90,
    "records/electrochemical.csv": 150,
    "records/transformer_load.csv": 48,
    "santafe_laser.csv": 100,
}
LONG_RUN, SEEN = 1000, 600


def read(folder, name):
    """A record's last column."""
    return pd.read_csv(folder / name).iloc[:, -1:].to_numpy(float)


def excess(values, record):
    """How far the values go beyond the record, as a share of its range."""
    low, high = np.nanmin(record), np.nanmax(record)
    return float(max(low - np.min(values), np.max(values) - high, 0) / (high - low))


def forecasts(folder, name, **search):
    """The excess within the horizon and in a long run, the share held, NMSE and least value."""
    series = read(folder, name)
    count, horizon = int(0.8 * len(series)), HORIZONS[name]
    model = jx.autofit(series[:count], **search).model
    origins = np.arange(count, len(series) + 1)
    seen = min(count, SEEN)
    states = jx.synchronize(model, np.stack([series[k - seen : k] for k in origins]))
    values = np.asarray(jx.forecast(model, states, horizon)[0])
    held = (np.asarray(jx.models.corrections(model, states, horizon)) != 0) & (values != 0)
    runs = np.asarray(jx.forecast(model, states[:: -(-len(states) // 64)], LONG_RUN)[0])
    truth = np.stack([series[k : k + horizon] for k in origins[:-horizon]])
    error = np.nanmean((values[:-horizon] - truth) ** 2) / np.nanvar(series[count:])
    least = min(values.min(), runs.min())
    return excess(values, series), excess(runs, series), held.any(axis=1).mean(), error, least


def simulations(folder, name, **search):
    """The same for a filter, which is started from rest at the first row of the test."""
    parts = SYSTEMS[name].training, SYSTEMS[name].tests[0]
    training, test = (identification.read(folder, *part).T for part in parts)
    model = jx.autofit(training[:, 0], training[:, 1], **search).model
    values = np.asarray(jx.predict(model, test[:, 0])[0])[:, 0]
    held = np.isin(values, np.asarray(model.limits))
    error = np.mean((values - test[:, 1])[UNSCORED:] ** 2) / test[:, 1].var()
    beyond = excess(values, np.r_[training[:, 1], test[:, 1]])
    return beyond, beyond, held.mean(), error, values.min()


def main():
    options = parser(__doc__)
    options.add_argument("--data", type=Path, required=True, help="the folder of records")
    options.add_argument("--records", nargs="*", default=[*HORIZONS, *SYSTEMS])
    options.add_argument("--keys", type=int, default=3)
    options.add_argument("--trials", type=int, nargs="*", default=[16, 64, 0], help="0: default")
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    budgets = ", ".join(str(trials or "default") for trials in arguments.trials)
    report.table(
        "Record",
        "Most beyond the record: within the horizon",
        f"in {LONG_RUN:,} steps",
        "Least value",
        "Held by a guard: mean, most",
        f"Median NMSE at {budgets} trials",
        "Worst NMSE",
    )
    for name in arguments.records:
        run = simulations if name in SYSTEMS else forecasts
        results = [
            [
                run(arguments.data, name, key=key, trials=trials or None, progress=False)
                for key in map(jax.random.key, range(arguments.keys))
            ]
            for trials in arguments.trials
        ]
        near, far, held, errors, least = np.moveaxis(np.array(results, float), -1, 0)
        report.row(
            Path(name).stem,
            f"{near.max():.0%}",
            f"{far.max():.0%}",
            least.min(),
            f"{held.mean():.1%}, {held.max():.1%}",
            ", ".join(f"{error:.3g}" for error in np.median(errors, axis=1)),
            errors.max(),
        )
        jax.clear_caches()


if __name__ == "__main__":
    main()
