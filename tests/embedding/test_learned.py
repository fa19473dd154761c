import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx

WING = np.sqrt(72)
PLACES = np.array([[-WING, -WING, 27], [0, 0, 0], [WING, WING, 27]])
WING_RATES = [0.093956 + 10.194505j, 0.093956 - 10.194505j, -13.854578]


def near(system, series):
    found = [point for point in jx.equilibria(system, series) if not point.far]
    return sorted(found, key=lambda point: point.observed[0])


def test_equilibria_of_the_equations_and_of_a_precise_model(precise, lorenz):
    for system in (jx.systems.lorenz(), precise[0]):
        points = near(system, lorenz)
        assert_allclose([point.observed for point in points], PLACES, atol=1e-4)
        assert_allclose(points[0].rates[:3], WING_RATES, atol=1e-3)
        assert_allclose(points[1].rates[:3], [11.8277, -8 / 3, -22.8277], atol=0.02)
        assert_allclose(system.step(points[2].path[-1]), points[2].state, atol=1e-9)


def test_equilibria_from_x_match_the_true_ones(from_x, lorenz):
    true = near(jx.systems.lorenz(), lorenz)
    left, origin, right = jx.embedding.match_equilibria(
        near(from_x[0], lorenz[:, 0]), true, lambda x: x[0]
    )
    for match in (left, origin, right):
        assert match.distance < 0.01 < 8 < match.runner_up
    assert_allclose([left.rates[:2], right.rates[:2]], [WING_RATES[:2]] * 2, rtol=0.005)


def test_a_root_far_from_the_data_is_marked():
    system = jx.systems.Iterated(lambda x: 3.9 * (x - 10) * (11 - x) + 10)
    points = jx.equilibria(system, np.linspace(10.3, 10.9, 50))
    assert [point.far for point in points] == [False, True]
    assert_allclose([point.observed[0] for point in points], [11 - 1 / 3.9, 10])


def test_equilibria_pass_through_vmap(lorenz):
    def find(rho):
        return jx.equilibria(jx.systems.lorenz(rho=rho), lorenz[:3000], starts=12, slots=4)

    rhos = np.array([26.0, 30.0])
    places = np.stack([point.observed for point in jax.jit(jax.vmap(find))(rhos)], axis=1)
    assert np.isnan(places[:, 3]).all()
    for rho, found in zip(rhos, places[:, :3], strict=True):
        wing = np.sqrt(8 / 3 * (rho - 1))
        expected = [[-wing, -wing, rho - 1], [0, 0, 0], [wing, wing, rho - 1]]
        assert_allclose(found[np.argsort(found[:, 0])], expected, atol=1e-7)


def test_equilibria_of_a_stack_of_models_are_those_of_each(esn, lorenz):
    def find(leak):
        network = esn.replace(leak=leak, spectral_radius=0.05, input_scale=0.1)
        model = jx.fit(network, lorenz[:3000], ridge=1e-12, dt=0.01, solver="qr")[0]
        return jx.equilibria(model.limited((-20, 45)), lorenz[:3000], starts=12, slots=3)

    stacked = jax.jit(jax.vmap(find))(np.array([0.6, 0.9]))
    for slot, point in zip(stacked, find(0.9)[:3], strict=True):
        assert_allclose(slot.observed[1], point.observed, atol=1e-4)
        assert_allclose(slot.rates[1, :2], point.rates[:2], atol=1e-3)
        assert slot.far[1] == point.far


def test_exponents_from_the_whole_state_are_trusted(precise):
    spectrum = jx.lyapunov(*precise, k=4)
    assert_allclose(spectrum.exponents[:3], [0.9056, 0, -14.5723], atol=0.04)
    assert spectrum.trusted.tolist() == [True, True, True, False]
    assert_allclose(
        jax.jit(lambda *fitted: jx.lyapunov(*fitted, k=4).exponents)(*precise),
        spectrum.exponents,
        atol=0.1,
    )


def test_a_spurious_exponent_is_not_trusted(clear_case):
    for series in (None, clear_case.x):
        spectrum = jx.lyapunov(clear_case.model, clear_case.state, k=3, series=series)
        assert abs(spectrum.exponents.sum() + 41 / 3) > 1  # the true ones sum to the trace
        assert spectrum.trusted.tolist() == [True, True, False]


def test_an_exponent_shaped_by_noise_is_not_trusted(lorenz):
    noisy = lorenz[:10_000] + 0.08 * np.random.default_rng(0).normal(size=(10_000, 3))
    esn = jx.ESN.random(100, 3, key=jax.random.key(0), spectral_radius=0.02, input_scale=0.2)
    fitted = jx.fit(esn, noisy, ridge=1e-10, dt=0.01)
    for series in (None, noisy):
        spectrum = jx.lyapunov(*fitted, k=3, series=series)
        assert abs(spectrum.exponents[2] + 14.57) > 1
        assert not spectrum.trusted[2]


@pytest.mark.slow
def test_a_search_for_exponents_finds_both_of_henon_from_one_coordinate():
    henon = jx.systems.henon()
    x = jx.orbit(henon, henon.start, 2000, discard=100)[0][:, 0]
    found = jx.autofit(x, size=100, trials=80, aim="exponents", progress=False)
    spectrum = jx.lyapunov(found.model, found.state, k=2, series=x)
    assert_allclose(spectrum.exponents, [0.4192, -1.6232], rtol=0.05)
    assert spectrum.trusted.all()
