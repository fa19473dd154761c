"""State-space models of noisy flows, against the flows' own equations."""

import io
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import jaxesn as jx
from jaxesn import cli
from jaxesn.cli.saved import save_for_table
from jaxesn.data import Dataset
from jaxesn.estimation import StateSpace
from jaxesn.evaluation.holdout import Holdout
from jaxesn.search.blending import Split

pytestmark = pytest.mark.slow
SAMPLES, EXPONENTS = 6000, np.array([0.9056, 0.0, -14.572])
ALONE = {"families": ["state-space"], "dt": 0.01, "progress": False}


def white(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.fixture(scope="module")
def x(lorenz):
    return lorenz[:, :1] + 0.08 * white((len(lorenz), 1))


@pytest.fixture(scope="module")
def found(x):
    return jx.autofit(x[:SAMPLES], dt=0.01, trials=64, size=100, progress=False)


def test_it_wins_from_one_noisy_channel_and_ends_the_search(found):
    model = found.model
    assert isinstance(model, StateSpace)
    assert (found.best.dimension, found.best.exact, model.white) == (3, True, True)
    assert model.noise[0] == pytest.approx(0.08, rel=0.03)
    assert len(found.trials) < 32
    summary = " ".join(str(found).split())
    assert "The state-space family won" in summary
    assert f"Noise found: {model.noise[0]:.3g}" in summary
    assert "The innovations are white." in summary
    assert found.objective.scores(found.recipe)[0] == pytest.approx(found.best.score)


def test_it_forecasts_nearly_as_far_as_the_true_equations(found, x, lorenz):
    starts = np.arange(SAMPLES + 600, 15_000, 200)
    recent = np.stack([x[k - 600 : k] for k in starts])
    truth = np.stack([lorenz[k : k + 1000, :1] for k in starts])
    system = jx.systems.lorenz(0.01)
    last = jx.kalman(system, recent, start=lorenz[starts - 600], noise=0.08, spread=0.1).states
    best = jax.vmap(lambda point: jx.orbit(system, point, 1000)[0][:, :1])(last[:, -1])
    values = jx.forecast(found.model, jx.synchronize(found.model, recent), 1000)[0]
    own, limit = (np.mean(jx.valid_time(v, truth, scale=x.std(axis=0))) for v in (values, best))
    assert own > 0.85 * limit


def test_the_whole_spectrum_is_found_and_trusted(found):
    spectrum = jx.lyapunov(found.model, found.state)
    assert np.all(np.abs(spectrum.exponents - EXPONENTS) < [0.04, 0.02, 0.02 * 14.572])
    assert np.all(np.abs(spectrum.exponents - EXPONENTS) < 2 * spectrum.errors)
    assert spectrum.trusted.all()
    assert not jx.lyapunov(found.model, found.state, steps=500).trusted.any()


def test_its_equilibria_are_the_systems(found, x):
    near = [point for point in jx.equilibria(found.model, x[:SAMPLES]) if not point.far]
    np.testing.assert_allclose(sorted(p.observed[0] for p in near), [-8.485, 0, 8.485], atol=0.1)
    wing = max(near, key=lambda point: point.observed[0])
    np.testing.assert_allclose(wing.rates, [0.094 + 10.195j, 0.094 - 10.195j, -13.85], rtol=0.03)
    values = jx.forecast(found.model, wing.state, 20)[0]
    np.testing.assert_allclose(values, np.tile(wing.observed, (20, 1)), atol=1e-6)


def test_verify_passes_it(found, x):
    verification = jx.verify(found.model, x[:SAMPLES], system=jx.systems.lorenz(0.01), steps=20_000)
    assert verification.passed, verification
    assert verification.evidence.trusted.all()


def test_denoising_takes_out_most_of_the_noise_and_fills_gaps(found, x, lorenz):
    series, truth = x[SAMPLES:12_000].copy(), lorenz[SAMPLES:12_000]
    series[3000:3150] = np.nan
    clean = jx.denoise(found.model, series)
    errors = np.asarray(clean.values)[:, 0] - truth[:, 0]
    assert errors.std() < 0.2 * 0.08
    assert np.abs(errors[3000:3150]).max() < 0.08
    assert 0.5 < np.std(errors / clean.errors[:, 0]) < 2.5
    states = np.c_[np.ones(len(truth)), clean.states]
    terms = np.einsum("ti,tj->tij", states, states).reshape(len(truth), -1)[200:]
    height = terms @ np.linalg.lstsq(terms, truth[200:, 2])[0]
    assert np.std(height - truth[200:, 2]) < 0.02 * truth[:, 2].std()
    traced = jax.jit(jx.denoise)(found.model, series)
    np.testing.assert_allclose(traced.values, clean.values, atol=1e-8)


def test_gaps_are_filled_where_the_orbit_passes_the_saddle(found, x, lorenz):
    """There the filter's variance swells, though it has not lost the state."""
    series, truth = x[SAMPLES:12_000].copy(), lorenz[SAMPLES:12_000]
    heights = truth[300:5700, 2].reshape(6, -1)
    for lowest in 300 + 900 * np.arange(6) + heights.argmin(axis=1):
        series[lowest - 75 : lowest + 75] = np.nan
    assert np.abs(jx.denoise(found.model, series).values - truth[:, :1])[200:].max() < 2


def test_gaps_that_lose_the_state_have_honest_errors(found, x, lorenz):
    series, truth = x[SAMPLES:12_000].copy(), lorenz[SAMPLES:12_000, :1]
    series[:100] = series[2000:3500] = np.nan
    clean, gaps = jx.denoise(found.model, series), np.isnan(series)
    errors = np.abs(clean.values - truth)
    assert np.mean(errors[gaps] < 3 * clean.errors[gaps]) > 0.9
    assert errors[gaps].max() < 25
    assert errors[~gaps].std() < 0.5 * 0.08


def test_synchronizing_in_pieces_and_through_gaps_is_one_filter(found, x):
    model, series = found.model, x[7000:7600].copy()
    series[-40:] = np.nan
    before = jx.synchronize(model, series[:-40])
    np.testing.assert_allclose(jx.synchronize(model, series), jx.forecast(model, before, 40)[1])
    again = jx.synchronize(model, series[300:-40], jx.synchronize(model, series[:300]))
    np.testing.assert_allclose(again, before, atol=1e-12)


def test_it_is_saved_whole(found, tmp_path):
    jx.save(tmp_path / "model.npz", found.model, found.state)
    opened = jx.load(tmp_path / "model.npz")
    assert jax.tree.all(jax.tree.map(np.array_equal, opened, (found.model, found.state)))


def test_refit_finds_another_noise_in_several_series_with_gaps(found, lorenz):
    louder = lorenz[:, :1] + 0.24 * white((len(lorenz), 1), 1)
    louder[::7] = np.nan
    model = jx.refit(found.model, [louder[:3000], louder[8000:10_000]])[0]
    assert model.noise[0] == pytest.approx(0.24, rel=0.04)
    with pytest.raises(jx.DataError, match="fitted without ridge"):
        jx.refit(found.model, louder, ridge=1e-3)
    with pytest.raises(jx.DataError, match="too few"):
        jx.refit(found.model, louder[: found.washout + 10])
    with pytest.raises(jx.NumericalError, match="other units"):
        jx.refit(found.model, 1.8 * louder[:3000] + 100)
    with pytest.raises(jx.DataError, match="needs an ESN"):
        jx.finetune(found.model, louder)


def test_one_stretch_that_it_cannot_follow_does_not_end_a_fit(found, x):
    series = x[:SAMPLES].copy()
    series[3200:3400] = 60 * white((200, 1))
    model, _ = jx.refit(found.model, series)
    assert model.fitting.residual[0] > 1


def test_the_intervals_of_its_posterior_cover(found, x):
    whole, _ = jx.ensemble(found.model, x[:SAMPLES], 5)
    starts = np.arange(SAMPLES + 300, 15_500, 100)
    states = whole.synchronize(np.stack([x[k - 300 : k] for k in starts]))
    band, truth = whole.forecast(states, 400)[0], np.stack([x[k : k + 400] for k in starts])
    assert 0.82 < np.mean((band.lower <= truth) & (truth <= band.upper)) < 0.97
    widths = np.median(band.upper - band.lower, axis=(0, 2))
    assert widths[0] < 0.4
    assert widths[-1] > 2 * widths[0]


def local_hours(first):
    return pd.date_range(first, periods=500, freq="h", tz="Europe/Berlin").tz_localize(None)


@pytest.mark.parametrize(
    "times",
    [
        np.arange(500) / 100,
        pd.date_range("2020-03-01", periods=500),
        local_hours("2020-03-25"),
        local_hours("2020-10-20"),
    ],
    ids=["numbers", "days", "into summer time", "out of it"],
)
def test_the_denoise_command_keeps_the_rows_and_their_times(
    found, x, times, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "_start_jax", lambda: None)
    frame = pd.DataFrame({"time": times, "x": x[:500, 0]})
    frame.drop(index=250).to_csv("data.csv", index=False)
    save_for_table(Path("model.npz"), found.model, found.state, jx.io.read_table("data.csv"))
    cli.app(["denoise", "model.npz", "data.csv"], standalone_mode=False)
    written = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(written) == ["time", "x", "x_error", "hidden_1", "hidden_2"]
    assert list(written.time) == list(pd.read_csv(io.StringIO(frame.to_csv())).time)
    frame.loc[250, "x"] = np.nan
    expected = jx.denoise(found.model, frame.x.to_numpy()).values[:, 0]
    np.testing.assert_allclose(written.x, expected, atol=1e-9)


def test_sensors_of_unequal_noise_are_told_apart_in_float32(lorenz):
    sizes = np.array([0.02, 0.2, 1.0])
    with jax.enable_x64(False):
        series = (lorenz[:4000] + sizes * white((4000, 3))).astype(np.float32)
        model = jx.autofit(series, **ALONE).model
        clean = jx.denoise(model, series).values
    assert clean.dtype == np.float32
    np.testing.assert_allclose(model.noise, sizes, rtol=0.05)
    assert np.all(np.std(clean - lorenz[:4000], axis=0) < [0.3, 0.1, 0.1] * sizes)


def test_a_contraction_that_one_channel_cannot_pin_down_is_not_trusted():
    """From x, a hidden coordinate and its square root explain the Rössler system alike."""
    system = jx.systems.rossler(0.12)
    clean = np.asarray(jx.orbit(system, system.start, 4000, discard=500)[0][:, :1])
    found = jx.autofit(clean + 0.05 * white(clean.shape), **(ALONE | {"dt": 0.12}))
    spectrum = jx.lyapunov(found.model, found.state, 3)
    assert abs(spectrum.exponents[2] + 5.39) < spectrum.errors[2]
    assert spectrum.trust().doubt[2] > spectrum.trust().tolerance


def test_an_exponential_term_is_learned():
    def yu_wang(point):
        x, y, z = point
        return jax.numpy.stack([10 * (y - x), 40 * x - 2 * x * z, jax.numpy.exp(x * y) - 2.5 * z])

    system = jx.systems.Flow(yu_wang, 0.005, substeps=4)
    truth = np.asarray(jx.orbit(system, [2.2, 2.4, 28.0], 5000, discard=500)[0])
    series = truth + 0.01 * truth.std(axis=0) * white(truth.shape)
    found = jx.autofit(series, **(ALONE | {"dt": 0.005}))
    assert found.best.exact
    assert np.std((jx.denoise(found.model, series).values - truth) / found.model.noise) < 0.12


def test_a_kink_is_learned():
    def chua(point):
        x, y, z = point
        ramp = -0.71429 * x - 0.2142835 * (abs(x + 1) - abs(x - 1))
        return jax.numpy.stack([15.6 * (y - x - ramp), x - y + z, -28 * y])

    system = jx.systems.Flow(chua, 0.02, substeps=8)
    truth = np.asarray(jx.orbit(system, [1.1, -0.1, -0.8], 5000, discard=500)[0])
    series = truth + 0.01 * truth.std(axis=0) * white(truth.shape)
    model = jx.autofit(series, **(ALONE | {"dt": 0.02})).model
    assert np.max(np.std(jx.denoise(model, series).values - truth, axis=0) / model.noise) < 0.15


def test_coloured_noise_is_not_taken_for_dynamics(lorenz):
    noise = 0.1 * lfilter([(1 - 0.8**2) ** 0.5], [1, -0.8], white((4000, 3)), axis=0)
    found = jx.autofit(lorenz[:4000] + noise, **ALONE)
    assert not found.model.white
    assert "not white" in " ".join(str(found).split())
    np.testing.assert_allclose(found.model.noise, 0.1, rtol=0.1)
    exponents = jx.lyapunov(found.model, found.state).exponents
    assert exponents[2] == pytest.approx(EXPONENTS[2], rel=0.02)


def test_a_fold_too_short_for_it_does_not_end_the_calibration(found, x):
    dataset = Dataset.of(x[:300], washout=37)
    holdout = Holdout.of(dataset, 37, 10, folds=3, forward=True)
    assert len(Split(dataset, holdout, found.model, 10, 37).by_fold(found.recipe)) == 3


def test_a_fold_too_short_for_it_does_not_end_the_search(lorenz):
    series = lorenz[:2000:2] + 0.1 * white((1000, 3))
    found = jx.autofit(series, washout=400, trials=8, size=40, families=["esn", "state-space"])
    assert found.best.family == "esn"
    assert [x.score for x in found.trials if x.family == "state-space"] == [np.inf]


@pytest.mark.parametrize(
    ("series", "options", "reason"),
    [
        (white((2000, 7)), {}, "up to 6 channels"),
        (white((2000, 2)), {"known": [1]}, "no known inputs"),
        (white((150, 1)), {}, "too short"),
        (np.c_[white(2000), np.ones(2000)], {}, "constant"),
        (white((2000, 1)), {}, "too far apart, or too rough"),
    ],
)
def test_it_says_why_it_is_not_tried(series, options, reason):
    with pytest.raises(jx.DataError, match=reason):
        jx.autofit(series, **ALONE, **options)
