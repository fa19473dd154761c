"""A long Kuramoto–Sivashinsky ring, forecast by local reservoirs that share a readout."""

import dataclasses

import jax

import jaxesn as jx
from jaxesn.models.loops import closed_loop

from .common import Report, machine, parser, side_by_side
from .spatial import DT, HEADER, TRAINING, exponent_of, field, test

MARGIN = 3  # the tuned noise is at the edge of stability, which a longer ring crosses sooner
SPAN, HALO, UNITS, SAMPLES = 16, 8, 400, 6000


def main():
    options = parser(__doc__)
    options.add_argument("--trials", type=int, default=48)
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    esn = jx.ESN.random(UNITS, SPAN + 2 * HALO, key=jax.random.key(0))
    reservoir = jx.Local(jx.Augmented(esn, squares=True), 128 // SPAN, HALO, shared=True)
    series = field(50, 128, 1, SAMPLES)[1]
    found = jx.autofit(series, reservoir=reservoir, dt=DT, trials=arguments.trials, progress=False)

    def fitted(series):
        longer = dataclasses.replace(found.model.reservoir, groups=series.shape[1] // SPAN)
        return jx.refit(found.model.limited(None), series, longer, noise=MARGIN * found.best.noise)

    system, series = field(200, 512, 0)
    exponent = exponent_of(system, series)
    report.table("L", "Exponent", *HEADER)
    report.row(
        200, exponent, *test(*fitted(series[TRAINING - SAMPLES // 4 : TRAINING]), series, exponent)
    )

    report.table("L", "Fit of 1,500 samples, s", "Forecast, µs a step")
    for length in (100, 200, 400):
        series = field(length, 256 * length // 100, 0, 1500)[1]
        model, state = fitted(series)
        calls = {"fit": lambda: fitted(series), "run": lambda: closed_loop(model, state, 1000)}  # noqa: B023
        times = side_by_side(calls, 1)
        report.row(length, times["fit"], times["run"] * 1000)


if __name__ == "__main__":
    main()
