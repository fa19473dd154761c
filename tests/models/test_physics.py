"""Networks that correct wrong equations, here those of the Hénon map."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn.estimation import fit_constants


def rule(point, a, b):
    return jnp.stack([1 - a * point[0] ** 2 + point[1], b * point[0]])


def henon(a=1.3, b=0.3, dt=0.5):
    return jx.systems.Iterated(Partial(rule, a=a, b=b), dt=dt)


@pytest.fixture(scope="module")
def series():
    return np.asarray(jx.orbit(jx.systems.henon(), [0.1, 0.1], 2000, discard=100)[0])


@pytest.fixture(scope="module")
def esn():
    return jx.ESN.random(30, 2, key=jax.random.key(0), spectral_radius=0.01, input_scale=0.3)


def test_the_readout_is_fitted_to_what_the_physics_misses(series, esn):
    model, state = jx.fit(esn, series[:500], physics=henon(), ridge=1e-12)
    assert model.dt == 0.5
    assert_allclose(jx.forecast(model, state, 5)[0], series[500:505], atol=1e-3)
    exact = jx.fit(esn, series[:500], physics=henon(a=1.4), ridge=1e-6)[0]
    assert np.abs(exact.readout.weights).max() < 1e-9
    again = jx.refit(model, series[700:1200])
    assert_allclose(jx.forecast(*again, 5)[0], series[1200:1205], atol=1e-3)


def test_constants_are_fitted_through_noise_that_biases_least_squares(series):
    noisy = series + 0.15 * series.std(axis=0) * np.random.default_rng(0).normal(size=series.shape)
    noisy[100:110] = np.nan
    found = jx.models.constants(fit_constants(henon(1, 0.2), noisy))
    assert_allclose([found["a"], found["b"]], [1.4, 0.3], rtol=0.012)
    x, y = noisy[110:].T
    plain = np.linalg.lstsq(x[:-1, None] ** 2, 1 + y[:-1] - x[1:])[0]
    assert abs(plain / 1.4 - 1) > 0.03
    assert jx.models.constants(fit_constants(henon(b=0.2), noisy, ["a"]))["b"] == 0.2


def test_a_file_asks_for_the_same_physics_again(series, esn, tmp_path):
    model, state = jx.fit(esn, series[:500], physics=henon(), ridge=1e-12)
    jx.save(path := tmp_path / "model.npz", model, state)
    opened = jx.load(path, physics=henon(a=0.0))
    assert np.array_equal(jx.forecast(*opened, 5)[0], jx.forecast(model, state, 5)[0])
    with pytest.raises(jx.ModelFileError, match="physics="):
        jx.load(path)
    other = jx.systems.Iterated(Partial(lambda x, a, b: rule(x, a, b) ** 3, a=1, b=1), dt=0.5)
    for physics in (other, jx.systems.Iterated(jnp.sin)):
        with pytest.raises(jx.ModelFileError, match="other equations"):
            jx.load(path, physics=physics)


@pytest.mark.slow
def test_autofit_fits_the_constants_and_keeps_the_physics(series, tmp_path):
    found = jx.autofit(series[:300], physics=henon(), size=30, trials=8, progress=False)
    assert "constants are a 1.4, b 0.3" in str(found)
    jx.save(tmp_path / "model.npz", found.model, found.state)
    opened = jx.load(tmp_path / "model.npz", physics=henon())
    assert_allclose(jx.forecast(*opened, 20)[0], series[300:320], atol=1e-3)


def test_physics_that_does_not_suit_is_refused(series, esn):
    for options, message in [
        ({"physics": rule}, "must be a map"),
        ({"physics": jx.systems.lorenz()}, "3 coordinates"),
        ({"physics": henon(), "dt": 1.0}, "dt 0.5"),
        ({"physics": henon(), "increment": True}, "not both"),
    ]:
        with pytest.raises(jx.DataError, match=message):
            jx.fit(esn, series, **options)
    with pytest.raises(jx.DataError, match="A constant"):
        fit_constants(henon(), series, ["c"])
