"""Series of one channel whose kind is known, for `diagnose`.

Each group has two halves. No rule of jaxesn's is to be tuned to the half that is kept `APART`.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy import signal

import jaxesn as jx

from . import flows

TRANSIENT = 2000


class Specimen(NamedTuple):
    """The `exponent` is the largest, for each sample."""

    values: np.ndarray
    kind: str
    exponent: float = np.nan


def _ikeda(point):
    z = point[0] + 1j * point[1]
    z = 1 + 0.9 * z * jnp.exp(1j * (0.4 - 6 / (1 + point @ point)))
    return jnp.stack([z.real, z.imag])


def _lozi(point):
    return jnp.stack([1 - 1.7 * abs(point[0]) + point[1], 0.5 * point[0]])


def _map(rule, *start):
    return lambda: jx.systems.Iterated(rule, start=start)


def _flow(name):
    return functools.partial(flows.system, name)


# The system, and the steps of it from one sample to the next.
CHAOTIC = {
    "lorenz": (_flow("lorenz"), 2),
    "rossler": (_flow("rossler"), 4),
    "halvorsen": (_flow("halvorsen"), 3),
    "chua": (_flow("chua"), 5),
    "shimizu-morioka": (_flow("shimizu-morioka"), 4),
    "logistic": (_map(lambda x: 3.9 * x * (1 - x), 0.3), 1),
    "henon": (jx.systems.henon, 1),
    "chen": (_flow("chen"), 4),
    "rucklidge": (_flow("rucklidge"), 3),
    "sprott-b": (_flow("sprott-b"), 4),
    "arneodo": (_flow("arneodo"), 8),
    "ikeda": (_map(_ikeda, 0.1, 0.1), 1),
    "lozi": (_map(_lozi, 0.1, 0.1), 1),
    "ricker": (_map(lambda x: x * jnp.exp(2.9 * (1 - x)), 0.5), 1),
}


@functools.cache
def _chaotic_system(name):
    build, stride = CHAOTIC[name]
    system = build()
    rate = jx.lyapunov(system, system.start, 1, 400_000).exponents[0]
    return system, stride, float(rate * system.dt) * stride


def chaotic(name, noise, seed):
    """The first coordinate, with Gaussian noise as a share of its spread."""
    system, stride, exponent = _chaotic_system(name)
    random, start = _random(name, seed), system.start + 1e-3 * (seed + 1)
    orbit = np.asarray(jx.orbit(system, start, 5000 * stride, discard=TRANSIENT)[0])
    values = orbit[::stride, 0][: _length(random)]
    return Specimen(_measured(values, noise, random), "chaotic", exponent)


def _random(name, seed):
    return np.random.default_rng([seed, *name.encode()])


def _length(random):
    return int(random.integers(2000, 5001))


def _measured(values, noise, random):
    return values + noise * values.std() * random.normal(size=len(values))


def _phase(n, random, shortest=8, longest=60):
    return 2 * np.pi * (np.arange(n) / random.uniform(shortest, longest) + random.random())


def _stepped(rule, start, n, random, kick=0.0, substeps=1):
    """The first coordinate of x ← rule(x), plus Gaussian kicks."""
    x, values = np.array(start, float), []
    for kicks in kick * random.normal(size=(n * substeps, len(x))):
        x = np.array(rule(*x)) + kicks
        values.append(x[0])
    return np.array(values[::substeps])


def _autoregression(poles, shocks):
    return signal.lfilter([1], np.poly(poles).real, shocks)


def _ringing(n, random, least=0.9, most=0.99):
    pole = random.uniform(least, most) * np.exp(2j * np.pi / random.uniform(6, 40))
    return _autoregression([pole, pole.conjugate()], random.normal(size=n))


def _standard(values):
    return (values - values.mean()) / values.std()


def sine(n, random):
    phase = _phase(n, random)
    return np.sin(phase) + random.uniform(0, 0.6) * np.sin(2 * phase + 1)


def van_der_pol(n, random, kick=0.0):
    mu, h = random.uniform(0.5, 3), random.uniform(0.02, 0.05)

    def rule(x, v):
        v += h * (mu * (1 - x * x) * v - x)
        return x + h * v, v

    return _stepped(rule, (2, 0), n, random, kick * h**0.5, substeps=8)


def two_sines(n, random):
    return np.sin(_phase(n, random)) + random.uniform(0.4, 1) * np.sin(_phase(n, random))


def diffusing_phase(n, random):
    walk = np.cumsum(random.uniform(0.01, 0.08) * random.normal(size=n))
    return np.sin(_phase(n, random, longest=40) + walk)


def kicked_logistic(n, random):
    """A period of four."""
    rate, kick = random.uniform(3.48, 3.53), random.uniform(0.001, 0.005)
    return _stepped(lambda x: [rate * x * (1 - x)], [0.5], n, random, kick)


def doubled_rossler(n, random):
    """A period of two turns."""
    c, h = random.uniform(3.1, 3.6), random.uniform(0.01, 0.02)

    def rule(x, y, z):
        x -= h * (y + z)
        return x, y + h * (x + 0.2 * y), z + h * (0.2 + z * (x - c))

    return _stepped(rule, (3, 0, 0), n, random, substeps=16)


def pulses(n, random):
    return np.exp(random.uniform(2, 6) * np.cos(_phase(n, random, shortest=16)))


def modulated(n, random):
    fast, slow = _phase(n, random, 6, 20), _phase(n, random, 30, 90)
    return (1 + 0.5 * np.sin(slow)) * np.sin(fast + random.uniform(0, 1) * np.cos(slow))


def kicked_van_der_pol(n, random):
    return van_der_pol(n, random, kick=random.uniform(0.03, 0.15))


def kicked_henon(n, random):
    """A period of four."""
    a, kick = random.uniform(0.94, 1.0), random.uniform(0.001, 0.005)
    return _stepped(lambda x, y: (1 - a * x * x + y, 0.3 * x), (0, 0), n, random, kick)


def white(n, random):
    return random.standard_t(random.uniform(3, 30), size=n)


def red(n, random):
    return _autoregression([random.uniform(0.5, 0.98)], random.normal(size=n))


def ringing(n, random):
    return _ringing(n, random)


def lognormal(n, random):
    return np.exp(random.uniform(0.4, 1) * _standard(_ringing(n, random, 0.8, 0.97)))


def random_walk(n, random):
    return np.cumsum(random.normal(size=n))


def filtered(n, random):
    low = random.uniform(0.02, 0.2)
    sections = signal.butter(4, [low, low * random.uniform(1.5, 4)], "bandpass", output="sos")
    return signal.sosfilt(sections, random.normal(size=n))


def power_law(n, random):
    spectrum = np.fft.rfft(random.normal(size=n))
    return np.fft.irfft(spectrum * np.arange(1, len(spectrum) + 1) ** -random.uniform(0.4, 1), n)


def shot_noise(n, random):
    return _autoregression(random.uniform(0.5, 0.95, 2), random.gamma(0.2, size=n))


def double_well(n, random):
    h, kick = random.uniform(0.05, 0.2), random.uniform(0.4, 0.7)
    return _stepped(lambda x: [x + h * (x - x**3)], [1], n, random, kick * h**0.5)


def drifting_walk(n, random):
    return np.cumsum(red(n, random) + random.uniform(0, 0.5))


PERIODIC = (
    *(sine, van_der_pol, two_sines, diffusing_phase, kicked_logistic),
    *(doubled_rossler, pulses, modulated, kicked_van_der_pol, kicked_henon),
)
STOCHASTIC = (
    *(white, red, ringing, lognormal, random_walk),
    *(filtered, power_law, shot_noise, double_well, drifting_walk),
)
NOT_CHAOTIC = {make.__name__: make for make in PERIODIC + STOCHASTIC}
APART = {*list(CHAOTIC)[7:], *(make.__name__ for make in PERIODIC[5:] + STOCHASTIC[5:])}
NOISES = (0.0, 0.02, 0.05, 0.1, 0.2, 0.4)


def not_chaotic(name, seed):
    """Each seed has other constants, and the next of the `NOISES`."""
    make, random = NOT_CHAOTIC[name], _random(name, seed)
    values = make(_length(random) + TRANSIENT, random)[TRANSIENT:]
    kind = "periodic" if make in PERIODIC else "stochastic"
    return Specimen(_measured(values, NOISES[seed % len(NOISES)], random), kind)
