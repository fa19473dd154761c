import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn._backend import devices

KEY = jax.random.key(2)
INPUTS = np.random.default_rng(0).normal(size=(203, 2))
SIGMAS = {
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "sin": np.sin,
    "relu": lambda x: np.maximum(x, 0),
    "identity": lambda x: x,
}


@pytest.mark.parametrize("activation", jx.reservoirs.ACTIVATIONS)
@pytest.mark.parametrize("channels", [2, 11])
def test_drive_follows_the_update_rule(activation, channels):
    rng = np.random.default_rng(0)
    a, w, b = 0.1 * rng.normal(size=(8, 8)), rng.normal(size=(8, channels)), rng.normal(size=8)
    inputs, state, expected = rng.normal(size=(30, channels)), np.zeros(8), []
    for u in inputs:
        state = 0.7 * state + 0.3 * SIGMAS[activation](a @ state + w @ u + b)
        expected.append(state)
    states, last = jx.drive(jx.ESN.from_matrices(a, w, b, 0.3, activation=activation), inputs)
    assert_allclose(states, expected, atol=1e-13)
    assert np.array_equal(last, states[-1])


@pytest.mark.parametrize("topology", jx.weights.TOPOLOGIES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_contract(topology, dtype):
    esn = jx.ESN.random(30, 2, key=KEY, topology=topology, input_scale=[0.5, 2], dtype=dtype)
    inputs, close = INPUTS.astype(dtype), {"atol": 200 * np.finfo(dtype).eps}
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        states, last = jx.drive(esn, inputs)
    assert states.dtype == dtype
    assert_allclose(jx.drive(esn, inputs[50:], states[49])[1], last, **close)
    batch = jax.jit(jax.vmap(jx.drive, (None, 0)))(esn, np.stack([-inputs, inputs]))[0]
    assert_allclose(batch[1], states, **close)
    a, w, b = map(np.asarray, esn.matrices())
    slope = 1 - np.tanh(a @ np.asarray(last) + w @ inputs[0] + b) ** 2
    assert_allclose(jax.jacfwd(esn.step)(last, inputs[0]), slope[:, None] * a, **close)


def test_large_outputs_are_filled_completely():
    esn, inputs = jx.ESN.random(600, 2, key=KEY), np.tile(INPUTS, (10, 1))
    expected = jax.lax.scan(lambda r, u: (esn.step(r, u),) * 2, esn.initial_state(), inputs)[1]
    assert_allclose(jx.drive(esn, inputs)[0], expected, atol=1e-13)
    both = jax.vmap(lambda leak: jx.drive(esn.replace(leak=leak), inputs)[0])(jnp.array([0.5, 1]))
    assert_allclose(both[1], expected, atol=1e-13)


@pytest.mark.parametrize(("radius", "leak"), [(0.3, 1.0), (0.9, 0.01), (2.0, 1.0)])
def test_a_rollout_cut_in_time_equals_a_whole_one(monkeypatch, radius, leak):
    """Also where the reservoir forgets slowly, or not at all."""
    esn = jx.ESN.random(30, 2, key=KEY, spectral_radius=radius, leak=leak, bias_scale=0.1)

    def loss(scale):
        return jx.drive(esn.replace(input_scale=scale), INPUTS)[0][::40].sum()

    whole, slope = jx.drive(esn, INPUTS), jax.grad(loss)(0.1)
    monkeypatch.setattr(devices, "segments", lambda length, width: 20)
    jax.clear_caches()
    for cut, expected in zip(jx.drive(esn, INPUTS), whole, strict=True):
        assert_allclose(cut, expected, atol=1e-7 if radius > 1 else 1e-14)
    assert jax.grad(loss)(0.1) == pytest.approx(float(slope), rel=1e-5)
    jax.clear_caches()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"leak": 0}, r"leak must lie in \(0, 1\]"),
        ({"spectral_radius": -1}, "spectral_radius"),
        ({"spectral_radius": np.nan}, "spectral_radius"),
        ({"spectral_radius": 1, "norm": 1}, "not both"),
        ({"input_scale": [1, 2, 3]}, r"shape \(2,\)"),
        ({"topology": "star"}, "'ring'"),
        ({"activation": "step"}, "'tanh'"),
        ({"degree": 0.5}, "whole number"),
        ({"key": 0}, "JAX key"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(jx.DataError, match=message):
        jx.ESN.random(10, 2, **{"key": KEY, **settings})


def test_bad_inputs_are_named():
    esn = jx.ESN.random(10, 2, key=KEY)
    with pytest.raises(jx.DataError, match="Transpose"):
        jx.drive(esn, INPUTS.T)
    with pytest.raises(jx.DataError, match="row 1, channel 0"):
        jx.drive(esn, [[0, 0], [np.nan, 0]])
    with pytest.raises(jx.NumericalError, match="overflowed"):
        jx.drive(jx.ESN.random(10, 2, key=KEY, spectral_radius=1e3, activation="identity"), INPUTS)
