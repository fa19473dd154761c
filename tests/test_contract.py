"""What every kind of reservoir must do, with no code of its own outside its class."""

from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn.data import stream

KEY = jax.random.key(1)


def network(size, inputs):
    return jx.ESN.random(size, inputs, key=KEY, spectral_radius=0.2, input_scale=0.3)


def differenced(reservoir):
    share, gain = (jax.numpy.array(x, float) for x in ([0, 1, 0], [1, 9, 1]))
    return jx.reservoirs.Differenced(reservoir, share, gain)


KINDS = {
    "esn": lambda: network(60, 3),
    "nvar": lambda: jx.NVAR.of(3, taps=2, stride=2),
    "deep": lambda: jx.Deep.random([30, 20, 20], 3, key=KEY, spectral_radius=0.2),
    "augmented": lambda: jx.Augmented(network(30, 3), squares=True, with_inputs=True),
    "local": lambda: jx.Local(network(40, 3), groups=3, halo=1),
    "shared": lambda: jx.Local(jx.NVAR.of(3), groups=3, halo=1, shared=True),
    "differenced": lambda: differenced(network(60, 3)),
    "augmented local": lambda: jx.Augmented(KINDS["local"](), squares=True, with_inputs=True),
    "differenced local": lambda: differenced(jx.Local(network(60, 3), groups=3, halo=1)),
    "coder": lambda: jx.reservoirs.ArithmeticCoder.of([0.3, 0.7], [-1, 1], units=2),
}
CELLS = {
    "es2n": lambda: jx.reservoirs.ES2N.of(network(60, 3).replace(leak=0.9), key=KEY),
    "euler": lambda: jx.reservoirs.Euler.of(network(60, 3), diffusion=1.0),
    "legendre": lambda: jx.reservoirs.Legendre.of(3, order=4, window=4),
    "oscillators": lambda: jx.reservoirs.Oscillators.of(network(60, 3), 1.0, 1.0),
    "timescales": lambda: jx.reservoirs.Timescales.of(network(60, 3), np.linspace(1, 0.5, 60)),
    "modulated": lambda: jx.reservoirs.Modulated(network(30, 2), jax.numpy.array(0.5), 2),
    "plastic": lambda: jx.reservoirs.Plastic.of(
        network(60, 3), rotating_wave(200).astype(np.float32) / 8
    ),
}
KINDS |= CELLS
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


def rotating_wave(length):
    """Three sites with the same laws, as a shared readout needs."""
    phases = 0.1 * np.arange(length)[:, None] + 2 * np.pi / 3 * np.arange(3)
    return 8 * np.sin(phases) + 2 * np.sin(2 * phases)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "coder"])
def test_fitting_saving_and_sweeping(kind, lorenz, tmp_path):
    whole = rotating_wave(1510) if kind in ("shared", "euler", "legendre") else lorenz[:1510]
    reservoir, series, truth = KINDS[kind](), whole[:1500], whole[1500:]
    model, state = jx.fit(reservoir, series, ridge=1e-9, washout=100, increment=True)
    assert_allclose(jx.synchronize(model, series), state, atol=1e-12)
    values = jx.forecast(model, state, 10)[0]
    assert_allclose(values, truth, atol=0.1)
    assert np.abs(series[-1] - truth).max() > 1  # so repeating the last value would fail
    jx.save(tmp_path / "model.npz", model, state)
    assert np.array_equal(jx.forecast(*jx.load(tmp_path / "model.npz"), 10)[0], values)

    def miss(model, state):
        return jax.numpy.abs(jx.forecast(model, state, 10)[0] - truth).max()

    how = {"objective": miss, "washout": 100, "increment": True, "progress": False}
    swept = jx.sweep(reservoir, series, {"ridge": [1e-9, 1]}, **how)
    assert swept.scores[0] == pytest.approx(float(miss(model, state)), rel=1e-2)


def assert_same_fit(one, other, atol=1e-8):
    assert jax.tree.structure(one) == jax.tree.structure(other)
    for mine, theirs in zip(*map(jax.tree.leaves, (one, other)), strict=True):
        assert_allclose(mine, theirs, rtol=1e-7, atol=atol, strict=True)


def gappy(lorenz, channels):
    """One gap lies across the edge of a stream's first block."""
    series = lorenz[:1300, :channels].copy()
    series[505:520, 0] = series[1290] = np.nan
    return series


@pytest.mark.parametrize(
    ("kind", "targets"),
    [(kind, False) for kind in KINDS] + [(kind, True) for kind in KINDS if kind not in CELLS],
)
def test_a_fit_is_the_same_whole_in_pieces_and_under_jit(kind, targets, lorenz, monkeypatch):
    # The last state is found from the last two blocks, and a weak spring rings for longer than 512.
    monkeypatch.setattr(stream, "BLOCK_ROWS", 1024 if kind == "oscillators" else 512)
    reservoir = KINDS[kind]()
    data = (gappy(lorenz, reservoir.inputs), *[lorenz[:1300, 1:] ** 2] * targets)
    how = {"ridge": 0.1, "noise": 0.01, "key": KEY, "washout": 30, "increment": not targets}
    whole = jx.fit(reservoir, *data, **how)
    parts = [np.split(x, [1, 50, 1100]) for x in data]
    pieces = list(zip(*parts, strict=True)) if targets else parts[0]
    assert_same_fit(jx.fit_pieces(reservoir, pieces, **how), whole)
    assert_same_fit(jax.jit(lambda r, *data: jx.fit(r, *data, **how))(reservoir, *data), whole)


@pytest.mark.parametrize("kind", ["esn", "augmented local", "shared"])
def test_a_stream_without_noise_or_gaps_ends_in_the_right_state(kind, lorenz, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_ROWS", 512)
    reservoir, series = KINDS[kind](), lorenz[:1025]
    model, state = jx.fit(reservoir, iter(np.split(series, 5)), ridge=0.1, increment=True)
    assert model.fitting.samples == 1025
    assert_allclose(state, jx.synchronize(model, series), atol=1e-12)


def changes_of_all(reservoir):
    gain = jax.numpy.full(reservoir.inputs, 3.0)
    return jx.reservoirs.Differenced(reservoir, gain / 3, gain)


WRAPPERS = {
    "nothing added": jx.Augmented,
    "squares and inputs": lambda inner: jx.Augmented(inner, squares=True, with_inputs=True),
    "differenced": changes_of_all,
    "both": lambda inner: jx.Augmented(changes_of_all(inner), with_inputs=True),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("shared", [False, True], ids=["apart", "shared"])
def test_a_wrapper_round_a_local_reservoir_keeps_it_local(wrapper, shared):
    series = np.random.default_rng(0).normal(size=(300, 8)).cumsum(axis=0)
    wrap, inner = WRAPPERS[wrapper], network(10, 4)
    sites = {"groups": 4, "halo": 1, "shared": shared, "periodic": shared}
    outside = jx.fit(wrap(jx.Local(inner, **sites)), series, ridge=0.1, increment=True)
    inside = jx.fit(jx.Local(wrap(inner), **sites), series, ridge=0.1, increment=True)
    assert_allclose(jx.forecast(*outside, 5)[0], jx.forecast(*inside, 5)[0], atol=1e-9)
    assert_allclose(outside[1], jx.synchronize(outside[0], series), atol=1e-12)
    disturbed = series.copy()
    disturbed[:, 4] += 1  # beyond the first group's halo
    after = outside[0].observe(jx.synchronize(outside[0], disturbed))
    assert_allclose(after[:2], outside[0].observe(outside[1])[:2], atol=1e-12)


@pytest.mark.parametrize("kind", ["esn", "local", "shared"])
@pytest.mark.parametrize("solver", ["qr", "normal"])
def test_pure_jax_gives_the_same_fit(kind, solver, lorenz):
    how = {"ridge": 0.1, "solver": solver, "chunk": 400}
    with jx.pure_jax(False):
        expected = jx.fit(KINDS[kind](), lorenz[:1100], **how)
    with jx.pure_jax():
        assert_same_fit(jx.fit(KINDS[kind](), lorenz[:1100], **how), expected)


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
    kept = (jx.load(path)[0] for path in Path(__file__).with_name("io").glob("format-*/*.npz"))
    assert {type(m.reservoir) for m in kept if hasattr(m, "reservoir")} == built_in
