import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx

KEY = jax.random.key(0)
SETTINGS = {"spectral_radius": 0.5, "leak": 0.7, "input_scale": 0.4, "bias_scale": 0.8}


def pipeline(settings, series, topology="diagonals", **options):
    network = {name: settings[name] for name in SETTINGS}
    esn = jx.ESN.random(30, 3, key=KEY, topology=topology, **network)
    model, state = jx.fit(
        esn, series[:600], ridge=settings["ridge"], noise=settings["noise"], washout=30, **options
    )
    later = jx.synchronize(model, series[600:700])
    values = jx.forecast(model, jnp.stack([state, later]), 20)[0]
    return jnp.log(jx.nmse(values, jnp.stack([series[600:620], series[700:720]]))).sum()


@pytest.mark.parametrize(
    ("ridge", "options"),
    [
        (1e-2, {"solver": "normal", "chunk": 170}),
        (1e-5, {"topology": "ring", "increment": True, "chunk": 23}),
        (1e-10, {"topology": "orthogonal", "intercept": False}),
    ],
)
def test_gradients_equal_finite_differences(lorenz, ridge, options):
    settings, series = {**SETTINGS, "ridge": ridge, "noise": 0.1 * ridge**0.5}, lorenz[:720]
    loss = jax.jit(lambda settings, series: pipeline(settings, series, **options))
    slopes, by_sample = jax.grad(loss, (0, 1))(settings, series)
    for name, value in settings.items():
        up, down = (loss({**settings, name: value * (1 + h)}, series) for h in (1e-4, -1e-4))
        assert value * slopes[name] == pytest.approx(float(up - down) / 2e-4, rel=1e-3, abs=1e-5), (
            name
        )
    direction = np.sin(series)
    up, down = (loss(settings, series + h * direction) for h in (1e-7, -1e-7))
    assert np.sum(by_sample * direction) == pytest.approx(float(up - down) / 2e-7, rel=1e-2)


def test_vmap_over_settings_and_series_equals_a_loop(lorenz):
    settings = {**SETTINGS, "ridge": 1e-8, "noise": 1e-4}
    batch = {name: value * jnp.array([1, 0.8, 0.6]) for name, value in settings.items()}
    series = lorenz[:2160].reshape(3, 720, 3)
    loop = [pipeline({k: v[i] for k, v in batch.items()}, series[i]) for i in range(3)]
    assert_allclose(jax.jit(jax.vmap(pipeline))(batch, series), loop, rtol=1e-6)


def test_new_values_compile_nothing(lorenz, compilations):
    def run(seed, radius, ridge, leak, washout):
        esn = jx.ESN.random(
            33, 3, key=jax.random.key(seed), spectral_radius=radius, leak=leak, input_scale=leak / 2
        )
        jx.drive(esn, lorenz[:777])
        model, _ = jx.fit(esn, lorenz[:777], ridge=ridge, noise=ridge / 9, dt=leak, washout=washout)
        jx.forecast(model, jx.synchronize(model, lorenz[:99]), 11)

    with compilations() as first:
        run(0, 0.5, 1e-3, 0.5, 20)
    with compilations() as second:
        run(1, np.float32(0.2), 1, 1, 50)
    assert first
    assert second == []


def test_an_expanding_window_compiles_a_few_programs(esn, lorenz, compilations):
    """The window, and the forecast to the end of the data, have another length each time."""
    with compilations() as seen:
        for length in range(300, 2800, 5):
            model, _ = jx.fit(esn, lorenz[:length], ridge=1e-3)
            state, steps = jx.synchronize(model, lorenz[:length]), (2805 - length) // 5
            values = jx.forecast(model, state, steps)[0]
            assert np.isfinite(jx.nmse(values, lorenz[length : length + steps]))
    assert len(seen) <= 16


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize(("ridge", "solver"), [(1e-2, "normal"), (1e-7, "qr")])
def test_the_hessian_equals_differences_of_the_gradient(esn, lorenz, ridge, solver):
    def loss(logs):
        leak, radius, penalty = jnp.exp(logs)
        network = esn.replace(leak=leak, spectral_radius=radius)
        fitted = jx.fit(network, lorenz[:500], ridge=penalty, solver=solver, chunk=200)
        return jnp.log(jx.nmse(jx.forecast(*fitted, 10)[0], lorenz[500:510]))

    point, slope = np.log([0.7, 0.5, ridge]), jax.jit(jax.grad(loss))
    expected = [(slope(point + h) - slope(point - h)) / 2e-4 for h in 1e-4 * np.eye(3)]
    assert_allclose(jax.jit(jax.hessian(loss))(point), expected, rtol=1e-3, atol=1e-4)


def test_refit_under_jit_equals_an_eager_one(esn, lorenz):
    model = jx.fit(esn, lorenz[:700], ridge=1e-2, noise=1e-3, increment=True, washout=33)[0]
    model, later = model.limited((-20, 30)), lorenz[2000:2900]
    eager, traced = jx.refit(model, later), jax.jit(jx.refit)(model, later)
    assert traced[0].fitting.washout == 33
    assert traced[0].limits[1, 2] > later[:, 2].max() > 30
    assert_allclose(jx.forecast(*traced, 20)[0], jx.forecast(*eager, 20)[0], atol=1e-7)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("scale", ["spectral_radius", "norm"])
def test_the_gradient_by_a_matrix_that_is_rescaled(lorenz, scale):
    """Most of its eigenvalues are zero, with too few eigenvectors."""
    random = np.random.default_rng(0)
    matrix = np.triu(random.normal(size=(12, 12)), 1)
    matrix[:4, :4] = random.normal(size=(4, 4))
    inputs, direction = random.normal(size=(12, 3)), random.normal(size=(12, 12))

    @jax.jit
    def loss(matrix):
        esn = jx.ESN.from_matrices(matrix, inputs, **{scale: 0.5})
        return jx.drive(esn, lorenz[:50] / 50)[1].sum()

    up, down = (loss(matrix + h * direction) for h in (1e-7, -1e-7))
    assert np.sum(jax.grad(loss)(matrix) * direction) == pytest.approx(
        float(up - down) / 2e-7, rel=1e-4
    )


@pytest.mark.parametrize(("name", "bad"), [("leak", 1.7), ("ridge", -1.0), ("noise", -0.1)])
def test_a_setting_out_of_range_gives_nan_under_jit(lorenz, name, bad):
    settings = {**SETTINGS, "ridge": 1e-3, "noise": 1e-3}

    def values(value):
        chosen = settings | {name: value}
        esn = jx.ESN.random(20, 3, key=KEY, leak=chosen["leak"])
        fitted = jx.fit(esn, lorenz[:300], ridge=chosen["ridge"], noise=chosen["noise"])
        return jx.forecast(*fitted, 3)[0]

    good, failed = jax.jit(jax.vmap(values))(jnp.array([settings[name], bad]))
    assert np.isfinite(good).all()
    assert np.isnan(failed).all()
    with pytest.raises(jx.DataError, match=f"{name} must lie"):
        values(bad)


def test_in_pure_jax_a_fit_holds_no_callback_and_exports(lorenz):
    def run(key, series):
        esn = jx.ESN.random(600, 3, key=key, topology="ring")
        return jx.forecast(*jx.fit(esn, series, ridge=1e-2), 5)[0]

    arguments = jax.random.key_data(KEY), lorenz[:2000]
    with jx.pure_jax(False):
        assert "cpu_callback" in jax.jit(run).lower(*arguments).as_text()
        expected = jax.jit(run)(*arguments)
    with jx.pure_jax():
        exported = jax.export.export(jax.jit(run))(*arguments)
    assert "cpu_callback" not in exported.mlir_module()
    assert_allclose(exported.call(*arguments), expected, atol=1e-6)


def test_pieces_are_refused_under_a_transformation(esn, lorenz):
    pieces = [lorenz, lorenz]
    with pytest.raises(jx.DataError, match="Join the pieces"):
        jax.grad(lambda r: jx.fit_pieces(esn, pieces, ridge=r)[0].readout.weights.sum())(1.0)
