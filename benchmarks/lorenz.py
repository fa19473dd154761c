"""autofit on the Lorenz system, key by key: valid time, exponents, equilibria and homology."""

import jax
import numpy as np

import jaxesn as jx

from .common import Report, machine, on_cpu, once, parser
from .flows import Task

PARAMETERS = {
    "10,28,8/3": {},
    "10,35,8/3": {"rho": 35.0},
    "16,45.92,4": {"sigma": 16.0, "rho": 45.92, "beta": 4.0},
}


def numbers(values, trusted=None):
    marks = [""] * len(values) if trusted is None else np.where(trusted, "", "?")
    return ", ".join(f"{value:.3f}{mark}" for value, mark in zip(values, marks, strict=True))


def trial(system, exponent, channels, noise, seed, **options):
    task = Task.of(system, exponent, channels, noise, seed)
    series, key = task.training, jax.random.key(seed)
    seconds, found = once(lambda: jx.autofit(series, dt=0.01, key=key, progress=False, **options))
    spectrum = jx.lyapunov(found.model, found.state, 3, 200_000, series=series)
    near = [point for point in jx.equilibria(found.model, series) if not point.far]
    with on_cpu():
        true = jx.equilibria(system, jx.orbit(system, system.start, 10_000, discard=1000)[0])
    matches = jx.embedding.match_equilibria(near, true, jx.systems.coordinates(*channels))
    close = [match for match in matches if match.distance < 0.02 * series.std()]
    wings = [m.rate_distances[0] / abs(m.true.rates[0]) for m in close if m.true.rates[0].imag]
    shapes = jx.verification.shapes(found.model, series, found.state)
    return (
        task.test(found.model),
        numbers(spectrum.exponents, spectrum.trusted),
        f"{len(close)} of {len(true)}",
        f"{max(wings, default=np.nan):.3%}",
        shapes.diagrams["autonomous"].betti[1],
        seconds,
    )


def main():
    options = parser(__doc__)
    options.add_argument("--seen", default="xyz", help="coordinates observed")
    options.add_argument("--aim", default="forecast", choices=["forecast", "exponents"])
    options.add_argument("--parameters", default="10,28,8/3", choices=PARAMETERS, help="σ,ρ,β")
    options.add_argument("--noise", type=float, default=0.0)
    options.add_argument("--keys", type=int, default=10)
    options.add_argument("--first", type=int, default=0, help="the first key")
    options.add_argument("--size", type=int)
    arguments = options.parse_args()
    system, report = (
        jx.systems.lorenz(0.01, **PARAMETERS[arguments.parameters]),
        Report(arguments.out),
    )
    channels = ["xyz".index(name) for name in arguments.seen]
    report.say(machine())
    with on_cpu():
        true = jx.lyapunov(system, system.start, steps=500_000).exponents
    report.say(f"From the equations: {numbers(true)}")
    report.table(
        "Key",
        "Valid time",
        "Exponents (? untrusted)",
        "Equilibria",
        "Wing pair's error",
        "b₁",
        "Search, s",
    )
    for seed in range(arguments.first, arguments.first + arguments.keys):
        how = {"aim": arguments.aim, "size": arguments.size}
        report.row(
            seed, *trial(system, np.asarray(true).item(0), channels, arguments.noise, seed, **how)
        )


if __name__ == "__main__":
    main()
