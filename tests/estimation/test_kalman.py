"""The filter and smoother, against Gaussian conditioning done all at once."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import multivariate_normal

import jaxesn as jx

MATRIX = np.array([[0.9, 0.3, 0.0], [-0.3, 0.9, 0.1], [0.0, 0.2, 0.5]])
SENSORS = np.array([[1.0, 0.0, 2.0], [0.5, -1.0, 0.0]])
START, SPREAD = np.array([1.0, -1.0, 0.5]), np.array([1.0, 0.5, 2.0])
NOISE, PROCESS = np.array([0.3, 0.1]), np.array([0.1, 0.0, 0.2])
LINEAR = jx.systems.Iterated(lambda x: jnp.asarray(MATRIX) @ x)
OPTIONS = {
    "start": START,
    "spread": SPREAD,
    "noise": NOISE,
    "process_noise": PROCESS,
    "observe": lambda x: jnp.asarray(SENSORS) @ x,
}


@pytest.fixture(scope="module")
def samples():
    values = np.random.default_rng(0).normal(size=(12, 2))
    values[3], values[7, 0], values[11, 1] = np.nan, np.nan, np.nan
    return values


def conditioned(samples):
    """The mean and covariance of each state given all the samples, and their log-likelihood."""
    count, power = len(samples), np.linalg.matrix_power
    response = np.block(
        [[power(MATRIX, max(t - s, 0)) * (s <= t) for s in range(count)] for t in range(count)]
    )
    shocks = np.r_[SPREAD, np.tile(PROCESS, count - 1)] ** 2
    mean, covariance = response[:, :3] @ START, response * shocks @ response.T
    seen = ~np.isnan(samples.ravel())
    sensors, values = np.kron(np.eye(count), SENSORS)[seen], samples.ravel()[seen]
    total = sensors @ covariance @ sensors.T + np.diag(np.tile(NOISE, count)[seen] ** 2)
    gain = covariance @ sensors.T @ np.linalg.inv(total)
    left = (covariance - gain @ sensors @ covariance).reshape(count, 3, count, 3)
    return (
        (mean + gain @ (values - sensors @ mean)).reshape(count, 3),
        np.einsum("titj->tij", left),
        multivariate_normal(sensors @ mean, total).logpdf(values),
    )


def test_the_smoother_of_a_linear_system_is_exact(samples):
    found = jx.kalman(LINEAR, samples, **OPTIONS)
    states, covariances, log_likelihood = conditioned(samples)
    np.testing.assert_allclose(found.states, states, atol=1e-10)
    np.testing.assert_allclose(found.covariances, covariances, atol=1e-10)
    np.testing.assert_allclose(found.values, states @ SENSORS.T, atol=1e-10)
    variances = np.einsum("ci,tij,cj->tc", SENSORS, covariances, SENSORS)
    np.testing.assert_allclose(found.errors**2, variances, atol=1e-10)
    assert found.log_likelihood == pytest.approx(log_likelihood, abs=1e-9)
    np.testing.assert_array_equal(np.isnan(found.innovations), np.isnan(samples))


def test_the_filter_sees_no_later_sample(samples):
    found = jx.kalman(LINEAR, samples, smooth=False, **OPTIONS)
    for time in (0, 3, 8):
        states, covariances, _ = conditioned(samples[: time + 1])
        np.testing.assert_allclose(found.states[time], states[-1], atol=1e-10)
        np.testing.assert_allclose(found.covariances[time], covariances[-1], atol=1e-10)


def test_several_series_and_transformations_give_the_same(samples):
    other = samples[::-1]
    expected = np.stack([conditioned(x)[0] for x in (samples, other)])
    stack = np.stack([samples, other])
    np.testing.assert_allclose(jx.kalman(LINEAR, stack, **OPTIONS).states, expected, atol=1e-10)
    mapped = jax.jit(jax.vmap(lambda x: jx.kalman(LINEAR, x, **OPTIONS).states))(stack)
    np.testing.assert_allclose(mapped, expected, atol=1e-10)
    _, short = jx.kalman(LINEAR, [samples, other[:5]], **OPTIONS)
    np.testing.assert_allclose(short.states, conditioned(other[:5])[0], atol=1e-10)


def test_many_coordinates_and_channels_are_filtered_alike(samples):
    wide = jx.systems.Iterated(lambda x: jnp.kron(jnp.eye(4), MATRIX) @ x)
    options = {name: np.tile(x, 4) for name, x in OPTIONS.items() if name != "observe"}
    found = jx.kalman(
        wide, np.tile(samples, 4), observe=lambda x: jnp.kron(jnp.eye(4), SENSORS) @ x, **options
    )
    np.testing.assert_allclose(found.states, np.tile(conditioned(samples)[0], 4), atol=1e-10)


def test_the_hidden_coordinates_of_a_flow_are_found(lorenz):
    truth = lorenz[:1500]
    x = truth[:, 0] + 0.08 * np.random.default_rng(0).normal(size=len(truth))
    found = jx.kalman(
        jx.systems.lorenz(0.01), x, start=truth[0] + 0.3, noise=0.08, process_noise=1e-4
    )
    assert np.std(found.states - truth, axis=0).max() < 0.02
    assert np.std(found.innovations) == pytest.approx(1, abs=0.05)


def test_the_gradient_through_gaps_is_that_of_finite_differences(lorenz):
    x = lorenz[:200, 0] + 0.08 * np.random.default_rng(0).normal(size=200)
    x[50:60] = np.nan

    @jax.jit
    def log_likelihood(rho):
        system = jx.systems.lorenz(0.01, rho=rho)
        found = jx.kalman(system, x, start=lorenz[0], noise=0.08, process_noise=0.01)
        return found.log_likelihood + found.errors.sum()

    slope = (log_likelihood(27.0001) - log_likelihood(26.9999)) / 2e-4
    assert float(jax.grad(log_likelihood)(27.0)) == pytest.approx(float(slope), rel=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noise": 0.0}, "noise must lie in"),
        ({"noise": [1.0, 1.0, 1.0]}, "noise must be one number or have shape"),
        ({"process_noise": -1}, "process_noise must lie in"),
        ({"start": np.zeros((2, 3))}, "one start"),
        ({"start": [0.0, np.nan, 0.0]}, "start"),
        ({"observe": lambda x: x}, "channels"),
    ],
)
def test_bad_arguments_are_named(samples, changes, message):
    with pytest.raises(jx.DataError, match=message):
        jx.kalman(LINEAR, samples, **(OPTIONS | changes))
