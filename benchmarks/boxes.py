"""Box counting beside a compiled scalar loop, and the whole (α, β) surface of Mayer and Obst."""

# ruff: noqa: B023

import resource

import jax
import numpy as np

import jaxesn as jx

from .common import Report, machine, once, parser, side_by_side

SCALES = np.array(jx.fractal.PAPER_SCALES)


def scalar_loop(recurrent, inputs, points):
    """One orbit that marks each grid in turn; the counts, and so the slope, come out the same."""
    marks = np.zeros((len(SCALES), 1001, 1001), np.uint8)
    x = y = 0.0
    bits = 0
    for step in range(-1024, points):
        bits = np.random.randint(0, 2**32) if step % 32 == 0 else bits >> 1
        u = 2.0 * (bits & 1) - 1
        x, y = (
            np.tanh(recurrent[0, 0] * x + recurrent[0, 1] * y + inputs[0] * u),
            np.tanh(recurrent[1, 0] * x + recurrent[1, 1] * y + inputs[1] * u),
        )
        for k in range(len(SCALES) * (step >= 0)):
            marks[k, int((x + 1) / 2 * SCALES[k]), int((y + 1) / 2 * SCALES[k])] = 1
    return [np.count_nonzero(grid) for grid in marks]


def compare(report, points):
    esn = jx.fractal.paper_network()
    first = once(lambda: jx.fractal.box_dimension(esn, points=points))[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    report.say(f"First call {first:.2g} s; peak memory of the process {peak:.2g} GB.")
    import numba

    compiled = numba.njit(scalar_loop)
    report.table(f"β, {points:.0e} points", "Dimension", "jaxesn, s", "numba, s", "Ratio")
    for beta in (0.2, 0.45, 0.8):
        esn, results = jx.fractal.paper_network(1, beta), {}
        recurrent, inputs, _ = map(np.array, esn.matrices())
        calls = {
            "ours": lambda: results.update(ours=jx.fractal.box_dimension(esn, points=points)),
            "loop": lambda: results.update(loop=compiled(recurrent, inputs[:, 0], points)),
        }
        times = side_by_side(calls, 1)
        np.testing.assert_allclose(results["ours"].counts, results["loop"], rtol=0.01)
        ratio = times["loop"] / times["ours"]
        report.row(beta, results["ours"].dimension, times["ours"], times["loop"], ratio)


def main():
    options = parser(__doc__)
    options.add_argument("--points", type=int, default=10**8)
    options.add_argument("--surface", metavar="PICTURE", help="run all 494 settings and draw them")
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    if not arguments.surface:
        return compare(report, arguments.points)
    esn, key = jx.fractal.paper_network(), jax.random.key(0)
    seconds, found = once(lambda: jx.fractal.surface(esn, points=arguments.points, key=key))
    report.table("Settings", "Minutes", "Lowest dimension", "Highest", "Flagged")
    ends = float(found.dimension.min()), float(found.dimension.max())
    report.row(found.dimension.size, seconds / 60, *ends, found.flagged.sum())
    jx.plot.surface(found).figure.savefig(arguments.surface, dpi=100)


if __name__ == "__main__":
    main()
