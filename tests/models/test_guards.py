"""Limits and corridors, and what a model makes of input that is unlike its training data."""

import dataclasses
import pickle
import warnings

import equinox as eqx
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn.data import Dataset
from jaxesn.data.ranges import Guard, never_negative
from jaxesn.models import RidgeRecipe, corrections
from jaxesn.models.fitting import fit_recipe

KEY = jax.random.key(0)
TIME = np.arange(3000)
TREND = (100 + 0.05 * TIME + np.sin(0.3 * TIME))[:, None]


@pytest.fixture(scope="module")
def fitted(esn, lorenz):
    return jx.fit(esn, lorenz[:3000], ridge=1e-8)


@pytest.fixture(scope="module")
def drifting():
    """A linear model of a trend with a season, in a corridor."""
    recipe = RidgeRecipe.of(jx.NVAR.of(1, taps=4, order=1), ridge=1e-14)
    return fit_recipe(recipe.guarded(Guard.of([TREND[:500]])), Dataset.of(TREND[:500]))


def test_a_forecast_says_where_a_guard_acted(fitted):
    model, state = fitted
    tight, free = model.limited([[-99, -99, 0], [99, 99, 30]]), jx.forecast(model, state, 200)[0]
    first = int(np.argmax(free[:, 2] > 30))
    with pytest.warns(jx.GuardWarning, match=f"channel 2 in range at step {first}\\b"):
        values = jx.forecast(tight, state, 200)[0]
    moved = np.asarray(corrections(tight, state, 200))
    assert np.array_equal(moved != 0, values == 30)
    assert moved[first, 2] == pytest.approx(30 - float(free[first, 2]))
    assert not corrections(model, state, 200).any()


def test_a_guard_never_alters_the_jacobian(fitted, lorenz):
    model, state = fitted
    tight = model.limited((-1, 1))
    assert not np.allclose(tight.step(state), model.step(state))
    with pytest.warns(jx.GuardWarning):
        assert_allclose(tight.step(state), jx.forecast(tight, state, 1)[1], atol=1e-12)
    assert_allclose(jax.jacfwd(tight.step)(state), jax.jacfwd(model.step)(state), atol=1e-9)
    along = [jx.analysis.exponents_along(m, lorenz[:3000], 2).exponents for m in (tight, model)]
    assert_allclose(*along, atol=1e-7)


def test_a_corridor_follows_a_trend_from_any_level(drifting, tmp_path):
    jx.save(tmp_path / "model.npz", *drifting)
    model, state = jx.load(tmp_path / "model.npz")
    with warnings.catch_warnings(action="error"):
        assert_allclose(jx.forecast(model, state, 2500)[0], TREND[500:], atol=0.01)
        later = jx.synchronize(model, TREND[2000:2500])
        assert_allclose(jx.forecast(model, later, 500)[0], TREND[2500:], atol=0.01)


@pytest.mark.filterwarnings("ignore::jaxesn.GuardWarning")
def test_a_corridor_stops_a_runaway_however_the_forecast_is_cut(drifting):
    model, state = drifting
    wild = eqx.tree_at(lambda m: m.readout.level, model, replace_fn=lambda level: level + 1)
    whole = jx.forecast(wild, state, 100)[0]
    assert np.abs(whole - TREND[500:600]).max() < 10
    rest = jx.forecast(wild, jx.forecast(wild, state, 40)[1], 60)[0]
    assert_allclose(rest, whole[40:], atol=1e-9)
    assert np.abs(jx.forecast(wild.limited(None), state, 100)[0] - TREND[500:600]).max() > 100
    size, bare = model.dimension - 1, dataclasses.replace(wild, corridor=None)
    slopes = jax.jacfwd(wild.step)(state)[:size, :size]
    assert_allclose(slopes, jax.jacfwd(bare.step)(state[:size]), atol=1e-9)


@pytest.mark.parametrize("growth", [np.exp(TIME / 100), (TIME / 100) ** 2], ids=["exp", "square"])
def test_a_corridor_follows_growth_that_speeds_up(growth):
    series = (growth + 0.1 * np.sin(0.3 * TIME))[:, None]
    recipe = RidgeRecipe.of(jx.NVAR.of(1, taps=5, order=1), ridge=1e-24)
    model, state = fit_recipe(recipe.guarded(Guard.of([series[:600]])), Dataset.of(series[:600]))
    with warnings.catch_warnings(action="error"):
        assert_allclose(jx.forecast(model, state, 600)[0], series[600:1200], rtol=0.01)
        jx.synchronize(model, series[:900])


def test_a_steady_channel_keeps_its_limits_beside_one_that_drifts():
    series = np.c_[TREND, np.sin(0.2 * TIME)][:500]
    recipe = RidgeRecipe.of(jx.NVAR.of(2, taps=4, order=1)).guarded(Guard.of([series]))
    model = fit_recipe(recipe, Dataset.of(series))[0]
    with pytest.raises(jx.DataError, match="Channel 1 of recent"):
        jx.synchronize(model, series * [1, 5])


def test_known_values_are_checked_too(esn, lorenz):
    model, state = jx.fit(esn, lorenz[:3000], known=[2])
    coming = lorenz[3000:3100, 2]
    with pytest.warns(jx.RangeWarning, match="Channel 2 of known"):
        jx.forecast(model, state, 100, known={2: 3 * coming})
    with pytest.warns(jx.BadSampleWarning, match="-999 at row 5"):
        values = jx.forecast(model, state, 100, known={2: np.where(TIME[:100] == 5, -999, coming)})
    assert abs(values[0][5, 2] - coming[5]) < 1


def test_zero_is_a_floor_for_data_that_press_on_it_and_not_for_those_that_pass_through():
    decay, sine = np.exp(-TIME / 300), np.sin(0.3 * TIME)
    columns = [np.maximum(sine, 0), decay, TIME * np.maximum(sine, 0), 3001 - TIME + sine, sine]
    assert never_negative([np.stack(columns, axis=1)]).tolist() == [True, True, True, False, False]


def test_too_short_a_history_is_refused_unless_the_model_forgets_in_time(fitted, lorenz):
    model = fitted[0]
    holed = np.r_[np.full((300, 3), np.nan), lorenz[5000:5003]]
    for recent in (lorenz[5000:5003], holed, holed[::-1], [lorenz[:300], lorenz[5000:5003]]):
        with pytest.raises(jx.DataError, match=r"3 samples, too few.*Give 200"):
            jx.synchronize(model, recent)
    expected = jx.synchronize(model, lorenz[4000:5000])
    assert_allclose(jx.synchronize(model, lorenz[4950:5000]), expected, atol=1e-6)


def test_input_far_outside_the_training_range_is_named(fitted, lorenz):
    model, recent = fitted[0], lorenz[3000:4000]
    with warnings.catch_warnings(action="error"):
        jx.synchronize(model, recent)
    for wrong in (recent[:, ::-1], 1000 * recent):
        with pytest.warns(jx.RangeWarning, match="far outside the training range"):
            jx.synchronize(model, wrong)
    with pytest.raises(jx.DataError, match=r"Channel 2 of recent runs from 1[01]\d"):
        jx.synchronize(model.limited((-50, 70)), recent + np.array([0, 0, 100]))
    with pytest.raises(jx.DataError, match="far outside the training range"):
        jx.verify(model, 1000 * recent)
    observer = jx.fit(model.reservoir, lorenz[:3000], lorenz[:3000, 0])[0]
    with pytest.warns(jx.RangeWarning, match="of inputs"):
        jx.predict(observer, 5 * recent)


def test_a_code_in_later_data_is_a_gap(fitted, lorenz):
    model, coded, holed = fitted[0], lorenz[3000:3400].copy(), lorenz[3000:3400].copy()
    coded[-2, 1], holed[-2, 1] = -999, np.nan
    with pytest.warns(jx.BadSampleWarning, match="-999 at row 398 of channel 1"):
        state, again = jx.synchronize(model, coded), jx.refit(model, coded)[0]
    assert np.array_equal(state, jx.synchronize(model, holed))
    assert again.fitting.gaps == 1
    for rows in ([[-999, 0, 20]], [[0, 0, 20], [1e6, 0, 20], [0, 0, 20]]):
        with pytest.warns(jx.BadSampleWarning):
            after = jx.synchronize(model, np.array(rows, float), state)
        gaps = np.where(np.abs(rows) > 100, np.nan, rows)
        assert np.array_equal(after, jx.synchronize(model, gaps, state))


def test_a_pickled_model_is_never_narrowed(fitted, lorenz):
    pickled = pickle.dumps(fitted)
    with jax.enable_x64(False):
        model, state = pickle.loads(pickled)
        for call in [
            lambda: jx.forecast(model, state, 5),
            lambda: jx.synchronize(model, lorenz[:300]),
            lambda: jx.lyapunov(model, state),
            lambda: jx.fit(model.reservoir, lorenz[:300]),
        ]:
            with pytest.raises(jx.DataError, match=r"float64.*in each process"):
                call()
    with pytest.raises(jx.DataError, match="state was rounded"):
        jx.forecast(model, state, 5)
    for whole in (model, pickle.loads(pickled)[0]):
        assert np.array_equal(jx.forecast(whole, fitted[1], 50)[0], jx.forecast(*fitted, 50)[0])
