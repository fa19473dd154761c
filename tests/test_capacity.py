import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx

KEY = jax.random.key(0)


def test_a_linear_ring_recalls_as_theory_says():
    """Rodan and Tiňo: (1 − q) q^j for the delays of the j-th turn, where q = radius^(2 units)."""
    ring = jx.ESN.random(
        20, key=KEY, topology="ring", spectral_radius=0.97, activation="identity", bias_scale=0
    )
    found, q = jx.capacity.memory(ring, 120, samples=100_000), 0.97**40
    assert_allclose(found.capacities, (1 - q) * q ** (np.arange(120) // 20), atol=0.012)
    assert 19.8 < found.total <= 20


def test_nvar_computes_exactly_its_own_products():
    found = jx.capacity.processing(jx.NVAR.of(1, taps=3, order=2), degree=3, delays=5)
    assert found.by_degree == pytest.approx({1: 3, 2: 6, 3: 0}, abs=0.02)
    assert found.total <= 9 + 1e-9


def test_an_odd_network_has_no_even_capacity_and_the_total_is_bounded():
    esn = jx.ESN.random(20, key=KEY, spectral_radius=0.6, input_scale=0.8, bias_scale=0)
    found = jx.capacity.processing(esn, degree=5, delays=9)
    assert found.by_degree[2] + found.by_degree[4] < 0.05
    assert min(found.by_degree[1], found.by_degree[3]) > 3
    assert 17 < found.total <= 20
