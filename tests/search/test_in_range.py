"""No model from `autofit` leaves a sensible range, whatever it is started from."""

import dataclasses

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn.data import Dataset
from jaxesn.data.statistics import trending
from jaxesn.evaluation import Quality
from jaxesn.evaluation.quality import linear_filter_nmse
from jaxesn.models import RidgeRecipe
from jaxesn.search import Trial
from jaxesn.search.loop import Batched

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::jaxesn.GuardWarning")]
KEY = jax.random.key(0)
SMALL = {"size": 40, "progress": False}
TIME = np.arange(600)


def cycles():
    """Noisy humps that rise from zero. The later ones are higher than any in the first 400 rows."""
    random = np.random.default_rng(0)
    heights = np.repeat(random.uniform(60, 120, 50), 12) * np.where(TIME < 400, 1, 1.3)
    return np.maximum(heights * np.sin(np.pi * TIME / 12) ** 2 + random.normal(-5, 4, 600), 0)


def from_later_origins(model, series, steps):
    recent = np.stack([series[k - 400 : k, None] for k in range(400, len(series) + 1)])
    return np.asarray(jx.forecast(model, jx.synchronize(model, recent), steps)[0])[..., 0]


@pytest.mark.parametrize("trials", [1, 24])
def test_forecasts_and_intervals_stay_in_range_and_above_zero(trials):
    series = cycles()
    found = jx.autofit(series[:400], trials=trials, **SMALL)
    anywhere = np.random.default_rng(0).uniform(-1, 1, (201, found.model.dimension))
    wild = jx.forecast(found.model, anywhere, 500)[0]
    for values in (from_later_origins(found.model, series, 500), wild):
        assert 0 <= values.min() < values.max() <= 1.5 * series[:400].max() + 1e-9
    whole, states = jx.ensemble(found.model, series[:400], 2)
    assert whole.forecast(states, 100, level=0.99)[0].lower.min() == 0
    with pytest.raises(jx.DataError, match="far outside the training range"):
        whole.synchronize(series + 273)


def test_the_intervals_of_a_plain_fit_have_the_floor_too_and_refuse_another_unit():
    series = cycles()[:400]
    model = jx.fit(jx.ESN.random(40, key=KEY), series, ridge=0.1)[0]
    whole, states = jx.ensemble(model, series, 2)
    assert np.min(whole.forecast(states, 100, level=0.99)[0][:3]) == 0
    with pytest.raises(jx.DataError, match="far outside the training range"):
        whole.synchronize(100 * series)


def test_a_trend_is_followed_far_beyond_the_data():
    time = np.arange(1200)
    series = (
        10 + 0.1 * time + 2 * np.sin(0.5 * time) + np.random.default_rng(0).normal(0, 0.05, 1200)
    )
    model = jx.autofit(series[:400], trials=24, **SMALL).model
    values = from_later_origins(model, series[:1000], 200)
    assert_allclose(values[:, -1], series[599:], atol=4)


def test_growth_that_speeds_up_is_followed_on_a_small_budget():
    time = np.arange(500)
    series = np.exp(time / 70) * (1 + 0.05 * np.sin(time / 2))
    found = jx.autofit(series[:400], trials=16, **SMALL)
    assert_allclose(jx.forecast(found.model, found.state, 60)[0][:, 0], series[400:460], rtol=0.02)


def test_a_random_walk_is_forecast_from_where_it_has_got_to():
    series = np.random.default_rng(0).normal(size=400).cumsum()
    assert not trending([series[:, None]])
    found = jx.autofit(series, trials=16, **SMALL)
    later = series + 2 * np.ptp(series)
    values = jx.forecast(found.model, jx.synchronize(found.model, later), 1000)[0]
    assert np.abs(values - later[-1]).max() <= 1.5 * np.ptp(series) + 1e-9
    assert values[0, 0] > series.max() + 0.4 * np.ptp(series)


def test_a_filter_starts_at_rest_and_stays_in_range():
    random = np.random.default_rng(0)
    flow, level = np.repeat(random.uniform(1, 4, 60), 20), [5.0]
    for u in flow[1:]:
        level.append(min(level[-1] + 0.06 * (u - np.sqrt(level[-1])), 10))
    level = np.array(level) + random.normal(0, 0.02, 1200)
    found = jx.autofit(flow[:800], level[:800], trials=24, **SMALL)
    span = np.ptp(level[:800])
    assert np.abs(jx.predict(found.model, flow[800:])[0][:, 0] - level[800:]).max() < 0.6 * span
    with pytest.warns(jx.RangeWarning):
        outputs = jx.predict(found.model, 3 * flow[::-1])[0]
    assert 0 <= outputs.min() < outputs.max() <= level[:800].max() + span / 2 + 1e-9
    assert "rival" not in str(found)
    assert "A simple rival is better" in str(dataclasses.replace(found, nmse=2 * found.linear_nmse))


def test_the_linear_rival_of_a_filter_errs_by_the_noise_on_a_linear_system():
    u, noise = np.random.default_rng(0).normal(size=(2, 10_000))
    y = np.convolve(u, [2, 0, -1])[:10_000] + noise
    assert linear_filter_nmse(Dataset.of(u, y)) == pytest.approx(1 / 6, rel=0.05)


def test_a_blow_up_beyond_the_training_range_loses_to_a_steadier_rival():
    """A high polynomial fits the data as well as a line, and explodes just outside them."""
    series = np.sin(0.7 * TIME) + np.random.default_rng(0).normal(0, 0.01, 600)
    objective, shares = jx.objective(series, folds=1), []
    for order in (1, 7):
        recipe = RidgeRecipe.of(jx.NVAR.of(1, taps=3, order=order), ridge=1e-9)
        (outcome,) = Batched(objective).outcomes([recipe.guarded(objective.guard)])
        shares.append(float(outcome.blowups[0]))
    assert shares[0] == 0 < shares[1]
    assert Trial("esn", 40, {}, -1.0).rank < Trial("esn", 40, {}, -1.1, blowups=1 / 64).rank


def test_the_summary_gives_mean_errors_and_names_a_better_rival():
    holdout = jx.objective(np.sin(0.7 * TIME), folds=1).holdout
    forecasts = np.array(holdout.truth)
    forecasts[3] += 1e6 * holdout.spread
    quality = Quality.of(forecasts, holdout, 1.0)
    assert quality.network.nmse == pytest.approx(1e12 / len(forecasts))
    assert quality.network.worst_nmse == pytest.approx(1e12)
    assert "A simple rival is better over this horizon: the autoregression" in str(quality)
    assert "rival" not in str(Quality.of(np.asarray(holdout.truth), holdout, 1.0))


def test_bad_samples_are_gaps_and_are_listed():
    sine = 15 + 8 * np.sin(0.2 * TIME)
    spoiled = sine[:400].copy()
    spoiled[[150, 398]] = 1e6, -999
    with pytest.warns(jx.BadSampleWarning):
        found = jx.autofit(spoiled, trials=16, **SMALL)
    assert_allclose(jx.forecast(found.model, found.state, 200)[0][:, 0], sine[400:], atol=0.01)
    assert "2 missing-value codes or wild samples were made gaps: 1e+06 at row 150" in str(found)
    assert [sample.row for sample in found.screening.samples] == [150, 398]
