"""autofit on the Lorenz system, with other data for each key: valid time, and what is learned."""

import jax
import numpy as np

import jaxesn as jx

from .common import Report, machine, once, parser
from .flows import Task

PARAMETERS = {
    "10,28,8/3": {},
    "10,35,8/3": {"rho": 35.0},
    "16,45.92,4": {"sigma": 16.0, "rho": 45.92, "beta": 4.0},
}
HEADER = (
    "Valid time: median (range)", "First exponent", "Third exponent (? untrusted)",
    "Keys with all equilibria", "Worst error of the wings' pair", "Keys with b₁ = 2", "Search, s",
)  # fmt: skip


def trial(system, exponent, channels, noise, seed, **options):
    task = Task.of(system, exponent, channels, noise, seed)
    series, key = task.training, jax.random.key(seed)
    seconds, found = once(lambda: jx.autofit(series, dt=0.01, key=key, progress=False, **options))
    spectrum = jx.lyapunov(found.model, found.state, 3, 100_000, series=series)
    near = [point for point in jx.equilibria(found.model, series) if not point.far]
    true = jx.equilibria(system, jx.orbit(system, system.start, 10_000, discard=1000)[0])
    matches = jx.embedding.match_equilibria(near, true, jx.systems.coordinates(*channels))
    close = [match for match in matches if match.distance < 0.02 * series.std()]
    wings = [m.rate_distances[0] / abs(m.true.rates[0]) for m in close if m.true.rates[0].imag]
    shapes = jx.verification.shapes(found.model, series, found.state)
    row = (
        task.test(found.model),
        float(spectrum.exponents[0]),
        f"{spectrum.exponents[2]:.2f}{'' if spectrum.trusted[2] else '?'}",
        len(close) == len(true),
        max(wings, default=np.inf),
        shapes.diagrams["autonomous"].betti[1] == 2,
        seconds,
    )
    print(seed, *row, flush=True)
    return row


def summary(rows):
    valid, first, third, complete, wings, holes, seconds = zip(*rows, strict=True)
    return (
        f"{np.median(valid):.1f} ({min(valid):.1f} to {max(valid):.1f})",
        f"{min(first):.3f} to {max(first):.3f}",
        ", ".join(third),
        f"{sum(complete)} of {len(rows)}",
        f"{max(wings):.3%}",
        f"{sum(holes)} of {len(rows)}",
        float(np.median(seconds)),
    )


def main():
    options = parser(__doc__)
    options.add_argument("--seen", nargs="*", default=["xyz", "x"], help="coordinates observed")
    options.add_argument("--aim", default="forecast", choices=["forecast", "exponents"])
    options.add_argument("--parameters", default="10,28,8/3", choices=[*PARAMETERS, "all"])
    options.add_argument("--noise", type=float, default=0.0)
    options.add_argument("--keys", type=int, default=5)
    options.add_argument("--size", type=int)
    arguments = options.parse_args()
    report, how = Report(arguments.out), {"aim": arguments.aim, "size": arguments.size}
    report.say(machine())
    report.table("σ, ρ, β", "True exponents", "Seen", *HEADER)
    for name in PARAMETERS if arguments.parameters == "all" else [arguments.parameters]:
        system = jx.systems.lorenz(0.01, **PARAMETERS[name])
        true = jx.lyapunov(system, system.start, steps=400_000).exponents.tolist()
        for seen in arguments.seen:
            case = system, true[0], list(map("xyz".index, seen)), arguments.noise
            rows = [trial(*case, seed, **how) for seed in range(arguments.keys)]
            report.row(name, f"{true[0]:.3f}, 0, {true[2]:.2f}", seen, *summary(rows))


if __name__ == "__main__":
    main()
