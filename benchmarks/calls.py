"""The public functions, first call and warm, in both precisions, small and large, beside a floor.

Floors are built from two timings at the same size and precision. A *step* is a compiled loop that
does nothing but a tanh of the units; a *QR* is LAPACK's, of a matrix of all the states.
"""

import functools
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import lapack

import jaxesn as jx
from jaxesn import embedding, fractal
from jaxesn.sklearn import ESNClassifier, ESNRegressor

from .common import Report, machine, once, parser, side_by_side

SIZES = {"small": (70, 2500), "large": (550, 9000)}
KEY, QUIET = jax.random.key(0), {"progress": False}


def floors(size, length, dtype):
    states = np.asfortranarray(np.random.default_rng(0).normal(size=(length, size)).astype(dtype))
    loop = jax.jit(lambda x: jax.lax.fori_loop(0, length, lambda _, r: jnp.tanh(r + x), x))
    qr = lapack.get_lapack_funcs("geqrt", dtype=dtype)
    times = side_by_side({"steps": lambda: loop(states[0]), "qr": lambda: qr(32, states)}, 3)
    return times["steps"], times["qr"]


def calls(size, length, folder):
    """Each call by name, with the passes over `length` steps and the QRs that it needs."""
    system = jx.systems.rossler(0.08)
    x = np.asarray(jx.orbit(system, system.start, length, discard=500)[0])
    build = functools.partial(jx.ESN.random, size, 3, key=KEY, spectral_radius=0.3)
    esn, seen, y = build(), jx.systems.coordinates(0, 1, 2), np.roll(x[:, :1], 3) ** 2
    model, state = jx.fit(esn, x, ridge=1e-2, noise=1e-3, dt=0.08)
    observer, whole = jx.fit(esn, x, y, ridge=1.0)[0], jx.ensemble(model, x, 3)
    single, parts = jx.ESN.random(size, key=KEY), np.array_split(x, length // 60)
    grid, path = {"leak": [0.5, 1], "ridge": [1e-2, 1]}, folder / "model.npz"
    how = {"size": size, "dtype": x.dtype.name}
    return {
        "ESN.random": (build, 0, 0),
        "orbit": (lambda: jx.orbit(model, state, length), 1, 0),
        "drive": (lambda: jx.drive(esn, x / 10), 1, 0),
        "fit": (lambda: jx.fit(esn, x, ridge=1e-14), 1, 1),
        "fit with targets": (lambda: jx.fit(esn, x, y, ridge=1e-14), 1, 1),
        "fit_pieces": (lambda: jx.fit_pieces(esn, parts, ridge=1e-14), 1, 1),
        "refit": (lambda: jx.refit(model, x, ridge=1e-14), 1, 1),
        "forecast": (lambda: jx.forecast(model, state, length), 1, 0),
        "synchronize": (lambda: jx.synchronize(model, x), 1, 0),
        "predict": (lambda: jx.predict(observer, x), 1, 0),
        "nmse, valid_time": (lambda: (jx.nmse(x, x), jx.valid_time(x, x)), 0, 0),
        "save, load": (lambda: (jx.save(path, model, state), jx.load(path)), 0, 0),
        "autofit, 8 trials": (lambda: jx.autofit(x, reservoir=esn, trials=8, **QUIET).state, 8, 7),
        "sweep, 2 × 2": (lambda: jx.sweep(esn, x, grid, **QUIET).scores, 2, 1),
        "tune, 1 step": (lambda: jx.tune(esn, x, ridge=1e-2, steps=1, **QUIET).state, 5, 2),
        "finetune, 1 step": (lambda: jx.finetune(model, x, steps=1, **QUIET).state, 7, 4),
        "ensemble of 3": (lambda: jx.ensemble(model, x, 3), 18, 15),
        "Ensemble.forecast": (lambda: whole[0].forecast(whole[1], length), 3, 0),
        "lyapunov, 3": (lambda: jx.lyapunov(model, state, 3, length).exponents, 4, 0),
        "equilibria": (lambda: jx.equilibria(model, x), 1, 0),
        "verify": (lambda: jx.verify(model, x, steps=length).passed, 35, 5),
        "check_embedding": (
            lambda: embedding.check_embedding(model, system, seen, steps=length),
            4,
            0,
        ),
        "homology": (lambda: jx.analysis.homology(x).cover, 0, 0),
        "correlation_dimension": (lambda: fractal.correlation_dimension(x).dimension, 0, 0),
        "box_dimension of a cloud": (lambda: fractal.box_dimension(x).dimension, 0, 0),
        "capacity.memory": (lambda: jx.capacity.memory(single, samples=length).total, 1, 1),
        "online.rls": (lambda: jx.online.rls(esn).learn(x / 10, y), 1, 1),
        "online.lms": (lambda: jx.online.lms(esn).learn(x / 10, y), 1, 0),
        "ESNRegressor": (lambda: ESNRegressor(**how).fit(x, y).predict(x), 3, 1),
        "ESNClassifier": (lambda: ESNClassifier(**how).fit(parts, np.arange(len(parts)) % 2), 1, 0),
    }


def main():
    options = parser(__doc__)
    options.add_argument("--only", nargs="*", help="the calls to time, by their first word")
    arguments = options.parse_args()
    report, rows = Report(arguments.out), {}
    for size, length in SIZES.values():
        for dtype in (np.float64, np.float32):
            with jax.enable_x64(dtype == np.float64), tempfile.TemporaryDirectory() as folder:
                steps, qr = floors(size, length, dtype)
                chosen = calls(size, length, Path(folder))
                jax.clear_caches()
                for name, (call, passes, qrs) in chosen.items():
                    if arguments.only and name.split()[0].strip(",") not in arguments.only:
                        continue
                    first, warm = once(call)[0], once(call)[0]
                    warm = min(warm, *(once(call)[0] for _ in range(3))) if warm < 0.2 else warm
                    ratio = f" ({warm / (passes * steps + qrs * qr):.1f}×)" if passes else ""
                    floor = f"{passes} + {qrs} QR" if passes else ""
                    rows.setdefault((name, floor), []).append(f"{first:.2g} / {warm:.2g}{ratio}")
                    print(name, size, dtype.__name__, rows[name, floor][-1], flush=True)
    report.say(machine().replace("; float64", ""))
    cases = [f"{n} units, {t:,} samples, float{b}" for n, t in SIZES.values() for b in (64, 32)]
    report.table("First call / warm, s (÷ floor)", "Floor", *cases)
    for (name, floor), cells in rows.items():
        report.row(name, floor, *cells)


if __name__ == "__main__":
    main()
