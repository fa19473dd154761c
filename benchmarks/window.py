"""An expanding window: what 500 rounds of fit, synchronize, forecast and nmse compile, and hold."""

import time

import jax
import numpy as np
import psutil

import jaxesn as jx

from .common import Report, lorenz, machine, parser

LENGTHS = range(500, 10_500, 20)


def main():
    report, series = Report(parser(__doc__).parse_args().out), lorenz(11_000)
    esn, process, compiled = jx.ESN.random(100, 3, key=jax.random.key(0)), psutil.Process(), []

    def listener(event, _seconds, **_details):
        if event.endswith("backend_compile_duration"):
            compiled.append(event)

    jax.monitoring.register_event_duration_secs_listener(listener)
    report.say(machine())
    report.table("Rounds", "Samples", "Programs compiled", "Memory, GB", "Memory maps", "Seconds")
    began = time.perf_counter()
    for count, length in enumerate(LENGTHS, 1):
        steps = 50 + length // 50
        model, _ = jx.fit(esn, series[:length], noise=1e-3)
        values, _ = jx.forecast(model, jx.synchronize(model, series[:length]), steps)
        assert np.isfinite(jx.nmse(values, series[length : length + steps]))
        if count % 100 == 0:
            held = process.memory_info().rss / 1e9, len(process.memory_maps(grouped=False))
            report.row(count, length, len(compiled), *held, time.perf_counter() - began)


if __name__ == "__main__":
    main()
