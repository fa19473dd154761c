import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn.search import Trial, automatic
from jaxesn.search.evaluation import Setting, evaluate_all
from jaxesn.search.holdout import Holdout

pytestmark = pytest.mark.slow
KEY = jax.random.key(0)
SMALL = {"size": 40, "trials": 24, "progress": False}


def test_lorenz_is_forecast_far_beyond_the_baselines(lorenz):
    found = jx.autofit(lorenz[:6000], dt=0.01, size=150, key=KEY, trials=48, progress=False)
    starts = range(6500, 12_500, 375)
    states = jx.synchronize(found.model, [lorenz[k - found.washout : k] for k in starts])
    truth = np.stack([lorenz[k : k + 3000] for k in starts])
    times = jx.valid_time(
        jx.forecast(found.model, states, 3000)[0], truth, dt=0.01, exponent=0.9056
    )
    assert np.median(times) > 14
    quality = found.quality
    assert quality.network.nmse < 1e-6 * min(quality.autoregression.nmse, quality.persistence.nmse)
    assert (len(found.trials), found.bounded, quality.starts >= 8) == (48, True, True)


def test_the_key_fixes_the_model_and_units_do_not_matter(lorenz):
    series = lorenz[:1500, 0]
    one, same = (jx.autofit(series, key=KEY, **SMALL) for _ in range(2))
    scaled = jx.autofit(series * 2.0**-40, dt=3600, key=KEY, **SMALL)
    other = jx.autofit(series, key=jax.random.key(1), **SMALL)
    assert np.array_equal(one.model.readout.weights, same.model.readout.weights)
    assert one.trials == scaled.trials != other.trials


def test_white_noise_is_called_unpredictable():
    found = jx.autofit(np.random.default_rng(0).normal(size=1500), **SMALL)
    assert "Nothing is predictable" in str(found)


def test_several_series_with_gaps_in_float32(capsys):
    waves = [np.sin(0.3 * np.arange(n) + n).astype(np.float32) for n in (250, 450)]
    gappy = [waves[0], np.where(np.arange(400) % 97 == 50, np.nan, waves[1][:400])]
    with jax.enable_x64(False):
        found = jx.autofit(gappy, size=30, trials=16)
        assert_allclose(
            jx.forecast(found.model, found.state, 50)[0][:, 0], waves[1][400:], atol=0.01
        )
    assert "16/16" in capsys.readouterr().err


def test_scores_equal_those_of_plain_fits(esn, lorenz):
    series, ridges = lorenz[:2000], np.array([1e-2, 1e-7])
    holdout = Holdout.of([series])
    (outcome,) = evaluate_all([Setting(esn, np.array(1e-4), np.array(1.0), ridges)], holdout, KEY)
    for ridge, score in zip(ridges, outcome.scores, strict=True):
        model, _ = jx.fit(
            esn,
            series[:1600],
            ridge=ridge,
            noise=1e-4,
            key=KEY,
            increment=True,
            washout=holdout.washout,
        )
        values = jx.forecast(model, jx.synchronize(model, holdout.recent), holdout.horizon)[0]
        squares = (((values - holdout.truth) / series[:1600].std(0)) ** 2).mean(axis=2)
        level = np.log(np.cumsum(squares, axis=1) / np.arange(1, holdout.horizon + 1))
        assert score == pytest.approx(np.where(level < 0, level, 0.05 * level).mean(), rel=1e-3)
    assert np.array_equal(holdout.truth[0, 0], series[1600])


def test_a_model_that_leaves_the_attractor_loses_to_a_fair_one_that_stays(lorenz):
    unstable = jx.ESN.random(40, 3, key=KEY, spectral_radius=1.3, bias_scale=0.05, leak=0.02)
    setting = Setting(unstable, np.array(0.0), np.array(1.0), np.array([1e-20, 1e-22]))
    (outcome,) = evaluate_all([setting], Holdout.of([lorenz[:2000]]), KEY)
    assert outcome.escapes
    settings = (40, 0.5, (0.1,), 1, 1, 0, 1e-6, False)
    assert Trial(*settings, score=-25).rank < Trial(*settings, score=-30, escapes=True).rank


def test_ctrl_c_keeps_the_best_so_far(lorenz, monkeypatch):
    def interrupted(*arguments):
        outcomes = evaluate_all(*arguments)
        yield from (next(outcomes) for _ in range(3))
        raise KeyboardInterrupt

    monkeypatch.setattr(automatic, "evaluate_all", interrupted)
    found = jx.autofit(lorenz[:1500, 0], **SMALL)
    assert (found.interrupted, len(found.trials)) == (True, 3)
    assert found.best == min(found.trials, key=lambda trial: trial.rank)


def test_a_large_network_starts_from_a_pilot_search(lorenz):
    found = jx.autofit(lorenz[:1500], size=460, trials=9, progress=False)
    assert [trial.size for trial in found.trials] == [300] * 8 + [460]
    assert found.model.reservoir.size == 460


def test_too_little_data_is_refused(lorenz):
    with pytest.raises(jx.DataError, match=r"needs 40 samples.*\(3, 500\)"):
        jx.autofit(lorenz[:500].T)


def test_folds_never_fit_what_they_forecast():
    series = [np.random.default_rng(n).normal(size=(n, 1)) for n in (300, 500)]
    holdout = Holdout.of(series, folds=None)
    targets = np.roll(np.concatenate(series), -1)
    assert len(holdout.masks) == 5
    for mask, truth in zip(holdout.masks, np.split(np.asarray(holdout.truth), 5), strict=True):
        assert np.isin(truth[:, 0], targets).all()
        assert not np.isin(truth, targets[np.asarray(mask)]).any()
        assert 0.6 < mask.mean() < 0.85


def test_a_time_limit_ends_the_search_early(lorenz):
    found = jx.autofit(lorenz[:1500, 0], size=40, trials=10_000, seconds=1e-3, progress=False)
    assert len(found.trials) == 8
