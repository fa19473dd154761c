import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx

KEY = jax.random.key(0)


def regression(esn, series, washout, increment=False, standardize=True):
    """Rows and targets, lined up in NumPy."""
    whole = np.concatenate(series)
    scaled = [(x - whole.mean(0)) / whole.std(0) if standardize else x for x in series]
    states = [np.asarray(jx.drive(esn, u)[0])[washout:-1] for u in scaled]
    targets = [(u[1:] - increment * u[:-1])[washout:] for u in scaled]
    return np.concatenate(states), np.concatenate(targets)


def assert_is_svd_solution(model, states, targets, ridge, intercept=True, within=1e-6):
    """The predictions differ by less than `within` times the residual."""
    x, y = (z - intercept * z.mean(0) for z in (states, targets))
    u, s, _ = np.linalg.svd(x, full_matrices=False)
    expected = u @ ((s**2 / (s**2 + ridge))[:, None] * (u.T @ y)) + intercept * targets.mean(0)
    difference = np.linalg.norm(jax.vmap(model.readout)(states) - expected)
    rounding = 1e-13 * np.linalg.norm(targets)  # of the SVD itself
    assert difference < within * np.linalg.norm(targets - expected) + rounding
    assert_allclose(
        model.fitting.residual,
        np.sqrt(((targets - expected) ** 2).mean(0)),
        rtol=0.05,
        atol=1e-6 * (ridge > 1e-10),
    )


@pytest.mark.parametrize("solver", ["qr", "normal"])
@pytest.mark.parametrize("chunk", [1, 7, 39, 502, 503, 5000])
def test_fit_equals_svd_for_awkward_chunks(esn, lorenz, solver, chunk):
    model, state = jx.fit(esn, lorenz[:503], ridge=1e-4, washout=50, solver=solver, chunk=chunk)
    assert_is_svd_solution(model, *regression(esn, [lorenz[:503]], 50), 1e-4)
    assert_allclose(state, jx.synchronize(model, lorenz[:503]), atol=1e-13)


@pytest.mark.parametrize("solver", ["qr", "normal"])
@pytest.mark.parametrize(
    ("increment", "standardize", "intercept"), [(1, 1, 1), (0, 0, 1), (0, 1, 0), (1, 0, 0)]
)
def test_options_and_unequal_series(esn, lorenz, solver, increment, standardize, intercept):
    series = [lorenz[:300] / 20, lorenz[900:933] / 20, lorenz[2000:2411] / 20]
    options = {"increment": increment, "standardize": standardize}
    model, state = jx.fit(
        esn, series, ridge=1e-3, washout=3, intercept=intercept, solver=solver, chunk=97, **options
    )
    assert_is_svd_solution(model, *regression(esn, series, 3, **options), 1e-3, intercept)
    assert_allclose(state, jx.synchronize(model, series[-1]), atol=1e-13)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("radius", [0.05, 0.9])
def test_the_default_solver_is_right_at_every_ridge(lorenz, radius):
    esn = jx.ESN.random(300, 3, key=KEY, spectral_radius=radius)
    rows = regression(esn, [lorenz[:5000]], 200)
    for ridge in (1, 1e-6, 2e-9, 1e-10, 1e-16, 1e-22):
        assert_is_svd_solution(
            jx.fit(esn, lorenz[:5000], ridge=ridge)[0], *rows, ridge, within=0.01
        )


def test_fewer_samples_than_units(esn, lorenz):
    model, _ = jx.fit(esn, lorenz[:20], ridge=1e-12, washout=0)
    assert_is_svd_solution(model, *regression(esn, [lorenz[:20]], 0), 1e-12, within=0.01)


def test_the_forecast_follows_the_units_of_the_data(esn, lorenz):
    scale, offset = np.array([1e-12, 1.0, 1e12]), np.array([0, 1e6, 0])
    plain = jx.forecast(*jx.fit(esn, lorenz[:2000]), 20)[0]
    moved = jx.forecast(*jx.fit(esn, lorenz[:2000] * scale + offset), 20)[0]
    assert_allclose((moved - offset) / scale, plain, atol=1e-4)


def test_a_constant_channel_stays_constant(esn, lorenz):
    series = np.c_[lorenz[:2000, :2], np.full(2000, 0.1)]
    values = jx.forecast(*jx.fit(esn, series, noise=1e-3, increment=True), 20)[0]
    assert np.array_equal(values[:, 2], np.full(20, 0.1))


def test_noise_depends_on_its_key_and_stays_out_of_the_state(esn, lorenz):
    (one, state), (same, _), (other, _) = (
        jx.fit(esn, lorenz[:1000], noise=0.05, key=jax.random.key(k)) for k in (1, 1, 2)
    )
    assert np.array_equal(one.readout.weights, same.readout.weights)
    assert not np.allclose(one.readout.weights, other.readout.weights)
    assert_allclose(state, jx.fit(esn, lorenz[:1000])[1], atol=1e-13)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_gaps_do_not_spoil_a_precise_fit(lorenz, wrap):
    esn = jx.ESN.random(200, 3, key=KEY, spectral_radius=0.05)
    series = lorenz[:6000].copy()
    series[:3] = series[1000:1040] = series[3000, 1] = series[5990:5993] = series[-1] = np.nan
    values = wrap(lambda x: jx.forecast(*jx.fit(esn, x, ridge=1e-18), 100)[0])(series)
    assert_allclose(values, lorenz[6000:6100], atol=1e-4)


def test_many_gaps_leave_enough_rows():
    wave = np.sin(0.1 * np.arange(2050))
    series = np.where(np.random.default_rng(0).random(2000) < 0.1, np.nan, wave[:2000])
    values = jx.forecast(*jx.fit(jx.ESN.random(30, key=KEY, spectral_radius=0.5), series), 50)[0]
    assert_allclose(values[:, 0], wave[2000:], atol=0.05)


def test_lists_integers_and_frames_are_series(esn, lorenz):
    whole = np.round(100 * lorenz[:500])
    expected = jx.fit(esn, whole)[0].readout.weights
    for series in (whole.tolist(), list(whole), whole.astype(int), pd.DataFrame(whole), [whole]):
        assert np.array_equal(jx.fit(esn, series)[0].readout.weights, expected)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x[:100], {"washout": 200}, "100 samples.*washout of 200"),
        (lambda x: x.T, {}, "Transpose"),
        (lambda x: x[:, :2], {}, r"\(time, 3\)"),
        (lambda x: np.where(x == x[5, 1], np.inf, x), {}, "inf at row 5, channel 1"),
        (lambda x: x * [1, np.nan, 1], {}, "Channel 1 is all gaps"),
        (lambda x: x * 1j, {}, "real numbers"),
        (lambda x: x, {"ridge": -1}, "ridge must lie"),
        (lambda x: x, {"dt": 0}, "dt must lie"),
        (lambda x: x, {"solver": "svd"}, "'qr'"),
    ],
)
def test_bad_input_is_named(esn, lorenz, change, options, message):
    with pytest.raises(jx.DataError, match=message):
        jx.fit(esn, change(lorenz[:500]), **options)


def test_failure_raises_when_eager_and_is_nan_when_traced(lorenz):
    def weights(radius):
        esn = jx.ESN.random(20, 3, key=KEY, activation="identity", spectral_radius=radius)
        return jx.fit(esn, lorenz[:900])[0].readout.weights

    with pytest.raises(jx.NumericalError):
        weights(50.0)
    finite = np.isfinite(jax.vmap(weights)(jnp.array([0.5, 50.0]))).all(axis=(1, 2))
    assert finite.tolist() == [True, False]


@pytest.mark.parametrize("ridge", [1e-6, 1e-22, 0])
def test_float32_gives_sensible_forecasts(lorenz, ridge):
    with jax.enable_x64(False):
        esn = jx.ESN.random(300, 3, key=KEY, spectral_radius=0.3)
        values = jx.forecast(*jx.fit(esn, lorenz[:10_000].astype(np.float32), ridge=ridge), 2000)[0]
    assert values.dtype == np.float32
    assert_allclose(values[:100], lorenz[10_000:10_100], atol=0.3)
    assert np.abs(np.asarray(values)).max() < 60
