import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn import embedding
from jaxesn.embedding import Verdict

KEY = jax.random.key(0)
LORENZ, TORUS, X = jx.systems.lorenz(), jx.systems.torus(), jx.systems.coordinates(0)


def both_turns(point):
    return 0.5 * (point[0] + point[2])


@pytest.fixture(scope="module")
def quick():
    return jx.ESN.random(12, key=KEY, norm=0.3, input_scale=0.05, leak=0.9)


def test_the_derivative_matches_finite_differences_and_the_forward_orbit(quick):
    along = embedding.image(quick, LORENZ, X, steps=10)
    member, x = jax.jit(embedding.echo_state_map(quick, LORENZ, X, 25)), along.points[5]
    differences = [(member(x + h) - member(x - h)) / 2e-5 for h in 1e-5 * np.eye(3)]
    assert_allclose(jax.jacfwd(member)(x), np.transpose(differences), atol=1e-9)
    assert_allclose(along.derivatives[5], np.transpose(differences), atol=1e-9)
    assert_allclose(along.states[5], member(x), atol=1e-12)


def test_the_first_members_follow_the_definition(quick):
    henon, x, start = jx.systems.henon(), np.array([0.3, 0.1]), np.full(12, 0.2)
    expected = quick.step(quick.step(start, henon.inverse(x)[:1]), x[:1])
    assert_allclose(embedding.echo_state_map(quick, henon, X, 2, start)(x), expected)
    assert_allclose(embedding.echo_state_map(quick, henon, X, 0, start)(x), start)


def test_the_family_converges_geometrically_and_df_obeys_its_bound(quick, lorenz):
    norm = float(embedding.inverse_norm(LORENZ, lorenz))
    assert norm == pytest.approx(1.27, abs=0.01)
    distances = np.asarray(embedding.convergence(quick, LORENZ, X, depth=18))
    assert (distances[1:] < float(quick.lipschitz) * norm * distances[:-1]).all()
    assert 0 < distances[-1] < 1e-8
    largest = np.linalg.matrix_norm(embedding.image(quick, LORENZ, X).derivatives, ord=2).max()
    assert largest < embedding.derivative_bound(quick, norm) < 5 * largest


def test_every_verdict(quick, lorenz):
    inputs, known = lorenz[:3000, 0] / 8, {"system": LORENZ, "points": lorenz[:3000]}

    def verdict(esn, **given):
        return embedding.synchronization(esn, inputs, **given).verdict

    loose = quick.replace(spectral_radius=0.95)
    wild = jx.ESN.random(80, key=KEY, spectral_radius=3, input_scale=0.01, bias_scale=0.01)
    assert verdict(quick, supremum=1.3) == Verdict.PROVED
    assert verdict(quick, **known) == Verdict.HOLDS_ON_SAMPLES
    assert verdict(quick) == Verdict.CONTRACTS
    assert verdict(loose, **known) == Verdict.SYNCHRONIZES
    assert verdict(wild, **known) == Verdict.DOES_NOT_SYNCHRONIZE
    washout = embedding.synchronization(loose, inputs).washout
    apart = jx.drive(loose, inputs)[0] - jx.drive(loose, inputs, np.ones(12))[0]
    assert np.abs(apart[washout]).max() < 1e-14 < np.abs(apart[washout // 2]).max()
    with pytest.raises(jx.DataError, match=r"reaches 1\.2"):
        verdict(quick, supremum=1.1, **known)


def test_a_reservoir_is_built_to_meet_the_bound_where_its_leak_allows(quick):
    matrix = embedding.contracting(quick.replace(leak=0.5), 1.27, margin=1e-9).matrices()[0]
    assert (0.5 + 0.5 * np.linalg.norm(matrix, 2)) * 1.27 == pytest.approx(1)
    with pytest.raises(jx.DataError, match=r"must exceed 0\.21"):
        embedding.contracting(quick.replace(leak=0.2), 1.27)


def test_conditional_exponents_of_a_linear_reservoir():
    esn = jx.ESN.from_matrices(np.diag([0.8, 0.3]), np.ones(2), leak=0.5, activation="identity")
    exponents = embedding.conditional_exponents(esn, np.zeros(3000), 2, dt=0.1).exponents
    assert_allclose(exponents, 10 * np.log([0.9, 0.65]), rtol=1e-6)


def test_the_embedding_check():
    assert embedding.check_embedding(embedding.shift_reservoir(5), TORUS, both_turns).passed
    one = embedding.check_embedding(embedding.shift_reservoir(1), TORUS, both_turns)
    assert (one.immersive, one.injective) == (False, False)
    esn = jx.ESN.random(30, key=KEY, spectral_radius=0.3, input_scale=0.03, leak=0.5)
    assert embedding.check_embedding(esn, LORENZ, X).passed
    through_z = embedding.check_embedding(esn, LORENZ, jx.systems.coordinates(2))
    assert through_z.false_neighbors > 0.3  # z cannot tell the two wings apart
    assert not through_z.passed


def test_larger_random_reservoirs_pass():
    rates = embedding.pass_rate(TORUS, both_turns, [2, 12], key=KEY, draws=5, steps=1000)
    assert rates.tolist() == [0, 1]


def test_the_block_reservoir_keeps_its_core_and_its_c1_error_falls():
    cycle = jx.systems.limit_cycle(0.3)

    def observe(point):
        return point[0] + 0.3 * point[1] ** 2

    core, errors = embedding.shift_reservoir(5, input_scale=0.5), []
    # Orbits from off the cycle, since the error's derivative is also taken across it.
    starts = np.random.default_rng(0).uniform(-1.3, 1.3, (60, 2))
    series = jax.vmap(lambda x: jax.vmap(observe)(jx.orbit(cycle, x, 40)[0]))(starts)[..., None]
    for extra in (5, 200):
        esn = embedding.block_reservoir(core, extra, key=KEY)
        assert_allclose(
            jx.drive(esn, series[0])[0][:, :5], jx.drive(core, series[0])[0], atol=1e-14
        )
        model, _ = jx.fit(esn, series, ridge=1e-14, washout=7, dt=0.3)
        errors.append(embedding.conjugacy(model, cycle, observe, steps=200))
    assert errors[1].c1_error < errors[0].c1_error / 10
    assert errors[1].residual < errors[0].residual / 10


def test_conjugacy_and_hyperbolicity_of_a_precise_model(precise, from_x):
    found = embedding.conjugacy(precise[0], LORENZ, lambda x: x)
    assert found.residual < 1e-8
    assert found.c1_error < 1e-3
    exponents = [0.9056, 0, -14.5723]
    assert embedding.hyperbolicity(*precise, exponents).normally_hyperbolic
    assert not embedding.hyperbolicity(*from_x, exponents).normally_hyperbolic


def test_the_count_of_draws_is_enough():
    count = embedding.draws_needed([0.1, 0.3], 0.9)
    assert count == 30 + 10
    draws = jnp.asarray(np.random.default_rng(0).random((2000, count)))
    assert jnp.mean((draws < 0.1).any(axis=1) & (draws > 0.7).any(axis=1)) > 0.9
