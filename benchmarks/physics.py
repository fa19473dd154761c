"""A network that corrects wrong equations, beside each part alone."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

import jaxesn as jx

from .common import Report, free_programs, machine, parser

STARTS, SEEN, NETWORKS = 32, 200, ["esn", "changes", "squares"]
WAVES = 2 * np.pi / 22 * np.arange(17)


def kuramoto_sivashinsky(u, growth):
    """u_t = −u u_x − growth u_xx − u_xxxx on 32 points, for a time 0.25, by integrating factors."""
    h = 0.25 / 4
    half = jnp.exp(h / 2 * (growth * WAVES**2 - WAVES**4))

    def forcing(v):
        return -0.5j * h * WAVES * (WAVES[-1] > WAVES) * jnp.fft.rfft(jnp.fft.irfft(v) ** 2)

    def substep(v, _):
        a = forcing(v)
        b = forcing(half * (v + a / 2))
        c = forcing(half * v + b / 2)
        d = forcing(half**2 * v + half * c)
        return half**2 * v + (half**2 * a + 2 * half * (b + c) + d) / 6, None

    return jnp.fft.irfft(jax.lax.scan(substep, jnp.fft.rfft(u), length=4)[0])


def ring(growth):
    start = jx.systems.kuramoto_sivashinsky(points=32).start
    return jx.systems.Iterated(Partial(kuramoto_sivashinsky, growth=growth), dt=0.25, start=start)


def lorenz(rho):
    return jx.systems.lorenz(0.02, rho=rho)


# The system, a constant and its true and wrong values, the samples, the noise, and steps ahead.
CASES = {
    "Lorenz, 300 samples, 1% noise": (lorenz, "rho", 28.0, 29.4, 300, 0.01, 500),
    "Kuramoto–Sivashinsky, 4,000 samples": (ring, "growth", 1.0, 1.1, 4000, 0.0, 1500),
}


def run(case, seed):
    """Valid times of the physics, a network, and the hybrid with the constant left and fitted."""
    make, name, true, wrong, samples, noise, steps = case
    system, physics, key = make(true), make(wrong), jax.random.key(seed)
    start, gap = system.start * (1 + 0.01 * seed), steps // 5
    length = samples + SEEN + STARTS * gap + steps
    clean = np.asarray(jx.orbit(system, start, length, discard=2000)[0])
    data = clean + noise * clean.std(axis=0) * np.random.default_rng(seed).normal(size=clean.shape)
    origins = samples + SEEN + gap * np.arange(STARTS)[:, None]
    recent, truth = data[origins + np.arange(-SEEN, 0)], clean[origins + np.arange(steps)]

    def valid(values):
        times = jx.valid_time(values, truth, dt=float(system.dt), scale=clean.std(axis=0))
        return float(np.median(times))

    def tuned(**options):
        options |= {"dt": float(system.dt), "key": key, "families": NETWORKS, "progress": False}
        model = jx.autofit(data[:samples], **options).model
        free_programs()
        return model, valid(jx.forecast(model, jx.synchronize(model, recent), steps)[0])

    alone = valid(jax.vmap(lambda x: jx.orbit(physics, x, steps)[0])(recent[:, -1]))
    model, fitted = tuned(physics=physics)
    error = abs(float(jx.models.constants(model.physics)[name]) / true - 1)
    return alone, tuned()[1], tuned(physics=physics, free=())[1], fitted, error


def main():
    options = parser(__doc__)
    options.add_argument("--keys", type=int, default=1)
    options.add_argument("--cases", type=int, nargs="*", default=range(len(CASES)))
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine())
    report.table(
        "Valid time, by key", "Wrong physics", "Network alone", "Hybrid, `free=()`",
        "Hybrid", "Error of the constant",
    )  # fmt: skip
    for name, case in (list(CASES.items())[k] for k in arguments.cases):
        *times, errors = zip(*(run(case, seed) for seed in range(arguments.keys)), strict=True)
        cells = (", ".join(f"{x:.3g}" for x in own) for own in times)
        report.row(name, *cells, ", ".join(f"{x:.2%}" for x in errors))


if __name__ == "__main__":
    main()
