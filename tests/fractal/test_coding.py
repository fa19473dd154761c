from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxesn as jx
from jaxesn import fractal as fr


@st.composite
def coders_and_words(draw):
    weights = np.array(draw(st.lists(st.integers(1, 200), min_size=3, max_size=3)))
    coder = fr.ArithmeticCoder.of(
        weights / weights.sum(), [7, -1, 2], units=draw(st.integers(1, 2))
    )
    return coder, draw(st.lists(st.sampled_from([7, -1, 2]), max_size=120))


@given(coders_and_words())
def test_words_round_trip(case):
    coder, word = case
    assert fr.decompress(coder, fr.compress(coder, word), len(word)).tolist() == word
    short = word[: min(fr.capacity(coder), 4 * (len(word) // 4))]
    state = fr.encode(coder, short)
    assert fr.decode(coder, state, len(short)).tolist() == short
    low, high = fr.interval(coder, short)
    assert low < float(state[0]) < high


@pytest.mark.parametrize("symbol", [0, 1, 2])
def test_a_full_state_decodes_and_one_more_symbol_is_refused(symbol):
    coder = fr.ArithmeticCoder.of([0.1, 0.7, 0.2], units=2)
    word = [symbol] * fr.capacity(coder)
    assert len(word) == 28
    assert fr.decode(coder, fr.encode(coder, word), 28).tolist() == word
    with pytest.raises(jx.DataError, match="holds 28 symbols"):
        fr.decode(coder, fr.encode(coder, [1, *word]), 29)


def test_a_symbol_that_rounding_has_put_in_doubt_is_refused():
    coder = fr.ArithmeticCoder.of([0.5, 0.5])
    with pytest.raises(jx.DataError, match="within rounding"):
        fr.decode(coder, fr.encode(coder, [1] * 80 + [0]), 1)


def test_the_interval_and_its_digits():
    coder = fr.ArithmeticCoder.of([0.25, 0.75])
    assert fr.interval(coder, [0, 1, 1]) == (Fraction(7, 16), Fraction(37, 64))
    assert (fr.digits(coder, [0, 1, 1]), fr.digits(coder, [0] * 5, base=10)) == (3, 4)
    assert fr.compress(coder, [0, 1, 1]) == "100"
    with pytest.raises(jx.DataError, match="2 is not in the alphabet"):
        fr.encode(coder, [0, 2])


def test_a_long_code_is_as_short_as_its_information():
    shares = np.array([0.05, 0.6, 0.35])
    coder, word = (
        fr.ArithmeticCoder.of(shares),
        np.random.default_rng(0).choice(3, 10_000, p=shares),
    )
    code = fr.compress(coder, word)
    assert 0 <= len(code) + np.log2(shares[word]).sum() < 1
    assert np.array_equal(fr.decompress(coder, code, 10_000), word)
