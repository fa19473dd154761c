"""Each cell against its paper's equations, in NumPy."""

import jax
import numpy as np
import pytest
from numpy.polynomial.legendre import legval
from numpy.testing import assert_allclose
from scipy.signal import cont2discrete

import jaxesn as jx
from jaxesn.reservoirs import ES2N, Euler, Legendre, Oscillators, Plastic, Timescales

KEY, SIZE, LEAK = jax.random.key(0), 12, 0.3
INPUTS = np.random.default_rng(0).normal(size=(200, 2))


@pytest.fixture(scope="module")
def esn():
    return jx.ESN.random(SIZE, 2, key=KEY, input_scale=0.5, bias_scale=0.2, leak=LEAK)


@pytest.fixture(scope="module")
def parts(esn):
    return [np.asarray(part) for part in esn.matrices()]


def assert_follows(cell, rule):
    state, states = np.zeros(cell.size), []
    for u in INPUTS:
        states.append(state := rule(state, u))
    assert_allclose(jx.drive(cell, INPUTS)[0], states, atol=1e-11)


def test_es2n(esn, parts):
    (a, w, b), cell = parts, ES2N.of(esn, key=KEY)
    o = np.asarray(cell.rotation.as_matrix())
    assert_allclose(o @ o.T, np.eye(SIZE), atol=1e-12)
    assert_follows(cell, lambda x, u: LEAK * np.tanh(a @ x + w @ u + b) + (1 - LEAK) * o @ x)


def test_euler(esn, parts):
    a, w, b = parts
    matrix = a - a.T - 0.05 * np.eye(SIZE)
    cell = Euler.of(esn).replace(diffusion=0.05)
    assert_follows(cell, lambda x, u: x + LEAK * np.tanh(matrix @ x + w @ u + b))


def test_oscillators(esn, parts):
    (a, w, b), cell = parts, Oscillators.of(esn, stiffness=2.0, damping=0.7)
    gamma, epsilon = map(np.asarray, cell.constants)
    assert 0 < gamma.min() < 0.2 < 1.8 < gamma.max() < 2

    def rule(state, u):
        y, z = np.split(state, 2)
        z = z + LEAK * (np.tanh(a @ y + w @ u + b) - gamma * y - epsilon * z)
        return np.r_[y + LEAK * z, z]

    assert_follows(cell, rule)


def test_a_leak_for_each_unit(esn, parts):
    (a, w, b), leaks = parts, np.linspace(0.05, 1, SIZE)
    cell = Timescales.of(esn.replace(leak=1.0), leaks)
    assert_follows(cell, lambda x, u: (1 - leaks) * x + leaks * np.tanh(a @ x + w @ u + b))
    assert_allclose(cell.replace(leak=0.5, spread=2).leaks, leaks**2 / 2)


def test_legendre():
    a = [[(2 * i + 1) * (-1 if i < j else (-1) ** (i - j + 1)) for j in range(6)] for i in range(6)]
    b = [[(2 * i + 1) * (-1) ** i] for i in range(6)]
    a, b = cont2discrete((np.divide(a, 20), np.divide(b, 20), np.eye(6), 0), 1)[:2]
    cell = Legendre.of(2, order=6, window=5).replace(window=20)
    assert_follows(cell, lambda x, u: (x.reshape(2, 6) @ a.T + np.outer(u, b)).ravel())
    wave = np.sin(np.arange(200) / 8)
    coefficients = jx.drive(cell, np.c_[wave, wave])[1][:6]
    assert_allclose(legval(0.05, coefficients), wave[-11], atol=0.01)  # 10.5 samples back


def test_intrinsic_plasticity(esn, parts):
    (a, w, b), (mu, sigma, eta) = parts, (0.1, 0.2, 1e-3)
    x, gains, offsets = np.zeros(SIZE), np.ones(SIZE), np.zeros(SIZE)
    for u in INPUTS:
        net = a @ x + w @ u + b
        y = np.tanh(gains * net + offsets)
        x = (1 - LEAK) * x + LEAK * y
        change = -eta * (-mu / sigma**2 + y / sigma**2 * (2 * sigma**2 + 1 - y**2 + mu * y))
        gains, offsets = gains + eta / gains + change * net, offsets + change
    cell = Plastic.of(esn, INPUTS, mean=mu, spread=sigma, rate=eta, epochs=1)
    assert_follows(
        cell, lambda x, u: (1 - LEAK) * x + LEAK * np.tanh(gains * (a @ x + w @ u + b) + offsets)
    )
    adapted = Plastic.of(esn.replace(leak=1.0), INPUTS, mean=mu, spread=sigma, epochs=100)
    states = jx.drive(adapted, INPUTS)[0]
    assert_allclose(states.mean(axis=0), mu, atol=0.03)
    assert_allclose(states.std(axis=0), sigma, atol=0.03)


def test_draws_and_siblings_keep_the_settings(esn):
    for cell in (ES2N.of(esn, key=KEY), Euler.of(esn), Oscillators.of(esn), Timescales.of(esn)):
        other, sibling = cell.redraw(jax.random.key(1)), cell.sibling(KEY, 2 * cell.size)
        assert_allclose(*(np.hstack([*x.hyperparameters.values()]) for x in (cell, other)))
        assert not np.allclose(*(jx.drive(x, INPUTS)[1] for x in (cell, other)))
        assert (type(sibling), sibling.initial_state().size) == (type(cell), 2 * cell.size)


def test_bad_settings_are_named(esn):
    for call, message in [
        (lambda: Euler.of(jx.NVAR.of(1)), "from an ESN"),
        (lambda: Euler.of(esn).replace(diffusion=-1), "diffusion"),
        (lambda: Timescales.of(esn, np.full(SIZE, 2)), "ratios"),
        (lambda: Legendre.of(order=3, window=0), "window"),
        (lambda: Plastic.of(esn, INPUTS).redraw(KEY), "Adapt another draw"),
    ]:
        with pytest.raises(jx.DataError, match=message):
            call()
