"""Words into an arithmetic coder's state or into bits, and back.

The last symbol of a word is the most significant, so a state gives up its symbols from the end.
"""

import bisect
import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ..checks import as_count, as_float, require_shape
from ..errors import DataError
from ..reservoirs import ArithmeticCoder, drive


class _Span(NamedTuple):
    """The interval from `low` to `low + width`, in units of 2^−`bits`."""

    low: int
    width: int
    bits: int

    def narrowed(self, inner: "_Span") -> "_Span":
        low = (self.low << inner.bits) + self.width * inner.low
        return _Span(low, self.width * inner.width, self.bits + inner.bits)


def _spans(coder: ArithmeticCoder) -> list[_Span]:
    """Each symbol's interval."""
    edges = [Fraction(edge) for edge in coder.edges.tolist()]
    unit = max(edge.denominator for edge in edges)
    pairs = itertools.pairwise(edges)
    return [_Span(int(a * unit), int((b - a) * unit), unit.bit_length() - 1) for a, b in pairs]


def _places(coder: ArithmeticCoder, word: Any) -> list[int]:
    """The word's symbols as places in the alphabet, the last first."""
    symbols, alphabet = np.asarray(as_float(word, "word", coder.dtype)), np.asarray(coder.alphabet)
    if symbols.shape[1:] not in ((), (1,)) or symbols.ndim == 0:
        raise DataError(f"A word is a sequence of symbols, not of shape {symbols.shape}.")
    symbols, order = symbols.ravel(), np.argsort(alphabet)
    places = order[np.searchsorted(alphabet[order][:-1], symbols)]
    if (foreign := alphabet[places] != symbols).any():
        raise DataError(f"{symbols[foreign][0]:g} is not in the alphabet {alphabet.tolist()}.")
    return places[::-1].tolist()


def _span(spans: list[_Span], places: Sequence[int]) -> _Span:
    if len(places) < 2:
        return spans[places[0]] if places else _Span(0, 1, 0)
    half = len(places) // 2  # by halves, so that the long products are few
    return _span(spans, places[:half]).narrowed(_span(spans, places[half:]))


def _read(spans: list[_Span], x: int, count: int) -> tuple[list[int], _Span]:
    """The `count` symbols whose interval holds x, in that interval's units; and the interval."""
    if count < 2:
        places = [bisect.bisect(spans, x, key=lambda span: span.low) - 1][:count]
        return places, _span(spans, places)
    rest = count - count // 2
    shift = rest * spans[0].bits
    first, outer = _read(spans, x >> shift, count // 2)
    second, inner = _read(spans, (x - (outer.low << shift)) // outer.width, rest)
    return first + second, outer.narrowed(inner)


def _rounding(coder: ArithmeticCoder) -> float:
    """A bound on a state's error: each step's rounding, shrunk by the steps after it."""
    return float(np.finfo(coder.dtype).eps) / 2 / (1 - float(np.diff(coder.edges).max()))


def capacity(coder: ArithmeticCoder) -> int:
    """The length up to which every word survives in a floating-point state."""
    each = math.log(4 * _rounding(coder)) / math.log(np.diff(coder.edges).min())
    return coder.size * max(math.floor(each), 0)


def encode(coder: ArithmeticCoder, word: Any) -> Float[Array, " size"]:
    """The state after a word. It holds one of up to `capacity` symbols; see `compress` too."""
    places = _places(coder, word)[::-1]
    return drive(coder, np.asarray(coder.alphabet)[places])[1] if places else coder.initial_state()


def decode(coder: ArithmeticCoder, state: Float[ArrayLike, " size"], count: int) -> np.ndarray:
    """The last `count` symbols that led to a state, oldest first.

    It refuses more than `capacity`, and any that rounding leaves in doubt.
    """
    values = np.atleast_1d(as_float(state, "state", coder.dtype))
    require_shape(values, "state", (coder.size,))
    if not np.all((values >= 0) & (values <= 1)):
        raise DataError(f"A coder's state lies between 0 and 1, not at {values}.")
    if (count := as_count(count, "count", 0)) > capacity(coder):
        raise DataError(
            f"A {coder.dtype} state holds {capacity(coder)} symbols, not {count}. Use compress."
        )
    spans, places, error = _spans(coder), np.zeros(count, int), Fraction(_rounding(coder))
    for unit, x in enumerate(map(Fraction, values.tolist())):
        own = len(places[unit :: coder.size])
        scale = 2 ** (own * spans[0].bits)
        ends = [min(max(math.floor(end * scale), 0), scale - 1) for end in (x - error, x + error)]
        lower, upper = (_read(spans, end, own)[0] for end in ends)
        if lower != upper:
            raise DataError(
                f"The state is within rounding of the edge between two words of {count} symbols. "
                "Decode fewer, or use compress."
            )
        places[unit :: coder.size] = lower
    return np.asarray(coder.alphabet)[places[::-1]]


def interval(coder: ArithmeticCoder, word: Any, unit: int = 0) -> tuple[Fraction, Fraction]:
    """[x⁻, x⁺], exactly: where a `unit` ends after the word, having started from 0 and from 1."""
    if as_count(unit, "unit", 0) >= coder.size:
        raise DataError(f"The coder has no unit {unit}: it has {coder.size}.")
    low, width, bits = _span(_spans(coder), _places(coder, word)[unit :: coder.size])
    return Fraction(low, 2**bits), Fraction(low + width, 2**bits)


def digits(coder: ArithmeticCoder, word: Any, base: int = 2) -> int:
    """Digits that are enough to name a point in the word's interval: ⌈−log(x⁺ − x⁻)⌉."""
    _, width, bits = _span(_spans(coder), _places(coder, word))
    count = max(int((bits - math.log2(width)) / math.log2(as_count(base, "base", 2))) - 1, 0)
    while width * base**count < 1 << bits:
        count += 1
    return count


def compress(coder: ArithmeticCoder, word: Any) -> str:
    """A word of any length as 0s and 1s: the binary digits of a point in its one-unit interval.

    The code is less than one bit longer than the word's information content.
    """
    low, width, bits = _span(_spans(coder), _places(coder, word))
    spare = width.bit_length() - 1
    return f"{-(-low >> spare):0{bits - spare}b}" if bits > spare else ""


def decompress(coder: ArithmeticCoder, code: str, length: int) -> np.ndarray:
    """The word of this `length` that `compress` gave the code for."""
    if not isinstance(code, str) or code.strip("01"):
        raise DataError("A code is a string of 0s and 1s, as compress gives it.")
    spans, length = _spans(coder), as_count(length, "length", 0)
    point = (int(code or "0", 2) << length * spans[0].bits) >> len(code)
    places, (_, width, bits) = _read(spans, point, length)
    if bits - width.bit_length() + 1 != len(code):
        raise DataError(f"These {len(code)} bits are not the code of a word of {length} symbols.")
    return np.asarray(coder.alphabet)[places[::-1]]
