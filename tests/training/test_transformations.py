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
