import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.interpolate import make_interp_spline

import jaxesn as jx


@pytest.mark.parametrize("dt", [0.01, 0.05])
def test_lorenz_is_accurate_to_rounding(lorenz, dt):
    def field(_, p):
        return [10 * (p[1] - p[0]), p[0] * (28 - p[2]) - p[1], p[0] * p[1] - 8 * p[2] / 3]

    flow = jx.systems.lorenz(dt)
    starts = lorenz[::4000]
    with mpmath.workdps(25):
        exact = [mpmath.odefun(field, 0, list(map(mpmath.mpf, x)))(dt) for x in starts]
    for system in (flow, jx.systems.Flow(flow.vector_field, dt)):
        assert_allclose(jax.vmap(system.step)(starts), np.array(exact, float), rtol=0, atol=1e-13)


@pytest.mark.parametrize("size", [1e-12, 1.0])
def test_a_flow_adapts_to_a_long_step_in_any_units(size):
    rotation = jx.systems.Flow(lambda x: jnp.stack([-x[1], x[0]]), dt=7.0)
    points, last = jx.orbit(rotation, [size, 0.0], 3, discard=1)
    times = 7.0 * np.arange(2, 5)
    assert_allclose(points / size, np.c_[np.cos(times), np.sin(times)], atol=1e-12)
    assert_allclose(rotation.inverse(last) / size, points[1] / size, atol=1e-12)


@pytest.mark.parametrize("substeps", [None, 2])
@pytest.mark.parametrize("jacobian", [jax.jacfwd, jax.jacrev])
def test_volumes_shrink_at_the_exact_rate(lorenz, substeps, jacobian):
    flow = jx.systems.Flow(jx.systems.lorenz().vector_field, 0.01, substeps=substeps)
    assert np.linalg.det(jacobian(flow.step)(lorenz[0])) == pytest.approx(
        np.exp(-0.41 / 3), rel=1e-12
    )


def test_bad_orbits_are_refused():
    with pytest.raises(jx.DataError, match=r"shape \(3,\)"):
        jx.orbit(jx.systems.lorenz(), [1.0, 2.0], 5)
    with pytest.raises(jx.NumericalError, match="from step 3"):
        jx.orbit(jx.systems.Flow(lambda x: x**2, dt=0.3), [1.0], 6)


@pytest.mark.parametrize("name", ["rossler", "lorenz96", "limit_cycle", "henon", "torus"])
def test_inverse_steps_undo_steps(name):
    system = getattr(jx.systems, name)()
    points, last = jx.orbit(system, system.start, 2, discard=200)
    assert_allclose(system.inverse(last), points[0], atol=1e-11)


def test_lorenz96_follows_its_equations():
    def field(_, x):
        return [(x[(i + 1) % 5] - x[i - 2]) * x[i - 1] - x[i] + 8 for i in range(5)]

    start = np.arange(5.0)
    expected = solve_ivp(field, (0, 0.05), start, "DOP853", rtol=1e-13, atol=1e-13).y[:, -1]
    assert_allclose(jx.systems.lorenz96(sites=5).step(start), expected, atol=1e-11)


def test_a_flow_is_differentiable_by_what_its_field_closes_over():
    def end(rate):
        return jx.systems.Flow(lambda x: -rate * x, dt=2.0).step(jnp.ones(1))[0]

    assert jax.grad(end)(0.5) == pytest.approx(-2 * np.exp(-1))


def test_the_delay_map_gives_the_delay_coordinates(lorenz):
    delays = jx.systems.delay_map(jx.systems.lorenz(), jx.systems.coordinates(0), 3, lag=4)
    assert_allclose(delays(lorenz[7]), lorenz[[7, 11, 15], 0], atol=1e-12)
    assert_allclose(jx.systems.delay_coordinates(lorenz[:, 0], 3, 4)[7], lorenz[[7, 11, 15], 0])


@pytest.mark.parametrize("points", [64, 135])
def test_kuramoto_sivashinsky_converges_to_the_equation_at_fourth_order(points):
    system = jx.systems.kuramoto_sivashinsky(points=points)
    u = np.asarray(jx.orbit(system, system.start, 400)[1])
    k = 2j * np.pi / 22 * np.arange(points // 2 + 1)

    def rate(_time, u):
        slope, diffusion = np.fft.irfft([k, k**2 + k**4] * np.fft.rfft(u), points)
        return -u * slope - diffusion

    true = solve_ivp(rate, (0, 0.25), u, "Radau", rtol=1e-11, atol=1e-11).y[:, -1]
    steppers = (jx.systems.kuramoto_sivashinsky(points=points, substeps=n) for n in (16, 32))
    coarse, fine = (np.abs(stepper.step(u) - true).max() for stepper in steppers)
    assert 10 < coarse / fine < 20
    assert np.abs(system.step(u) - true).max() < 1e-5
    assert u.std() > 0.7


@pytest.mark.parametrize("delay", [17, 22.3])
def test_mackey_glass_obeys_its_equation(delay):
    system, coarse = (jx.systems.mackey_glass(dt, delay=delay) for dt in (0.5, 25))
    assert_allclose(coarse.step(coarse.start), jx.orbit(system, system.start, 50)[1], atol=1e-13)
    x = jx.orbit(system, system.start, 1000, discard=1000)[0][:, 0]
    curve, time = make_interp_spline(0.5 * np.arange(1000), x, 9), np.arange(50, 450.0)
    past = curve(time - delay)
    assert_allclose(curve(time, 1), 0.2 * past / (1 + past**10) - 0.1 * curve(time), atol=1e-6)
    assert np.ptp(x) > 0.8


def test_narma_follows_the_textbook_recurrence():
    u, found = (np.ravel(x) for x in jx.systems.narma(500, key=jax.random.key(0)))
    u, y = np.r_[np.zeros(10), u], np.zeros(511)
    for t in range(10, 510):
        y[t + 1] = 0.3 * y[t] + 0.05 * y[t] * y[t - 9 : t + 1].sum() + 1.5 * u[t - 9] * u[t] + 0.1
    assert_allclose(found, y[11:], atol=1e-13)
    assert 0 <= u.min() < u.max() <= 0.5
    with pytest.raises(jx.NumericalError, match="diverges"):
        jx.systems.narma(500, key=jax.random.key(0), order=30, saturate=False)
