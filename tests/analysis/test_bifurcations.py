"""A model of the logistic map, whose bifurcations are known in closed form."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn import cli

pytestmark = pytest.mark.slow
TRAINED, SMALL = (3.6, 3.7, 3.8, 3.9), {"size": 30, "trials": 16, "progress": False}
VALUES = [2.2, 2.9, 3.2, 3.5, 3.835, 3.95, 4.2]


def logistic(rates):
    values = [0.3]
    for rate in rates[:-1]:
        values.append(rate * values[-1] * (1 - values[-1]))
    return np.array(values)


@pytest.fixture(scope="module")
def series():
    return [logistic(np.full(400, rate)) for rate in TRAINED]


@pytest.fixture(scope="module")
def model(series):
    return jx.autofit(series, parameters=TRAINED, **SMALL).model


@pytest.fixture(scope="module")
def found(model):
    return jx.bifurcations(model, VALUES, steps=1000)


def test_at_a_value_it_is_an_ordinary_model(model, tmp_path):
    truth = logistic(np.full(110, 3.95))
    jx.save(tmp_path / "model.npz", model, jx.synchronize(model, np.c_[truth, 0 * truth + 3.9]))
    fixed = jx.load(tmp_path / "model.npz")[0].at(3.95)
    assert (type(fixed.reservoir), fixed.channels, fixed.known) == (jx.ESN, 1, ())
    state = jx.synchronize(fixed, truth[:100])
    assert_allclose(jx.forecast(fixed, state, 10)[0][:, 0], truth[100:], atol=1e-4)
    slope = jax.grad(lambda rate: model.at(rate).observe(state)[0])(3.95)
    assert_allclose(slope, truth[99] * (1 - truth[99]), rtol=1e-3)


def test_periods_exponents_and_the_first_doubling(found):
    assert found.periods[1:6].tolist() == [1, 2, 4, 3, 0]
    assert_allclose(found.diagram[1, -1], 1 - 1 / 2.9, atol=1e-4)
    two_cycle = np.log(abs(4 + 2 * 3.2 - 3.2**2)) / 2
    assert_allclose(found.exponents[1:3, 0], [np.log(0.9), two_cycle], atol=0.01)
    assert [(x.kind, round(x.value, 2)) for x in found.events] == [("flip", 3.0)]
    assert found.too_far[:6].tolist() == [True] + [False] * 5


def test_no_guard_hides_the_crisis(model, found):
    assert model.limits is not None
    (point,) = found.tipping
    assert point.interval[0] < 4 < point.interval[1] < 4.02
    assert found.lost[1:].tolist() == [False] * 5 + [True]
    assert "The attractor is lost at 4" in str(found)
    assert all(ax.has_data() for ax in jx.plot.bifurcations(found, axes=Figure().subplots(2)))


def test_a_drifting_parameter_from_a_named_column_shows_a_fold():
    """x ← p + x − x² rests at √p, which meets its unstable twin at p = 0. Kicks show the map."""
    rates, random = np.linspace(0.6, 0.2, 1600), np.random.default_rng(0)
    x = [0.7]
    for rate, kick in zip(rates[:-1], random.uniform(-0.3, 0.3, 1599), strict=True):
        x.append(rate + x[-1] - x[-1] ** 2 + kick)
    kicks = np.append(np.diff(x) - rates[:-1] + np.square(x[:-1]), 0)
    frame = pd.DataFrame({"p": rates, "x": x, "kick": kicks - kicks.mean()})
    model = jx.autofit(frame, parameters="p", known=["kick"], **SMALL).model
    assert model.names == ("x", "kick", "p")
    found = jx.bifurcations(model, [-0.1, 0.6], steps=1000)
    (fold,) = found.events
    assert fold.kind == "fold"
    assert fold.value == pytest.approx(-kicks.mean(), abs=0.01)
    assert found.tipping[0].value == pytest.approx(-kicks.mean(), abs=0.01)


def test_the_commands_take_the_parameter_from_a_column(series, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "_start_jax", lambda: None)
    rows = {"r": np.repeat(TRAINED, 400), "t": np.tile(range(400), 4), "x": np.concatenate(series)}
    pd.DataFrame(rows).to_csv("data.csv", index=False)
    for line in (
        "fit data.csv --out model.npz --group r --parameter r --size 30 --trials 16",
        "bifurcations model.npz --from 2.8 --to 4.2 --values 7 --out diagram.png",
    ):
        cli.app(line.split(), standalone_mode=False)
    assert "has a period doubling at 3" in capsys.readouterr().out
    assert Path("diagram.png").read_bytes().startswith(b"\x89PNG")


def test_bad_calls_are_named(series, model):
    for call, message in [
        (lambda: jx.autofit(series, parameters=[1, 2]), "each of the 4 series"),
        (lambda: jx.autofit(series, parameters=[1, 1, 1, 1]), "always 1"),
        (lambda: jx.autofit(series, parameters=[1, 2, 3, np.nan]), "finite"),
        (lambda: model.at(3.0).at(3.0), "no parameter"),
        (lambda: jx.bifurcations(model.at(3.0), VALUES), "parameters="),
        (lambda: jx.bifurcations(model, [3.0]), "two values"),
    ]:
        with pytest.raises(jx.DataError, match=message):
            call()
