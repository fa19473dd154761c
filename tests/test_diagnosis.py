"""The series have one length and are not averaged, so that the tests share compiled programs."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import jaxesn as jx
from jaxesn import cli
from jaxesn.data.statistics import autocorrelation
from jaxesn.diagnosis import surrogates

LENGTH = 900
TIME = np.arange(LENGTH)
HENON = 0.419  # its largest exponent


def white(seed=0):
    return np.random.default_rng(seed).normal(size=LENGTH)


def henon(noise=0.1):
    x, y, values = 0.1, 0.1, []
    for _ in range(LENGTH + 100):
        x, y = 1 - 1.4 * x * x + y, 0.3 * x
        values.append(x)
    return values[100:] + noise * np.std(values) * white()


def ringing():
    return lfilter([1], [1, -1.5, 0.9], white())


def diagnose(series, **options):
    return jx.diagnose(series, progress=False, **options)


def test_surrogates_keep_values_gaps_and_spectrum_and_lose_the_rest():
    series = np.c_[np.exp(ringing() / 10), henon(0)]
    series[100:103, 0] = np.nan
    drawn = surrogates(series, 3, np.random.default_rng(0))
    for one in drawn:
        assert_array_equal(np.isnan(one), np.isnan(series))
        assert_array_equal(np.sort(one[:, 1]), np.sort(series[:, 1]))
        assert_allclose(autocorrelation(one[103:], 9), autocorrelation(series[103:], 9), atol=0.12)
    x, y = series[:, 1], drawn[0, :, 1]
    assert np.corrcoef(x[:-1] ** 2, x[1:])[0, 1] < -0.9
    assert np.corrcoef(y[:-1] ** 2, y[1:])[0, 1] > -0.4


def test_noisy_chaos_is_found_in_the_units_of_its_time():
    found = diagnose(1e4 + 50 * henon(), dt=0.5)
    assert (found.kind, found.drifts, found.nonlinearity.p_value) == ("chaotic", False, 0.025)
    assert found.interval[0] < HENON / 0.5 < found.interval[1]
    assert_allclose(found.exponent, HENON / 0.5, rtol=0.15)
    assert_allclose(found.noise, 0.1, rtol=0.3)
    assert 1 < found.horizon < 5
    assert str(found).startswith("The series is chaotic.")
    assert json.loads(json.dumps(found.as_dict(), allow_nan=False))["kind"] == "chaotic"
    panels = jx.plot.diagnosis(found, axes=Figure().subplots(1, 3))
    assert all(panel.has_data() for panel in panels)


def kicked_period_four():
    values = [0.5]
    for kick in 0.003 * white(1)[1:]:
        values.append(3.5 * values[-1] * (1 - values[-1]) + kick)
    return np.array(values)


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda: np.sin(0.6 * TIME) + 0.2 * white(), "periodic"),
        (lambda: np.sin(0.6 * TIME) + 0.7 * np.sin(0.6 * 2**0.5 * TIME), "periodic"),
        (lambda: np.sin(0.6 * TIME + 0.1 * white().cumsum()), "periodic"),
        (kicked_period_four, "periodic"),
        (ringing, "stochastic"),
        (lambda: np.exp(ringing() / 5), "stochastic"),
        (lambda: white().cumsum(), "stochastic"),
    ],
    ids=["sine", "torus", "diffusing", "period-4", "ringing", "skewed", "walk"],
)
def test_series_that_are_not_chaotic(make, kind):
    found = diagnose(make())
    assert found.kind == kind, found


def test_a_trend_gaps_and_a_missing_value_code_do_not_hide_chaos():
    series = henon() + 0.01 * TIME
    series[[200, 201, 500]], series[700] = np.nan, -999
    with pytest.warns(jx.BadSampleWarning):
        found = diagnose(series)
    assert (found.kind, found.drifts) == ("chaotic", True)
    assert found.interval[0] < HENON < found.interval[1]


def test_several_series_without_the_flag_give_the_same_in_float64():
    series = [henon()[:500], henon()[500:]]
    with jax.enable_x64(False):
        found = diagnose(series)
    assert found.kind == "chaotic"
    assert found.exponent == diagnose(series).exponent


@pytest.mark.parametrize(
    ("series", "message"),
    [
        (np.ones(200), "No channel varies"),
        (white()[:30], "needs 50 samples"),
        (np.where(TIME % 40 < 20, np.nan, white()), "without a long gap"),
    ],
)
def test_unusable_data_are_refused(series, message):
    with pytest.raises(jx.DataError, match=message):
        diagnose(series)


def test_the_command_reads_dates_and_writes_figures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "_start_jax", lambda: None)
    days = pd.date_range("2020-01-01", periods=LENGTH, name="day")
    pd.DataFrame({"x": henon()}, days).to_csv("data.csv")
    cli.app(["diagnose", "data.csv", "--out", "found.json"], standalone_mode=False)
    assert "Largest exponent, per day" in capsys.readouterr().out
    lower, upper = json.loads((tmp_path / "found.json").read_text())["interval"]
    assert lower < HENON < upper
    with pytest.raises(jx.DataError, match=r"end it with \.json"):
        cli.app(["diagnose", "data.csv", "--out", "found.txt"], standalone_mode=False)
