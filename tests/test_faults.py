"""Awkward data, limits, and processes that are stopped."""

import os
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn.data.statistics import trending
from jaxesn.search import automatic

KEY = jax.random.key(0)
SMALL = {"size": 40, "trials": 24, "progress": False}
WAVE = np.sin(0.3 * np.arange(520))


@pytest.mark.slow
def test_autofit_on_channels_of_any_size_offset_or_none():
    series = np.c_[1e-12 * WAVE, 1e12 * WAVE**2, 1e9 + WAVE, np.full(520, 0.1)]
    found = jx.autofit(series[:500], **SMALL)
    errors = np.abs(jx.forecast(found.model, found.state, 20)[0] - series[500:]).max(axis=0)
    assert np.all(errors <= [1e-15, 1e9, 1e-3, 0])


@pytest.mark.slow
def test_a_trend_with_a_season_and_gaps_beats_a_seasonal_naive_forecast():
    week, random = np.arange(1600), np.random.default_rng(0)
    series = (
        50 + 0.01 * week + 8e-6 * week**2 + 2 * np.sin(week / 8.3) + random.normal(0, 0.2, 1600)
    )
    seen = np.where(random.random(1500) < 0.02, np.nan, series[:1500])
    found = jx.autofit(seen, **SMALL | {"trials": 64})
    values = jx.forecast(found.model, found.state, 100)[0]
    assert jx.nmse(values, series[1500:]) < jx.nmse(
        np.resize(series[1448:1500], 100), series[1500:]
    )
    assert f"{np.isnan(seen).sum()} missing values" in str(found)


@pytest.mark.parametrize("series", [1e9 + WAVE, 1e60 * WAVE, 1e-60 * WAVE, 10**12 + np.arange(99)])
def test_float32_refuses_what_it_cannot_resolve(series):
    esn = jx.ESN.random(10, key=KEY, dtype=np.float32)
    with pytest.raises(jx.DataError, match=r"float32 cannot resolve.*jax_enable_x64"):
        jx.fit(esn, series)


def test_a_frame_keeps_its_gaps_and_never_has_its_time_modelled(esn, lorenz):
    values = lorenz[:900].copy()
    values[5:8, 1] = np.nan
    model = jx.fit(esn, pd.DataFrame(values).astype("Float64"))[0]
    assert np.array_equal(model.readout.weights, jx.fit(esn, values)[0].readout.weights)
    assert model.fitting.gaps == 3
    frame = pd.DataFrame({"Date": 19580329 + np.arange(900), "a": values[:, 0], "b": values[:, 1]})
    with pytest.raises(jx.DataError, match="'Date' of series is the time"):
        jx.fit(esn, frame)
    with pytest.raises(jx.DataError, match="Transpose"):
        jx.autofit(np.tile(WAVE, (50, 1)))


def test_jobs_beyond_the_memory_are_refused_with_an_estimate(precise):
    large = jx.NVAR.of(8, taps=5, order=4)
    for job in [
        lambda: jx.ESN.random(10**6, key=KEY, topology="dense"),
        lambda: jx.ESN.random(10**12, key=KEY),
        lambda: jx.fit(jx.Augmented(large, squares=True), np.ones((10**6, 8))),
        lambda: jx.autofit(np.resize(WAVE, 10**5), size=10**6),
        lambda: jx.drive(jx.NVAR.of(1, taps=2, stride=10**6), np.ones(10**6)),
        lambda: jx.forecast(*precise, 10**12),
        lambda: jx.orbit(*precise, 10**11),
        lambda: jx.online.rls(jx.Augmented(large, squares=True)),
    ]:
        with pytest.raises(jx.DataError, match=r"needs about [\d,.]+ GiB"):
            job()
    with pytest.raises(jx.DataError, match="the limit is 5000"):
        jx.analysis.homology(np.eye(3), count=10**5)


def test_a_kill_during_a_save_leaves_the_old_file_whole(tmp_path):
    (path := tmp_path / "model.npz").write_bytes(b"old")
    program = """
import os, signal, sys
from jaxesn.atomic import replacing
with replacing(sys.argv[1]) as file:
    file.write(b"half"); file.flush(); os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == b"old"


@pytest.mark.slow
def test_ctrl_c_saves_the_best_so_far_and_a_new_process_repeats_a_key(tmp_path):
    np.save(tmp_path / "wave.npy", WAVE[:500])
    # A job in a shell's background starts with Ctrl-C ignored.
    heeding = "import signal as s; s.signal(s.SIGINT, s.default_int_handler)"
    program = f"{heeding}; import jaxesn.cli; jaxesn.cli.main()"
    line = "fit wave.npy --out model.npz --size 30 --trials 100000"
    command = [sys.executable, "-c", program, *line.split()]
    terminal = os.environ | {"FORCE_COLOR": "1"}  # so that the bar is drawn as it moves
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": terminal}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        shown, deadline = b"", time.monotonic() + 120
        while b"best score" not in shown and process.poll() is None and time.monotonic() < deadline:
            shown += process.stderr.read1()
        process.send_signal(signal.SIGINT)
        try:
            assert b"(interrupted)" in process.communicate(timeout=120)[0]
        finally:
            process.kill()
    model, state = jx.load(tmp_path / "model.npz")
    assert_allclose(jx.forecast(model, state, 5)[0][:, 0], WAVE[500:505], atol=0.05)
    here = jx.ESN.random(30, key=jax.random.split(KEY, 3)[0])
    assert np.array_equal(model.reservoir.weights.values, here.weights.values)


@pytest.mark.slow
def test_a_level_that_the_dynamics_depend_on_is_not_taken_for_a_trend(monkeypatch, lorenz):
    switch = np.where(np.arange(500) < 270, -3, 3) + WAVE[:500] + np.arange(500) / 2000
    assert not trending([switch[:, None]]).any()
    monkeypatch.setattr(automatic, "trending", lambda _: np.ones(3, bool))
    assert isinstance(jx.autofit(lorenz[:1500], **SMALL).model.reservoir, jx.ESN)


def test_dated_rows_are_put_in_step_and_a_table_is_a_series(esn, lorenz):
    frame = pd.DataFrame(lorenz[:900], pd.date_range("2024-01-01", periods=900, freq="h"))
    weights = jx.fit(esn, lorenz[:900])[0].readout.weights
    assert np.array_equal(jx.fit(esn, frame[::-1])[0].readout.weights, weights)
    holed = frame.drop(index=frame.index[5:8])
    for series in (holed, jx.io.read_table(holed)):
        assert jx.fit(esn, series)[0].fitting.gaps == 9
    with pytest.raises(jx.DataError, match="length 900 and the targets 899"):
        jx.fit(esn, frame, frame[0][1:])


@pytest.mark.slow
def test_the_public_functions_in_float32(lorenz, tmp_path):
    """Fitting, forecasting and autofit have their own tests in it, as has each reservoir."""
    with jax.enable_x64(False):
        x, quiet = lorenz[:3000].astype(np.float32), {"progress": False}
        esn = jx.ESN.random(60, 3, key=KEY, spectral_radius=0.2, input_scale=0.3)
        model, _ = jx.fit(esn, x, ridge=1e-6, noise=1e-3, dt=0.01, increment=True)
        jx.save(tmp_path / "model.npz", *jx.ensemble(model, x, 3))
        whole, states = jx.load(tmp_path / "model.npz")
        tuned = jx.tune(esn, x, ridge=1e-3, steps=1, **quiet)
        observer = jx.autofit(x, x[:, 0], size=30, trials=8, **quiet)
        forecasts = [
            whole.forecast(states, 5)[0].values,
            jx.forecast(tuned.model, tuned.state, 5)[0],
            jx.forecast(*jx.fit_pieces(esn, np.split(x, 2), ridge=1e-4), 5)[0],
        ]
        assert all(values.dtype == np.float32 for values in forecasts)
        assert_allclose(forecasts, [lorenz[3000:3005]] * 3, atol=1)
        assert jx.nmse(jx.predict(observer.model, x)[0][200:], x[200:, :1]) < 1e-4
        assert not jx.sweep(esn, x, {"ridge": [1e-8, 1]}, **quiet).failed.any()
        assert 10 < jx.capacity.memory(jx.ESN.random(30, key=KEY, bias_scale=0.1)).total <= 30
        evidence = jx.verify(model, x, steps=20_000, k=2).evidence
        assert_allclose(evidence.spectrum.exponents, [0.906, 0], atol=0.2)
