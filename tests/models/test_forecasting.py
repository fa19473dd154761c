import equinox as eqx
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx


@pytest.fixture(scope="module", params=[False, True], ids=["value", "increment"])
def fitted(request, esn, lorenz):
    return jx.fit(esn, lorenz[:3000], ridge=1e-8, increment=request.param, dt=0.01)


def test_the_first_value_is_the_next_sample(fitted, lorenz):
    assert_allclose(jx.forecast(*fitted, 5)[0], lorenz[3000:3005], atol=0.05)


def test_the_closed_loop_equals_numpy(fitted, lorenz):
    model, state = fitted
    a, w, b = map(np.asarray, model.reservoir.matrices())
    mean, spread = lorenz[:3000].mean(0), lorenz[:3000].std(0)
    r, u, expected = np.asarray(state[:40]), (lorenz[2999] - mean) / spread, []
    for _ in range(30):
        u = model.readout.weights @ r + model.readout.intercept + (model.baseline is not None) * u
        r = 0.2 * r + 0.8 * np.tanh(a @ r + w @ u + b)
        expected.append(u * spread + mean)
    assert_allclose(jx.forecast(model, state, 30)[0], expected, atol=1e-8)


def test_a_resumed_forecast_equals_a_whole_one_and_the_orbit_of_the_map(fitted):
    model, state = fitted
    whole, last = jx.forecast(model, state, 40)
    assert_allclose(
        jx.forecast(model, jx.forecast(model, state, 15)[1], 25)[0], whole[15:], atol=1e-9
    )
    points, end = jx.orbit(model, state, 40)
    assert_allclose(end, last, atol=1e-9)
    assert_allclose(jax.vmap(model.observe)(points)[:-1], whole[1:], atol=1e-8)


def test_many_starts_equal_separate_runs(fitted, lorenz):
    model, holed = fitted[0], lorenz[6000:6100].copy()
    holed[:2] = holed[90:95] = np.nan
    for recent in (
        [lorenz[4000:4200], lorenz[5000:5053], holed],
        lorenz[4000:4300].reshape(3, 100, 3),
    ):
        states = jx.synchronize(model, recent)
        assert_allclose(states, [jx.synchronize(model, item) for item in recent], atol=1e-10)
    assert_allclose(
        jx.forecast(model, states, 9)[0][2], jx.forecast(model, states[2], 9)[0], atol=1e-8
    )


def test_synchronize_goes_on_from_a_state(fitted, lorenz):
    model, state = fitted
    expected = jx.synchronize(model, lorenz[:3002])
    assert_allclose(jx.synchronize(model, lorenz[3000:3002], state), expected, atol=1e-13)
    unseen = jx.synchronize(model, np.full((4, 3), np.nan), state)
    assert_allclose(unseen, jx.forecast(model, state, 4)[1], atol=1e-9)


def test_divergence_is_flagged(fitted):
    model, state = fitted
    wild = eqx.tree_at(lambda m: m.readout.level, model, replace_fn=lambda c: c + 1e4)
    with pytest.warns(jx.DivergenceWarning, match="step 0"):
        jx.forecast(wild, state, 5)


def test_bad_calls_are_named(fitted):
    model, state = fitted
    with pytest.raises(jx.DataError, match="state must have shape"):
        jx.forecast(model, state[:-1], 5)
    with pytest.raises(jx.DataError, match="steps must be a whole number"):
        jx.forecast(model, state, 0)
    with pytest.raises(jx.DataError, match="all gaps"):
        jx.synchronize(model, np.full((4, 3), np.nan))


def test_limits_hold_predictions_and_change_nothing_inside_them(precise):
    model, state = precise
    free = jx.forecast(model, state, 300)[0]
    wide, tight = (model.limited([[-x, -x, 0], [x, x, 60]]) for x in (40, 5))
    assert_allclose(jx.forecast(wide, state, 300)[0], free, atol=1e-8)
    held = jx.forecast(tight, state, 300)[0]
    assert np.abs(held[:, :2]).max() == pytest.approx(5)
    assert np.array_equal(tight.pinned(held), np.abs(held[:, :2]).max(axis=1) > 4.999)


def test_limits_are_checked_and_follow_a_refit(esn, lorenz):
    model, state = jx.fit(esn, lorenz[:1000])
    open_ended = model.limited((-100, np.inf))
    assert not open_ended.pinned(jx.forecast(open_ended, state, 20)[0]).any()
    with pytest.raises(jx.DataError, match="low, high"):
        model.limited((20, -20))
    moved = jx.refit(model.limited((-50, 50)), lorenz[:1000] + 200)
    assert_allclose(jx.forecast(*moved, 5)[0], lorenz[1000:1005] + 200, atol=0.1)
