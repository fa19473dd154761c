import contextlib
import gc
import os
import re
from pathlib import Path
from typing import NamedTuple

import hypothesis
import jax
import numpy as np
import pytest
import threadpoolctl
from jaxtyping import install_import_hook

install_import_hook("jaxesn", "shape_checks.checked")

import jaxesn as jx  # noqa: E402

jax.config.update("jax_enable_x64", True)
# Most of the suite's time goes into compiling. These cut it, and small programs run no slower.
QUICK = (
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
    "--xla_disable_hlo_passes=tree_reduction_rewriter "
    "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling,"
    "-force-vector-interleave=1,-enable-epilogue-vectorization=false"
)
os.environ.setdefault("XLA_FLAGS", QUICK)
jax.config.update("jax_traceback_in_locations_limit", 0)
if "PYTEST_XDIST_WORKER" in os.environ:  # beside other workers, spare BLAS threads only spin
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    threadpoolctl.threadpool_limits(1, user_api="blas")
hypothesis.settings.register_profile(
    "quick", derandomize=True, max_examples=30, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests in tests/long.txt")


def pytest_collection_modifyitems(config, items):
    lines = Path(__file__).with_name("long.txt").read_text("utf-8").splitlines()
    listed = re.compile("|".join(line for line in lines if line and not line.startswith("#")))
    for item in items:
        if listed.match(item.name) and not config.getoption("--long"):
            item.add_marker(pytest.mark.skip(reason="runs with --long"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")


def pytest_runtest_teardown():
    """Each compiled program holds memory maps, and Linux ends a process at 65,530 of them."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(scope="session", autouse=True)
def shared_programs(tmp_path_factory, worker_id):
    """What one worker has compiled, the others read."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "compiled"
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def lorenz_orbit(rho, dt, substeps, steps):
    """By Runge–Kutta in plain Python, so that no compiler's rounding leads it another way."""
    h, point, points = dt / substeps, [1.0, 1.0, 20.0], []

    def rate(x, y, z):
        return 10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z

    def moved(point, slope, time):
        return [p + time * s for p, s in zip(point, slope, strict=True)]

    for _ in range(1000 + steps):
        for _ in range(substeps):
            slopes = [rate(*point)]
            for time in (h / 2, h / 2, h):
                slopes.append(rate(*moved(point, slopes[-1], time)))
            point = moved(
                point, [a + 2 * b + 2 * c + d for a, b, c, d in zip(*slopes, strict=True)], h / 6
            )
        points.append(point)
    return np.array(points[1000:])


@pytest.fixture(scope="session")
def lorenz():
    """16,000 samples of the Lorenz system at dt 0.01."""
    points = lorenz_orbit(28, 0.01, 10, 16_000)
    points.flags.writeable = False
    return points


@pytest.fixture(scope="session")
def esn():
    return jx.ESN.random(
        40, 3, key=jax.random.key(0), spectral_radius=0.5, input_scale=0.3, leak=0.8
    )


@pytest.fixture(params=["kernels", "pure"])
def backend(request):
    """Runs a test with the CPU's own kernels, and again in pure JAX."""
    with jx.pure_jax(request.param == "pure"):
        yield


@pytest.fixture
def compilations():
    """A context manager that lists what XLA compiles inside it."""

    @contextlib.contextmanager
    def watch():
        seen = []

        def listener(event, _seconds, **details):
            if event.endswith("backend_compile_duration"):
                seen.append(details.get("fun_name"))

        jax.monitoring.register_event_duration_secs_listener(listener)
        try:
            yield seen
        finally:
            jax.monitoring.unregister_event_duration_listener(listener)

    return watch


@pytest.fixture(scope="session")
def precise(lorenz):
    """A model and state that have learned the Lorenz system from its whole state."""
    esn = jx.ESN.random(200, 3, key=jax.random.key(0), spectral_radius=0.02, bias_scale=1.4)
    return jx.fit(esn, lorenz[:10_000], ridge=1e-24, dt=0.01)


@pytest.fixture(scope="session")
def from_x(lorenz):
    """The same from x alone, with a long memory that hides the third exponent."""
    settings = {"spectral_radius": 0.3, "input_scale": 0.4, "bias_scale": 1.2, "leak": 0.25}
    esn = jx.ESN.random(200, key=jax.random.key(0), **settings)
    return jx.fit(esn, lorenz[:10_000, 0], ridge=1e-22, noise=1e-7, dt=0.01)


class Case(NamedTuple):
    system: jx.Map
    x: np.ndarray
    model: jx.Forecaster
    state: jax.Array


@pytest.fixture(scope="session")
def clear_case():
    """The Lorenz system from x, with every verdict on it far from its threshold.

    At ρ = 26 the wings have wide holes, and 500 time units pin the zero exponent down.
    """
    dt = 0.025
    x = lorenz_orbit(26, dt, 10, 20_000)[:, 0]
    settings = {"spectral_radius": 0.3, "input_scale": 0.4, "bias_scale": 1.2, "leak": 0.5}
    esn = jx.ESN.random(200, key=jax.random.key(0), **settings)
    fitted = jx.fit(esn, x, ridge=1e-16, noise=1e-4, dt=dt)
    return Case(jx.systems.lorenz(dt, rho=26.0), x, *fitted)
