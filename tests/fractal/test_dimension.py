import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn import fractal as fr

KEY = jax.random.key(1)
RANDOM = np.random.default_rng(0)
CORNERS = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])


def plain_counts(points, scales):
    cells = (np.minimum(np.floor((points + 1) / 2 * n), n - 1).astype(int) for n in scales)
    return [len(np.unique(cell @ 2 ** (20 * np.arange(points.shape[1])))) for cell in cells]


class Halving(jx.Reservoir):
    """Fills the square with only products that are exact, so every program rounds it alike.

    A network's float32 states differ in their last digit with how a compiler fuses them.
    """

    size = property(lambda self: 2)
    inputs = property(lambda self: 1)
    dtype = property(lambda self: np.dtype("float32"))
    bounded = property(lambda self: True)

    def step(self, state, u):
        return jax.numpy.stack([(state[1] + u[0]) / 2, state[0]])


@pytest.mark.parametrize(
    ("beta", "x64", "scales"),
    [(0.45, True, None), (None, False, None), (40.0, True, (1, 7, 16)), (0.8, True, (9, 30_000))],
)
def test_counts_equal_a_plain_count(beta, x64, scales):
    with jax.enable_x64(x64):
        esn = fr.paper_network(1, beta) if x64 else Halving()
        found = fr.box_dimension(esn, points=200_003, key=KEY, scales=scales)
        points = np.concatenate(list(fr.state_chunks(esn, 200_003, key=KEY)))
    assert points.shape == (200_003, 2)
    assert found.counts.tolist() == plain_counts(points, scales or fr.PAPER_SCALES)


def test_a_stream_of_chunks_counts_like_the_whole(monkeypatch):
    square = RANDOM.random((50_000, 2))
    assert fr.box_dimension(iter(np.split(square, 500))).dimension == pytest.approx(2, abs=0.01)
    monkeypatch.setattr(jx.analysis.boxes, "CHUNK", 1000)
    points, scales = np.tanh(RANDOM.normal(size=(5000, 3))), (2, 5, 40)
    boxes = jx.analysis.count_boxes(iter(np.array_split(points, 7)), scales, (-1, 1))
    assert boxes.counts.tolist() == plain_counts(points, scales)
    expected = np.histogramdd(points, 5, [(-1, 1)] * 3)[0]
    assert sorted(boxes.occupancy[1]) == sorted(expected[expected > 0])
    with pytest.raises(jx.DataError, match="outside the bounds"):
        fr.box_dimension(points, bounds=(0, 1))


def test_the_density_is_a_histogram():
    esn = fr.paper_network()
    points = np.concatenate(list(fr.state_chunks(esn, 50_001)))
    expected = np.histogram2d(*points.T, 64, [(-1, 1)] * 2)[0] / 50_001
    assert_allclose(fr.density(esn, 50_001, bins=64), expected)


def test_the_dimensions_of_the_papers_network():
    for beta, dimension in ((0.45, 1.91), (0.8, 1.25)):
        found = fr.box_dimension(fr.paper_network(1, beta), points=10**8, key=KEY)
        assert (found.dimension, found.flag) == (pytest.approx(dimension, abs=0.015), None)
    assert "too few points" in fr.box_dimension(fr.paper_network(), points=200_003).flag


THIRDS = fr.ArithmeticCoder.of([1 / 3] * 3)
GASKET = jx.ESN.from_matrices(np.eye(2) / 2, np.eye(2) / 2, activation="identity")


@pytest.mark.parametrize(
    ("reservoir", "source", "dimension"),
    [
        (fr.ArithmeticCoder.of([0.2, 0.5, 0.3]), None, 1),
        (THIRDS, fr.IID([0, 2]), np.log(2) / np.log(3)),
        (fr.ArithmeticCoder.of([0.5, 0.5]), fr.Markov([0, 1], [[0.6, 0.4], [1, 0]]), 0.6942),
        (GASKET, fr.IID(CORNERS), np.log2(3)),
        (fr.ArithmeticCoder.of([0.3, 0.7], units=2), None, 2),
        (fr.ArithmeticCoder.of([0.5, 0.5], units=3), None, 3),
    ],
    ids=["matched", "Cantor", "golden mean", "Sierpinski", "two units", "three units"],
)
def test_known_box_dimensions(reservoir, source, dimension):
    found = fr.box_dimension(reservoir, source=source, key=KEY)
    assert (found.dimension, found.flag) == (pytest.approx(dimension, abs=0.02), None)


def test_a_curve_in_many_dimensions_with_an_offset():
    angle = RANDOM.uniform(0, 2 * np.pi, 50_000)
    cloud = 1e6 + 1e-2 * np.c_[np.cos(angle), np.sin(angle)] @ RANDOM.normal(size=(2, 12))
    for measure in (fr.box_dimension, fr.correlation_dimension):
        assert measure(cloud).dimension == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("measure", [fr.box_dimension, fr.correlation_dimension])
def test_a_cloud_too_thin_for_its_dimension_is_flagged(measure):
    assert measure(RANDOM.normal(size=(10_000, 20))).flagged


def test_the_correlation_sum_equals_a_count_of_pairs(lorenz):
    points, radii = lorenz[:900], np.array([4, 2, 1, 0.5])
    first, second = np.triu_indices(900, 31)
    apart = np.linalg.norm(points[first] - points[second], axis=1)
    found = fr.correlation_dimension(points, theiler=30, radii=radii)
    assert_allclose(1 / found.counts, [np.mean(apart <= r) for r in radii])


@pytest.mark.parametrize("period", [12, 100])
def test_a_finite_set_that_differs_by_rounding_is_flagged(period):
    angle = 2 * np.pi * np.arange(3000) / period
    assert fr.correlation_dimension(np.c_[np.sin(angle), np.cos(angle)]).flagged
    with pytest.raises(jx.DataError, match="delay_coordinates"):
        fr.correlation_dimension(np.sin(angle))


def test_the_correlation_dimension_of_lorenz():
    system = jx.systems.lorenz()
    found = fr.correlation_dimension(jx.orbit(system, system.start, 100_000, discard=1000)[0])
    assert (found.dimension, found.flag) == (pytest.approx(2.05, abs=0.05), None)


@pytest.mark.parametrize(
    ("alpha", "beta", "dimension"), [(1, 0.2, 2), (1, 0.45, 1.51), (1, 0.8, 1.01), (0.4, 2, 0.25)]
)
def test_lyapunov_dimensions_of_the_papers_network(alpha, beta, dimension):
    found = fr.lyapunov_dimension(fr.paper_network(alpha, beta))
    assert found == pytest.approx(dimension, rel=0.03)


def test_the_lyapunov_dimension_of_a_linear_network_and_its_gradient():
    """Every exponent of an orthogonal linear network is log α, which gives −log 2 / log α."""

    def dimension(alpha):
        settings = {"topology": "orthogonal", "activation": "identity"}
        return fr.lyapunov_dimension(jx.ESN.random(40, key=KEY, spectral_radius=alpha, **settings))

    assert dimension(0.97) == pytest.approx(-np.log(2) / np.log(0.97))
    assert jax.grad(dimension)(0.9) == pytest.approx(np.log(2) / 0.9 / np.log(0.9) ** 2)


def test_the_gradient_of_the_lyapunov_dimension_equals_a_finite_difference():
    def dimension(beta):
        return fr.lyapunov_dimension(fr.paper_network(1, beta))

    slope = (dimension(0.50001) - dimension(0.49999)) / 2e-5
    assert jax.grad(dimension)(0.5) == pytest.approx(float(slope), rel=1e-4)


def test_information_in_a_coder_that_expects_the_wrong_odds():
    source = fr.IID([0, 1], [0.2, 0.8])
    found = fr.information(fr.ArithmeticCoder.of([0.5, 0.5]), source=source, points=300_000)
    bits = -(0.2 * np.log2(0.2) + 0.8 * np.log2(0.8))
    assert (found.precision, found.maximum) == (53, 53)
    assert found.dimension.dimension == pytest.approx(bits, abs=0.03)
    assert found.dimension.dimension < found.fractal / 53 < 1
    assert float(source.entropy) == pytest.approx(bits * np.log(2))


def test_sources_have_the_statistics_they_are_given():
    chain = fr.Markov([-1, 0, 5], [[0.1, 0.9, 0], [0, 0.5, 0.5], [0.3, 0.3, 0.4]])
    history = np.asarray(fr.sample(fr.paper_network(), source=chain, depth=64).history)
    pairs = np.histogram2d(history[:, 32], history[:, 31], 3)[0]  # across two blocks
    assert_allclose(pairs / pairs.sum(axis=1, keepdims=True), chain.transitions, atol=0.03)
    stream = fr.IID([3, 4, 9], [0.2, 0.7, 0.1]).stream(20_000, key=KEY)
    assert_allclose(np.unique(stream, return_counts=True)[1] / 20_000, [0.2, 0.7, 0.1], atol=0.01)
    assert [len(np.unique(x, axis=0)) for x in fr.words(3, [0, 1, 2])] == [3, 9, 27]
    with pytest.raises(jx.DataError, match="sum to one"):
        fr.IID([0, 1], [0.5, 0.6])
