"""autofit at its defaults against a ReservoirPy that is tuned for as long, on 16 flows."""

import itertools

import numpy as np

from . import cases, flows
from .cases import CHANNELS, Case
from .common import Report, machine, parser


def main():
    options = parser(__doc__)
    cases.add_option(options)
    options.add_argument("--noise", type=float, default=0.01)
    arguments = options.parse_args()
    results, report = arguments.results, Report(arguments.out)
    every = [Case(*case, arguments.noise) for case in itertools.product(flows.FLOWS, CHANNELS)]
    times = {case: (results.ours(case)["valid"], results.peer(case)["valid"]) for case in every}
    ratios = np.array([ours / max(peer, 1e-9) for ours, peer in times.values()])
    seconds = [results.peer(case)["seconds"] for case in every]

    report.say(machine("reservoirpy", "optuna"))
    report.say(
        f"With {arguments.noise:.0%} noise we win {np.sum(ratios > 1)} of {len(every)} cases, at a "
        f"median ratio of {np.median(ratios):.2f}. The peer had {min(seconds):.0f} to "
        f"{max(seconds):.0f} s."
    )
    report.table("Valid time, ours / peer's", "Full state", "x alone")
    for name in flows.FLOWS:
        own = [times[case] for case in every if case.flow == name]
        report.row(name, *("{:.1f} / {:.1f}".format(*pair) for pair in own))


if __name__ == "__main__":
    main()
