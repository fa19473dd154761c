"""Lyapunov exponents by the QR method."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PyTree

from .._backend import devices, linalg, rollouts
from .._backend.threads import in_threads
from .._backend.tracing import array_module, is_concrete
from ..checks import as_count
from ..errors import DataError, NumericalError
from ..maps import Map
from .results import Result

_WAVES, _STUDENT = 9, 2.262  # the 97.5% point of Student's t with nine degrees of freedom
_GAUSSIAN = 1.96
_STRETCHES, _BINS = 50, 2000
_RUNNING = 200
_BLOCK = 8
# Shares of the precision's digits, by which one step may part the strongest and weakest direction.
_SAFE, _LOST = 0.4, 0.7
_MOST_SUBDIVISIONS = 4

Frame = tuple[Float[Array, " dim"], Float[Array, "k dim"]]


class Spectrum(Result):
    """The leading Lyapunov exponents, per unit time.

    Attributes:
        errors: Half-widths of 95% intervals, for the error that the run's finite length leaves.
            They are NaN if it is too short for fifty stretches of it to be independent.
        running: The estimates so far at each of the `times`.
    """

    exponents: Float[Array, " k"]
    errors: Float[Array, " k"]
    running: Float[Array, "times k"] = eqx.field(repr=False)
    times: Float[Array, " times"] = eqx.field(repr=False)

    @property
    def intervals(self) -> Float[Array, "*stack k 2"]:
        return jnp.stack([self.exponents - self.errors, self.exponents + self.errors], axis=-1)

    @property
    def kaplan_yorke(self) -> Float[Array, ""]:
        return kaplan_yorke(self.exponents)

    @staticmethod
    def of(growth: Float[Array, "steps k"], dt: Array) -> "Spectrum":
        """From the logarithm of each step's stretching."""
        xp, (steps, k) = array_module(growth, dt), growth.shape
        dt = xp.asarray(dt)
        rates = xp.asarray(growth) / dt
        count = min(steps, _RUNNING)
        ends = np.arange(1, count + 1) * (steps // count) + steps % count
        totals = xp.cumsum(_means(rates, count), axis=0) * (steps // count)
        running = (rates[: steps % count].sum(axis=0)[None] + totals) / ends[:, None].astype(
            dt.dtype
        )
        with np.errstate(invalid="ignore"):  # a direction that is crushed has no finite rate
            errors = _errors(rates) if steps >= 2 * _STRETCHES else xp.full(k, np.nan, dt.dtype)
        return Spectrum(running[-1], errors, running, ends.astype(dt.dtype) * dt)


def _means(rates: Any, count: int) -> Any:
    """Those of so many equal stretches, which end with the run."""
    return rates[len(rates) % count :].reshape(count, -1, rates.shape[1]).mean(axis=1)


def _errors(rates: Any) -> Any:
    """The growth over a stretch has two random parts. One adds up like a random walk. The other
    belongs to the two ends, as when a flow's speed differs between them, and never adds up.

    The means of a few stretches would count the ends of each. So the first part is measured by slow
    sine waves, which vanish at the run's ends, and the second by what else short stretches show.
    """
    xp, bins = array_module(rates), min(len(rates), _BINS)
    waves = _waves(bins).astype(rates.dtype)
    walk = xp.mean(xp.sum(waves[:, :, None] * _means(rates, bins)[None], axis=1) ** 2, axis=0)
    short = _means(rates, _STRETCHES)
    short = short - short.mean(axis=0, keepdims=True)
    ends = xp.maximum(xp.mean(short**2, axis=0) - _STRETCHES * walk, 0) / _STRETCHES**2
    linked = (short[1:] * short[:-1]).sum(axis=0) > 0.5 * (short**2).sum(axis=0)
    return xp.where(linked, np.nan, xp.sqrt(_STUDENT**2 * walk + _GAUSSIAN**2 * ends))


def _waves(bins: int) -> Float[np.ndarray, "waves bins"]:
    """The slowest sums of sines that have mean zero and are orthogonal, as weights of a mean."""
    sines = np.sin(np.pi * np.outer(np.arange(1, _WAVES + 2), (np.arange(bins) + 0.5) / bins))
    without_mean = np.linalg.svd(sines.mean(axis=1)[None])[2][1:]
    return without_mean @ sines * 2**0.5 / bins


def kaplan_yorke(exponents: Float[ArrayLike, " k"]) -> Float[Array, ""]:
    """The dimension at which volumes neither grow nor shrink (Kaplan and Yorke, 1979).

    The result is NaN if the exponents' sum is not negative: ask `lyapunov` for more of them.
    """
    ordered = jnp.sort(jnp.asarray(exponents), descending=True)
    sums = jnp.cumsum(ordered)
    whole = jnp.sum(sums >= 0)
    part = jnp.where(whole > 0, sums[whole - 1], 0) / jnp.abs(ordered[whole])
    return jnp.where(sums[-1] < 0, whole + part, jnp.nan)


def growth_rates(
    step: Callable[[Array, Any], Array], x0: Array, inputs: PyTree, k: int, steps: int | None = None
) -> Float[Array, "steps k"]:
    """The logarithm of how much each step of x ← `step(x, input)` stretches k nested directions.

    A long run goes in blocks of steps that share their growth, and leaves out a last partial block.
    """

    def push(loop: Frame, item: Any) -> tuple[Frame, None]:
        x, basis = loop

        def moved(c: Array) -> tuple[Array, Array]:
            # Differentiating by k coefficients pushes k tangents forward, rather than all n.
            new = step(_displaced(x, basis, c), item)
            return new, new

        tangents, x = jax.jacfwd(moved, has_aux=True)(jnp.zeros(k, x.dtype))
        return (x, tangents.T), None

    def renewed(basis: Array, lengths: Array) -> Array:
        """A step of slope zero, as at a map's fold, crushes a direction, or traps it in a subspace.
        A crushed one starts afresh, and the first gets a trace of all others to grow from."""
        alive = (lengths > 0) & jnp.isfinite(lengths)
        trace = (
            jnp.finfo(x0.dtype).eps ** 2 * start[1] * (np.arange(k) == 0)[:, None].astype(x0.dtype)
        )
        return jnp.where(alive[:, None], basis + trace, start[1])

    def single(loop: Frame, item: Any) -> tuple[Frame, Array]:
        x, tangents = push(loop, item)[0]
        basis, lengths = _orthonormalize(tangents)
        return (x, renewed(basis, lengths)), jnp.log(lengths)

    def block(loop: Frame, items: Any) -> tuple[Frame, Array]:
        x, tangents = rollouts.scan(push, loop, items, _BLOCK)[0]
        basis, lengths = _orthonormalize(tangents)
        # If the directions have nearly merged, the weaker ones are lost: go again step by step.
        root = jnp.finfo(x.dtype).eps ** 0.5
        clear = (lengths.min() > root * jnp.maximum(lengths.max(), root)) & (
            lengths.max() < 1 / root
        )
        return lax.cond(
            clear,
            lambda: (
                (x, renewed(basis, lengths)),
                jnp.tile(jnp.log(lengths) / _BLOCK, (_BLOCK, 1)),
            ),
            lambda: lax.scan(single, loop, items, _BLOCK),
        )

    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(len(x0), k)))[0].T
    start = (x0, jnp.asarray(directions, x0.dtype))
    count = (steps or len(jax.tree.leaves(inputs)[0])) // _BLOCK
    if count < 200:
        return rollouts.scan(single, start, inputs, steps)[1]
    blocks = jax.tree.map(
        lambda x: x[: count * _BLOCK].reshape(count, _BLOCK, *x.shape[1:]), inputs
    )
    return lax.scan(jax.checkpoint(block), start, blocks, count)[1].reshape(-1, k)


@jax.custom_jvp
def _displaced(x: Array, basis: Array, c: Array) -> Array:
    """x + c @ basis at c = 0, without the arithmetic."""
    return x


@_displaced.defjvp
def _displaced_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return primals[0], tangents[0] + linalg.combine(primals[1], tangents[2])


def _orthonormalize(rows: Float[Array, "k n"]) -> tuple[Float[Array, "k n"], Float[Array, " k"]]:
    if len(rows) > 6:
        q, r = jnp.linalg.qr(rows.T)
        return q.T, jnp.abs(jnp.diag(r))
    # For a few rows, modified Gram–Schmidt costs less than the call to a QR routine.
    done, lengths = [], []
    for _ in range(len(rows)):
        products = linalg.matmul(rows, rows[0])
        square = jnp.where(products[0] > 0, products[0], 1)
        done.append(rows[0] * lax.rsqrt(square))
        lengths.append(products[0])
        rows = rows[1:] - jnp.outer(products[1:] / square, rows[0])
    return jnp.stack(done), jnp.sqrt(jnp.stack(lengths))


def along_orbit(
    system: Map,
    x0: Float[ArrayLike, " dim"],
    k: int | None = None,
    steps: int = 50_000,
    *,
    discard: int | None = None,
) -> Spectrum:
    """`lyapunov` for a map that takes no input."""
    point, steps = system.as_point(x0), as_count(steps, "steps")
    k = exponents_wanted(k, len(point))
    lining_up = min(steps // 10, 2000)
    discard = lining_up if discard is None else as_count(discard, "discard", 0)
    with devices.for_stepping((system, point), len(point)):
        spectrum = require_bounded(_in_pieces(system, point, k, steps, discard, lining_up))
        parts, digits = 1, -np.log(np.finfo(point.dtype).eps)
        if (finer := system.subdivided(parts)) is None:
            return spectrum
        if not is_concrete(spectrum):  # the steps cannot be chosen again, so what they lose is NaN
            lost = _separation(spectrum, system) > _LOST * digits
            return dataclasses.replace(
                spectrum, exponents=jnp.where(lost, jnp.nan, spectrum.exponents)
            )
        # A step that parts the directions by many digits rounds the weakest away.
        for _ in range(_MOST_SUBDIVISIONS):
            widest = min(float(_separation(spectrum, finer).max()), digits)
            if widest <= _SAFE * digits:
                return spectrum
            parts *= math.ceil(2 * widest / (_SAFE * digits))
            finer = system.subdivided(parts) or finer
            counts = (parts * count for count in (steps, discard, lining_up))
            spectrum = require_bounded(_in_pieces(finer, point, k, *counts))
    raise NumericalError(
        f"Exponent {k} is too negative to resolve. Use a shorter dt, or a lower k."
    )


def _separation(spectrum: Spectrum, system: Any) -> Any:
    """The logarithm of how far each direction falls behind in one step."""
    xp = array_module(spectrum, system)
    exponents = xp.asarray(spectrum.exponents)
    return (xp.maximum(exponents[0], 0) - exponents) * xp.asarray(system.dt)


def exponents_wanted(k: int | None, dimension: int) -> int:
    """The number that was asked for, checked; by default the dimension, up to four."""
    k = min(dimension, 4) if k is None else as_count(k, "k")
    if k > dimension:
        raise DataError(f"k is {k}, but a map of dimension {dimension} has no more exponents.")
    return k


def require_bounded(spectrum: Spectrum) -> Spectrum:
    if is_concrete(spectrum) and not np.all(np.asarray(spectrum.exponents) < np.inf):
        raise NumericalError(
            "The orbit overflowed, or met a point where the map has no finite derivative, so it "
            "has no Lyapunov exponents."
        )
    return spectrum


def _in_pieces(
    system: Map, point: Array, k: int, steps: int, discard: int, lining_up: int
) -> Spectrum:
    pieces = devices.orbit_pieces(steps) if discard >= lining_up else 1
    span, lead = -(-steps // pieces), discard if pieces == 1 else lining_up
    starts = _starts(system, point, discard - lead, span, pieces)

    def piece(start: Array) -> Array:
        return jax.block_until_ready(_growth(system, start, k, span, lead))

    if is_concrete(starts, system):
        parts: Any = list(in_threads(piece, np.asarray(starts), len(point)))
    else:
        parts = lax.map(piece, starts)
    return _spectrum(parts, steps, system.dt)


@eqx.filter_jit
def _starts(system: Map, x0: Array, skip: int, span: int, pieces: int) -> Array:
    starts = [x0]
    for count in [skip] + [span] * (pieces - 1):
        starts.append(lax.fori_loop(0, count, lambda _, x: system.step(x), starts[-1]))
    return jnp.stack(starts[1:])


@eqx.filter_jit
def _spectrum(parts: Any, steps: int, dt: Array) -> Spectrum:
    return Spectrum.of(jnp.concatenate(parts)[:steps], dt)


@eqx.filter_jit
def _growth(system: Map, x0: Array, k: int, steps: int, discard: int) -> Array:
    total = discard + steps + -(discard + steps) % _BLOCK
    if len(x0) > 6:
        growth = growth_rates(lambda x, _: system.step(x), x0, None, k, total)
    else:
        # Small Jacobians cost little more in a batch than one alone, so the orbit is run first.
        points = rollouts.scan(lambda x, _: (system.step(x), x), x0, None, total + -total % 256)[1]
        slopes = lax.map(jax.vmap(jax.jacfwd(system.step)), points.reshape(-1, 256, len(x0)))
        slopes = jnp.where(jnp.isfinite(points[total - 1]).all(), slopes, jnp.nan)
        growth = growth_rates(
            lambda v, slope: linalg.combine(slope.T, v),
            jnp.zeros_like(x0),
            slopes.reshape(-1, len(x0), len(x0))[:total],
            k,
        )
    return growth[discard : discard + steps]
