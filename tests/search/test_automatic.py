import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter1d

import jaxesn as jx
from jaxesn.models import RidgeRecipe
from jaxesn.search import Trial
from jaxesn.search.loop import Batched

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


def test_a_search_ends_when_trials_no_longer_help_unless_their_number_is_given():
    noise, options = np.random.default_rng(0).normal(size=1500), {"size": 40, "progress": False}
    families = [trial.family for trial in jx.autofit(noise, **options).trials]
    assert len(families) < 128
    assert "esn with squares" in families
    assert len(jx.autofit(noise, trials=128, **options).trials) == 128


def test_several_series_with_gaps_in_float32(capsys):
    waves = [np.sin(0.3 * np.arange(n) + n).astype(np.float32) for n in (250, 450)]
    gappy = [waves[0], np.where(np.arange(400) % 97 == 50, np.nan, waves[1][:400])]
    with jax.enable_x64(False):
        found = jx.autofit(gappy, size=30, trials=16)
        assert_allclose(
            jx.forecast(found.model, found.state, 50)[0][:, 0], waves[1][400:], atol=0.01
        )
    assert "16/16" in capsys.readouterr().err


def test_a_model_that_leaves_the_attractor_loses_to_a_fair_one_that_stays(lorenz):
    unstable = jx.ESN.random(40, 3, key=KEY, spectral_radius=1.3, bias_scale=0.05, leak=0.02)
    recipe = RidgeRecipe.of(unstable, ridge=[1e-20, 1e-22], increment=True, several=True)
    objective = jx.objective(lorenz[:2000], folds=1)
    (outcome,) = Batched(objective).outcomes([recipe.guarded(objective.guard)])
    assert outcome.escapes
    assert Trial("esn", 40, {}, -25).rank < Trial("esn", 40, {}, -30, escapes=True).rank


@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_score_is_that_of_the_very_model_returned(lorenz, noise):
    """Refitted without the held-out fifth, under its own limits, it earns the printed figures."""
    series = lorenz[:3000] + noise * np.random.default_rng(0).normal(size=(3000, 3))
    found = jx.autofit(series, **SMALL)
    holdout, limits = found.objective.holdout, found.model.limits
    assert np.array_equal(limits, holdout.limits if found.best.limited else holdout.guard.limits)
    assert found.best in found.trials
    assert found.model.blend is None  # a blend's figures are from other starts
    model = jx.refit(found.model, series[:2400], key=found.recipe.key, solver="qr")[0]
    states = jx.synchronize(model, holdout.recent)
    values = jx.forecast(model.limited(limits), states, holdout.horizon)[0]
    assert found.objective.score(values) == pytest.approx(found.best.score, rel=1e-2)
    assert found.objective.scores(found.recipe)[0] == pytest.approx(found.best.score, rel=1e-2)
    first = np.mean(((values - holdout.truth)[:, 0] / series[:2400].std(0)) ** 2)
    assert found.quality.network.one_step_nmse == pytest.approx(float(first), rel=0.05)


def test_ctrl_c_keeps_the_best_so_far(lorenz, monkeypatch):
    def interrupted(self, recipes, outcomes=Batched.outcomes):
        for count, outcome in enumerate(outcomes(self, recipes)):
            if count == 3:
                raise KeyboardInterrupt
            yield outcome

    monkeypatch.setattr(Batched, "outcomes", interrupted)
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
    holdout = jx.objective(series).holdout
    targets = np.roll(np.concatenate(series), -1)
    assert len(holdout.masks) == 5
    for mask, truth in zip(holdout.masks, np.split(np.asarray(holdout.truth), 5), strict=True):
        assert np.isin(truth[:, 0], targets).all()
        assert not np.isin(truth, targets[np.asarray(mask)]).any()
        assert 0.6 < mask.mean() < 0.85


def test_a_time_limit_ends_the_search_early(lorenz):
    found = jx.autofit(lorenz[:1500, 0], size=40, trials=10_000, seconds=1e-3, progress=False)
    assert len(found.trials) == 8


@pytest.fixture(scope="module")
def soon_lost():
    """Smoothed noise, which can be forecast precisely for some samples, but not for a period."""
    white = np.random.default_rng(0).normal(size=6000)[3000:]
    return gaussian_filter1d(white, 3, truncate=8)


def test_a_horizon_that_no_network_reaches_is_cut(soon_lost):
    options = SMALL | {"trials": 64, "families": ["esn"]}
    usual = jx.objective(soon_lost).holdout.horizon
    found = jx.autofit(soon_lost, **options)
    assert (found.objective.holdout.horizon, len(found.trials)) == (-(-usual // 4), 64)
    assert found.quality.horizon == usual
    assert jx.autofit(soon_lost, horizon=usual, **options).objective.holdout.horizon == usual


def test_ctrl_c_as_the_horizon_is_cut_keeps_the_best_so_far(soon_lost, monkeypatch):
    usual, outcomes = jx.objective(soon_lost).holdout.horizon, Batched.outcomes

    def interrupting(judge, recipes):
        for count, outcome in enumerate(outcomes(judge, recipes)):
            if count == 2 and judge.objective.holdout.horizon < usual:
                raise KeyboardInterrupt
            yield outcome

    monkeypatch.setattr(Batched, "outcomes", interrupting)
    found = jx.autofit(soon_lost, **(SMALL | {"trials": 64, "families": ["esn"]}))
    assert (found.interrupted, len(found.trials)) == (True, 16)
