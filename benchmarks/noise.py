"""autofit through measurement noise, beside the best that the true equations can do.

The limit is the valid time of those equations, started by a Kalman filter on the same samples. Each
case is a file in the results folder, so a stopped run goes on where it was.
"""

import functools
import itertools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy.signal import savgol_filter

import jaxesn as jx
from jaxesn.atomic import replacing

from . import flows
from .common import Report, machine, once, parser

SEEN, STARTS, LYAPUNOV_TIMES = 800, 64, 25
CHANNELS = {"xyz": 3, "x": 1}
# fmt: off
MORE = {
    "yu-wang": (lambda x, y, z: (10 * (y - x), 40 * x - 2 * x * z, jnp.exp(x * y) - 2.5 * z),
                0.005, (2.2, 2.4, 28)),
    "lorenz-16": (lambda x, y, z: (16 * (y - x), x * (45.92 - z) - y, x * y - 4 * z),
                  0.01, (1, 1, 1)),
}
# fmt: on


@functools.cache
def flow(name):
    """The flow, in steps that leave no error of note, and its three exponents."""
    field, dt, start = (flows.FLOWS | MORE)[name]
    substeps = 32 if name == "chua" else 4
    system = jx.systems.Flow(lambda p: jnp.stack(field(*p)), dt, substeps=substeps, start=start)
    return system, np.asarray(jx.lyapunov(system, system.start, 3, 500_000).exponents)


def limit(system, recent, first, noise, steps):
    """Forecasts by the true equations. Their filter starts within the noise of the truth."""
    options = {"start": first, "spread": noise.max(), "noise": noise, "smooth": False}
    last = jx.kalman(system, recent, process_noise=1e-5 * noise.min(), **options).states[:, -1]
    return jax.vmap(lambda point: jx.orbit(system, point, steps)[0])(last)[..., : len(noise)]


def best_savitzky_golay(noisy, clean):
    """The error that is left by the best window and order, chosen by looking at the truth."""
    choices = itertools.product(np.unique(np.geomspace(3, 50, 16).astype(int)), (2, 4, 6))
    errors = (savgol_filter(noisy, 2 * half + 1, order, axis=0) - clean for half, order in choices)
    return min(np.sqrt(np.mean((error / clean.std(axis=0)) ** 2)) for error in errors)


def play(name, seen, share, key):
    system, exponents = flow(name)
    dt, channels, count = float(system.dt), CHANNELS[seen], flows.TRAINING
    steps = int(LYAPUNOV_TIMES / (exponents[0] * dt))
    length = count + flows.SPAN + steps
    orbit = np.asarray(jx.orbit(system, system.start + 0.001 * key, length, discard=3000)[0])
    clean, spread = orbit[:, :channels], orbit[:count, :channels].std(axis=0)
    noisy = clean + share * spread * np.random.default_rng(key).normal(size=clean.shape)
    starts = count + np.linspace(SEEN, flows.SPAN, STARTS).astype(int)
    recent = np.stack([noisy[k - SEEN : k] for k in starts])
    truth = np.stack([clean[k : k + steps] for k in starts])

    def valid(values):
        return float(np.median(jx.valid_time(values, truth, scale=spread, dt=dt)) * exponents[0])

    jax.clear_caches()  # a user's first call compiles too
    options = {"dt": dt, "key": jax.random.key(key), "progress": False}
    seconds, found = once(lambda: jx.autofit(noisy[:count], **options))
    model = found.model
    spectrum = jx.lyapunov(model, found.state, 3)
    result = {
        "family": found.best.family,
        "seconds": seconds,
        "valid": valid(jx.forecast(model, jx.synchronize(model, recent), steps)[0]),
        "true": exponents.tolist(),
        "exponents": spectrum.exponents.tolist(),
        "errors": spectrum.errors.tolist(),
        "trusted": spectrum.trusted.tolist(),
    }
    if share:
        left = (jx.denoise(model, noisy[:count]).values - clean[:count]) / spread
        noise = np.asarray(getattr(model, "noise", np.nan)) / (share * spread)
        result |= {
            "limit": valid(limit(system, recent, orbit[starts - SEEN], share * spread, steps)),
            "noise": float(np.abs(noise - 1).max()),
            "left": float(np.sqrt(np.mean(left**2)) / share),
            "savitzky": float(best_savitzky_golay(noisy[:count], clean[:count]) / share),
        }
    return result


def result_of(folder, *case):
    path = folder / f"{' '.join(map(str, case))}.json"
    if not path.exists():
        with replacing(path) as file:
            file.write(json.dumps(play(*case)).encode())
    return json.loads(path.read_text())


def misses(result):
    """Each exponent's error as a share of it; for the zero one, of the largest."""
    true = np.array(result["true"])
    return np.abs(result["exponents"] - true) / np.abs(true[[0, 0, 2]])


def share_of_limit(result):
    return result["valid"] / result["limit"]


def spread_of(values, form):
    """The median, and the range."""
    return "{} ({} to {})".format(*(format(x, form) for x in np.quantile(values, [0.5, 0, 1])))


def lorenz(report, folder, keys):
    report.table(
        "Seen, noise",
        "Share of the limit, by key",
        "Error of the third exponent, by key",
        "Keys with all three trusted",
        "Worst error of the noise",
        "Noise left by `denoise`",
        "By Savitzky–Golay",
        "Seconds",
    )
    everything = []
    for seen, share in itertools.product(CHANNELS, (0.01, 0.1)):
        runs = [result_of(folder, "lorenz", seen, share, key) for key in range(keys)]
        report.row(
            f"{seen}, {share:.0%}",
            " ".join(f"{x:.2f}" for x in sorted(map(share_of_limit, runs))),
            " ".join(f"{x:.1%}" for x in sorted(misses(run)[2] for run in runs)),
            sum(all(run["trusted"]) for run in runs),
            f"{max(run['noise'] for run in runs):.1%}",
            spread_of([run["left"] for run in runs], ".0%"),
            f"{np.median([run['savitzky'] for run in runs]):.0%}",
            spread_of([run["seconds"] for run in runs], ".0f"),
        )
        everything += runs
    return everything


def clean(report, folder, keys):
    report.table("From clean x", "Key", "Family", "Valid time", "Third exponent", "True", "Trusted")
    runs = []
    for name, key in itertools.product(("lorenz", "lorenz-16"), range(keys)):
        runs.append(run := result_of(folder, name, "x", 0.0, key))
        third = (f"{run[kind][2]:.2f}" for kind in ("exponents", "true"))
        report.row(name, key, run["family"], run["valid"], *third, run["trusted"][2])
    return runs


def each_flow(report, folder, _keys):
    columns = ("valid time / limit", "share", "family", "seconds")
    report.table("1% noise", *(f"{seen}: {column}" for seen in CHANNELS for column in columns))
    results = {}
    for name in [*flows.FLOWS, "yu-wang"]:
        results[name] = [result_of(folder, name, seen, 0.01, 0) for seen in CHANNELS]
        cells = [
            (
                "{valid:.1f} / {limit:.1f}".format(**run),
                f"{share_of_limit(run):.2f}",
                run["family"].split()[0],
                round(run["seconds"]),
            )
            for run in results[name]
        ]
        report.row(name, *cells[0], *cells[1])
    shares = np.median([list(map(share_of_limit, results[name])) for name in flows.FLOWS], axis=0)
    report.row("Median of the first 16", *(x for s in shares for x in ("", f"{s:.2f}", "", "")))
    return list(itertools.chain(*results.values()))


def say_coverage(report, runs):
    off = np.array([np.abs(np.subtract(run["exponents"], run["true"])) for run in runs])
    covered = off <= np.array([run["errors"] for run in runs])
    trusted = np.array([run["trusted"] for run in runs])
    worst = np.array(list(map(misses, runs)))[trusted].max(initial=0)
    report.say()
    report.say(
        f"The 95% intervals cover {covered.sum()} of these {covered.size} exponents. "
        f"{trusted.sum()} are trusted, of which the worst is {worst:.1%} off."
    )


PARTS = {"lorenz": lorenz, "flows": each_flow, "clean": clean}


def main():
    options = parser(__doc__)
    options.add_argument("--part", choices=PARTS, default="flows")
    options.add_argument("--keys", type=int, default=10)
    options.add_argument("--results", type=Path, default=Path("benchmark-results/noise"))
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    say_coverage(report, PARTS[arguments.part](report, arguments.results, arguments.keys))


if __name__ == "__main__":
    main()
