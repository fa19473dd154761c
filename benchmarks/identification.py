"""`autofit(u, y)` at its defaults, on three benchmarks of nonlinearbenchmark.org.

Each test is simulated from its inputs alone, starting at rest, and scored after 50 samples.
"""

from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

import jaxesn as jx

from .common import Report, machine, once, parser

UNSCORED = 50


class System(NamedTuple):
    """The file and rows to fit, those of each test, the best published errors in the unit, and
    the number of keys to try."""

    training: tuple
    tests: list
    unit: str
    published: str
    keys: int = 1


SYSTEMS = {
    "silverbox": System(
        ("silverbox", 40650, 105712),
        [("silverbox", 100, 40575), ("silverbox", 100, 32100), ("silverbox", 105712, 127400)],
        "mV",
        "0.26, 0.259, 0.301",
    ),
    "wiener-hammerstein": System(
        ("wiener_hammerstein", 5200, 105200),
        [("wiener_hammerstein", 105200, 184000)],
        "mV",
        "0.241",
    ),
    "tanks": System(
        ("cascaded_tanks_train", 0, None), [("cascaded_tanks_test", 0, None)], "V", "0.306", 3
    ),
}


def read(folder, file, first, end):
    """The input and the output."""
    return pd.read_csv(folder / "systems" / f"{file}.csv").to_numpy()[first:end].T


def main():
    options = parser(__doc__)
    options.add_argument("--data", type=Path, required=True)
    options.add_argument("--systems", nargs="*", default=list(SYSTEMS))
    options.add_argument("--keys", type=int, help="in place of each system's own number")
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    report.table("System", "Key", "RMSE of each test", "Best published", "Model", "Seconds")
    for name in arguments.systems:
        system = SYSTEMS[name]
        u, y = read(arguments.data, *system.training)
        for key in range(arguments.keys or system.keys):
            jax.clear_caches()
            seconds, found = once(lambda: jx.autofit(u, y, key=jax.random.key(key), progress=False))  # noqa: B023
            errors = []
            for inputs, outputs in (read(arguments.data, *test) for test in system.tests):
                misses = np.asarray(jx.predict(found.model, inputs)[0])[:, 0] - outputs
                errors.append(
                    np.mean(misses[UNSCORED:] ** 2) ** 0.5 * {"mV": 1e3, "V": 1}[system.unit]
                )
            shown = f"{', '.join(f'{error:.3f}' for error in errors)} {system.unit}"
            report.row(name, key, shown, system.published, found.best, round(seconds))


if __name__ == "__main__":
    main()
