"""Reservoirs built from others, each against a plain NumPy version."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import jaxesn as jx

KEY = jax.random.key(3)
INPUTS = np.random.default_rng(0).normal(size=(300, 6)).cumsum(axis=0) / 10


def test_nvar_features_are_all_products_of_the_taps():
    nvar = jx.NVAR.of(2, taps=2, order=3, stride=4)
    taps = [*INPUTS[-1, :2], *INPUTS[-5, :2]]
    products = (itertools.combinations_with_replacement(taps, degree) for degree in (1, 2, 3))
    expected = [np.prod(factors) for factors in itertools.chain(*products)]
    assert_allclose(nvar.features(jx.drive(nvar, INPUTS[:, :2])[1]), expected)
    with pytest.raises(jx.DataError, match="limit is 200,000"):
        jx.NVAR.of(64, taps=4, order=3)


def test_nvar_forecasts_lorenz_in_float32(lorenz):
    with jax.enable_x64(False):
        model, state = jx.fit(jx.NVAR.of(3), lorenz[:5000].astype(np.float32))
        values = jx.forecast(model, state, 10_000)[0]
    assert np.abs(values).max() < 60
    assert jx.valid_time(values[:1000], lorenz[5000:6000], dt=0.01, exponent=0.9056) > 2


def test_deep_layers_feed_each_other_and_series_stay_apart():
    deep = jx.Deep.random([20, 10], 6, key=KEY, leak=0.5)
    lower = jx.drive(deep.layers[0], INPUTS)[0]
    states = np.c_[lower, jx.drive(deep.layers[1], lower)[0]]
    assert_allclose(jx.drive(deep, INPUTS)[0], states, atol=1e-13)
    twice = jx.fit(deep, [INPUTS, INPUTS], ridge=2e-2, washout=0, standardize=False)[0]
    expected = Ridge(1e-2).fit(states[:-1], INPUTS[1:])
    assert_allclose(twice.readout.weights, expected.coef_, atol=1e-7)
    assert [float(layer.leak) for layer in deep.replace(leak=0.2).layers] == [0.2, 0.2]


@pytest.mark.parametrize("shared", [False, True])
def test_local_readouts_equal_ridge_regressions_on_each_window(shared):
    esn = jx.ESN.random(15, 4, key=KEY)
    local = jx.Local(esn, groups=3, halo=1, shared=shared)
    model, state = jx.fit(local, INPUTS, ridge=1e-2, washout=0, standardize=False, chunk=70)
    windows = [[5, 0, 1, 2], [1, 2, 3, 4], [3, 4, 5, 0]]
    states = [np.asarray(jx.drive(esn, INPUTS[:, window])[0]) for window in windows]
    rows = [(x[:-1], INPUTS[1:, window[1:3]]) for x, window in zip(states, windows, strict=True)]
    rows = [tuple(map(np.concatenate, zip(*rows, strict=True)))] * 3 if shared else rows
    expected = [Ridge(1e-2).fit(*xy).predict(x[-1:]) for xy, x in zip(rows, states, strict=True)]
    assert_allclose(model.observe(state), np.ravel(expected), atol=1e-8)


def test_a_shared_model_commutes_with_shifts():
    local = jx.Local(jx.ESN.random(15, 4, key=KEY), groups=3, halo=1, shared=True)
    model, _ = jx.fit(local, INPUTS, ridge=1e-2)
    plain, shifted = model.observe(jx.synchronize(model, INPUTS)), np.roll(INPUTS, 2, axis=1)
    assert_allclose(model.observe(jx.synchronize(model, shifted)), np.roll(plain, 2), atol=1e-12)


def test_parts_that_do_not_fit_are_named():
    esn = jx.ESN.random(15, 4, key=KEY)
    with pytest.raises(jx.DataError, match="halo of 2"):
        jx.Local(esn, groups=3, halo=2)
    with pytest.raises(jx.DataError, match="Layer 1 takes 4"):
        jx.Deep([esn, esn])
