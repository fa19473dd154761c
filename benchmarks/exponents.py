"""Time `lyapunov` beside lyapax and a NumPy loop on the same maps, and `verify` on a model."""

import importlib.util

import jax
import numpy as np
from scipy import sparse

import jaxesn as jx

from .common import Report, lorenz, machine, once, parser, side_by_side

STEPS, DISCARD, K = 20_000, 2_000, 3


def numpy_loop(model, state):
    """The QR method with the closed loop's Jacobian written out by hand."""
    recurrent, inputs, bias = map(np.asarray, model.reservoir.matrices())
    recurrent, leak = sparse.csr_array(recurrent), float(model.reservoir.leak)
    readout, intercept = np.asarray(model.readout.weights), np.asarray(model.readout.intercept)
    r, q, total = np.asarray(state), np.eye(len(state), K), np.zeros(K)
    for step in range(-DISCARD, STEPS):
        new = np.tanh(recurrent @ r + inputs @ (readout @ r + intercept) + bias)
        pushed = (1 - new**2)[:, None] * (recurrent @ q + inputs @ (readout @ q))
        q, triangle = np.linalg.qr((1 - leak) * q + leak * pushed)
        r = (1 - leak) * r + leak * new
        total += (step >= 0) * np.log(np.abs(triangle.diagonal()))
    return total / (STEPS * float(model.dt))


def runners(system, x0):
    found = {"jaxesn": lambda: jx.lyapunov(system, x0, K, STEPS, discard=DISCARD).exponents}
    if importlib.util.find_spec("lyapax"):
        from lyapax import lyapunov_spectrum

        dt = float(system.dt)
        # Under jit, or each call would compile again.
        spectrum = jax.jit(
            lambda x: (
                lyapunov_spectrum(
                    lambda y: system.step(y), x, dt, STEPS, K, t_transient=DISCARD * dt
                ).exponents
            )
        )
        found["lyapax"] = lambda: spectrum(x0)
    if isinstance(system, jx.Forecaster):
        found["NumPy"] = lambda: numpy_loop(system, x0)
    return found


def main():
    report, series = Report(parser(__doc__).parse_args().out), lorenz(10_000)
    report.say(machine())
    report.table("Map, 3 exponents, µs a step", "jaxesn", "lyapax", "NumPy loop")
    maps = {"Lorenz equations": (jx.systems.lorenz(), jax.numpy.asarray(series[-1]))}
    for size in (100, 300, 1000):
        esn = jx.ESN.random(size, 3, key=jax.random.key(0), spectral_radius=0.02, bias_scale=1.4)
        maps[f"model of {size} units"] = jx.fit(esn, series, ridge=1e-22, dt=0.01)
    for name, (system, x0) in maps.items():
        calls = runners(system, x0)
        for call in calls.values():
            np.testing.assert_allclose(call(), [0.9056, 0, -14.5723], atol=0.1)
        times = {k: v / (STEPS + DISCARD) * 1e6 for k, v in side_by_side(calls, 3).items()}
        report.row(name, *(times.get(k, "") for k in ("jaxesn", "lyapax", "NumPy")))

    jax.clear_caches()
    model, _ = maps["model of 300 units"]
    report.table("verify, 300 units, 10,000 samples", "First call, s", "Warm, s")
    for name, system in (("against the data", None), ("against the system", jx.systems.lorenz())):
        jax.clear_caches()
        times = [once(lambda: jx.verify(model, series, system=system))[0] for _ in range(2)]  # noqa: B023
        report.row(name, *times)


if __name__ == "__main__":
    main()
