"""Tipping points and bifurcations beyond the data, with every option at its default."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

import jaxesn as jx

from .common import Report, free_programs, kept, machine, parser

COLLAPSE, HOPF, DOUBLINGS, WINDOW = 0.99976, 24.7368, (3.0, 3.44949), (3.8284, 3.8415)


def food_chain(point, capacity):
    resource, consumer, predator = point
    a, b = resource / (resource + 0.16129), consumer / (consumer + 0.5)
    return jnp.stack(
        [
            resource * (1 - resource / capacity) - 0.4 * 2.009 * consumer * a,
            0.4 * consumer * (2.009 * a - 1) - 0.08 * 2.876 * predator * b,
            0.08 * predator * (2.876 * b - 1),
        ]
    )


def logistic(x, rate):
    return rate * x * (1 - x)


def scanned(make, trained, values, seed, samples=4000, noise=0.0):
    systems = [make(jnp.asarray(value)) for value in trained]
    series = np.array(
        [jx.orbit(x, x.start * (1 + 1e-3 * seed), samples, discard=1000)[0] for x in systems]
    )
    series += (
        noise * series.std(axis=(0, 1)) * np.random.default_rng(seed).normal(size=series.shape)
    )
    options = {"dt": float(systems[0].dt), "key": jax.random.key(seed), "progress": False}
    found = jx.autofit(list(series), parameters=trained, **options)
    free_programs()
    return jx.bifurcations(found.model, values)


def collapse(seed, noise):
    def make(value):
        field = Partial(food_chain, capacity=value)
        return jx.systems.Flow(field, 1.0, substeps=2, start=[0.6, 0.35, 0.9])

    found = scanned(make, (0.97, 0.98, 0.99), np.linspace(0.97, 1.02, 11), seed, noise=noise)
    return next(([x.value, *x.interval] for x in found.tipping), [np.inf] * 3)


def hopf(seed):
    def make(value):
        return jx.systems.lorenz(0.02, rho=value)

    found = scanned(make, (28.0, 31.0, 34.0), np.linspace(20, 34, 8), seed)
    return [event.value for event in found.events if event.kind == "hopf"]


def cascade(seed):
    def make(value):
        return jx.systems.Iterated(Partial(logistic, rate=value), start=[0.3])

    values = np.r_[
        np.arange(2.8, 3.4, 0.1), np.arange(3.4, 3.5, 0.002), np.arange(3.8, 3.87, 0.002)
    ]
    found = scanned(make, (3.6, 3.7, 3.8, 3.9), values, seed, samples=1000)
    flips = [event.value for event in found.events if event.kind == "flip"]
    return flips[:1], *(found.values[found.periods == k].tolist() for k in (2, 3))


def main():
    options = parser(__doc__)
    options.add_argument("--results", type=Path, default=Path("benchmark-results/cases"))
    options.add_argument("--keys", type=int, nargs=2, default=[10, 3], help="food chain, others")
    arguments = options.parse_args()
    report, (many, few) = Report(arguments.out), map(range, arguments.keys)

    def case(function, *own):
        path = arguments.results / f"tipping {function.__name__} {own}.json"
        return kept(path, lambda: function(*own))

    report.say(machine())
    report.table(
        f"Food chain: collapse at {COLLAPSE}", "Error in thousandths, by key",
        "Inside the interval", "Its half-width: median",
    )  # fmt: skip
    for noise in (0.0, 0.01):
        values, lower, upper = np.transpose([case(collapse, seed, noise) for seed in many])
        errors = ", ".join(f"{x:.2f}" for x in 1e3 * (values - COLLAPSE))
        inside = f"{np.sum((lower <= COLLAPSE) & (upper >= COLLAPSE))} of {len(many)}"
        report.row(f"{noise:.0%} noise", errors, inside, f"{500 * np.nanmedian(upper - lower):.2f}")
    report.table("Bifurcation", "True", "Found, by key")

    def row(name, true, found):
        texts = (" and ".join(f"{x:.4f}" for x in own) or "none" for own in found)
        report.row(name, str(true), "; ".join(texts))

    row("Lorenz: Hopf points of the wings", HOPF, [case(hopf, seed) for seed in few])
    flips, twos, threes = zip(*(case(cascade, seed) for seed in few), strict=True)
    row("Logistic map: first doubling", DOUBLINGS[0], flips)
    row("Its last value of period 2", DOUBLINGS[1], [own[-1:] for own in twos])
    row(
        "Its first and last of period 3",
        "{} and {}".format(*WINDOW),
        [x[:1] + x[-1:] for x in threes],
    )


if __name__ == "__main__":
    main()
