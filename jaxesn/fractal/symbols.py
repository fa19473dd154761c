"""Streams of symbols to drive a reservoir with."""

import abc
import itertools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from .._backend.tracing import staged, to_device
from ..checks import as_count, as_probabilities, default_float
from ..data.series import as_series
from ..errors import DataError
from ..reservoirs import ArithmeticCoder, Reservoir

_MOST_WORDS = 2**24


class Source(eqx.Module):
    """A random process whose symbols are the rows of `alphabet`."""

    alphabet: eqx.AbstractVar[Float[Array, "symbols channels"]]

    @property
    @abc.abstractmethod
    def entropy(self) -> Float[Array, ""]:
        """Of each symbol given those before it, in nats."""

    @abc.abstractmethod
    def draw(
        self, key: PRNGKeyArray, steps: int, lanes: int, last: Int[Array, " lanes"] | None = None
    ) -> Int[Array, "steps lanes"]:
        """Independent streams side by side, as places in the alphabet, going on from `last`."""

    def stream(self, steps: int, *, key: PRNGKeyArray) -> Float[Array, "steps channels"]:
        """One stream of symbols, ready for `drive`."""
        return self.alphabet[self.draw(key, as_count(steps, "steps"), 1)[:, 0]]


class IID(Source):
    """Independent symbols; by default −1 and 1, equally likely."""

    alphabet: Float[Array, "symbols channels"]
    probabilities: Float[Array, " symbols"]
    coin: bool = eqx.field(static=True, repr=False)

    def __init__(self, alphabet: Any = (-1, 1), probabilities: Any = None) -> None:
        self.alphabet = _as_alphabet(alphabet)
        count = len(self.alphabet)
        given = np.full(count, 1 / count) if probabilities is None else probabilities
        shares = as_probabilities(given, "probabilities", (count,))
        self.probabilities = to_device(staged(shares.astype(self.alphabet.dtype)))
        self.coin = shares.tolist() == [0.5, 0.5]

    @property
    def entropy(self) -> Float[Array, ""]:
        return jax.scipy.special.entr(self.probabilities).sum()

    def draw(
        self, key: PRNGKeyArray, steps: int, lanes: int, last: Int[Array, " lanes"] | None = None
    ) -> Int[Array, "steps lanes"]:
        if not self.coin:
            return _pick(self.probabilities, _uniform(key, steps, lanes, self))
        # One random bit is enough for a symbol, and drawing them is much of the work.
        bits = jax.random.bits(key, (-(-steps // 32), 1, lanes), jnp.uint32)
        shifts = jnp.arange(32, dtype=jnp.uint32)[None, :, None]
        return ((bits >> shifts) & 1).reshape(-1, lanes)[:steps].astype(jnp.int32)


class Markov(Source):
    """A chain in its stationary state. `transitions[i, j]` is the chance that j follows i."""

    alphabet: Float[Array, "symbols channels"]
    transitions: Float[Array, "symbols symbols"]
    stationary: Float[Array, " symbols"]

    def __init__(self, alphabet: Any, transitions: Any) -> None:
        from scipy.linalg import null_space

        self.alphabet = _as_alphabet(alphabet)
        count, dtype = len(self.alphabet), self.alphabet.dtype
        matrix = as_probabilities(transitions, "Each row of transitions", (count, count))
        fixed = null_space(matrix.T - np.eye(count), rcond=1e-12)
        if fixed.shape[1] != 1:
            raise DataError("The chain has parts that never reach each other, so no one entropy.")
        self.transitions = to_device(staged(matrix.astype(dtype)))
        self.stationary = to_device(np.abs(fixed[:, 0] / fixed.sum()).astype(dtype))

    @property
    def entropy(self) -> Float[Array, ""]:
        return jnp.sum(self.stationary * jax.scipy.special.entr(self.transitions).sum(axis=1))

    def draw(
        self, key: PRNGKeyArray, steps: int, lanes: int, last: Int[Array, " lanes"] | None = None
    ) -> Int[Array, "steps lanes"]:
        def follow(symbols: Array, chance: Array) -> tuple[Array, Array]:
            symbols = jax.vmap(_pick)(self.transitions[symbols], chance)
            return symbols, symbols

        chances = _uniform(key, steps + 1, lanes, self)
        start = _pick(self.stationary, chances[0]) if last is None else last
        return lax.scan(follow, start, chances[1:])[1]


def _uniform(key: PRNGKeyArray, steps: int, lanes: int, source: Source) -> Array:
    return jax.random.uniform(key, (steps, lanes), source.alphabet.dtype)


def _pick(probabilities: Array, chance: Array) -> Array:
    edges, method = jnp.cumsum(probabilities), "compare_all" if len(probabilities) < 16 else "scan"
    return jnp.searchsorted(edges[:-1] / edges[-1], chance, "right", method=method).astype("int32")


def _as_alphabet(alphabet: Any) -> Array:
    symbols = as_series(alphabet, "alphabet", dtype=default_float(), gaps=False)
    if len(np.unique(symbols, axis=0)) < len(symbols):
        raise DataError(f"The alphabet repeats a symbol: {alphabet}.")
    return to_device(symbols)


def words(length: int, alphabet: Any = (-1, 1)) -> list[Float[np.ndarray, "words k channels"]]:
    """Every word of k symbols, for each k from 1 to `length`."""
    symbols, length = np.asarray(_as_alphabet(alphabet)), as_count(length, "length")
    if len(symbols) ** length > _MOST_WORDS:
        raise DataError(f"{len(symbols)}^{length} words are too many; the limit is 2^24.")
    shapes = itertools.accumulate([(len(symbols),)] * length)
    return [symbols[np.indices(shape).reshape(len(shape), -1).T] for shape in shapes]


def source_for(reservoir: Reservoir, source: Source | None) -> Source:
    """The given source, checked. By default a coder's own, and else iid ±1 on every channel."""
    if not isinstance(reservoir, Reservoir):
        raise DataError(f"A reservoir is needed, such as an ESN; not a {type(reservoir).__name__}.")
    if source is None and isinstance(reservoir, ArithmeticCoder):
        source = IID(reservoir.alphabet, reservoir.probabilities)
    elif source is None:
        if reservoir.inputs > 12:
            raise DataError(f"±1 on {reservoir.inputs} inputs is too many symbols. Pass source.")
        source = IID(words(reservoir.inputs)[-1][..., 0])
    if (channels := source.alphabet.shape[1]) != reservoir.inputs:
        raise DataError(f"Symbols have {channels} channels, and the reservoir {reservoir.inputs}.")
    return source


def symbol_values(source: Source, symbols: Int[ArrayLike, " lanes"]) -> Array:
    """The symbols at these places, as `(channels, lanes)`."""
    if len(source.alphabet) == 2:  # a choice, unlike a gather, fuses with the step
        first, second = source.alphabet[:, :, None]
        return jnp.where(jnp.asarray(symbols)[None] == 0, first, second)
    return source.alphabet.T.at[:, symbols].get(mode="promise_in_bounds")
