"""First guesses: the noise and the time scale of data, hidden coordinates, and a field."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from .._backend.tracing import pick, staged
from ..data.gaps import bridged
from ..reservoirs import ESN, drive
from .fields import EXPONENTIAL, HINGE, TANH, Field, Units, monomials
from .segments import View

_NOISE_ORDER = 6  # of the differences, in which little of a smooth signal is left
_FEWEST_DIFFERENCES = 50
_QUARTILE = 0.6745  # the median size of a standard Gaussian
_BENT = 0.5  # the root mean square second difference that sets the time scale
_REPEATING = 0.97  # the autocorrelation of a periodic series, many periods on
_MOST_PAIRS = 2500
_MIXED_PAIRS, _MIXING_ROUNDS = 400, 40
FINE_RIDGE = 1e-7  # for each pair of a regression
ROUGH_RIDGE = 1e-2  # the same where the coordinates are guesses, whose field must be tame
_KINDS = {TANH: 0.6, HINGE: 0.28, EXPONENTIAL: 0.12}  # their shares in the pool
_POOL = 1000  # random units, from which those of a field are chosen
_FLATTEST, _STEEPEST = 0.5, 6.0  # the spread of a unit's input


def noise_variance(values: Float[np.ndarray, "time channels"]) -> Float[np.ndarray, " channels"]:
    """That of white noise on a smooth signal. It is too high for a signal that is not smooth."""

    def own(channel: np.ndarray) -> float:
        differences = np.abs(np.diff(channel, _NOISE_ORDER))
        differences = differences[~np.isnan(differences)]
        if len(differences) < _FEWEST_DIFFERENCES:  # a channel that is seldom measured
            differences = np.abs(np.diff(channel[~np.isnan(channel)], _NOISE_ORDER))
        # A coarse sensor repeats itself, which would make the median zero.
        size = max(np.median(differences) / _QUARTILE, differences.mean() / 2)
        return size**2 / math.comb(2 * _NOISE_ORDER, _NOISE_ORDER)

    return np.array([own(channel) for channel in values.T]) + np.finfo(values.dtype).eps ** 2


def period_of(values: Float[np.ndarray, "time channels"], noise: np.ndarray) -> float:
    """The period, in samples, of a sine that bends as sharply as these standardised data.

    The mean frequency of their power will not do: slow switches between wings dominate that.
    """
    lines, lag, before = bridged(values), 0, 0.0
    for lag in range(1, len(lines) // 8):
        second = lines[2 * lag :] - 2 * lines[lag:-lag] + lines[: -2 * lag]
        turned = max(np.mean(second**2) - 6 * noise.mean(), 0) ** 0.25  # in radians, for a sine
        if turned > _BENT**0.5:
            return 2 * math.pi * (lag - (turned - _BENT**0.5) / (turned - before)) / _BENT**0.5
        before = turned
    return 2 * math.pi * lag / _BENT**0.5


def repeats(values: Float[np.ndarray, "time channels"]) -> bool:
    """Whether standardised data come back to themselves long after, as a limit cycle does."""
    from scipy.signal import correlate

    first, late = values[:, 0], len(values) // 8
    overlaps = correlate(first, first[: -2 * late], mode="valid")
    return bool(overlaps[late:].max() > _REPEATING * overlaps[0])


def smoothed_lightly(values: Float[np.ndarray, "time channels"], period: float) -> np.ndarray:
    """A Savitzky–Golay filter over an eighth of a period, which bends no signal."""
    from scipy.signal import savgol_filter

    return savgol_filter(bridged(values), 2 * max(int(period / 16), 2) + 1, 3, axis=0)


def echoes(
    values: Float[np.ndarray, "time channels"], leak: float, count: int, seed: int
) -> Float[np.ndarray, "time count"]:
    """The leading components of an ESN's states, less what the present sample explains.

    Those states embed the attractor (Hart, Hook and Dawes), so mixtures of them can stand for the
    hidden coordinates. Each has unit variance.
    """
    key, leak = jax.random.key(seed), min(leak, 1)
    network = ESN.random(
        100,
        values.shape[1],
        key=key,
        spectral_radius=0.3,
        input_scale=0.8,
        bias_scale=1.4,
        leak=leak,
    )
    return leading_components(np.asarray(drive(network, values)[0]), values, count)


def leading_components(states: np.ndarray, seen: np.ndarray, count: int) -> np.ndarray:
    """The whitened principal components of the part of the states that is not linear in `seen`."""
    seen = np.column_stack([np.ones(len(seen)), seen])
    rest = states - seen @ np.linalg.lstsq(seen, states)[0]
    variances, axes = np.linalg.eigh(rest.T @ rest / len(rest))
    variances = np.maximum(variances, np.finfo(float).eps * max(variances[-1], np.finfo(float).eps))
    return rest @ (axes / np.sqrt(variances))[:, ::-1][:, :count]


class Motion(NamedTuple):
    """Points along a path, and the rate of change per radian at each."""

    points: Float[np.ndarray, "pairs dim"]
    rates: Float[np.ndarray, "pairs dim"]

    @classmethod
    def along(
        cls, states: Float[np.ndarray, "rows lanes dim"], view: View, angle: float
    ) -> "Motion":
        """From states at the rows of a view; `angle` is the radians from one sample to the next."""
        pairs = view.filled[1:]
        before, after = states[:-1][pairs], states[1:][pairs]
        some = np.random.default_rng(0).permutation(len(before))[:_MOST_PAIRS]
        before, after = before[some], after[some]
        return cls((before + after) / 2, (after - before) / (angle * view.step))


def regressed(
    motion: Motion, degree: int, units: Units | None = None, ridge: float = FINE_RIDGE
) -> tuple[Field, np.ndarray]:
    """The field with these units that best gives the rates, and its mean squared errors."""
    units, unread = units or Units.none(), staged(np.zeros((motion.points.shape[1], 0)))
    features: Any = Field(unread, units, degree).features(staged(motion.points.T))
    weights = _weights(features, motion.rates, ridge).T
    errors = np.mean((motion.rates.T - weights @ features) ** 2, axis=1)
    return Field(staged(weights), units, degree), errors


def _weights(features: np.ndarray, rates: np.ndarray, ridge: float) -> np.ndarray:
    gram = features @ features.T + ridge * len(rates) * np.eye(len(features))
    return np.linalg.solve(gram, features @ rates)


def closing_mixture(
    motion: Motion, channels: int, hidden: int, random: np.random.Generator, ridge: float
) -> Float[np.ndarray, "more dim"]:
    """Fewer coordinates, in which a quadratic field comes nearest to giving the motion.

    Args:
        motion: In coordinates of which those after the `channels` are white, and uncorrelated with
            the channels.
        channels: The coordinates that stay as they are.
        hidden: How many mixtures of the others are to follow them.
        random: For the mixture from which a local search starts.
        ridge: That of the field's regression.

    Returns:
        The matrix that takes points to the new coordinates.
    """
    from scipy.linalg import block_diag
    from scipy.optimize import least_squares

    few = Motion(*(part[:_MIXED_PAIRS] for part in motion))

    def projection(mixture: np.ndarray) -> np.ndarray:
        return block_diag(np.eye(channels), np.linalg.qr(mixture.reshape(-1, hidden))[0])

    def misfits(mixture: np.ndarray) -> np.ndarray:
        points, rates = (part @ projection(mixture) for part in few)
        terms: Any = monomials(staged(points.T), 2)
        return (rates - terms.T @ _weights(terms, rates, ridge)).ravel()

    start = random.normal(size=(motion.points.shape[1] - channels) * hidden)
    found = least_squares(misfits, start, ftol=1e-4, max_nfev=_MIXING_ROUNDS)
    return projection(found.x)


def chosen_units(
    motion: Motion, degree: int, count: int, inputs: int, random: np.random.Generator, kept: Units
) -> Units:
    """Units that explain most of what the monomials leave, picked one by one from a random pool.

    Args:
        motion: What the field is to give.
        degree: That of the monomials.
        count, inputs: The number of units, and of the leading monomials that they see.
        random: For the pool.
        kept: Units that join the pool.
    """
    terms: Any = monomials(staged(motion.points.T), degree)
    drawn = _pool(terms[:inputs], len(motion.points.T), random)
    pool = jax.tree.map(lambda *parts: np.concatenate(parts), kept, drawn)
    basis = np.linalg.qr(terms.T)[0]
    units, rates = (x - basis @ (basis.T @ x) for x in (pool(terms).T, motion.rates))
    gram, overlap, errors = units.T @ units, units.T @ rates, np.sum(rates**2, axis=0)
    chosen = []
    for _ in range(count):
        norms = np.diag(gram) + FINE_RIDGE * len(units)
        left = np.maximum(errors - overlap**2 / norms[:, None], np.finfo(float).tiny)
        best = np.argmin(np.log(left).sum(axis=1))
        shares = gram[best] / norms[best]
        gram, overlap = (
            gram - np.outer(shares, gram[best]),
            overlap - np.outer(shares, overlap[best]),
        )
        errors = left[best]
        chosen.append(best)
    return pick(pool, np.array(chosen))


def _pool(terms: np.ndarray, dimension: int, random: np.random.Generator) -> Units:
    """Equal numbers of units that see one coordinate, one monomial, all coordinates, and all."""
    inputs, each = len(terms), _POOL // 4
    single = np.eye(inputs)
    linear = np.arange(inputs) <= dimension
    units = np.concatenate(
        [
            single[random.integers(1, dimension + 1, each)],
            single[random.integers(1, inputs, each)],
            random.normal(size=(each, inputs)) * linear,
            random.normal(size=(each, inputs)),
        ]
    )
    steepness = _FLATTEST * (_STEEPEST / _FLATTEST) ** random.random(len(units))
    units *= (steepness / (units @ terms).std(axis=1))[:, None]
    # Half are centred where the data are dense, and half anywhere in their range.
    drives = units @ terms
    typical = drives[np.arange(len(units)), random.integers(drives.shape[1], size=len(units))]
    anywhere = random.uniform(drives.min(axis=1), drives.max(axis=1))
    centres = np.where(random.random(len(units)) < 0.5, typical, anywhere)
    kinds = random.choice(list(_KINDS), len(units), p=list(_KINDS.values())).astype(np.int32)
    units[:, 0] -= np.where(kinds == EXPONENTIAL, drives.max(axis=1), centres)
    return Units(staged(units), staged(kinds))
