"""A model knows its channels: their names, and which of them are inputs."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx

KEY = jax.random.key(0)


def driven(length):
    """level ← 0.8 level + sin(valve), whose one exponent is log 0.8."""
    valve, level = np.random.default_rng(0).uniform(-1, 1, length), [0.0]
    for u in valve[:-1]:
        level.append(0.8 * level[-1] + np.sin(u))
    return pd.DataFrame({"level": level, "valve": valve})


FRAME = driven(1100)
PAST, FUTURE = FRAME[:1000], FRAME[1000:]
PLAN = FUTURE[["valve"]]
ESN = jx.ESN.random(80, 2, key=KEY, spectral_radius=0.01, input_scale=0.2)


@pytest.fixture(scope="module")
def fitted():
    return jx.fit(ESN, PAST, known=["valve"], ridge=1e-9, noise=1e-5)


def test_names_and_inputs_survive_a_refit_and_a_file(fitted, tmp_path):
    jx.save(tmp_path / "model.npz", *jx.refit(fitted[0], PAST[["valve", "level"]]))
    model, state = jx.load(tmp_path / "model.npz")
    assert (model.names, model.known) == (("level", "valve"), (1,))
    assert_allclose(jx.forecast(model, state, 100, known=PLAN)[0], FUTURE, atol=1e-3)


def test_columns_are_matched_by_name(fitted):
    model, expected = fitted[0], jx.synchronize(fitted[0], PAST.to_numpy())
    swapped = PAST[["valve", "level"]]
    for recent in (swapped.assign(spare=1.0), jx.io.read_table(swapped), PAST.add_prefix("my ")):
        assert np.array_equal(jx.synchronize(model, recent), expected)
    with pytest.raises(jx.DataError, match="no column 'level'"):
        jx.synchronize(model, swapped.rename(columns={"level": "height"}))
    both = [jx.fit(ESN, [PAST, later])[0].readout.weights for later in (PAST, swapped)]
    assert np.array_equal(*both)
    observer = jx.fit(ESN, PAST, PAST["level"].rename("copy"))[0]
    assert observer.target_names == ("copy",)
    assert np.array_equal(jx.predict(observer, swapped)[0], jx.predict(observer, PAST)[0])


def test_a_sweeps_own_objective_sees_the_names():
    def error(model, state):
        return jx.nmse(jx.forecast(model, state, 100, known=PLAN)[0], FUTURE)

    swept = jx.sweep(ESN, PAST, {"ridge": [1e-6]}, known=["valve"], objective=error, progress=False)
    assert swept.scores[0] < 1e-4


def test_other_names_compile_nothing(compilations):
    def run(frame):
        model, _ = jx.fit(ESN, frame)
        jx.forecast(model, jx.synchronize(model, frame), 5)

    run(PAST)
    with compilations() as seen:
        run(PAST.add_prefix("other "))
    assert not seen


def test_a_forecast_needs_its_inputs(fitted):
    with pytest.raises(jx.DataError, match="'valve' is an input"):
        jx.forecast(*fitted, 100)
    with pytest.raises(jx.DataError, match="needs 100 steps"):
        jx.forecast(*fitted, 100, known={1: PLAN["valve"][:99]})
    with pytest.raises(jx.DataError, match="no channel 'pump'"):
        jx.fit(ESN, PAST, known=["pump"])
    blind = jx.forecast(*fitted, 100, known={"valve": np.full(100, np.nan)})[0]
    assert jx.nmse(blind[:, 0], FUTURE["level"]) > 0.3


def test_the_analyses_drive_the_model_by_its_inputs(fitted):
    spectrum = jx.lyapunov(*fitted, k=1, series=PAST)
    assert_allclose(spectrum.exponents, np.log(0.8), atol=1e-3)
    assert spectrum.trusted.all()
    with pytest.raises(jx.DataError, match="Give series="):
        jx.lyapunov(*fitted)
    valve = PAST["valve"].mean()
    assert_allclose(
        jx.equilibria(fitted[0], PAST)[0].observed, [5 * np.sin(valve), valve], atol=1e-3
    )


@pytest.mark.slow
def test_verify_passes_a_right_model_of_a_driven_system(fitted, tmp_path):
    verification = jx.verify(fitted[0], PAST[["valve", "level"]], k=1)
    assert verification.passed, verification
    assert_allclose(verification.evidence.run, PAST[200:], atol=1e-2)
    assert verification.evidence.quality.network.nmse < 1e-5
    assert "level, valve" in jx.write_report(verification, tmp_path).read_text("utf-8")


@pytest.mark.slow
def test_known_inputs_steer_a_forecast():
    found = jx.autofit(PAST.to_numpy(), known=[1], size=40, trials=16, horizon=30, progress=False)
    values = jx.forecast(found.model, found.state, 100, known={1: PLAN["valve"]})[0]
    assert_allclose(values, FUTURE, atol=0.02)
    assert found.quality.network.nmse < 1e-3


@pytest.mark.slow
def test_gradient_descents_score_with_the_inputs_given():
    how = {"steps": 2, "horizon": 30, "progress": False}
    tuned = jx.tune(ESN, PAST, known=["valve"], **how)
    better = jx.finetune(tuned.model, PAST, **how)
    assert max(tuned.loss, better.loss) < 1e-4
    assert (better.model.names, better.model.known) == (("level", "valve"), (1,))


@pytest.mark.slow
def test_an_ensemble_is_calibrated_with_the_inputs_given():
    whole_frame = driven(3000)
    whole_frame["level"] += np.random.default_rng(1).normal(0, 0.05, 3000)
    past, future = whole_frame[:1500], whole_frame[1500:]
    whole, states = jx.ensemble(jx.fit(ESN, past, known=["valve"], ridge=1e-3)[0], past, 3)
    band = whole.forecast(states, 1500, known=future[["valve"]])[0]
    inside = (band.lower <= future.to_numpy()) & (future.to_numpy() <= band.upper)
    assert inside[:, 0].mean() == pytest.approx(0.9, abs=0.06)
    assert np.max(band.upper - band.lower) < 0.4
    assert np.array_equal(band.lower[:, 1], future["valve"])
