import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn import cli
from jaxesn.cli.saved import save_for_table

pytestmark = pytest.mark.slow
TIME = 0.5 * np.arange(700)
WAVES = pd.DataFrame({"t": TIME, "a": 3 + np.sin(0.4 * TIME), "b": np.cos(0.4 * TIME)})


def jaxesn(line, folder, **options):
    command = [sys.executable, "-m", "jaxesn", *line.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)


@pytest.fixture
def here(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, which is far quicker. It gives standard output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "_start_jax", lambda: None)

    def run(line):
        cli.app(line.split(), standalone_mode=False)
        return capsys.readouterr().out

    return run


def saved(frame, **options):
    """A linear model of a frame, as `jaxesn fit` would save it."""
    table = jx.io.read_table(frame, **options)
    save_for_table(Path("model.npz"), *jx.fit(jx.NVAR.of(2, taps=2, order=1), table), table)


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


def test_intervals_and_a_backtest_need_no_ensemble(folder, here):
    table = pd.read_csv(io.StringIO(here(f"forecast {folder}/model.npz --steps 20 --interval 0.9")))
    assert list(table)[3:] == ["a_lower", "a_upper", "b_lower", "b_upper"]
    assert table.a.between(table.a_lower, table.a_upper).all()
    assert (table.a_upper - table.a_lower).max() < 0.01
    WAVES.to_csv("all.csv", index=False)
    summary = here(f"backtest {folder}/model.npz all.csv --horizon 5 --out errors.png")
    assert "60 forecasts of 5 steps, from row 500 on" in summary
    assert Path("errors.png").read_bytes().startswith(b"\x89PNG")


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
        ("forecast model.npz --steps 3 --interval 90", "level"),
    ],
)
def test_bad_input_gets_one_line_and_harms_nothing(folder, line, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = jaxesn(line, folder)
    assert result.returncode != 0
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_ensemble_gives_intervals(here, tmp_path):
    noisy = WAVES + np.random.default_rng(0).normal(size=WAVES.shape) * [0, 0.05, 0.05]
    noisy[:500].to_csv(tmp_path / "data.csv", index=False)
    here("fit data.csv --out model.npz --size 30 --trials 8 --members 3")
    text = here("forecast model.npz --steps 200 --interval 0.8")
    forecast, truth = pd.read_csv(io.StringIO(text)), noisy["b"][500:].to_numpy()
    assert list(forecast) == ["t", "a", "b", "a_lower", "a_upper", "b_lower", "b_upper"]
    assert 0.6 < np.mean((forecast["b_lower"] < truth) & (truth < forecast["b_upper"])) < 0.97


def test_known_inputs_come_from_a_file_at_the_right_times(here, tmp_path):
    control, level = np.random.default_rng(0).uniform(-1, 1, 700), [0.0]
    for u in control[:-1]:
        level.append(0.8 * level[-1] + np.sin(u))
    days = pd.date_range("2024-01-01", periods=700)
    frame = pd.DataFrame({"date": days, "valve": control, "level": level})
    frame[:600].to_csv(tmp_path / "data.csv", index=False)
    frame[["date", "valve"]][550:].to_csv(tmp_path / "plan.csv", index=False)
    frame[["date", "valve"]][601:].to_csv(tmp_path / "late.csv", index=False)
    frame.assign(valve=frame["valve"][:610]).to_csv(tmp_path / "blank.csv", index=False)
    here("fit data.csv --known Valve --out m.npz --size 30 --trials 8 --members 2")
    text = here("forecast m.npz --steps 50 --known plan.csv --interval 0.9")
    forecast = pd.read_csv(io.StringIO(text))
    assert_allclose(forecast[["valve", "level"]], frame[["valve", "level"]][600:650], atol=0.05)
    for options, message in [
        ("--steps 50", "coming values of valve"),
        ("--steps 101 --known plan.csv", "inputs for 100 steps"),
        ("--steps 50 --known blank.csv", "no value of valve for step 11"),
        ("--steps 50 --known late.csv", "no row for 2025-08-23"),
    ]:
        with pytest.raises(jx.DataError, match=message):
            here(f"forecast m.npz {options}")


def test_the_report_in_a_narrow_code_page_and_with_no_cache_folder_yet(folder, tmp_path):
    WAVES[:500].rename(columns={"t": "τ"}).to_csv(tmp_path / "data.csv", index=False)
    homes = {"HOME": tmp_path / "home", "XDG_CACHE_HOME": tmp_path / "home" / "cache"}
    environment = os.environ | homes | {"PYTHONIOENCODING": "cp1252"}
    line = f"report {folder / 'model.npz'} data.csv --out out"
    result = jaxesn(line, tmp_path, env=environment, encoding="cp1252")
    assert "the series repeats" in result.stdout, result.stderr
    assert result.stdout.count("\\u") == result.stdout.count("\\u03c4") == 1
    assert sorted(x.name for x in (tmp_path / "out").iterdir()) == ["report.html", "report.json"]
    assert any((tmp_path / "home").rglob("jaxesn/*"))


def test_data_at_another_step_or_in_another_unit_are_refused(here):
    days = pd.date_range("2020-01-01", periods=700)
    saved(WAVES.assign(t=days))
    for times, step in [
        (pd.date_range("1950", periods=700, freq="MS"), "1 month"),
        (2 * TIME, "1"),
    ]:
        WAVES.assign(t=times).to_csv("later.csv", index=False)
        with pytest.raises(jx.DataError, match=f"time step of {step}, and the model 1 day"):
            here("forecast model.npz --steps 3 --from later.csv")
    (1000 * WAVES).assign(t=days).to_csv("later.csv", index=False)
    with pytest.raises(jx.DataError, match=r"'a' .* far outside the training range"):
        here("report model.npz later.csv --out report")


def test_newest_first_rows_for_a_model_with_its_own_dt(here):
    saved(WAVES[:500], dt=3)
    WAVES[:600][::-1].to_csv("later.csv", index=False)
    forecast = pd.read_csv(io.StringIO(here("forecast model.npz --steps 9 --from later.csv")))
    assert_allclose(forecast[["a", "b"]], WAVES[["a", "b"]][600:609], atol=1e-3)


def test_the_data_are_not_overwritten_through_standard_input(here, monkeypatch):
    WAVES.to_csv("a.csv")
    with open("a.csv") as file:
        monkeypatch.setattr(sys, "stdin", file)
        with pytest.raises(jx.DataError, match="would overwrite an input"):
            here("fit - --out a.csv")
    with pytest.raises(jx.DataError, match="cannot be written"):  # before the data are even read
        here(f"fit missing.csv --out {'x' * 300}")


@pytest.mark.parametrize(
    "metadata",
    [
        {"timeline": 3},
        {"timeline": {"name": "t", "unit": "day", "last": "soon", "step": 1}},
        {"timeline": {"name": "t", "unit": "number", "last": 0, "step": None}},
        {"names": ["one"]},
        {"names": 5},
        {"series": [1]},
    ],
)
def test_damaged_metadata_is_named(here, metadata):
    fitted = jx.fit(jx.NVAR.of(2, taps=2, order=1), WAVES[["a", "b"]].to_numpy())
    jx.save("model.npz", *fitted, metadata)
    with pytest.raises(jx.ModelFileError, match="are damaged"):
        here("forecast model.npz --steps 3")


def test_the_flags_for_a_layout_and_a_forecast_for_each_series(here):
    days, level = pd.date_range("2020-01-01", periods=350).strftime("%d%b%Y"), WAVES["a"].round(3)
    frame = pd.DataFrame({"день": [*days, *days], "v": level, "k": np.repeat(["=x", "y"], 350)})
    frame.loc[100, "v"] = 7.777
    kept = frame[np.arange(700) % 350 < 340].to_csv(index=False, sep=";", decimal=",")
    Path("data.csv").write_text(f"1;2;3\n{kept}", "cp1251")
    layout = "--skip 1 --encoding cp1251 --decimal , --missing 7,777 --group k --time день"
    printed = here(f"fit data.csv --out m.npz --size 30 --trials 8 {layout} --time-format %d%b%Y")
    assert (
        "2 series by column k, in all 680 samples of v; dt 1 day from column день; 1 m" in printed
    )
    forecast = pd.read_csv(io.StringIO(here("forecast m.npz --steps 10")))
    assert forecast.iloc[[0, 10], :2].to_numpy().tolist() == [
        ["'=x", "2020-12-06"],
        ["y", "2020-12-06"],
    ]
    assert_allclose(forecast["v"], level[np.arange(700) % 350 >= 340], atol=0.02)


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
