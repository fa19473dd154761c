import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import jaxesn as jx
from jaxesn._backend import linalg

KEY = jax.random.key(1)


def radius(esn):
    return np.abs(np.linalg.eigvals(esn.matrices()[0])).max()


@pytest.mark.parametrize("topology", jx.weights.TOPOLOGIES)
@pytest.mark.parametrize(
    ("size", "distribution"), [(1, "uniform"), (7, "gaussian"), (260, "uniform")]
)
def test_requested_radius_and_norm_are_met(topology, size, distribution):
    esn = jx.ESN.random(
        size, key=KEY, spectral_radius=0.7, topology=topology, distribution=distribution
    )
    assert radius(esn) == pytest.approx(0.7, rel=1e-8)
    assert np.linalg.norm(esn.replace(norm=0.4).matrices()[0], 2) == pytest.approx(0.4, rel=1e-8)


@pytest.mark.parametrize("topology", ["diagonals", "fixed_degree"])
def test_every_row_has_the_degree(topology):
    matrix = jx.ESN.random(12, key=KEY, degree=5, topology=topology).matrices()[0]
    assert (np.count_nonzero(matrix, axis=1) == 5).all()


def test_tiny_sparse_draws_are_never_nilpotent():
    for seed in range(20):
        esn = jx.ESN.random(4, key=jax.random.key(seed), degree=1, topology="erdos_renyi")
        assert radius(esn) == pytest.approx(0.9)


@pytest.mark.parametrize("degree", [1, 2, 6])
def test_radius_of_large_sparse_matrices_matches_lapack(degree):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        matrix = 1e5 * sparse.random_array(
            (500, 500), density=degree / 500, rng=rng, data_sampler=rng.standard_normal
        )
        expected = np.abs(np.linalg.eigvals(matrix.toarray())).max()
        assert linalg.spectral_radius(matrix) == pytest.approx(expected, rel=1e-8)


def test_radius_where_eigenvalues_share_one_modulus():
    orthogonal = np.linalg.qr(np.random.default_rng(0).normal(size=(230, 230)))[0]
    assert linalg.spectral_radius(2 * orthogonal) == pytest.approx(2)


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("density", [0.0, 0.02, 0.3, 1.0])
def test_own_matrices_are_used_as_given(convert, density):
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((120, 120), density=density, rng=rng).toarray()
    esn = jx.ESN.from_matrices(convert(matrix), rng.normal(size=(120, 2)))
    assert np.array_equal(esn.matrices()[0], matrix)


def test_own_matrices_can_be_scaled():
    matrix = np.random.default_rng(0).normal(size=(9, 9))
    assert radius(jx.ESN.from_matrices(matrix, np.ones(9), spectral_radius=0.3)) == pytest.approx(
        0.3
    )
    scaled = jx.ESN.from_matrices(matrix, np.ones(9), norm=2).matrices()[0]
    assert_allclose(scaled, 2 * matrix / np.linalg.norm(matrix, 2))
    with pytest.raises(ValueError, match="spectral radius of zero"):
        jx.ESN.from_matrices(np.eye(9, k=1), np.ones(9), spectral_radius=0.3)


@pytest.mark.parametrize("topology", ["diagonals", "fixed_degree", "dense", "orthogonal", "ring"])
def test_vmap_over_keys_equals_a_loop(topology):
    def matrices(key):
        return jx.ESN.random(10, key=key, topology=topology).matrices()

    keys = jax.random.split(KEY, 2)
    for stacked, single in zip(jax.jit(jax.vmap(matrices))(keys), matrices(keys[1]), strict=True):
        assert_allclose(stacked[1], single, atol=1e-12)


def test_erdos_renyi_draws_stack_after_padding():
    draws = [jx.ESN.random(60, key=k, topology="erdos_renyi") for k in jax.random.split(KEY, 4)]
    stacked = jax.tree.map(lambda *x: jnp.stack(x), *jx.weights.pad_to_common_width(draws))
    assert_allclose(jax.vmap(jx.ESN.matrices)(stacked)[0], [d.matrices()[0] for d in draws])
    with pytest.raises(ValueError, match="cannot be traced"):
        jax.jit(lambda key: jx.ESN.random(60, key=key, topology="erdos_renyi"))(KEY)
