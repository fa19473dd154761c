"""What `autofit` gives for a noisy record: a blend, intervals, simulations and backtests."""

import dataclasses
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import jaxesn as jx
from jaxesn.data import Dataset
from jaxesn.data.labels import Labels
from jaxesn.evaluation.holdout import Holdout
from jaxesn.search import blending
from jaxesn.search.backtests import _rows_trained_on

pytestmark = pytest.mark.slow
POLES = [1, -1.5, 0.9]
SHOCKS = np.random.default_rng(0).normal(size=3000)
SERIES = 50 + lfilter([1], POLES, SHOCKS)[:, None]
FRAME = pd.DataFrame({"load": SERIES[:, 0]}, pd.date_range("2020-01-01", periods=3000, name="day"))
TRAINED, HORIZON = 1000, 20


@pytest.fixture(scope="module")
def found():
    return jx.autofit(FRAME[:TRAINED], horizon=HORIZON, size=20, trials=4, progress=False)


def best_possible(origin):
    silent = np.r_[SHOCKS[:origin], np.zeros(HORIZON)]
    return 50 + lfilter([1], POLES, silent)[origin:]


def test_a_linear_process_is_forecast_nearly_as_its_own_equation_would(found):
    result = jx.backtest(found, FRAME, origins=100)
    assert (result.origins[0], result.truth.shape[1], result.refitted) == (TRAINED, HORIZON, False)
    ideal = np.stack([best_possible(origin) for origin in result.origins])
    least = np.mean((ideal - result.truth[..., 0]) ** 2) / SERIES[TRAINED:].var()
    assert least < result.nmse["model"] < 1.08 * least
    assert result.nmse["autoregression"] < 1.05 * least
    assert_allclose(result.forecasts["persistence"][:, 0], SERIES[result.origins - 1])
    assert 0.85 < result.coverage < 0.95
    assert_allclose(np.mean(result.upper - result.lower, axis=0)[0], 2 * 1.645, rtol=0.15)
    assert "In 90% intervals" in str(result)
    assert len(jx.plot.backtest(result, ax=Figure().subplots()).lines) == 5
    assert "Forecasts are a blend of the linear model" in str(found)
    with pytest.raises(jx.DataError, match="20 after it"):
        jx.backtest(found, FRAME, start=2990)


def test_a_forecast_in_pieces_is_the_whole_one_within_the_reach_and_past_it(found):
    model, steps = found.model, found.model.blend.reach + 20
    whole, state, pieces = jx.forecast(model, found.state, steps)[0], found.state, []
    for count in np.diff(np.linspace(0, steps, 5).astype(int)):
        values, state = jx.forecast(model, state, count)
        pieces.append(values)
    assert_allclose(np.concatenate(pieces), whole, atol=1e-9)
    within, past = np.split(np.asarray(whole), [model.blend.reach])
    history = model.scaling.encode(np.r_[SERIES[:TRAINED], within])
    assert_allclose(past, model.scaling.decode(model.blend.onward(history[None], 20).values[0]))
    assert np.abs(whole[-10:] - 50).max() < 0.3 * SERIES.std()


def test_larger_networks_take_over_from_one_that_is_too_small(tmp_path):
    flow = jx.systems.lorenz(0.03)
    series = np.asarray(jx.orbit(flow, flow.start, 3000, discard=300)[0])
    found = jx.autofit(series[:2600], horizon=40, size=8, trials=64, families="esn", progress=False)
    model, blend = found.model, found.model.blend
    assert [draw.reservoir.size for draw in blend.experts[-1].draws] == [24, 24]
    assert blend.weights[-1, :40].mean() > 0.3
    pasts = [series[:origin] for origin in range(2600, 2960, 12)]
    truth = np.stack([series[len(past) : len(past) + 40] for past in pasts])
    states, loop = jx.synchronize(model, pasts), model.without_blend()
    own, free = (
        jx.forecast(model, states, 40)[0],
        jx.forecast(loop, states[:, : loop.dimension], 40)[0],
    )
    assert np.mean((own - truth) ** 2) < 0.2 * np.mean((free - truth) ** 2)
    jx.save(tmp_path / "model.npz", model, found.state)
    assert_array_equal(jx.forecast(jx.load(tmp_path / "model.npz")[0], states, 40)[0], own)


def test_a_frame_gets_a_dated_frame_and_a_plot(found):
    table = found.forecast(HORIZON, level=0.8)
    assert list(table) == ["load", "load_lower", "load_upper"]
    assert table.index.equals(FRAME.index[TRAINED : TRAINED + HORIZON])
    assert_allclose(table[["load"]], jx.forecast(found.model, found.state, HORIZON)[0])
    assert (table.load_upper - table.load_lower).iloc[[0, 3, -1]].is_monotonic_increasing
    ax = jx.plot.outlook(found, HORIZON, 0.8, channel="load", ax=Figure().subplots())
    assert_allclose(ax.lines[1].get_ydata(), table.load)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2021-03-24", periods=12, tz="Europe/Berlin"),
        pd.date_range("2021-03-27 20:00", periods=12, freq="h", tz="Europe/Berlin"),
        pd.date_range("2020-01-31", periods=12, freq="ME"),
        pd.bdate_range("2021-01-06", periods=12),
        pd.period_range("2020Q1", periods=12, freq="Q"),
        pd.timedelta_range(0, periods=12, freq="10ms"),
        pd.Index(range(1900, 1912), name="year"),
        pd.RangeIndex(5, 17),
        pd.Index(np.arange(1700, 1760, 5)),
        pd.date_range("2023-06-30", periods=12, freq="BME"),
    ],
    ids=lambda index: f"{type(index).__name__}-{getattr(index, 'freqstr', '')}",
)
def test_an_index_goes_on_as_it_began(index):
    known = 4 if getattr(index, "tz", None) else 8  # the clocks change after those
    following = Labels.of(pd.Series(0.0, index[:known])).following(12 - known)
    assert following.tolist() == index[known:].tolist()


def test_a_simulation_looks_like_the_data_where_the_forecast_has_faded(found):
    run, state = jx.simulate(found.model, found.state, 2000, key=jax.random.key(0))
    assert_allclose(np.std(run), SERIES.std(), rtol=0.25)
    assert np.corrcoef(run[1:, 0], run[:-1, 0])[0, 1] == pytest.approx(1.5 / 1.9, abs=0.1)
    assert_allclose(state, jx.synchronize(found.model, run, found.state), atol=1e-9)
    loop = found.model.without_blend()
    free = jx.forecast(loop, found.state[: loop.dimension], 30)[0]
    assert_allclose(jx.simulate(found.model, found.state, 30)[0], free)


def test_residuals_are_the_shocks_and_show_a_wild_sample(found):
    series = SERIES[TRAINED:2000].copy()
    series[700], series[800] = series[700] + 40, np.nan
    errors = np.asarray(jx.residuals(found.model, series))[:, 0]
    washout = int(found.model.fitting.washout)
    assert_array_equal(np.flatnonzero(np.isnan(errors)), [*range(washout), 800])
    assert np.std(errors[200:700] - SHOCKS[1200:1700]) < 0.3
    assert errors[700] > 30
    state = jx.synchronize(found.model, series[:600])
    miss = (series[600] - jx.forecast(found.model, state, 1)[0][0]) / found.model.scaling.scale
    assert_allclose(errors[600], miss / found.model.blend.residual, atol=0.05)


def test_a_blend_is_saved_and_pickled_whole(found, tmp_path):
    jx.save(tmp_path / "model.npz", found.model, found.state)
    expected = jx.models.intervals(found.model, found.state, HORIZON)
    for copy in (
        jx.load(tmp_path / "model.npz"),
        pickle.loads(pickle.dumps((found.model, found.state))),
    ):
        assert_array_equal(jx.models.intervals(*copy, HORIZON), expected)


def test_a_refit_keeps_the_blend_and_a_backtest_on_training_data_uses_it(found):
    result = jx.backtest(found, FRAME[:TRAINED], origins=20)
    assert (result.refitted, result.origins[0]) == (True, 800)
    assert result.nmse["model"] < 1.2 * result.nmse["autoregression"]
    assert jx.refit(found.model, FRAME[:800], ridge=1.0)[0].blend is None
    assert _rows_trained_on(found.model, SERIES[1:TRAINED]) == TRAINED - 1
    assert _rows_trained_on(found.model, SERIES[TRAINED:]) == 0


def test_a_blend_is_refitted_to_a_short_series_in_other_units(found):
    model, state = jx.refit(found.model, SERIES[:130] / 2)
    assert_allclose(model.blend.weights.sum(axis=0), 1)
    values, lower, upper = jx.models.intervals(model, state, 1)
    assert lower < SERIES[130] / 2 < upper
    assert_allclose(upper - values, 1.645 / 2, rtol=0.4)


def test_too_little_history_for_the_blend_is_named(found):
    with pytest.warns(jx.HistoryWarning, match=f"looks at {found.washout}"):
        jx.synchronize(found.model, SERIES[: found.washout - 1])


def test_the_analyses_see_the_closed_loop_alone(found):
    model, loop = found.model, found.model.without_blend()
    own, plain = (jx.lyapunov(x, found.state[: x.dimension], 2, 500) for x in (model, loop))
    assert_array_equal(own.exponents, plain.exponents)
    (point, *_), (same, *_) = (jx.equilibria(x, SERIES[:400]) for x in (model, loop))
    assert_allclose(point.observed, same.observed)
    assert_allclose(jx.simulate(model, point.state, 30)[0][-1], point.observed, atol=1e-6)


def test_clean_data_keep_their_free_run_though_their_level_wanders():
    time = np.arange(1000)
    series = np.sin(time / 200) + 0.3 * np.sin(time / 3) ** 3
    whole = Holdout.of(Dataset.of(series))
    assert whole.drifting.all()
    model, state = jx.fit(jx.NVAR.of(taps=2, order=1), series)
    truth = np.asarray(whole.truth)

    def stands(error):
        quality = jx.evaluation.Quality.of(truth + error, whole, 1.0)
        linear = dataclasses.replace(quality.autoregression, nmse=1e-4, valid_time=quality.horizon)
        quality = dataclasses.replace(quality, autoregression=linear)
        return blending._free_run_stands(blending.Finished(model, state, quality), whole, False)

    assert stands(1e-8)
    assert not stands(3e-3)  # which is little beside the drift, but not beside the linear model


def test_a_model_without_held_out_errors_has_no_intervals(precise):
    with pytest.raises(jx.DataError, match="no held-out errors"):
        jx.models.intervals(*precise, 10)
