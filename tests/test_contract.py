"""What every kind of reservoir must do, with no code of its own outside its class."""

from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx

KEY = jax.random.key(1)


def network(size, inputs):
    return jx.ESN.random(size, inputs, key=KEY, spectral_radius=0.2, input_scale=0.3)


KINDS = {
    "esn": lambda: network(60, 3),
    "nvar": lambda: jx.NVAR.of(3, taps=2, stride=2),
    "deep": lambda: jx.Deep.random([30, 20, 20], 3, key=KEY, spectral_radius=0.2),
    "augmented": lambda: jx.Augmented(network(30, 3), squares=True, with_inputs=True),
    "local": lambda: jx.Local(network(40, 3), groups=3, halo=1),
    "shared": lambda: jx.Local(jx.NVAR.of(3), groups=3, halo=1, shared=True, periodic=False),
    "differenced": lambda: jx.reservoirs.Differenced(
        network(60, 3), *(jax.numpy.array(x, float) for x in ([0, 1, 0], [1, 9, 1]))
    ),
    "coder": lambda: jx.reservoirs.ArithmeticCoder.of([0.3, 0.7], [-1, 1], units=2),
}
LEARNERS = ["nvar", "deep", "augmented", "local"]


@pytest.mark.parametrize("kind", KINDS)
def test_rollouts_in_float32(kind):
    with jax.enable_x64(False), jax.numpy_rank_promotion("raise"):
        reservoir = KINDS[kind]()
        inputs = np.random.default_rng(0).normal(size=(80, reservoir.inputs)).astype(np.float32)
        states, last = jx.drive(reservoir, inputs)
        assert (states.shape, states.dtype) == ((80, reservoir.size), np.float32)
        assert reservoir.features(last).shape == (reservoir.width,)
        step = jax.jit(lambda state, u: reservoir.step(state, u))
        assert_allclose(step(states[-2], inputs[-1]), last, atol=1e-5)
        halves = jax.jit(jax.vmap(jx.drive, (None, 0, 0)))(
            reservoir, inputs.reshape(2, 40, -1), np.stack([reservoir.initial_state(), states[39]])
        )[0]
        assert_allclose(halves.reshape(states.shape), states, atol=1e-5)
        slope, nudge = jax.jacfwd(step)(last, inputs[0]), np.float32(0.01) * np.cos(states[3])
        change = (step(last + nudge, inputs[0]) - step(last - nudge, inputs[0])) / 2
        assert_allclose(slope @ nudge, change, atol=1e-5)
        assert np.linalg.norm(slope, 2) <= reservoir.lipschitz * (1 + 1e-5)


@pytest.mark.parametrize("kind", [*LEARNERS, "shared", "differenced"])
def test_fitting_saving_and_sweeping(kind, lorenz, tmp_path):
    reservoir, series = KINDS[kind](), lorenz[:1500]
    model, state = jx.fit(reservoir, series, ridge=1e-9, washout=100, increment=True)
    assert_allclose(jx.synchronize(model, series), state, atol=1e-12)
    values = jx.forecast(model, state, 10)[0]
    assert_allclose(values, lorenz[1500:1510], atol=5 if kind == "shared" else 0.1)
    jx.save(tmp_path / "model.npz", model, state)
    assert np.array_equal(jx.forecast(*jx.load(tmp_path / "model.npz"), 10)[0], values)

    def miss(model, state):
        return jax.numpy.abs(jx.forecast(model, state, 10)[0] - lorenz[1500:1510]).max()

    how = {"objective": miss, "washout": 100, "increment": True, "progress": False}
    swept = jx.sweep(reservoir, series, {"ridge": [1e-9, 1]}, **how)
    assert swept.scores[0] == pytest.approx(float(miss(model, state)), rel=1e-2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", LEARNERS)
def test_verify_finds_the_lorenz_system(kind, lorenz):
    series = lorenz[:6000]
    model, _ = jx.fit(KINDS[kind](), series, ridge=1e-7, noise=1e-4, dt=0.01, increment=True)
    evidence = jx.verify(model, series, steps=20_000, k=2).evidence
    assert_allclose(evidence.spectrum.exponents, [0.906, 0], atol=0.12)
    wing = [72**0.5, 72**0.5, 27]
    assert any(np.allclose(point.observed, wing, atol=0.2) for point in evidence.equilibria)


def test_every_built_in_kind_is_covered_here_and_by_a_kept_file():
    built_in = {x for x in vars(jx.reservoirs).values() if isinstance(x, type)} - {jx.Reservoir}
    assert {type(make()) for make in KINDS.values()} == built_in
    kept = (jx.load(path)[0] for path in Path(__file__).with_name("io").glob("format-1/*.npz"))
    assert {type(m.reservoir) for m in kept if hasattr(m, "reservoir")} == built_in
