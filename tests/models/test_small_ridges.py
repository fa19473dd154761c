"""The fit's derivative against differences taken in 60 digits."""

import functools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

import jaxesn as jx

NAMES = ("spectral_radius", "leak", "input_scale", "ridge")
WASHOUT, TRAINING, LENGTH = 10, 70, 90
SERIES = np.sin(0.11 * np.arange(LENGTH)) + 0.4 * np.sin(0.27 * np.arange(LENGTH))


@jax.jit
@jax.grad
def slopes(logs, esn):
    values = dict(zip(NAMES, jnp.exp(logs), strict=True))
    ridge = values.pop("ridge")
    network = esn.replace(**values)
    model, _ = jx.fit(network, SERIES[:TRAINING], ridge=ridge, washout=WASHOUT, standardize=False)
    guesses = jax.vmap(model.observe)(jx.drive(network, SERIES[:-1])[0][TRAINING:])
    return jnp.log(jnp.sum((guesses[:, 0] - SERIES[TRAINING + 1 :]) ** 2))


def exact_loss(logs, esn):
    radius, leak, scale, ridge = map(mpmath.exp, logs)
    exact = functools.partial(np.vectorize(mpmath.mpf, otypes=[object]))
    recurrent, inputs, bias = (exact(np.asarray(x)) for x in esn.matrices())
    state, states, series = bias * 0, [], exact(SERIES)
    for u in series[:-1]:
        total = recurrent @ state * radius + inputs[:, 0] * (scale * u) + bias
        state = state * (1 - leak) + np.vectorize(mpmath.tanh)(total) * leak
        states.append(state)
    rows = slice(WASHOUT, TRAINING - 1)
    x, y = np.array(states), series[1:]
    x, y = x - x[rows].mean(axis=0), y - y[rows].mean()
    gram = mpmath.matrix(x[rows].T @ x[rows]) + ridge * mpmath.eye(esn.size)
    weights = np.array(list(mpmath.lu_solve(gram, mpmath.matrix(x[rows].T @ y[rows]))))
    return mpmath.log(np.sum((x[TRAINING:] @ weights - y[TRAINING:]) ** 2))


@pytest.mark.parametrize("topology", ["diagonals", "ring", "orthogonal"])
@pytest.mark.parametrize("ridge", [1e-2, 1e-8, 1e-14, 1e-20])
def test_gradients_match_high_precision(topology, ridge):
    esn = jx.ESN.random(
        24, key=jax.random.key(0), spectral_radius=1, input_scale=1, topology=topology
    )
    logs = np.log([0.1, 0.8, 0.1, ridge])
    with mpmath.workdps(60):
        point, h = np.array(list(map(mpmath.mpf, logs))), mpmath.mpf(10) ** -12
        base = exact_loss(point, esn)
        expected = [float((exact_loss(point + step * h, esn) - base) / h) for step in np.eye(4)]
    np.testing.assert_allclose(slopes(logs, esn), expected, rtol=0.01)
