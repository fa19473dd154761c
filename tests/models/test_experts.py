"""Each expert against a few lines of NumPy, or a series whose future is known."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import butter, lfilter, sosfilt

from jaxesn.data import Dataset, Scaling
from jaxesn.evaluation.holdout import Holdout
from jaxesn.models.experts import analogues, seasons
from jaxesn.models.experts.examples import Examples
from jaxesn.models.experts.linear import Autoregression
from jaxesn.models.experts.readouts import Readouts
from jaxesn.search.blending import _ROUGHNESS, _weights

NOISE = np.random.default_rng(0).normal(size=4000)


def split(series, reach=8, memory=60):
    dataset = Dataset.of(series, washout=10)
    unscaled = Scaling(np.zeros(dataset.channels), np.ones(dataset.channels))
    examples = Examples.of(dataset, unscaled, memory)
    return examples, Holdout.of(dataset, 10, reach, folds=5).folds(examples, reach)


def logistic(length):
    x = [0.3]
    for _ in range(length - 1):
        x.append(3.9 * x[-1] * (1 - x[-1]))
    return np.array(x)


def test_no_fold_learns_what_it_holds_out():
    series = [np.arange(200.0), 1000 + np.arange(120.0)]
    for fold in split(series)[1]:
        examples = fold.examples
        learned = examples.futures(examples.origins(8), np.arange(8))
        assert len(learned) > 150
        assert not np.isin(fold.truth, learned).any()
        assert_allclose(np.diff(learned, axis=1), 1)  # nor does a future run into the next series
        assert_allclose(fold.truth[:, 0], fold.past[:, -1] + 1)


def test_the_linear_model_finds_an_autoregression():
    series = lfilter([1], [1, -1.2, 0.5], NOISE) + 3
    model = Autoregression.of(split(series)[0])
    assert_allclose(model.weights[-2:, 0, 0], [-0.5, 1.2], atol=0.04)
    assert np.abs(model.weights[:-2]).max(initial=0) < 0.03
    assert_allclose(model(series[None, :, None], 200).values[0, -1], 3, atol=0.2)


def test_a_linear_model_for_a_noisy_past_is_that_of_the_noisy_series():
    clean = lfilter([1], [1, -1.8, 0.9], NOISE)
    noise = 0.3 * clean.std() * np.random.default_rng(1).normal(size=len(clean))
    fitted = Autoregression.of(split(clean + noise)[0]).weights
    expected = Autoregression.of(split(clean)[0], noise=0.3**2).weights
    assert_allclose(expected[-4:], fitted[-4:], atol=0.05)


def test_a_rough_past_blows_up_the_linear_model_of_smooth_data_unless_it_expects_noise():
    smooth = sosfilt(butter(8, 0.1, output="sos"), NOISE)[500:1000]
    rough = (smooth + 0.02 * smooth.std() * NOISE[:500])[None, :, None]
    plain, steady = (
        np.abs(Autoregression.of(split(smooth)[0], noise=noise)(rough, 100).values).max()
        for noise in (0.0, _ROUGHNESS)
    )
    assert steady < 2 * smooth.std() < plain / 10


def test_a_differenced_channel_keeps_its_trend_beside_one_that_is_not():
    series = np.c_[np.cumsum(0.5 + 0.1 * NOISE[:500]), NOISE[500:1000]]
    values = Autoregression.of(split(series)[0], (0,))(series[None], 1000).values[0]
    assert_allclose(values[-1], [series[-1, 0] + 500, 0], rtol=0.02, atol=0.15)


def test_changes_from_season_to_season_go_on_from_the_last_season():
    series = lfilter([1], np.convolve([1, -0.7], np.r_[1, np.zeros(11), -1]), NOISE[:1500])
    examples = split(series)[0]
    model = Autoregression.of(examples, (0,), span=12).fitted(examples)
    expected = np.zeros(model.memory)
    expected[[-1, -12, -13]] = 0.7, 1, -0.7
    assert_allclose(model.weights[:, 0, 0], expected, atol=0.05)


def test_a_season_and_a_trend_go_on():
    time = np.arange(330)
    series = 0.05 * time + np.resize([3.0, -1, 0, 2, -4, 1, -1], 330)
    assert seasons.season_of([(series + 0.3 * NOISE[:330])[:, None]]) == 7
    assert seasons.season_of([NOISE[:, None]]) == 1
    ((expert, _),) = seasons.Seasons.candidates(*split(series[:300], memory=84), 7)
    assert_allclose(expert(series[None, :300, None], 30).values[0, :, 0], series[300:], atol=1e-9)


@pytest.mark.parametrize("kind", ["analogues", "readouts"])
def test_a_map_that_no_linear_model_sees_is_learned_for_each_lead(kind):
    series = logistic(2100)
    examples, folds = split(series[:2000])
    if kind == "analogues":
        expert, guess = analogues.Analogues.candidates(examples, folds, levelled=False)[-1]
    else:
        expert, guess = Readouts.candidate(examples, folds, None, 0)
    past = np.stack([series[k - 60 : k, None] for k in range(2000, 2090)])
    values = expert(past, 8).values
    assert np.mean((values[:, 0, 0] - series[2000:2090]) ** 2) < 0.02 * series.var()
    assert_allclose(jax.jit(lambda x: expert(x, 8).values)(past), values, atol=1e-9)
    # What is said to be held out is what a fit without that fold gives.
    again = expert.fitted(folds[0].examples)(folds[0].past, 8).values
    assert_allclose(guess.values[: len(again)], again, atol=1e-6)


def test_the_weights_on_neighbours_are_those_of_a_weighted_ridge_regression():
    offsets, futures = NOISE[:90].reshape(30, 3), NOISE[90:120]
    says = np.exp(-np.arange(30) / 4)
    says /= says.sum()
    centred = offsets - says @ offsets
    covariance = centred.T @ (says[:, None] * centred)
    slope = np.linalg.solve(
        covariance + 0.3 * np.trace(covariance) * np.eye(3), centred.T @ (says * futures)
    )
    expected = says @ futures - says @ offsets @ slope
    assert_allclose(analogues._weights(offsets[None])[0, 4] @ futures, expected)


def test_independent_errors_get_weights_by_their_precision_unless_data_are_few():
    errors = np.random.default_rng(1).normal(size=(3, 3000, 4, 1)) * np.reshape(
        [1, 2, 1e3], (3, 1, 1, 1)
    )
    simple = np.array([0.0, 1, 0])
    assert_allclose(_weights(errors, simple, 1e-6)[:, 2, 0], [0.8, 0.2, 0], atol=0.02)
    # Here w² + 4 (1 − w)² + 2 · 10 w² is least at w = 4 / 25.
    assert_allclose(_weights(errors, simple, 10)[:, 2, 0], [0.16, 0.84, 0], atol=0.02)
