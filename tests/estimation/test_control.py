"""Plans for a linear system, against least squares on its own equations."""

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

import jaxesn as jx

A, B, HORIZON = np.array([[0.9, 0.3], [-0.3, 0.9]]), np.array([0.0, 0.5]), 12


@pytest.fixture(scope="module")
def data():
    """The input lies between the two outputs, in units of its own."""
    x, rows = np.zeros(2), []
    for u in np.random.default_rng(0).uniform(-1, 1, 600):
        rows.append([x[0], 100 * u + 7, x[1]])
        x = A @ x + B * u
    return np.array(rows)


@pytest.fixture(scope="module")
def fitted(data):
    return jx.fit(jx.NVAR.of(3, taps=1, order=1), data, ridge=1e-12, known=[1])


def next_point(data):
    return A @ data[-1, [0, 2]] + B * (data[-1, 1] - 7) / 100


@pytest.mark.parametrize("most", [5.0, 0.3])
def test_the_plan_is_the_bounded_optimum(fitted, data, most):
    powers = [np.linalg.matrix_power(A, k) for k in range(HORIZON)]
    free = np.array([power @ next_point(data) for power in powers])[:, 0]
    effects = np.array(
        [[(powers[t - s - 1] @ B)[0] * (s < t) for s in range(HORIZON)] for t in range(HORIZON)]
    )
    spread, idle = data.std(axis=0) / [1, 100, 1], (data[:, 1].mean() - 7) / 100
    rows = np.r_[effects / spread[0], 0.1 * np.eye(HORIZON) / spread[1]]
    wanted = np.r_[(1 - free) / spread[0], np.full(HORIZON, 0.1 * idle / spread[1])]
    best = lsq_linear(rows, wanted, (-most, most), tol=1e-14)
    bounds = (7 - 100 * most, 7 + 100 * most)
    plan = jx.control(*fitted, [1, np.nan], horizon=HORIZON, bounds=bounds, effort=0.01)
    assert_allclose(plan.cost, 2 * best.cost / HORIZON, rtol=0.01)
    assert bounds[0] <= plan.inputs.min() <= plan.inputs.max() <= bounds[1]
    assert_allclose(plan.values[:, 0], free + effects @ (plan.inputs[:, 0] - 7) / 100, atol=1e-6)
    assert jx.plot.plan(plan, axes=Figure().subplots(2))[1].has_data()


def test_a_path_is_followed_through_a_kick_and_a_lost_measurement(fitted, data, compilations):
    path = np.c_[0.5 * np.sin(np.arange(60) / 6), np.full(60, np.nan)]
    plan, x, visited = jx.control(*fitted, path, horizon=HORIZON), next_point(data), []
    plan.after(x)
    with compilations() as compiled:
        for time in range(90):
            visited.append(x[0])
            x = A @ x + B * (np.asarray(plan.inputs)[0, 0] - 7) / 100 + 0.5 * (time == 30)
            plan = plan.after(x * np.nan if time == 20 else x)
    assert not compiled
    assert abs(visited[31] - path[31, 0]) > 0.4
    for span in (slice(12, 31), slice(40, 56)):
        assert_allclose(visited[span], path[span, 0], atol=0.02)
    assert_allclose(visited[70:], path[-1, 0], atol=0.02)


def test_plans_for_several_targets_under_vmap(fitted):
    def first_input(target):
        return jx.control(*fitted, target, horizon=HORIZON).inputs

    targets = np.array([[0.5, np.nan], [-0.2, 0.1]])
    assert_allclose(jax.vmap(first_input)(targets)[1], first_input(targets[1]), atol=1e-6)


def test_bad_calls_are_named(fitted, data):
    for arguments, options, message in [
        (jx.fit(jx.NVAR.of(3, taps=1, order=1), data), {"target": [0, 0, 0]}, "no inputs"),
        (fitted, {"target": [0, 0, 0]}, "each of the 2 channels"),
        (fitted, {"target": [np.nan, np.nan]}, "all NaN"),
        (fitted, {"target": [0, 0], "bounds": (1, -1)}, "low, high"),
    ]:
        with pytest.raises(jx.DataError, match=message):
            jx.control(*arguments, **options)
