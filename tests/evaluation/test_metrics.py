import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx

TRUTH = np.random.default_rng(0).normal(size=(2, 50, 3)) * [1, 10, 100]


def test_nmse_is_the_mean_squared_error_over_the_variance():
    forecast = TRUTH + np.random.default_rng(1).normal(size=TRUTH.shape)
    expected = (((forecast - TRUTH) ** 2).mean(axis=1) / TRUTH.var(axis=1)).mean(axis=1)
    assert_allclose(jx.nmse(forecast, TRUTH), expected)
    assert jx.nmse(forecast[0, :, :1], TRUTH[0, :, 0]).shape == ()
    slope = jax.grad(jx.nmse)(forecast[0], TRUTH[0])
    assert_allclose(slope, 2 * (forecast - TRUTH)[0] / TRUTH[0].var(axis=0) / 150)


def test_valid_time_ends_where_the_error_first_passes_the_threshold():
    scale = np.array([1, 10, 100])
    forecast = TRUTH + 0.39 * scale
    forecast[0, 20] += 0.02 * scale
    assert_allclose(jx.valid_time(forecast, TRUTH, scale=scale, dt=0.1, exponent=2), [4, 10])


def test_nan_fails_a_forecast_and_a_gap_in_the_truth_does_not():
    holed = TRUTH[0].copy()
    holed[7] = np.nan
    assert (jx.valid_time(holed, TRUTH[0]), jx.nmse(holed, TRUTH[0])) == (7, np.inf)
    assert (jx.valid_time(TRUTH[0], holed), jx.nmse(TRUTH[0], holed)) == (50, 0)


def test_shapes_must_agree():
    with pytest.raises(jx.DataError, match="one shape"):
        jx.nmse(TRUTH[0], TRUTH[0, :, 0])
