"""Commands and imports in new processes, with an empty cache and then again. For Linux."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from .common import Report, machine, parser

IMPORTS = "import jax, jax.numpy, equinox"


def measure(arguments, folder):
    """Seconds, and peak memory in GB."""
    start, environment = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": str(folder)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def write(path, rows):
    """Two noisy channels, each minute."""
    for start in range(0, rows, 10**5):
        k = np.arange(start, min(start + 10**5, rows))
        values = np.sin(k[:, None] * [0.1, 0.137]) + np.random.default_rng(start).normal(
            0, 0.01, (len(k), 2)
        )
        dates = pd.Index(np.datetime64("2000-01-01T00:00") + k, name="date")
        pd.DataFrame(values.round(5), dates, ["a", "b"]).to_csv(path, mode="a", header=not start)


def main():
    options = parser(__doc__)
    options.add_argument("--rows", type=int, nargs="*", default=[10**6, 10**7])
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    with tempfile.TemporaryDirectory() as name:
        write((folder := Path(name)) / "data.csv", 5000)
        report.table("Python", "Seconds, the best of 5")
        for code in (
            "pass",
            IMPORTS,
            f"{IMPORTS}, jaxesn",
            f"{IMPORTS}; from jaxesn import ESN, fit, forecast, autofit, load",
        ):
            report.row(f"`{code}`", min(measure(["-c", code], folder)[0] for _ in range(5)))
        report.table("Command, on 5,000 rows", "First, s", "Again, s", "Peak, GB")
        for line in (
            "--help",
            "fit data.csv --out model.npz",
            "forecast model.npz --steps 1000",
            "forecast model.npz --steps 1000 --from data.csv",
            "report model.npz data.csv --out report",
            "demo",
        ):
            first, peak = measure(command := ["-m", "jaxesn", *line.split()], folder)
            again = "" if line.startswith(("fit", "demo")) else measure(command, folder)[0]
            report.row(f"`jaxesn {line}`", first, again, peak)
        report.table(
            "Rows", "File, MB", "`read_table`, s", "GB", "`fit --size 50 --trials 16`, s", "GB"
        )
        for rows in arguments.rows:
            write(path := folder / f"{rows}.csv", rows)
            read = ["-c", f"import jaxesn; jaxesn.io.read_table({path.name!r})"]
            fit = f"-m jaxesn fit {path.name} --out long.npz --size 50 --trials 16".split()
            report.row(
                f"{rows:,}",
                path.stat().st_size / 1e6,
                *measure(read, folder),
                *measure(fit, folder),
            )


if __name__ == "__main__":
    main()
