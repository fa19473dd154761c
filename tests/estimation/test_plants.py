"""State-space models with inputs, and networks with output feedback."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import jaxesn as jx
from jaxesn.estimation.plants import descent, identification
from jaxesn.estimation.plants.plant import Plant, Shape
from jaxesn.estimation.plants.realization import linear_part

RANDOM = np.random.default_rng(0)
U = RANDOM.normal(size=1800)


def duffing(inputs):
    """A lightly damped mass on a hardening spring."""
    x, v, outputs = 0.0, 0.0, []
    for u in inputs:
        v += 0.1 * u - 0.06 * v - 0.2 * x - 0.05 * x**3
        x += v
        outputs.append(x)
    return np.array(outputs)


def experiment(inputs, outputs):
    begins = np.arange(len(inputs)) % 400 == 0
    return descent.Experiment(inputs, outputs, begins, *np.ones((2, *outputs.shape), bool))


def test_the_linear_part_has_the_poles_of_a_system_with_two_inputs_and_outputs():
    inputs, poles = U[:800].reshape(400, 2), [1, -1.6, 0.8]
    mode = lfilter([0, 1], poles, inputs @ [1, -0.5])
    outputs = np.c_[mode + inputs[:, 0], 2 * mode - inputs[:, 1]]
    linear = linear_part(experiment(inputs, outputs), 2)
    assert_allclose(np.poly(linear[:2, 1:3]), poles, atol=1e-4)
    assert_allclose(linear[2:, 3:], [[1, 0], [0, -1]], atol=1e-4)


def test_the_carried_slopes_are_those_of_the_simulation():
    plant = Plant.of(np.zeros((3, 4)), Shape(2, 2, 1), RANDOM)
    plant = descent._with_values(
        plant, 0.1 * np.random.default_rng(1).normal(size=plant.parameters)
    )
    data = experiment(U[:420, None], U[:420, None])
    values, direction = descent._flattened(plant), np.sin(np.arange(plant.parameters))
    ahead, behind = (
        descent.simulated(descent._with_values(plant, values + step * direction), data)[1]
        for step in (1e-6, -1e-6)
    )
    slopes = descent._slopes(plant, data.inputs, data.begins)
    assert_allclose(slopes @ direction, (ahead - behind) / 2e-6, atol=1e-7)


def test_an_extended_plant_starts_the_same_and_can_learn_a_filter():
    y = lfilter([0.5, 0.3], [1, -0.2], duffing(U[:400]))
    data = experiment(U[:400, None], y[:, None] / y.std())
    plant = descent.descend(Plant.of(linear_part(data, 2), Shape(2, 3, 0), RANDOM), data, 60)
    longer = plant.extended(np.random.default_rng(0))
    before, same = (descent.simulated(own, data)[1] for own in (plant, longer))
    assert_allclose(same, before, atol=1e-12)
    after = descent.simulated(descent.descend(longer, data, 60), data)[1]
    assert data.squares(after, data.fitted) < 0.1 * data.squares(before, data.fitted)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "nmse"), [("state-space", 1e-3), ("feedback", 0.01)])
def test_a_ringing_system_is_simulated_from_its_input(family, nmse, tmp_path, monkeypatch):
    monkeypatch.setattr(identification, "_DIMENSIONS", (2,))
    monkeypatch.setattr(identification, "_FEW_ROWS", 0)
    y = duffing(U) + 1e-3 * np.random.default_rng(1).normal(size=len(U))
    found = jx.autofit(U[:1200], y[:1200], families=[family], size=60, trials=16, progress=False)
    outputs = jx.predict(found.model, U[1200:], found.state)[0]
    assert jx.nmse(outputs, y[1200:]) < nmse < found.linear_nmse
    assert found.nmse < nmse
    jx.save(tmp_path / "model.npz", found.model, found.state)
    model, state = jx.load(tmp_path / "model.npz")
    assert_allclose(jx.predict(model, U[1200:], state)[0], outputs)
