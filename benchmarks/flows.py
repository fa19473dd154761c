"""Sixteen chaotic flows, with the parameters that Gilpin's dysts lists, and tasks made from them.

Each is sampled about a hundred times a period.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

import jaxesn as jx

from . import common  # noqa: F401  (it turns float64 on)


def _chua(x, y, z):
    ramp = -0.71429 * x - 0.2142835 * (abs(x + 1) - abs(x - 1))
    return 15.6 * (y - x - ramp), x - y + z, -28 * y


def _aizawa(x, y, z):
    rise = 0.6 + 0.95 * z - z**3 / 3 - (x**2 + y**2) * (1 + 0.25 * z) + 0.1 * z * x**3
    return (z - 0.7) * x - 3.5 * y, 3.5 * x + (z - 0.7) * y, rise


def _cyclic(rate):
    return lambda x, y, z: (rate(x, y, z), rate(y, z, x), rate(z, x, y))


# The vector field, dt, and a point near the attractor.
# fmt: off
FLOWS = {
    "lorenz": (lambda x, y, z: (10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z),
               0.01, (1, 1, 1)),
    "rossler": (lambda x, y, z: (-y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)), 0.06, (6.5, 0.5, 0.3)),
    "chen": (lambda x, y, z: (35 * (y - x), -7 * x - x * z + 28 * y, x * y - 3 * z),
             0.006, (3.3, 5.3, 19.4)),
    "halvorsen": (_cyclic(lambda x, y, z: -1.4 * x - 4 * y - 4 * z - y**2),
                  0.015, (-8.7, -2.5, 0.1)),
    "thomas": (_cyclic(lambda x, y, _: 10 * jnp.sin(y) - 1.85 * x), 0.05, (2.2, 2.4, 3.2)),
    "rucklidge": (lambda x, y, z: (6.7 * y - 2 * x - y * z, x, y**2 - z), 0.06, (1.9, 3.2, 5.8)),
    "sprott-b": (lambda x, y, z: (y * z, x - y, 1 - x * y), 0.11, (1.7, 1.5, -0.5)),
    "chua": (_chua, 0.014, (1.1, -0.1, -0.8)),
    "aizawa": (_aizawa, 0.026, (-0.78, -0.63, -0.18)),
    "dadras": (lambda x, y, z: (y - 3 * x + 2.7 * y * z, 1.7 * y - x * z + z, 2 * x * y - 9 * z),
               0.033, (1, -3.5, -0.7)),
    "shimizu-morioka": (lambda x, y, z: (y, x - 0.85 * y - x * z, x**2 - 0.5 * z),
                        0.12, (0.02, 0.03, 0.35)),
    "lorenz-84": (lambda x, y, z: (1.32 * (4.83 - x) - y**2 - z**2,
                                   x * (y - 7.91 * z) - y + 4.194, x * (7.91 * y + z) - z),
                  0.06, (1.9, -0.1, -1.7)),
    "arneodo": (lambda x, y, z: (y, z, 5.5 * x - 4.5 * y - z - x**3), 0.032, (-2.75, 0.19, 3.47)),
    "burke-shaw": (lambda x, y, z: (-10 * (x + y), y - 10 * x * z, 10 * x * y + 13),
                   0.008, (-0.8, 0.65, 0.2)),
    "rikitake": (lambda x, y, z: (y * z - x, x * (z - 1) - y, 1 - x * y), 0.06, (-0.8, -0.6, 2.7)),
    "genesio-tesi": (lambda x, y, z: (y, z, x**2 - x - 1.1 * y - 0.44 * z),
                     0.06, (-0.05, -0.26, 0.34)),
}
OTHERS = {
    "yu-wang": (lambda x, y, z: (10 * (y - x), 40 * x - 2 * x * z, jnp.exp(x * y) - 2.5 * z),
                0.005, (2.2, 2.4, 28)),
    "lorenz-16": (lambda x, y, z: (16 * (y - x), x * (45.92 - z) - y, x * y - 4 * z),
                  0.01, (1, 1, 1)),
}
# fmt: on
TRAINING, SEEN, SPAN = 10_000, 800, 16_000


def system(name):
    field, dt, start = (FLOWS | OTHERS)[name]
    substeps = 32 if name == "chua" else 4  # its kinks need short steps
    return jx.systems.Flow(lambda p: jnp.stack(field(*p)), dt, substeps=substeps, start=start)


@functools.cache
def flow(name):
    """The system and its Lyapunov exponents."""
    own = system(name)
    return own, np.asarray(jx.lyapunov(own, own.start, 3, 500_000).exponents)


class Task(NamedTuple):
    """Training data; and from later starts, what a forecast sees and the truth without noise.

    `clean` is the training data without their `noise`, and `origins` are the true states at which
    the `recent` samples begin.
    """

    training: np.ndarray
    clean: np.ndarray
    noise: np.ndarray
    origins: np.ndarray
    recent: np.ndarray
    truth: np.ndarray
    dt: float
    exponent: float

    @classmethod
    def of(cls, system, exponents, channels, noise=0.0, seed=0, starts=32):
        dt, exponent = float(system.dt), float(np.max(exponents))
        ahead = min(int((15 if noise else 45) / (exponent * dt)), 12_000)
        length = TRAINING + SPAN + ahead
        orbit = np.asarray(jx.orbit(system, system.start + 0.001 * seed, length, discard=3000)[0])
        clean = orbit[:, channels]
        size = noise * clean.std(axis=0)
        seen = clean + size * np.random.default_rng(seed).normal(size=clean.shape)
        starts = TRAINING + np.linspace(SEEN, SPAN, starts).astype(int)
        return cls(
            training=seen[:TRAINING],
            clean=clean[:TRAINING],
            noise=size,
            origins=orbit[starts - SEEN],
            recent=np.stack([seen[k - SEEN : k] for k in starts]),
            truth=np.stack([clean[k : k + ahead] for k in starts]),
            dt=dt,
            exponent=exponent,
        )

    def valid_time(self, values):
        """The median over the starts, in Lyapunov times."""
        scale, truth = self.training.std(axis=0), self.truth[:, : values.shape[1]]
        return float(np.median(jx.valid_time(values, truth, scale=scale))) * self.dt * self.exponent

    def test(self, model):
        return self.valid_time(
            jx.forecast(model, jx.synchronize(model, self.recent), self.truth.shape[1])[0]
        )
