import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn._backend.tracing import staged
from jaxesn.analysis import kaplan_yorke


def test_lorenz(lorenz):
    spectrum = jx.lyapunov(jx.systems.lorenz(), lorenz[0], k=3, steps=400_000)
    assert_allclose(spectrum.exponents, [0.9056, 0, -14.5723], rtol=0.01, atol=0.002)
    assert spectrum.exponents.sum() == pytest.approx(-41 / 3, abs=1e-9)
    assert spectrum.kaplan_yorke == pytest.approx(2.062, abs=0.002)
    assert np.array_equal(spectrum.running[-1], spectrum.exponents)
    assert spectrum.times[-1] == pytest.approx(4000)


def test_henon_and_its_intervals():
    henon = jx.systems.henon()
    starts = jx.orbit(henon, henon.start, 30_000, discard=100)[0][::100] + 1e-6
    spectra = jax.vmap(lambda x: jx.lyapunov(henon, x, steps=10_001))(starts)
    assert_allclose(spectra.exponents.mean(axis=0), [0.4192, -1.6232], rtol=0.002)
    assert_allclose(spectra.exponents.sum(axis=1), np.log(0.3), atol=1e-7)
    low, high = np.moveaxis(spectra.intervals[:, 0], -1, 0)
    assert 0.91 < np.mean((low < 0.4192) & (high > 0.4192)) < 0.99


def test_a_short_run_has_no_intervals(lorenz):
    for steps in (50, 200):
        assert np.isnan(jx.lyapunov(jx.systems.lorenz(), lorenz[0], steps=steps).errors).all()


@pytest.mark.parametrize("k", [3, 8])
@pytest.mark.parametrize("lowest", [0.5, 1e-12])
def test_a_linear_map_has_the_logarithms_of_its_eigenvalues(k, lowest):
    """Also where they lie so far apart that a few steps merge the directions."""
    eigenvalues = np.geomspace(0.9, lowest, 8)
    matrix = np.diag(eigenvalues) + np.triu(np.full((8, 8), 0.1), 1)
    system = jx.systems.Iterated(lambda x: jnp.asarray(matrix) @ x, dt=0.5)
    exponents = jx.lyapunov(system, np.ones(8), k, steps=3001, discard=500).exponents
    assert_allclose(exponents, np.log(eigenvalues[:k]) / 0.5, rtol=1e-4)


def test_kaplan_yorke():
    assert kaplan_yorke([1.0, 0, -4]) == 2.25
    assert kaplan_yorke([-1.0, -2]) == 0
    assert np.isnan(kaplan_yorke([1.0, 0]))


def test_bad_calls_are_refused():
    with pytest.raises(jx.DataError, match="dimension 2"):
        jx.lyapunov(jx.systems.henon(), [0, 0], k=3)
    with pytest.raises(jx.NumericalError, match="overflowed"):
        jx.lyapunov(jx.systems.henon(), [9, 9], steps=100)


@pytest.mark.parametrize(
    ("rate", "start", "dt"), [(-10, 0.0, 1), (-1, 1.0, 1), (-200, 0.0, 1), (-10, 1.0, 30)]
)
def test_a_decay_has_its_rate_at_rest_and_after_it_underflows(rate, start, dt):
    field = jax.tree_util.Partial(jnp.multiply, np.float64(rate))
    assert_allclose(jx.lyapunov(jx.systems.Flow(field, dt), [start], steps=800).exponents, rate)


def test_a_fold_among_the_discarded_steps_costs_nothing():
    logistic = jx.systems.Iterated(lambda x: 3.9 * x * (1 - x))
    points = np.asarray(jx.orbit(logistic, [0.5], 20_000)[0])
    expected = np.log(np.abs(3.9 * (1 - 2 * points))).mean()
    assert_allclose(jx.lyapunov(logistic, [0.5], steps=20_000).exponents, expected, atol=0.01)


@pytest.mark.parametrize("k", [1, 2])
def test_a_fold_traps_no_direction(k):
    system = jx.systems.Iterated(lambda x: jnp.array([3.9 * x[0] * (1 - x[0]), x[1] / 2 + x[0]]))
    exponents = jx.lyapunov(system, [0.5, 0.3], k, steps=20_000).exponents
    assert_allclose(exponents, [0.496, np.log(0.5)][:k], atol=0.015)


def test_a_long_step_hides_no_exponent_and_a_spectrum_prints_its_values():
    system = jx.systems.lorenz(3.0)
    spectrum = jx.lyapunov(system, system.start, steps=300)
    assert_allclose(spectrum.exponents, [0.906, 0, -14.572], atol=0.04)
    assert float(spectrum.times[-1]) == pytest.approx(900)
    assert "-14.5" in str(spectrum)
    assert "f64[" not in repr(spectrum)
    traced = jax.jit(lambda x: jx.lyapunov(system, x, steps=100).exponents)(system.start)
    assert np.isnan(traced).tolist() == [False, False, True]


def test_intervals_cover_95_per_cent_where_growth_also_swings_without_adding_up():
    """Each column is a run: white noise about a rate of 0.3, and the change of a bounded term."""
    random = np.random.default_rng(0)
    swings = np.diff(random.normal(size=(5001, 1000)), axis=0)
    for share in (0, 30):
        growth = 0.3 + random.normal(size=swings.shape) + share * swings
        spectrum = jx.analysis.Spectrum.of(staged(growth), staged(np.ones(())))
        assert 0.92 < np.mean(np.abs(spectrum.exponents - 0.3) < spectrum.errors) < 0.98


def test_a_run_that_rests_against_a_floor_has_no_exponents():
    ramp = np.linspace(30, 1, 300)
    model, state = jx.fit(jx.NVAR.of(1, taps=1, order=1), ramp)
    with pytest.raises(jx.NumericalError, match="comes to rest against its limits"):
        jx.lyapunov(model.limited((0, 40)), state, steps=500)
