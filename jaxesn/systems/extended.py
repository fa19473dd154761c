"""The Kuramoto–Sivashinsky equation."""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array

from .._backend.linalg import matmul
from .._backend.tracing import to_device
from ..checks import as_count, as_setting, default_float
from ..errors import DataError
from .base import with_count
from .iterated import Iterated

_DIRECT = 128  # points, up to which a matrix transforms quicker than an FFT


def kuramoto_sivashinsky(
    dt: float = 0.25, *, length: float = 22.0, points: int = 64, substeps: int | None = None
) -> Iterated:
    """u_t = −u u_x − u_xx − u_xxxx on a ring of this `length`, at equally spaced `points`.

    It is integrated in Fourier space by the fourth-order exponential method of Cox and Matthews,
    by default in `substeps` of at most 1/16.
    """
    step, ring = (float(as_setting(x, "dt and length", float, above=True)) for x in (dt, length))
    points, dtype = as_count(points, "points", 8), default_float()
    if points < 0.95 * ring:
        raise DataError(f"{points} points cannot resolve a length of {ring:g}. Give two a unit.")
    substeps = math.ceil(16 * step) if substeps is None else as_count(substeps, "substeps")
    k = 2 * np.pi / ring * np.arange(points // 2 + 1)
    linear = step / substeps * (k**2 - k**4)
    # The weights cancel badly near zero, so each is the mean over a circle round its argument.
    z = linear[:, None] + np.exp(2j * np.pi * (np.arange(32) + 0.5) / 32)
    numerators = [
        z**2 * np.expm1(z / 2),
        np.exp(z) * (4 - 3 * z + z**2) - 4 - z,
        2 * (np.exp(z) * (z - 2) + 2 + z),
        np.exp(z) * (4 - z) - 4 - 3 * z - z**2,
    ]
    k[-1] *= points % 2  # the highest mode of an even grid has no slope
    weights = [-k / 2 * step / substeps * np.mean(x / z**3, axis=1).real for x in numerators]
    factors = np.tile([np.exp(linear / 2), *weights], 2).astype(dtype)
    matrices = None
    if points <= _DIRECT:
        forward = np.fft.rfft(np.eye(points))
        units = np.eye(len(k))
        back = np.fft.irfft(np.r_[units, 1j * units], points)
        matrices = tuple(
            x.astype(dtype)
            for x in (np.c_[forward.real, forward.imag], np.c_[-forward.imag, forward.real], back)
        )
    start = np.fft.irfft(
        np.fft.rfft(np.random.default_rng(0).normal(size=points)) * (k > 0) * (k < 1), points
    )
    rule = Partial(with_count(_follow, substeps), *to_device((factors, matrices)))
    return Iterated(rule, dt=dt, start=start.astype(dtype))


def _follow(substeps: int, factors: Array, matrices: tuple | None, u: Array) -> Array:
    """A spectrum is held as its real parts followed by its imaginary ones."""
    decay, half, first, middle, last = factors

    def spectrum(u: Array, turned: bool) -> Array:
        """That of u, or `turned` of i times it."""
        if matrices is not None:
            return matmul(u, matrices[turned])
        v = jnp.fft.rfft(u)
        return jnp.concatenate([-v.imag, v.real] if turned else [v.real, v.imag])

    def field(v: Array) -> Array:
        if matrices is not None:
            return matmul(v, matrices[2])
        return jnp.fft.irfft(lax.complex(*jnp.split(v, 2)), len(u))

    def forcing(v: Array) -> Array:
        return spectrum(field(v) ** 2, True)

    def substep(v: Array, _: None) -> tuple[Array, None]:
        at_v = forcing(v)
        at_a = forcing(a := decay * v + half * at_v)
        at_b = forcing(decay * v + half * at_a)
        at_c = forcing(decay * a + half * (2 * at_b - at_v))
        return decay**2 * v + first * at_v + middle * (at_a + at_b) + last * at_c, None

    return field(lax.scan(substep, spectrum(u, False), length=substeps)[0])
