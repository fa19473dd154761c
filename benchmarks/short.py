"""Short records of the `dysts` flows, beside context parroting (Zhang and Gilpin).

One channel at 30 samples a period, standardised: 512 samples in, and 300 out. A forecast is valid
until the running mean of 200 |forecast − truth| / (|forecast| + |truth|) passes 30.
"""

import warnings
from pathlib import Path

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import jaxesn as jx

from .common import Report, kept, machine, parser

SEEN, AHEAD, PER_PERIOD, MOTIF, THRESHOLD = 512, 300, 30, 30, 30


def record(name):
    """The first coordinate from the flow's own start, which lies on its attractor."""
    from dysts import flows

    with warnings.catch_warnings(action="ignore"):
        options = {"pts_per_period": PER_PERIOD, "method": "LSODA", "rtol": 1e-10, "atol": 1e-10}
        x = getattr(flows, name)().make_trajectory(SEEN + AHEAD, **options)[:, 0]
    return (x - x[:SEEN].mean()) / x[:SEEN].std()


def parroted(context):
    """What followed the earlier stretch that is most like the last, repeated as often as needed."""
    distances = np.sum((sliding_window_view(context[:-MOTIF], MOTIF) - context[-MOTIF:]) ** 2, 1)
    return np.resize(context[distances.argmin() + MOTIF :], AHEAD)


def valid_periods(values, truth):
    errors = 200 * np.abs(values - truth) / (np.abs(values) + np.abs(truth))
    lost = np.cumsum(errors) / np.arange(1, AHEAD + 1) > THRESHOLD
    return float(lost.argmax() if lost.any() else AHEAD) / PER_PERIOD


def measure(name):
    context, truth = np.split(record(name), [SEEN])
    own = np.asarray(jx.autofit(context, progress=False).forecast(AHEAD))[:, 0]
    jax.clear_caches()
    return [valid_periods(values, truth) for values in (own, parroted(context))]


def flow_names():
    """Every second one of the flows without a delay, in alphabetical order."""
    from dysts.systems import get_attractor_list

    return sorted(get_attractor_list("continuous_no_delay"))[::2]


def main():
    options = parser(__doc__)
    options.add_argument("--results", type=Path, default=Path("benchmark-results/cases"))
    arguments = options.parse_args()
    times = np.array(
        [kept(arguments.results / f"short-{x}.json", lambda x=x: measure(x)) for x in flow_names()]
    )
    report = Report(arguments.out)
    report.say(machine("dysts"))
    report.table(f"Valid periods on {len(times)} flows", "Mean", "Median", "Flows won", "All 10")
    for label, own, other in (("jaxesn", *times.T), ("Context parroting", *times.T[::-1])):
        whole = np.sum(own == AHEAD / PER_PERIOD)
        report.row(label, own.mean(), float(np.median(own)), np.sum(own > other), whole)
    report.say()
    report.say(f"The ratio of the means is {np.divide(*times.mean(axis=0)):.2f}.")


if __name__ == "__main__":
    main()
