import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx

KEY = jax.random.key(0)


@pytest.mark.parametrize("limits", [None, (-10, 30)])
def test_scores_equal_those_of_plain_fits(esn, lorenz, limits):
    series, ridges = lorenz[:2000], np.array([1e-2, 1e-7])
    objective, how = jx.objective(series, folds=1), {"noise": 1e-4, "key": KEY, "increment": True}
    holdout = objective.holdout
    for ridge, score in zip(
        ridges, objective(esn, ridge=ridges, limits=limits, **how), strict=True
    ):
        model = jx.fit(esn, series[:1600], ridge=ridge, washout=objective.washout, **how)[0]
        states = jx.synchronize(model, holdout.recent)
        values = jx.forecast(model.limited(limits), states, holdout.horizon)[0]
        squares = (((values - holdout.truth) / series[:1600].std(0)) ** 2).mean(axis=2)
        level = np.log(np.cumsum(squares, axis=1) / np.arange(1, holdout.horizon + 1))
        assert score == pytest.approx(np.where(level < 0, level, 0.05 * level).mean(), rel=1e-3)
    assert np.array_equal(holdout.truth[0, 0], series[1600])


@pytest.mark.parametrize("targets", [False, True])
def test_the_objective_passes_through_vmap_and_grad(esn, lorenz, targets):
    if targets:
        objective = jx.objective(lorenz[:600], lorenz[3:603, 0] ** 2)
    else:
        objective = jx.objective(lorenz[:600], horizon=10, folds=2)

    def score(leak):
        return objective(esn.replace(leak=leak), ridge=1e-3)

    leaks = jnp.array([0.7 - 1e-5, 0.7 + 1e-5, 1.7])
    below, above, failed = jax.jit(jax.vmap(score))(leaks)
    assert failed == np.inf
    assert_allclose([below, above], [score(leak) for leak in leaks[:2]], rtol=1e-8)
    assert jax.grad(score)(0.7) == pytest.approx(float(above - below) / 2e-5, rel=1e-3)


def test_what_does_not_suit_the_objective_is_named(esn, lorenz):
    with pytest.raises(jx.DataError, match=r"1 channels in float64.*takes 3"):
        jx.objective(lorenz[:500, 0])(esn)
    with pytest.raises(jx.DataError, match="outside jit"):
        jax.jit(lambda series: jx.objective(series)(esn))(lorenz[:500])
