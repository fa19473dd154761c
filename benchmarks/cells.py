"""Each cell beside the ESN, all tuned by `autofit`, on filters that need different memories."""

import jax
import numpy as np
from scipy.signal import lfilter

import jaxesn as jx
from jaxesn.reservoirs import ES2N, Euler, Legendre, Oscillators, Plastic, Timescales

from .common import Report, free_programs, machine, parser

SIZE, SAMPLES, TRAINING, WASHOUT, TRIALS = 100, 6000, 4000, 500, 64
CELLS = {
    "ESN": lambda esn, key, u: esn,
    "ES2N": lambda esn, key, u: ES2N.of(esn, key=key),
    "Euler": lambda esn, key, u: Euler.of(esn),
    "Legendre": lambda esn, key, u: Legendre.of(order=SIZE, window=60),
    "Oscillators": lambda esn, key, u: Oscillators.of(esn),
    "Timescales": lambda esn, key, u: Timescales.of(esn),
    "Plastic": lambda esn, key, u: Plastic.of(esn, (u - u.mean()) / u.std()),
}


def tasks(seed):
    white = np.random.default_rng(seed).normal(size=SAMPLES)
    smooth = lfilter([0.01], np.poly([0.9] * 3), white)
    slow = lfilter([0.2], [1, -0.98], white)
    poles = 0.99 * np.exp(1j * np.array([0.2, -0.2, 0.45, -0.45]))
    narma = jx.systems.narma(SAMPLES, key=jax.random.key(seed))
    return {
        "NARMA-10": tuple(np.ravel(part) for part in narma),
        "White noise, 70 samples back": (white, np.roll(white, 70)),
        "A smooth signal, 300 back": (smooth, np.roll(smooth, 300)),
        "Two resonances": (white, lfilter([1], np.poly(poles).real, white)),
        "A fast term and a slow one": (white, np.tanh(white * np.roll(white, 1)) + np.tanh(slow)),
    }


def error(make, u, y, seed):
    key = jax.random.key(seed)
    cell = make(jx.ESN.random(SIZE, key=key), key, u[:TRAINING])
    options = {"trials": TRIALS, "washout": WASHOUT, "key": key, "progress": False}
    found = jx.autofit(u[:TRAINING], y[:TRAINING], reservoir=cell, families=["given"], **options)
    free_programs()
    return float(jx.nmse(jx.predict(found.model, u[TRAINING:], found.state)[0], y[TRAINING:]))


def main():
    options = parser(__doc__)
    options.add_argument("--keys", type=int, default=3)
    arguments = options.parse_args()
    report, seeds = Report(arguments.out), range(arguments.keys)
    report.say(machine())
    report.table("NMSE, median of the keys", *CELLS)
    data = [tasks(seed) for seed in seeds]
    for name in data[0]:
        errors = [[error(make, *data[k][name], k) for k in seeds] for make in CELLS.values()]
        report.row(name, *(f"{x:.2g}" for x in np.median(errors, axis=1)))


if __name__ == "__main__":
    main()
