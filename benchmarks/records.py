"""The networks alone and the state-space family alone, on measured records.

Each is fitted on the first four fifths, and runs free from about 60 later origins.
"""

from pathlib import Path

import jax
import numpy as np

import jaxesn as jx

from .common import Report, machine, parser
from .ranges import HORIZONS, SEEN, read

RECORDS = ("santafe_laser.csv", "records/electrochemical.csv", "records/chua_circuit.csv")
FAMILIES = {"Networks": ["esn", "changes", "squares"], "State-space": ["state-space"]}
ORIGINS = 60


def errors(series, horizon, families, key):
    """The NMSE from each origin."""
    count, end = int(0.8 * len(series)), len(series) - horizon
    options = {"families": families, "key": jax.random.key(key), "progress": False}
    model = jx.autofit(series[:count], **options).model.without_blend()
    origins = range(count, end + 1, max(1, (end - count) // ORIGINS))
    states = jx.synchronize(model, np.stack([series[k - SEEN : k] for k in origins]))
    misses = jx.simulate(model, states, horizon)[0] - np.stack(
        [series[k : k + horizon] for k in origins]
    )
    return np.mean(np.square(misses), axis=(1, 2)) / series[count:].var()


def main():
    options = parser(__doc__)
    options.add_argument("--data", type=Path, required=True)
    options.add_argument("--keys", type=int, default=3)
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    report.table("Record", "Steps", "Family", "Mean NMSE, by key", "Median NMSE, by key")
    for name in RECORDS:
        series, horizon = read(arguments.data, name), HORIZONS[name]
        for label, families in FAMILIES.items():
            runs = [errors(series, horizon, families, key) for key in range(arguments.keys)]
            cells = (", ".join(f"{how(run):.3g}" for run in runs) for how in (np.mean, np.median))
            report.row(Path(name).stem, horizon, label, *cells)


if __name__ == "__main__":
    main()
