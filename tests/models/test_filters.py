import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict

import jaxesn as jx
from jaxesn.data import stream

KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
INPUTS = RANDOM.normal(size=(450, 3))
TARGETS = np.c_[np.roll(INPUTS[:, 0], 2) * 50 + 7, INPUTS[:, 1] * INPUTS[:, 2]]


def states(esn, inputs=INPUTS):
    return np.asarray(jx.drive(esn, (inputs - INPUTS.mean(0)) / INPUTS.std(0))[0])


@pytest.mark.parametrize("traced", [False, True])
def test_each_target_is_masked_by_itself_in_series_of_unequal_length(esn, traced):
    targets = TARGETS.copy()
    targets[::2, 0] = targets[1::2, 1] = np.nan

    def fit(*data):
        return jx.fit(esn, *data, ridge=1e-3, washout=10)

    model, last = (jax.jit(fit) if traced else fit)(
        np.split(INPUTS, [170]), np.split(targets, [170])
    )
    parts = [states(esn, part) for part in np.split(INPUTS, [170])]
    x, y = np.concatenate([p[10:] for p in parts]), np.r_[targets[10:170], targets[180:]]
    outputs, again = jx.predict(model, np.split(INPUTS, [170]))
    for k, known in enumerate(~np.isnan(y).T):
        expected = Ridge(1e-3).fit(x[known], y[known, k]).predict(parts[1])
        assert_allclose(outputs[1][:, k], expected, atol=1e-6)
    assert_allclose([last, again[1]], [parts[1][-1]] * 2, atol=1e-12)


def test_a_prediction_resumes_saves_and_compiles_for_few_lengths(esn, compilations, tmp_path):
    jx.save(tmp_path / "filter.npz", *jx.fit(esn, INPUTS, TARGETS))
    model = jx.load(tmp_path / "filter.npz")[0]
    whole, (head, state) = jx.predict(model, INPUTS)[0], jx.predict(model, INPUTS[:99])
    assert_allclose(np.r_[head, jx.predict(model, INPUTS[99:], state)[0]], whole, atol=1e-9)
    with compilations() as seen:
        for length in range(300, 450, 7):
            jx.predict(jx.fit(esn, INPUTS[:length], TARGETS[:length])[0], INPUTS[: length // 2])
    assert not seen


def test_gradients_pass_through_a_filter(esn):
    @jax.jit
    def loss(leak):
        model, _ = jx.fit(esn.replace(leak=leak), INPUTS[:300], TARGETS[:300], ridge=1e-2)
        return jx.nmse(jx.predict(model, INPUTS)[0][300:], TARGETS[300:])

    assert_allclose(jax.grad(loss)(0.7), (loss(0.70001) - loss(0.69999)) / 2e-5, rtol=1e-4)


@pytest.mark.usefixtures("backend")
def test_a_sweep_scores_by_cross_validation(esn):
    ridges, scaled = [1e-4, 1.0], (TARGETS / TARGETS.std(0))[50:]
    swept = jx.sweep(esn, INPUTS, {"ridge": ridges}, targets=TARGETS, washout=50, progress=False)
    guesses = [cross_val_predict(Ridge(r), states(esn)[50:], scaled, cv=KFold(5)) for r in ridges]
    assert_allclose(swept.scores, np.log([np.mean((x - scaled) ** 2) for x in guesses]), atol=1e-7)


@pytest.mark.slow
def test_autofit_identifies_narma():
    u, y = jx.systems.narma(3000, key=KEY)
    found = jx.autofit(u[:2000], y[:2000], size=100, trials=48, progress=False)
    error = jx.nmse(jx.predict(found.model, u[2000:], found.state)[0], y[2000:])
    assert error < 0.1
    assert found.nmse == pytest.approx(error, rel=0.5)


@pytest.mark.parametrize("targets", [False, True])
def test_a_fit_in_pieces_equals_a_whole_one(esn, lorenz, targets, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_ROWS", 4096)
    series = lorenz[:9000].copy()
    series[[700, 4090]] = np.nan
    wanted = (lorenz[:9000, :1] ** 2,) * targets
    how = {"ridge": 1e-5, "increment": not targets}
    whole = jx.fit(esn, series, *wanted, **how)
    parts = [np.split(x, [1, 50, 5000]) for x in (series, *wanted)]
    pieces = list(zip(*parts, strict=True)) if targets else parts[0]

    def run(model, state):
        return (
            jx.predict(model, lorenz[9000:9020], state)
            if targets
            else jx.forecast(model, state, 20)
        )

    assert_allclose(run(*jx.fit_pieces(esn, pieces, **how))[0], run(*whole)[0], atol=1e-5)
    assert jx.nmse(run(*jx.fit_pieces(esn, iter(pieces), **how))[0], run(*whole)[0]) < 1e-3


def test_targets_of_a_stream_may_begin_to_go_missing_apart(esn, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_ROWS", 128)
    targets = TARGETS.copy()
    targets[200:300:2, 0] = np.nan
    pieces = list(zip(np.split(INPUTS, 9), np.split(targets, 9), strict=True))
    fits = jx.fit(esn, INPUTS, targets, washout=10), jx.fit_pieces(esn, pieces, washout=10)
    assert_allclose(*(jx.predict(model, INPUTS, state)[0] for model, state in fits), atol=1e-6)


def test_a_reader_may_reuse_its_buffer(esn, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_ROWS", 128)
    buffer = np.empty((50, 3))

    def read():
        for piece in np.split(INPUTS, 9):
            buffer[:] = piece
            yield buffer

    sources = read(), iter(np.split(INPUTS, 9))
    assert np.array_equal(*(jx.fit(esn, source)[0].readout.weights for source in sources))


def test_bad_targets_are_named(esn):
    for targets, message in [
        (TARGETS[:-1], "length 450 and the targets 449"),
        (TARGETS.T, "length 450 and the targets 2"),
        (np.c_[TARGETS, np.full(450, np.nan)], "Target 2 has no value"),
        (np.where(TARGETS > 3, np.inf, TARGETS), "inf at row"),
    ]:
        with pytest.raises(jx.DataError, match=message):
            jx.fit(esn, INPUTS, targets)
    model, state = jx.fit(esn, INPUTS, TARGETS)
    for call in (
        lambda m, _: jx.forecast(m, state, 5),
        jx.refit,
        jx.ensemble,
        jx.finetune,
        jx.verify,
    ):
        with pytest.raises(jx.DataError, match="Run a Filter with predict"):
            call(model, INPUTS)
    with pytest.raises(jx.DataError, match="nothing to fit"):
        jx.fit_pieces(esn, [INPUTS[:50], INPUTS[50:100]])
