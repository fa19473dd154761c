"""A GPU takes other paths (time cut, batches), which must give the CPU's results."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import jaxesn as jx

pytestmark = pytest.mark.gpu


def on_both(function):
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.device_get(function())
    result = function()
    assert {device.platform for device in jax.tree.leaves(result)[0].devices()} == {"gpu"}
    return jax.device_get(result), expected


def network(**settings):
    return jx.ESN.random(300, 3, key=jax.random.key(0), **settings)


@pytest.mark.parametrize("settings", [{}, {"leak": 0.005}, {"topology": "erdos_renyi"}])
def test_drive(lorenz, settings):
    assert_allclose(*on_both(lambda: jx.drive(network(**settings), lorenz / 20)[0]), atol=1e-12)


@pytest.mark.parametrize("ridge", [1e-6, 1e-22])
def test_fit_and_forecast(lorenz, ridge):
    def run():
        return jx.forecast(*jx.fit(network(spectral_radius=0.2), lorenz, ridge=ridge), 100)[0]

    assert_allclose(*on_both(run), atol=ridge**0.25 / 10)


def test_float32_is_not_tf32(lorenz):
    esn, inputs = network(topology="dense", dtype=np.float32), (lorenz / 20).astype(np.float32)
    assert_allclose(*on_both(lambda: jx.drive(jax.device_get(esn), inputs)[0]), atol=1e-5)


def test_gradient(lorenz):
    def loss(leak):
        values = jx.forecast(*jx.fit(network(leak=leak), lorenz[:3000], ridge=1e-4), 30)[0]
        return jx.nmse(values, lorenz[3000:3030])

    assert_allclose(*on_both(lambda: jax.grad(loss)(0.7)), rtol=1e-3)


def test_verify(precise, lorenz):
    verification = jx.verify(precise[0], lorenz[:10_000], system=jx.systems.lorenz(), steps=10_000)
    assert verification.passed, verification
    assert verification.evidence.trusted.tolist() == [True, True, True, False]


def test_autofit(lorenz):
    found = jx.autofit(lorenz[:10_000], trials=64, progress=False)
    assert_allclose(jx.forecast(found.model, found.state, 1500)[0], lorenz[10_000:11_500], atol=1)


def test_box_counts():
    esn = jx.fractal.paper_network()
    points = np.concatenate(list(jx.fractal.state_chunks(esn, 10**6)))
    plain = [len(np.unique(np.floor((points + 1) / 2 * n) @ [1, n])) for n in (300, 1000)]
    assert jx.fractal.box_dimension(esn, points=10**6).counts[[0, -1]].tolist() == plain
    surface = jx.fractal.surface(esn, 1.0, [0.45, 0.8], points=10**8, progress=False)
    assert_allclose(surface.dimension, [[1.91, 1.25]], atol=0.02)


def test_sweep(lorenz):
    def run():
        values = {"leak": [0.3, 0.6, 1], "ridge": [1e-3, 1e-8]}
        return jax.numpy.asarray(jx.sweep(network(), lorenz[:4000], values, progress=False).scores)

    assert_allclose(*on_both(run), rtol=1e-3)


def test_tune_and_ensemble(esn, lorenz):
    tuned = jx.tune(esn, lorenz[:3000], ridge=1e-2, steps=15, progress=False)
    assert tuned.loss < tuned.losses[0] / 10
    whole, states = jx.ensemble(tuned.model, lorenz[:3000], 4)
    assert_allclose(whole.forecast(states, 20)[0].values, lorenz[3000:3020], atol=0.1)


@pytest.mark.parametrize(
    "build",
    [
        lambda: jx.NVAR.of(3, taps=3),
        lambda: jx.Deep.random([100, 100], 3, key=jax.random.key(0)),
        lambda: jx.Local(jx.Augmented(network(), squares=True), 3, 1),
        lambda: jx.Local(network(), 3, 1, shared=True),
    ],
    ids=["nvar", "deep", "local", "shared"],
)
def test_other_reservoirs(lorenz, build):
    assert_allclose(
        *on_both(lambda: jx.forecast(*jx.fit(build(), lorenz, ridge=1e-3), 20)[0]), atol=1e-4
    )


def test_filters_and_online_readouts(lorenz):
    inputs, targets = lorenz[:5000] / 20, lorenz[1:5001, :2].copy()
    targets[::3, 0] = np.nan

    def run():
        model, _ = jx.fit(network(), inputs, targets, ridge=1e-4)
        scores = jx.sweep(network(), inputs, {"ridge": [1e-4, 1]}, targets=targets, progress=False)
        learned = jx.online.rls(network(), forgetting=0.999).learn(inputs, targets[:, 1])[0]
        return jx.predict(model, inputs)[0], learned, scores.scores

    for result, expected in zip(*on_both(run), strict=True):
        assert_allclose(result, expected, atol=1e-4)


def test_a_small_flow_is_stepped_on_the_cpu_and_under_jit_on_the_gpu():
    def run(x0):
        return jx.orbit(jx.systems.lorenz(), x0, 50)[0]

    eager, traced = run(np.ones(3)), jax.jit(run)(np.ones(3))
    assert [x.device.platform for x in (eager, traced)] == ["cpu", "gpu"]
    assert_allclose(eager, traced, atol=1e-12)


def test_kalman_filter_and_its_gradient(lorenz):
    noisy = lorenz[:600, :1] + 0.1 * np.random.default_rng(0).normal(size=(600, 1))
    noisy[200:220] = np.nan

    @jax.jit
    def run():
        def estimate(rho):
            system = jx.systems.lorenz(0.01, rho=rho)
            return jx.kalman(system, noisy, noise=0.1, process_noise=1e-3, start=lorenz[0])

        return estimate(28.0).states, jax.grad(lambda rho: estimate(rho).log_likelihood)(28.0)

    for result, expected in zip(*on_both(run), strict=True):
        assert_allclose(result, expected, rtol=1e-6, atol=1e-6)


def test_a_state_space_model_from_autofit(lorenz, tmp_path):
    clean = lorenz[:6000]
    noise = 0.01 * clean.std(axis=0)
    noisy = clean + noise * np.random.default_rng(0).normal(size=clean.shape)
    found = jx.autofit(noisy[:5000], dt=0.01, progress=False)
    assert found.best.family == "state-space"
    jx.save(tmp_path / "model.npz", found.model, found.state)
    model, state = jx.load(tmp_path / "model.npz")
    assert_allclose(jx.forecast(model, state, 200)[0], clean[5000:5200], atol=0.5)
    assert np.std((jx.denoise(model, noisy).values - clean) / noise) < 0.15
    assert_allclose(jx.lyapunov(model, state, 3).exponents[2], -14.57, rtol=0.02)
    whole, states = jx.ensemble(model, noisy[:5000], 4)
    assert_allclose(whole.forecast(states, 20)[0].values, clean[5000:5020], atol=0.1)


def test_a_blend_with_intervals():
    series = lfilter([1], [1, -1.5, 0.9], np.random.default_rng(0).normal(size=1600))
    found = jx.autofit(series[:1000], horizon=20, size=50, trials=8, progress=False)
    assert found.model.blend is not None
    result = jx.backtest(found, series)
    assert result.nmse["model"] < 1.1 * result.nmse["autoregression"]
    assert 0.8 < result.coverage < 0.97
    model, state = jax.device_get((found.model, found.state))
    assert_allclose(*on_both(lambda: jx.forecast(model, state, 60)[0]), atol=1e-8)


def test_a_driven_system_is_identified():
    inputs = np.random.default_rng(0).normal(size=1500)
    outputs = np.tanh(lfilter([0, 0.3], [1, -1.6, 0.8], inputs))
    found = jx.autofit(inputs[:1000], outputs[:1000], size=60, trials=64, progress=False)
    assert jx.nmse(jx.predict(found.model, inputs[1000:], found.state)[0], outputs[1000:]) < 1e-3


def test_diagnose(lorenz):
    clean = lorenz[:8000:2, 0]
    noisy = clean + 0.1 * clean.std() * np.random.default_rng(0).normal(size=len(clean))
    found = jx.diagnose(noisy, dt=0.02, progress=False)
    assert found.kind == "chaotic"
    assert found.interval[0] < 0.906 < found.interval[1]
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jx.diagnose(noisy, dt=0.02, progress=False)
    assert_allclose(found.nonlinearity.surrogates, expected.nonlinearity.surrogates, rtol=1e-6)
    assert_allclose(found.divergence.along, expected.divergence.along, rtol=1e-4)
