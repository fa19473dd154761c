import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxesn as jx
from jaxesn.data.outliers import find_bad, screen

TIME = np.arange(2000)
SINE = 15 + 8 * np.sin(0.2 * TIME)


def bad_rows(values):
    return np.flatnonzero(find_bad([np.reshape(values, (-1, 1))])[0]).tolist()


def spoiled(values, rows, value):
    values = np.array(values, float)
    values[rows] = value
    return values


def rain(random, length=2000):
    return (random.random(length) < 0.2) * random.lognormal(1, 1.2, length).round(1)


@pytest.mark.parametrize("value", [1e6, -999, -99.99, 9999, 9.96921e36, -32768, 120, -60])
@pytest.mark.parametrize("rows", [[0], [700], [1999], [700, 701], [5, 900, 1500]])
def test_codes_and_wild_samples_are_found(value, rows):
    noisy = SINE + np.random.default_rng(0).normal(0, 0.3, 2000)
    assert bad_rows(spoiled(noisy, rows, value)) == rows


def test_a_code_may_last_or_recur_or_lie_just_below_zero():
    long, often = list(range(100, 1700)), list(range(3, 2000, 50))
    assert bad_rows(spoiled(SINE, long, 99)) == long
    assert bad_rows(spoiled(spoiled(SINE, [4, 5, 6], -8888), [7, 8], -9999)) == [4, 5, 6, 7, 8]
    assert bad_rows(spoiled(1000 + SINE, often, 0)) == often
    assert bad_rows(spoiled(100 * rain(np.random.default_rng(0)), often, -99)) == often
    assert bad_rows(spoiled(spoiled(SINE, [7], -9999), [9], -999).astype(np.float32)) == [7, 9]


@pytest.mark.parametrize("rows", [[0, 1], [1998, 1999], [300, 301, 302], [500, 502, 504]])
def test_wild_samples_side_by_side_are_found(rows):
    for values in (SINE, np.full(2000, 3.0)):
        assert bad_rows(spoiled(values, rows, 1e6)) == rows


def test_a_wild_sample_inside_the_range_of_a_trend_is_found():
    trend = TIME + np.sin(TIME)
    assert bad_rows(spoiled(trend, [100], 1500)) == [100]


@given(seed=st.integers(0, 10**6))
def test_real_spikes_stay(seed):
    random = np.random.default_rng(seed)
    noise, beats = random.normal(0, 0.01, 2000), (TIME % 90 == 40) * random.uniform(0.8, 1.2, 2000)
    series = {
        "rain": rain(random),
        "rare rain": rain(random) * (random.random(2000) < 0.02),
        "heartbeats": np.convolve(beats, [-0.1, 0.4, 1, 0.3, -0.3], "same") + noise,
        "spikes of one sample": beats + noise,
        "pulses that grow and collapse": (TIME % 300 / 300 * (1 + np.sin(0.8 * TIME))) ** 4,
        "heavy tails": random.standard_t(3, 2000),
        "steps": 50.0 * (TIME // 700) + noise,
        "an impulse": TIME == 500,
        "a switch": 99 * (TIME % 7 < 2),
        "a setpoint": np.where(TIME % 7 < 2, 99, 20),
        "saturation": random.choice([96, 97, 99], 2000),
        "equal pulses": np.where(TIME % 50 == 7, 5, noise),
        "percentages": random.integers(0, 100, 2000),
    }
    assert [name for name, values in series.items() if bad_rows(values)] == []


def test_the_list_says_how_many_and_where_and_the_data_stay_whole():
    series = [np.c_[SINE, SINE], np.c_[SINE, spoiled(SINE, [12], -999)]]
    cleaned, found = screen(series, ("a", "b"))
    assert (
        str(found)
        == "1 missing-value code or wild sample was made a gap: -999 at row 12 of b in series 1"
    )
    assert np.argwhere(np.isnan(cleaned)).tolist() == [[1, 12, 1]]
    assert series[1][12, 1] == -999


def test_the_reader_makes_gaps_of_them_unless_told_not_to(tmp_path):
    np.savetxt(path := tmp_path / "data.txt", spoiled(SINE, [40], 1e6))
    with pytest.warns(jx.BadSampleWarning, match="1e\\+06 at row 40"):
        table = jx.io.read_table(path)
    assert np.array_equal(table.values[:, 0], spoiled(SINE, [40], np.nan), equal_nan=True)
    assert jx.io.read_table(path, keep_outliers=True).values[40] == 1e6


def test_a_sweep_scores_them_as_gaps():
    esn, values = jx.ESN.random(20, key=jax.random.key(0)), {"ridge": [1e-6]}
    with pytest.warns(jx.BadSampleWarning):
        coded = jx.sweep(esn, spoiled(SINE, [40], -999), values, progress=False)
    assert coded.scores == jx.sweep(esn, spoiled(SINE, [40], np.nan), values, progress=False).scores
