"""The time and memory of autofit at its defaults, each in a new process. For Linux."""

import tempfile
from pathlib import Path

import numpy as np

import jaxesn as jx

from . import flows
from .commands import measure
from .common import Report, machine, parser

CODE = """
import jax, jaxesn, numpy
jax.config.update("jax_enable_x64", True)
jaxesn.autofit(numpy.load("series.npy"))
"""
# The flow, channels, noise and samples. The last five are among the slowest that are known.
CASES = [
    *(("lorenz", 1, 0.01, samples) for samples in (10_000, 40_000, 160_000, 640_000)),
    ("lorenz", 3, 0.01, 10_000),
    ("lorenz", 1, 0.0, 10_000),
    ("thomas", 3, 0.0, 10_000),
    ("lorenz-84", 3, 0.01, 10_000),
    ("chua", 1, 0.01, 10_000),
    ("thomas", 1, 0.01, 10_000),
]


def main():
    report = Report(parser(__doc__).parse_args().out)
    report.say(machine())
    report.table("Flow", "Channels", "Noise", "Samples", "Seconds", "Peak, GB")
    for name, channels, noise, samples in CASES:
        system = flows.system(name)
        series = np.array(jx.orbit(system, system.start, samples, discard=3000)[0][:, :channels])
        series += noise * series.std(axis=0) * np.random.default_rng(0).normal(size=series.shape)
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder) / "series.npy", series)
            cost = measure(["-c", CODE], folder)
        report.row(name, channels, f"{noise:.0%}", f"{samples:,}", *cost)


if __name__ == "__main__":
    main()
