import jax
import numpy as np
import pytest

import jaxesn as jx

pytestmark = pytest.mark.slow


def later_error(model, lorenz):
    starts = range(4000, 12_000, 500)
    states = jx.synchronize(model, [lorenz[k - 200 : k] for k in starts])
    truth = np.stack([lorenz[k : k + 100] for k in starts])
    return np.median(jx.nmse(jx.forecast(model, states, 100)[0], truth))


def test_tuning_from_a_poor_start_cuts_the_loss_within_its_bounds(esn, lorenz):
    options = {"ridge": 1e-2, "noise": 1e-3, "dt": 0.01}
    bounds = {"ridge": (1e-9, 1), "leak": (0.5, 0.9)}
    tuned = jx.tune(esn, lorenz[:2000], steps=25, bounds=bounds, progress=False, **options)
    assert tuned.loss == tuned.losses.min() < tuned.losses[0] / 100
    before = jx.fit(esn, lorenz[:2000], **options)[0]
    assert later_error(tuned.model, lorenz) < later_error(before, lorenz) / 100
    assert all(low <= tuned.settings[name] <= high for name, (low, high) in bounds.items())
    assert len(set(tuned.settings["input_scale"])) == 3


def test_extra_terms_set_the_exponent_and_the_margin(esn, lorenz):
    """The exponents asked for are wrong on purpose, so that only their term can lead there."""
    options = {"ridge": 1e-1, "dt": 0.01, "margin": 0.3, "steps": 25, "progress": False}
    options["free"] = ["spectral_radius", "input_scale", "bias_scale"]
    found = []
    for exponent in (0.3, 1.5):
        model = jx.tune(esn, lorenz[:2000], exponent=exponent, **options).model
        assert model.reservoir.lipschitz < 0.71 < esn.lipschitz
        found.append(jx.embedding.exponents_along(model, lorenz[:1600], 1).exponents[0])
    assert found[0] + 0.3 < found[1]


def test_finetuning_improves_a_small_network_and_keeps_its_radius_true(lorenz):
    esn = jx.ESN.random(20, 3, key=jax.random.key(0), input_scale=0.3, topology="erdos_renyi")
    model, _ = jx.fit(esn, lorenz[:3000], ridge=1e-8)
    tuned = jx.finetune(model, lorenz[:3000], steps=40, horizon=100, progress=False)
    assert later_error(tuned.model, lorenz) < later_error(model, lorenz) / 5
    old, new = (np.asarray(m.reservoir.matrices()[0]) for m in (model, tuned.model))
    assert np.array_equal(old == 0, new == 0)
    assert abs(np.linalg.eigvals(new)).max() == pytest.approx(tuned.settings["spectral_radius"])
