"""`ESNRegressor` at its defaults as an observer: z from x, on flows sampled coarsely and finely."""

import dataclasses

import numpy as np

import jaxesn as jx
from jaxesn.sklearn import ESNRegressor

from . import flows
from .common import Report, machine, parser

FLOWS = ("lorenz", "rossler", "chen", "halvorsen", "rucklidge", "chua")
RATES = (20, 60, 200)  # samples a period
TRAINING, TESTED = 100, 30  # periods
FINEST = 600  # samples a period, of which every rate takes a share


def error(points, rate):
    x, _, z = np.split(points[:: FINEST // rate], 3, axis=1)
    end = TRAINING * rate
    regressor = ESNRegressor().fit(x[:end], z[:end, 0])
    return 1 - regressor.score(x[end:], z[end:, 0])


def main():
    report = Report(parser(__doc__).parse_args().out)
    report.say(machine())
    report.table("NMSE at so many samples a period", *map(str, RATES))
    for name in FLOWS:
        system = flows.system(name)
        system = dataclasses.replace(system, dt=system.dt * 100 / FINEST)
        steps = (TRAINING + TESTED) * FINEST
        points = np.asarray(jx.orbit(system, system.start, steps, discard=30 * FINEST)[0])
        report.row(name, *(f"{error(points, rate):.1e}" for rate in RATES))


if __name__ == "__main__":
    main()
