import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import jaxesn as jx

INPUTS = np.random.default_rng(0).normal(size=(400, 3))
TARGETS = np.c_[np.roll(INPUTS[:, 0], 1) + 3, np.sin(INPUTS[:, 1])]


def test_rls_equals_the_batch_ridge_however_the_rows_arrive(esn):
    learner, targets, guesses = jx.online.rls(esn, 2, ridge=1e-3), TARGETS.copy(), []
    targets[50:60] = np.nan
    for rows in np.split(np.arange(400), [1, 2, 9, 200]):
        guess, learner = learner.learn(INPUTS[rows], targets[rows])
        guesses.append(guess)
    batch, state = jx.fit(esn, INPUTS, targets, ridge=1e-3, washout=0, standardize=False)
    assert_allclose(learner.state, state, atol=1e-13)
    assert_allclose(jx.predict(learner.model, INPUTS)[0], jx.predict(batch, INPUTS)[0], atol=1e-7)
    states = np.asarray(jx.drive(esn, INPUTS)[0])
    expected = Ridge(1e-3).fit(states[:40], TARGETS[:40]).predict(states[40:41])
    assert_allclose(np.concatenate(guesses)[40:41], expected, atol=1e-6)


def test_forgetting_weighs_rows_by_age(esn):
    learner = jx.online.rls(esn, 2, ridge=1e-2, forgetting=0.99).learn(INPUTS, TARGETS)[1]
    ages, states = np.arange(400)[::-1], np.asarray(jx.drive(esn, INPUTS)[0])
    expected = Ridge(1e-2 * 0.99**400).fit(states, TARGETS, 0.99**ages)
    assert_allclose(learner.model.readout.weights, expected.coef_, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_forgetting_tracks_a_change_and_never_winds_up(dtype):
    """A sine excites few directions, and the textbook recursion overflows in the others."""
    esn = jx.ESN.random(50, key=jax.random.key(0), dtype=dtype)
    u = np.sin(np.arange(40_000) / 5).astype(dtype)
    y = np.where(np.arange(40_000) < 39_000, u, -2 * u)
    guesses = jx.online.rls(esn, forgetting=0.97).learn(u, y)[0][:, 0]
    assert np.abs(guesses - y)[np.r_[500:39_000, 39_500:40_000]].max() < 0.01


@pytest.mark.parametrize("normalize", [False, True])
def test_lms_follows_its_rule(esn, normalize):
    weights, expected = np.zeros((2, 41)), []
    for row, target in zip(np.c_[np.ones(400), jx.drive(esn, INPUTS)[0]], TARGETS, strict=True):
        expected.append(weights @ row)
        weights += 0.02 / (row @ row) ** normalize * np.outer(target - expected[-1], row)
    guesses = jx.online.lms(esn, 2, rate=0.02, normalize=normalize).learn(INPUTS, TARGETS)[0]
    assert_allclose(guesses, expected, atol=1e-10)


def test_the_reservoir_waits_through_a_gap(esn):
    inputs = INPUTS.copy()
    inputs[100:110, 1] = np.nan
    gapped = jx.online.rls(esn, 2).learn(inputs, TARGETS)[1]
    cut = jx.online.rls(esn, 2).learn(
        *(np.delete(x, range(100, 110), 0) for x in (INPUTS, TARGETS))
    )
    assert_allclose(gapped.rule.weights, cut[1].rule.weights, atol=1e-6)
    with pytest.raises(jx.NumericalError, match="Lower the rate"):
        jx.online.lms(esn, 2, rate=10, normalize=False).learn(INPUTS, TARGETS)


def test_force_teaches_a_chaotic_network_a_sine():
    settings = {"spectral_radius": 1.5, "leak": 0.1, "input_scale": 1.0, "bias_scale": 0.2}
    sine = 5 + 2 * np.sin(np.arange(4000) / 20)
    esn = jx.ESN.random(200, key=jax.random.key(0), **settings)
    values = jx.forecast(*jx.online.force(esn, sine[:3000], washout=0), 1000)[0]
    assert jx.nmse(values, sine[3000:]) < 0.01
