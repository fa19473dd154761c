import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import jaxesn as jx
from jaxesn.analysis import diagram_distance, homology, landmarks, principal_components

A, B = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 5000))
CIRCLE = np.c_[np.cos(A), np.sin(A)]
BLOB = np.random.default_rng(0).normal(size=(5000, 3))


@pytest.mark.parametrize(
    ("points", "dimension", "betti"),
    [
        (CIRCLE, 1, (1, 1)),
        (1e-30 * (CIRCLE + 0.05 * BLOB[:, :2]), 1, (1, 1)),
        (np.r_[CIRCLE, CIRCLE + 5], 1, (2, 2)),
        (BLOB, 2, (1, 0, 0)),
        (BLOB[:300, :2], 1, (1, 0)),
        (np.ones((50, 2)), 1, (1, 0)),
        (np.c_[CIRCLE, np.cos(B), np.sin(B)], 2, (1, 2, 1)),
        (np.c_[(2 + np.cos(B))[:, None] * CIRCLE, np.sin(B)], 2, (1, 2, 1)),
    ],
    ids=[
        "circle",
        "tiny noisy circle",
        "two circles",
        "blob",
        "sparse blob",
        "point",
        "flat torus",
        "torus",
    ],
)
def test_betti_numbers(points, dimension, betti):
    assert homology(points, dimension).betti == betti


def test_lorenz_has_two_holes(lorenz):
    assert homology(lorenz[:10_000]).betti == (1, 2)


def test_distance_between_diagrams():
    """A circle's hole closes at √3 times its radius."""
    small, large = homology(CIRCLE, count=120), homology(1.2 * CIRCLE, count=120)
    assert diagram_distance(small, large) == pytest.approx(0.2 * 3**0.5, rel=0.02)
    assert diagram_distance(small, large, relative=True) < 1e-3


def test_landmarks_cover_the_cloud():
    chosen, cover = landmarks(BLOB + 1e6, 50)
    assert cover == pytest.approx(cdist(BLOB, BLOB[chosen]).min(axis=1).max())
    with pytest.raises(jx.DataError, match="limit"):
        homology(BLOB, 2, count=4000)


def test_principal_components_equal_the_svd():
    points = BLOB @ np.array([[3, 1, 0], [0, 1, 0], [0, 2, 0.1]]) + 7
    u, s, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
    assert_allclose(abs(principal_components(points, 2)(points)), abs(u * s)[:, :2], atol=1e-10)
