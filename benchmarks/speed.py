"""Time drive, fit and forecast beside each peer that is installed, on the device JAX finds."""

import functools
import os
import subprocess
import sys

import jax
import numpy as np
from scipy import linalg

import jaxesn as jx

from . import peers
from .common import Report, lorenz, machine, parser, side_by_side

SAMPLES, STEPS = 20_000, 10_000
TASKS = ["drive", "fit"]  # forecasts are timed with the fits

FIRST_CALL = """
import time, jax, numpy as np
jax.config.update("jax_enable_x64", True)
{imports}
series = jax.numpy.asarray(np.sin(np.arange(20_000)[:, None] * [0.01, 0.013, 0.027]))
start = time.perf_counter()
{calls}
jax.block_until_ready(values)
print(time.perf_counter() - start)
"""
FIRST_CALLS = {
    "jaxesn": (
        "from jaxesn import ESN, fit, forecast",
        "values = forecast(*fit(ESN.random({n}, 3, key=jax.random.key(0)), series), 2000)",
    ),
    "ORC": (
        "from orc.forecaster import ESNForecaster, train_ESNForecaster",
        "model = ESNForecaster(3, {n}, Wr_density=6 / {n})\n"
        "model, states = train_ESNForecaster(model, series, spinup=200, beta=1e-6)\n"
        "values = model.forecast(2000, states[-1])",
    ),
}


def first_call(name, size):
    imports, calls = FIRST_CALLS[name]
    program = FIRST_CALL.format(imports=imports, calls=calls.format(n=size))
    environment = {**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return float(subprocess.check_output([sys.executable, "-c", program], env=environment))


def check_equal(name, peer, esn, series):
    """A peer's states, and the forecast of its own fit, must be ours."""
    if peer.intercept is None:
        return
    states = np.reshape(peer.drive(), (len(series), -1))
    np.testing.assert_allclose(states, jx.drive(esn, series)[0], atol=1e-12, err_msg=name)
    peer.fit(1e-6)
    fitted = jx.fit(esn, series, ridge=1e-6, washout=peers.WASHOUT, intercept=peer.intercept)
    np.testing.assert_allclose(
        peer.forecast(20), jx.forecast(*fitted, 20)[0], atol=1e-4, err_msg=name
    )


def compare(size, series, available, topology, rounds, tasks):
    esn = jx.ESN.random(size, 3, key=jax.random.key(0), degree=peers.DEGREE, topology=topology)
    runners = {name: kind(esn, series) for name, kind in available.items()}
    for name, peer in runners.items():
        check_equal(name, peer, esn, series)
    runners["jaxesn"] = peers.Ours(esn, series)

    def timed(method, *arguments, only=runners):
        calls = {n: functools.partial(getattr(runners[n], method), *arguments) for n in only}
        return side_by_side(calls, rounds if only is runners else 2)

    if "drive" in tasks:
        yield "drive, s", timed("drive")
    if "fit" in tasks:
        yield "fit, ridge 1e-6, s", timed("fit", 1e-6)
        steps = {name: time / STEPS * 1e6 for name, time in timed("forecast", STEPS).items()}
        yield "forecast, µs a step", steps
        solvers = {"jaxesn", "ReservoirPy"} & set(runners)
        yield "fit, ridge 1e-22, s", timed("fit", 1e-22, only=solvers)


def blas_floor(size, series):
    states = np.random.default_rng(0).uniform(-1, 1, (len(series), size))

    def bare():
        gram = linalg.blas.dsyrk(1.0, states.T)
        factor = linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
        return linalg.cho_solve(factor, states.T @ series, check_finite=False)

    ours = peers.Ours(jx.ESN.random(size, 3, key=jax.random.key(0)), series)
    return side_by_side({"BLAS": bare, "jaxesn": lambda: ours.fit(1e-6)}, 2)


def main():
    options = parser(__doc__)
    options.add_argument("--sizes", type=int, nargs="*", default=[100, 300, 1000, 2000])
    options.add_argument("--peers", nargs="*", choices=peers.PEERS, default=list(peers.PEERS))
    options.add_argument("--topology", default="diagonals", choices=jx.weights.TOPOLOGIES)
    options.add_argument("--tasks", nargs="*", choices=TASKS, default=TASKS)
    options.add_argument("--rounds", type=int, default=5)
    options.add_argument("--floor", type=int, default=5000, help="units against bare BLAS; 0 skips")
    arguments = options.parse_args()
    available, report = peers.installed(arguments.peers), Report(arguments.out)
    series = lorenz(SAMPLES)
    series = (series - series.mean(axis=0)) / series.std(axis=0)

    report.say(machine(*sorted({kind.package for kind in available.values()})))
    report.table("Warm", "Units", "jaxesn", *available, "Fastest peer ÷ jaxesn")
    for size in arguments.sizes:
        how = arguments.topology, arguments.rounds, arguments.tasks
        for task, times in compare(size, series, available, *how):
            ours = times.pop("jaxesn")
            ratio = min(times.values()) / ours if times else ""
            report.row(task, size, ours, *(times.get(name, "") for name in available), ratio)

    if "fit" not in arguments.tasks:
        return
    names = [name for name in FIRST_CALLS if name == "jaxesn" or name in available]
    report.table("Build, first fit and first forecast, s", *names)
    for size in sorted({*arguments.sizes[:1], *arguments.sizes[-1:]}):
        report.row(f"{size} units", *(first_call(name, size) for name in names))

    if arguments.floor and jax.default_backend() == "cpu":
        times = blas_floor(arguments.floor, series)
        report.table("Units", "fit, s", "Bare Gram product and solve, s", "fit ÷ bare")
        report.row(arguments.floor, times["jaxesn"], times["BLAS"], times["jaxesn"] / times["BLAS"])


if __name__ == "__main__":
    main()
