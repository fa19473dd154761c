"""Valid time of autofit on chaotic flows: 10,000 training samples, 32 unseen starts."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxesn as jx

from .common import Report, machine, once, parser


def halvorsen(point):
    second, third = jnp.roll(point, -1), jnp.roll(point, -2)
    return -1.4 * point - 4 * second - 4 * third - second**2


def chen(point):
    x, y, z = point
    return jnp.stack([35 * (y - x), -7 * x - x * z + 28 * y, x * y - 3 * z])


FLOWS = {
    "lorenz": jx.systems.lorenz(0.01),
    "rossler": jx.systems.rossler(0.1),
    "halvorsen": jx.systems.Flow(halvorsen, 0.02, substeps=4, start=(-5, 0, 0)),
    "chen": jx.systems.Flow(chen, 0.005, substeps=3, start=(-10, 0, 37)),
}
TRAINING, SEEN, AHEAD, STARTS = 10_000, 500, 6_000, 32


def exponents(flow, known={}):  # noqa: B006
    if id(flow) not in known:
        known[id(flow)] = jx.lyapunov(flow, flow.start, steps=500_000).exponents
    return known[id(flow)]


def trial(flow, channels, noise, seed, **options):
    """What autofit found, its median valid time against the clean truth, its seconds, and its data."""
    length = TRAINING + STARTS * SEEN + AHEAD
    clean = np.asarray(jx.orbit(flow, flow.start + 0.01 * seed, length, discard=3000)[0])[
        :, channels
    ]
    seen = clean + noise * clean.std(axis=0) * np.random.default_rng(seed).normal(size=clean.shape)
    dt, key = float(flow.dt), jax.random.key(seed)
    seconds, found = once(
        lambda: jx.autofit(seen[:TRAINING], dt=dt, key=key, progress=False, **options)
    )
    starts = TRAINING + SEEN * np.arange(1, STARTS + 1)
    states = jx.synchronize(found.model, [seen[k - SEEN : k] for k in starts])
    values = jx.forecast(found.model, states, AHEAD)[0]
    truth = np.stack([clean[k : k + AHEAD] for k in starts])
    times = jx.valid_time(values, truth, scale=found.model.spread, dt=dt)
    return found, float(np.median(times)) * float(exponents(flow)[0]), seconds, seen[:TRAINING]


def main():
    options = parser(__doc__)
    options.add_argument("--flows", nargs="*", choices=FLOWS, default=["lorenz"])
    options.add_argument("--noise", type=float, nargs="*", default=[0.0])
    options.add_argument("--keys", type=int, default=5)
    options.add_argument("--size", type=int, default=300)
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    report.table("Flow", "Seen", "Noise", "Valid time, median", "Each key", "Longest search, s")
    for name in arguments.flows:
        for channels, seen in (([0, 1, 2], "full state"), ([0], "x alone")):
            for noise in arguments.noise:
                runs = [
                    trial(FLOWS[name], channels, noise, k, size=arguments.size)
                    for k in range(arguments.keys)
                ]
                _, times, seconds, _ = zip(*runs, strict=True)
                each = ", ".join(f"{time:.1f}" for time in times)
                report.row(name, seen, f"{noise:.0%}", float(np.median(times)), each, max(seconds))


if __name__ == "__main__":
    main()
