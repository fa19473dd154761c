"""Peak memory of a long fit, and the time to build a large reservoir. For Linux."""

import resource

import jax
import numpy as np

import jaxesn as jx

from .common import Report, lorenz, machine, once, parser


def main():
    options = parser(__doc__)
    options.add_argument("--samples", type=int, default=2_000_000)
    arguments = options.parse_args()
    report, key = Report(arguments.out), jax.random.key(0)
    report.say(machine())
    report.table("Job", "Seconds", "Peak memory of the process so far, GB")

    def measure(job, function):
        seconds = once(function)[0]
        report.row(job, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)

    for topology in ("diagonals", "erdos_renyi"):
        build = lambda: jx.ESN.random(20_000, 3, key=key, topology=topology)  # noqa: B023, E731
        measure(f"build 20,000 units, {topology}", build)
    cloud = lorenz(1_000_000)
    measure("homology of a million Lorenz points", lambda: jx.analysis.homology(cloud).betti)
    del cloud
    series = np.sin(np.arange(arguments.samples)[:, None] * [0.01, 0.0137, 0.0271])
    esn = jx.ESN.random(1000, 3, key=key)
    measure(f"fit 1,000 units on {arguments.samples:,} samples", lambda: jx.fit(esn, series))


if __name__ == "__main__":
    main()
