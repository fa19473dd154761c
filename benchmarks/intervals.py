"""The share of unseen values inside an ensemble's 90% intervals."""

import jax
import numpy as np

import jaxesn as jx

from . import laser
from .common import Report, lorenz, machine, parser


def tasks(seed):
    clean = lorenz(50_000, seed)
    noisy = clean + 0.01 * clean.std(axis=0) * np.random.default_rng(seed).normal(size=clean.shape)
    for name, series in (("Lorenz, 1% noise", noisy), ("The same from x", noisy[:, :1])):
        starts = range(10_200, 49_000, 100)
        recent = np.stack([series[k - 200 : k] for k in starts])
        yield name, series[:10_000], recent, np.stack([series[k : k + 1000] for k in starts])
    yield "Laser", laser.SERIES[: laser.TRAINING], *laser.windows(400)


def main():
    options = parser(__doc__)
    options.add_argument("--keys", type=int, default=3)
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    report.table("Data", "Key", "Steps", "Covered", "In the first tenth", "In the last tenth")
    for seed in range(arguments.keys):
        for name, training, recent, truth in tasks(seed):
            found = jx.autofit(
                training, key=(key := jax.random.key(seed)), trials=48, progress=False
            )
            whole, _ = jx.ensemble(found.model, training, key=key)
            band, _ = whole.forecast(whole.synchronize(recent), steps := truth.shape[1])
            inside = np.asarray((band.lower <= truth) & (truth <= band.upper))
            parts = inside, inside[:, : steps // 10], inside[:, -steps // 10 :]
            report.row(name, seed, steps, *(f"{part.mean():.1%}" for part in parts))


if __name__ == "__main__":
    main()
