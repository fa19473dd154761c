"""A frame's index says when its rows were measured."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxesn as jx

ESN = jx.ESN.random(20, 2, key=jax.random.key(0), spectral_radius=0.3)
VALUES = np.c_[np.sin(0.3 * np.arange(400)), np.cos(0.2 * np.arange(400))]
DAYS = pd.date_range("2020-01-01", periods=400)
INDICES = {
    "dates": (DAYS, 1),
    "text": (DAYS.strftime("%d.%m.%Y"), 1),
    "packed": (pd.Index(DAYS.strftime("%Y%m%d").astype(int), name="when"), 1),
    "hours in a zone": (pd.date_range("2020-03-20", periods=400, freq="h", tz="CET"), 1 / 24),
    "months": (pd.period_range("1980-01", periods=400, freq="M"), 1),
    "business days": (pd.bdate_range("2020-01-01", periods=400), 1),
    "floats": (pd.Index(0.01 * np.arange(400)), 0.01),
    "years": (pd.Index(np.arange(1200, 2000, 2), name="year"), 2),
    "2,500 ns": (pd.to_timedelta(2500 * np.arange(400)), 2.5e-6),
    "dated 2,500 ns": (pd.date_range("2024-01-01", periods=400, freq="2500ns"), 2.5e-6 / 86400),
}


@pytest.mark.parametrize("kind", INDICES)
def test_an_index_gives_dt_the_order_and_the_gaps_as_a_file_does(kind):
    index, dt = INDICES[kind]
    frame = pd.DataFrame(VALUES, index, ["a", "b"]).iloc[np.arange(400) != 250][::-1]
    holed = np.where(np.arange(400)[:, None] == 250, np.nan, VALUES)
    expected, state = jx.fit(ESN, holed)
    for series in (frame, jx.io.read_table(frame)):
        model = jx.fit(ESN, series)[0]
        assert float(model.dt) == pytest.approx(dt, rel=1e-9)
        assert np.array_equal(model.readout.weights, expected.readout.weights)
        assert np.array_equal(jx.synchronize(model, series), state)
    assert jx.fit(ESN, frame, dt=7)[0].dt == 7


def test_row_numbers_are_no_times_but_dropped_rows_are_gaps():
    frame, weights = pd.DataFrame(VALUES), jx.fit(ESN, VALUES)[0].readout.weights
    for index in (range(399, -1, -1), np.arange(400) % 200, 10 * np.arange(400), [*"ab"] * 200):
        model = jx.fit(ESN, frame.set_axis(index))[0]
        assert model.dt == 1
        assert np.array_equal(model.readout.weights, weights)
    assert jx.fit(ESN, frame.drop(index=[7, 300]))[0].fitting.gaps == 4


def test_uneven_times_and_another_step_are_refused(tmp_path):
    uneven = np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 400))
    with pytest.raises(jx.DataError, match="index of series is not evenly spaced"):
        jx.fit(ESN, pd.DataFrame(VALUES, uneven))
    jx.save(tmp_path / "model.npz", *jx.fit(ESN, pd.DataFrame(VALUES, DAYS)))
    model = jx.load(tmp_path / "model.npz")[0]
    monthly = pd.DataFrame(VALUES, INDICES["months"][0])
    with pytest.raises(jx.DataError, match="time step of 1 month, and the model 1 day"):
        jx.synchronize(model, monthly)
    with pytest.raises(jx.DataError, match=r"series\[1\] has a time step of 1 month"):
        jx.fit(ESN, [pd.DataFrame(VALUES, DAYS), monthly])
    assert jx.refit(model, pd.DataFrame(VALUES, DAYS)[::2])[0].dt == 2


def test_a_few_rows_of_rounded_or_ambiguous_times_go_on_from_a_state():
    for index in ((np.arange(400) / 30).round(2), DAYS.strftime("%d/%m/%Y")):
        frame = pd.DataFrame(VALUES, index)
        model, state = jx.fit(ESN, frame.iloc[:366])
        for first in range(366, 378, 3):
            state = jx.synchronize(model, frame.iloc[first : first + 3], state)
        assert np.allclose(state, jx.synchronize(model, VALUES[:378]))


def test_targets_and_outputs_stay_with_their_rows():
    frame, target = pd.DataFrame(VALUES, DAYS), np.roll(VALUES[:, 0], 1)
    expected = jx.fit(ESN, VALUES, target)[0]
    for targets in (target[::-1], pd.Series(target, DAYS), pd.Series(target, DAYS)[::-1]):
        model = jx.fit(ESN, frame[::-1], targets)[0]
        assert np.array_equal(model.readout.weights, expected.readout.weights)
    outputs = jx.predict(model, frame[::-1])[0]
    assert np.array_equal(outputs, jx.predict(expected, VALUES)[0][::-1])


def test_known_values_are_put_in_order():
    frame = pd.DataFrame(VALUES, DAYS, ["a", "b"])
    model, state = jx.fit(ESN, frame[:300], known=["b"])
    values = jx.forecast(model, state, 100, known=frame[["b"]][300:][::-1])[0]
    assert np.array_equal(values[:, 1], VALUES[300:, 1])


def test_metrics_match_columns_by_name():
    truth = pd.DataFrame(VALUES * [1, 100], DAYS, ["a", "b"])
    guess, swapped = truth + np.array([0.1, 1]), truth[["b", "a"]]
    expected = jx.nmse(guess.to_numpy(), truth.to_numpy())
    assert jx.nmse(guess, swapped[::-1]) == expected
    assert jx.nmse(guess.to_numpy(), swapped, names=("a", "b")) == expected
    assert jx.valid_time(guess, swapped, scale=swapped.std()) == 400
