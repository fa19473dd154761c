import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

pytestmark = pytest.mark.slow
TIME = 0.5 * np.arange(700)
WAVES = pd.DataFrame({"t": TIME, "a": 3 + np.sin(0.4 * TIME), "b": np.cos(0.4 * TIME)})


def jaxesn(line, folder):
    command = [sys.executable, "-m", "jaxesn", *line.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    WAVES[:500].to_csv(folder / "data.csv", index=False)
    result = jaxesn("fit data.csv --out model.npz --size 30 --trials 8", folder)
    assert "500 samples of a, b; dt 0.5 from column t" in result.stdout, result.stderr
    return folder


def test_the_forecast_continues_the_file(folder):
    forecast = pd.read_csv(io.StringIO(jaxesn("forecast model.npz --steps 20", folder).stdout))
    assert list(forecast) == ["t", "a", "b"]
    assert_allclose(forecast, WAVES[500:520], atol=1e-3)


def test_a_forecast_from_other_data(folder):
    WAVES[["t", "b", "a"]][400:650].to_csv(folder / "later.csv", index=False)
    np.save(folder / "later.npy", WAVES[["a", "b"]][:650])
    for name in ("later.csv", "later.npy"):
        jaxesn(f"forecast model.npz --steps 20 --from {name} --out out.csv", folder)
        assert_allclose(pd.read_csv(folder / "out.csv"), WAVES[650:670], atol=1e-3)
        (folder / "out.csv").unlink()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit missing.csv --out model.npz", "missing.csv: No such file"),
        ("fit data.csv --columns c --out model.npz", "no column 'c'"),
        ("fit data.csv --out data.csv", "would overwrite an input"),
        ("forecast data.csv --steps 3 --out model.npz", "not a jaxesn model"),
        ("forecast model.npz --steps 0", "--steps"),
        ("forecast model.npz --steps 3 --interval 0.9", "--members"),
    ],
)
def test_bad_input_gets_one_line_and_harms_nothing(folder, line, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = jaxesn(line, folder)
    assert result.returncode != 0
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_ensemble_gives_intervals(tmp_path):
    noisy = WAVES + np.random.default_rng(0).normal(size=WAVES.shape) * [0, 0.05, 0.05]
    noisy[:500].to_csv(tmp_path / "data.csv", index=False)
    jaxesn("fit data.csv --out model.npz --size 30 --trials 8 --members 3", tmp_path)
    text = jaxesn("forecast model.npz --steps 200 --interval 0.8", tmp_path).stdout
    forecast, truth = pd.read_csv(io.StringIO(text)), noisy["b"][500:].to_numpy()
    assert list(forecast) == ["t", "a", "b", "a_lower", "a_upper", "b_lower", "b_upper"]
    assert 0.6 < np.mean((forecast["b_lower"] < truth) & (truth < forecast["b_upper"])) < 0.97


def test_known_inputs_come_from_a_file_at_the_right_times(tmp_path):
    control, level = np.random.default_rng(0).uniform(-1, 1, 700), [0.0]
    for u in control[:-1]:
        level.append(0.8 * level[-1] + np.sin(u))
    days = pd.date_range("2024-01-01", periods=700)
    frame = pd.DataFrame({"date": days, "valve": control, "level": level})
    frame[:600].to_csv(tmp_path / "data.csv", index=False)
    frame[["date", "valve"]][550:].to_csv(tmp_path / "plan.csv", index=False)
    frame[["date", "valve"]][601:].to_csv(tmp_path / "late.csv", index=False)
    frame.assign(valve=frame["valve"][:610]).to_csv(tmp_path / "blank.csv", index=False)
    jaxesn("fit data.csv --known Valve --out m.npz --size 30 --trials 8 --members 2", tmp_path)
    result = jaxesn("forecast m.npz --steps 50 --known plan.csv --interval 0.9", tmp_path)
    forecast = pd.read_csv(io.StringIO(result.stdout))
    assert_allclose(forecast[["valve", "level"]], frame[["valve", "level"]][600:650], atol=0.05)
    for options, message in [
        ("--steps 50", "coming values of valve"),
        ("--steps 101 --known plan.csv", "inputs for 100 steps"),
        ("--steps 50 --known blank.csv", "no value of valve for step 11"),
        ("--steps 50 --known late.csv", "no row for 2025-08-23"),
    ]:
        assert message in jaxesn(f"forecast m.npz {options}", tmp_path).stderr


def test_the_report(folder, tmp_path):
    result = jaxesn(f"report model.npz data.csv --out {tmp_path}", folder)
    assert "the series repeats" in result.stdout, result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "report.json"]


def test_the_demo_forecasts_and_draws(tmp_path):
    result = jaxesn("demo --trials 16 --out here", tmp_path)
    assert float(result.stdout.split("Valid time: ")[1].split()[0]) > 2, result.stderr
    assert (tmp_path / "here" / "forecast.png").read_bytes().startswith(b"\x89PNG")
    assert "Conjugacy" in (tmp_path / "here" / "report.html").read_text("utf-8")


def test_importing_is_light_and_changes_no_setting():
    program = """
import sys, jaxesn.cli
assert "jax" not in sys.modules
import jax, numpy, warnings, jaxesn as jx
warnings.simplefilter("always")
esn = jx.ESN.random(10, key=jax.random.key(0))
for _ in range(2):
    jx.fit(esn, numpy.sin(numpy.arange(99.0)))
jx.autofit, jx.load
assert not jax.config.jax_enable_x64
assert not {"matplotlib", "ripser", "sklearn", "pandas"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("PrecisionWarning") == 1
