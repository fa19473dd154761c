"""A user's own reservoir and family, with nothing added to the package."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn.io import manifest
from jaxesn.reservoirs.wrapper import Wrapper

KEY, QUIET = jax.random.key(0), {"progress": False}
WAVES = np.sin(0.3 * np.arange(620)) + 0.5 * np.sin(0.11 * np.arange(620))


class Averages(jx.Reservoir):
    rates: jax.Array
    gain: jax.Array
    notes: tuple = eqx.field(static=True)

    def __init__(self, units, gain=50.0):
        self.rates, self.gain = jnp.geomspace(0.1, 1, units), jnp.asarray(gain, float)
        self.notes = (0.5, np.dtype("float32"))

    size = property(lambda self: len(self.rates))
    inputs = property(lambda self: 1)
    dtype = property(lambda self: self.rates.dtype)
    hyperparameters = property(lambda self: {"gain": self.gain, "rates": self.rates})
    hyperparameter_bounds = property(lambda self: {"gain": (1e-3, 100), "rates": (0.01, 1)})

    def step(self, state, u):
        return state + self.rates * (jnp.tanh(self.gain * u) - state)


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(manifest, "_classes", dict(manifest._classes))


def test_it_is_saved_once_registered_and_a_file_runs_no_code(tmp_path):
    fitted, path = jx.fit(Averages(8, 0.01), WAVES[:600]), tmp_path / "model.npz"
    with pytest.raises(jx.DataError, match=r"register\(Averages\)"):
        jx.save(path, *fitted)
    assert jx.register(Averages) is Averages
    jx.save(path, *fitted)
    assert eqx.tree_equal(jx.load(path), fitted)
    del manifest._classes["Averages"]
    with pytest.raises(jx.ModelFileError, match=r"holds a Averages.*jaxesn\.register"):
        jx.load(path)
    with pytest.raises(jx.DataError, match="built-in"):
        jx.register(Averages, name="ESN")


@pytest.mark.slow
def test_it_is_searched_within_its_bounds_and_verified():
    found = jx.autofit(WAVES[:600], reservoir=Averages(8), trials=32, **QUIET)
    assert found.best.gain == found.model.reservoir.gain < 1
    assert all(0.01 <= rate <= 1 for trial in found.trials for rate in trial.rates)
    assert_allclose(jx.forecast(found.model, found.state, 20)[0][:, 0], WAVES[600:], atol=0.01)
    verification = jx.verify(found.model, WAVES[:600], steps=2000)
    assert {"Prediction", "Bounded"} <= {
        f.name for f in verification.findings if f.status == "pass"
    }
    assert not verification.evidence.trusted.any()  # it can draw no sibling to compare with


@pytest.mark.slow
def test_it_is_swept_and_tuned():
    swept = jx.sweep(Averages(8), WAVES, {"gain": [0.01, 50]}, **QUIET)
    assert swept.best == {"gain": 0.01}
    tuned = jx.tune(Averages(8, 0.5), WAVES, steps=10, free=["gain"], **QUIET)
    assert tuned.loss < tuned.losses[0] / 3


@pytest.mark.slow
def test_autofit_tunes_an_nvar(lorenz):
    found = jx.autofit(lorenz[:3000], reservoir=jx.NVAR.of(3), trials=16, **QUIET)
    assert_allclose(jx.forecast(found.model, found.state, 100)[0], lorenz[3000:3100], atol=0.1)


class Delays(jx.search.RidgeFamily):
    """A linear autoregression, which is exact for two sines."""

    name = "delays"

    def __init__(self, problem):
        super().__init__(problem, {"taps": jx.search.Choice((1, 4))})

    def reservoir(self, settings, size):
        return jx.NVAR.of(self.problem.dataset.channels, taps=settings["taps"], order=1)


@pytest.mark.slow
def test_a_new_family_competes_and_wins_where_it_should():
    found = jx.autofit(WAVES[:600], families=["esn", Delays], size=3, trials=32, **QUIET)
    assert {trial.family for trial in found.trials} == {"esn", "delays"}
    assert (found.best.family, found.best.taps) == ("delays", 4)
    assert_allclose(jx.forecast(found.model, found.state, 20)[0][:, 0], WAVES[600:], atol=1e-6)
    with pytest.raises(jx.DataError, match="'nvar'"):
        jx.autofit(WAVES, families=["lstm"])


@pytest.mark.slow
def test_the_nvar_family_finds_the_henon_map():
    henon = jx.systems.henon()
    x = np.asarray(jx.orbit(henon, henon.start, 3020, discard=100)[0])
    found = jx.autofit(x[:3000, 0], families=["nvar"], trials=16, **QUIET)
    assert_allclose(jx.forecast(found.model, found.state, 20)[0], x[3000:, :1], atol=1e-3)


class Awkward(jx.search.RidgeFamily):
    """It has a setting that is refused, one named like a fixed one, and a narrow ladder."""

    name = "awkward"

    def __init__(self, problem):
        choices = {"taps": (1, 0), "squares": (True,), "label": ((2, "a"),)}
        super().__init__(problem, {k: jx.search.Choice(values) for k, values in choices.items()})
        self.space["ridge"] = jx.search.Range(1e-9, 1e-6)

    def reservoir(self, settings, size):
        return jx.Augmented(jx.NVAR.of(taps=settings["taps"], order=1), squares=settings["squares"])


@pytest.mark.slow
def test_a_familys_own_settings_are_the_ones_returned():
    logistic = jx.systems.Iterated(lambda x: 3.9 * x * (1 - x))
    x = np.asarray(jx.orbit(logistic, [0.3], 3005)[0])
    found = jx.autofit(x[:3000], families=[Awkward], trials=8, **QUIET)
    assert_allclose(jx.forecast(found.model, found.state, 5)[0], x[3000:], atol=1e-6)
    assert all(1e-9 <= trial.ridge <= 1e-6 for trial in found.trials)
    assert any(trial.score == np.inf for trial in found.trials)
    assert "label 2 / a" in str(found)
    both = jx.autofit(x, reservoir=jx.NVAR.of(), families=[Awkward], trials=8, **QUIET)
    assert {trial.family for trial in both.trials} == {"given", "awkward"}


class Logarithms(jx.Reservoir):
    """Its features have no value at zero, and its one field is a Python float."""

    noise: float

    size = inputs = property(lambda self: 1)
    width = property(lambda self: 4)
    dtype = property(lambda self: np.dtype("float32"))
    hyperparameters = property(lambda self: {"noise": self.noise})

    def step(self, state, u):
        return jnp.exp(self.noise * u)

    def features(self, state):
        return jnp.log(state) ** jnp.arange(1, 5)


def test_padding_and_python_floats_do_not_show(tmp_path):
    series = WAVES.astype(np.float32)
    model, state = jx.fit(Logarithms(0.5), series, ridge=1e-3)
    traced = jax.jit(lambda x: jx.fit(Logarithms(0.5), x, ridge=1e-3))(series)[0]
    assert_allclose(model.readout.weights, traced.readout.weights, atol=1e-4)
    jx.register(Logarithms)
    jx.save(tmp_path / "model.npz", model, state)
    assert jx.load(tmp_path / "model.npz")[0].reservoir.noise == np.float32(0.5)
    with pytest.raises(jx.DataError, match="takes noise for an option of the fit"):
        jx.autofit(series, reservoir=Logarithms(0.5))


def test_a_wrapper_that_cannot_divide_a_local_reservoir_says_so(lorenz):
    class Plain(Wrapper):
        reservoir: jx.Reservoir

        size = property(lambda self: self.reservoir.size)
        inputs = property(lambda self: self.reservoir.inputs)

        def step(self, state, u):
            return self.reservoir.step(state, u)

    local = jx.Local(jx.ESN.random(10, 3, key=KEY), groups=3, halo=1)
    with pytest.raises(jx.DataError, match="Plain does not say how it divides"):
        jx.fit(Plain(local), lorenz[:300])
