import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn import fractal as fr


@pytest.mark.parametrize(
    ("beta", "count", "accuracy"), [(0.2, 757, 0.92), (0.45, 502, 0.99), (0.8, 196, 1)]
)
def test_support_vectors_of_the_papers_network(beta, count, accuracy):
    found = fr.support_vectors(fr.paper_network(1, beta))
    assert found.number == pytest.approx(count, rel=0.1)
    assert found.accuracy == pytest.approx(accuracy, abs=0.02)


@pytest.mark.parametrize("units", [1, 3])
def test_a_matched_coder_has_no_overlap(units):
    assert not fr.overlap(fr.ArithmeticCoder.of([0.3, 0.7], units=units)).overlapping


def test_overlap_of_a_linear_unit():
    """x ← a x ± 1 has two images that meet where a > 1/2."""

    def measure(a):
        return fr.overlap(jx.ESN.from_matrices([[a]], [1.0], activation="identity"))

    apart, meeting = measure(0.49), measure(0.6)
    assert (apart.overlapping, apart.share, meeting.overlapping) == (False, 0, True)
    assert (apart.depth >= 8, meeting.depth) == (True, 0)


def test_a_history_is_what_led_to_its_state():
    esn = fr.paper_network(0.5, 0.5)
    drawn = fr.sample(esn, 300, depth=64)
    inputs = drawn.alphabet[drawn.history[:, ::-1]]
    assert_allclose(jax.vmap(lambda u: jx.drive(esn, u)[1])(inputs), drawn.states, atol=1e-12)


def test_two_attractors_break_the_echo_state_property():
    assert fr.forgets(fr.paper_network(1, 0.15))
    assert not fr.forgets(fr.paper_network(1.6, 0.15))


def test_the_surface_equals_its_settings_one_by_one():
    alphas, betas = [1.0, 1.6], [0.15, 0.9]
    found = fr.surface(fr.paper_network(), alphas, betas, points=300_000, progress=False)
    for i, j in np.ndindex(2, 2):
        esn = fr.paper_network(alphas[i], betas[j])
        assert found.dimension[i, j] == pytest.approx(
            fr.box_dimension(esn, points=300_000).dimension
        )
        assert found.lyapunov[i, j] == pytest.approx(float(fr.lyapunov_dimension(esn)))
    assert found.forgets.tolist() == [[True, True], [False, True]]
    assert found.overlap[0, 0] > 0.01 > found.overlap[0, 1]
    legend = jx.plot.surface(found, ax=Figure().subplots()).get_legend()
    assert len(legend.get_texts()) == 2


def test_the_design_at_unit_radius():
    found = fr.design(fr.paper_network(), 1.0)
    assert 0.44 < found.beta < 0.5
    assert found.overlap <= 1e-3
    assert found.dimension > 1.8


def test_a_setting_that_overflows_does_not_end_the_surface():
    linear = jx.ESN.random(3, key=jax.random.key(0), activation="identity")
    found = fr.surface(linear, [0.5, 1.4], 1.0, progress=False)
    assert found.forgets[:, 0].tolist() == [True, False]
