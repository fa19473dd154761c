import json

import equinox as eqx
import jax
import numpy as np
import pytest
from scipy.signal import lfilter

import jaxesn as jx

pytestmark = pytest.mark.slow


def notes(verification):
    return {finding.name: finding.note for finding in verification.failures}


def test_a_good_model_passes_and_is_reported(clear_case, tmp_path):
    verification = jx.verify(clear_case.model, clear_case.x[5000:15_000], system=clear_case.system)
    assert verification.passed, verification
    passed = [finding.name for finding in verification.findings if finding.status == "pass"]
    assert (passed.count("Equilibrium"), passed.count("Homology")) == (3, 2)
    assert "Correlation dimension" in passed
    assert "Not trusted" in str(verification)

    page = jx.write_report(verification, tmp_path, names=[r"<b>$\x$</b>"]).read_text("utf-8")
    assert "&lt;b&gt;$\\x$" in page
    assert "http" not in page.split("base64")[0]
    numbers = json.loads((tmp_path / "report.json").read_text())
    assert numbers["trusted"] == [True, True, False, False]
    assert numbers["homology"]["autonomous"]["betti"] == [1, 2]


@pytest.fixture
def refit(from_x):
    return lambda series, **options: jx.fit(from_x[0].reservoir, series, dt=0.01, **options)[0]


def test_a_model_stuck_on_a_limit_cycle(refit, lorenz):
    periodic = jx.systems.lorenz(rho=350.0)
    x = np.asarray(jx.orbit(periodic, periodic.start, 10_000, discard=5000)[0][:, 0])
    model = refit(x / x.std() * 8, ridge=1e-6, noise=1e-2)
    assert "stuck on a limit cycle" in notes(jx.verify(model, lorenz[:10_000, 0]))["Motion"]
    assert "Motion" not in notes(jx.verify(model, x / x.std() * 8))


def test_a_model_that_diverges(from_x, lorenz, tmp_path):
    model = eqx.tree_at(lambda m: m.readout.weights, from_x[0], replace_fn=lambda w: 1.3 * w)
    verification = jx.verify(model, lorenz[:10_000, 0])
    assert "diverges" in notes(verification)["Bounded"]
    assert verification.evidence.spectrum is None
    assert jx.write_report(verification, tmp_path).exists()


def test_a_model_of_shuffled_data(refit, lorenz):
    shuffled = np.asarray(jax.random.permutation(jax.random.key(0), lorenz[:10_000, 0]))
    for series in (shuffled, lorenz[:10_000, 0]):
        assert "learned no dynamics" in notes(jx.verify(refit(shuffled), series))["Prediction"]


def white(length):
    return np.random.default_rng(0).normal(size=length)


def statuses(verification):
    return {finding.name: finding.status for finding in verification.findings}


@pytest.fixture(scope="module")
def small():
    esn = jx.ESN.random(40, key=jax.random.key(0), spectral_radius=0.9, input_scale=0.3)
    return lambda series: jx.fit(esn, series, ridge=1e-3, washout=50)[0]


def test_a_model_of_a_noisy_sine_passes_and_its_centre_is_far(small):
    series = np.sin(0.6 * np.arange(900)) + 0.2 * white(900)
    verification = jx.verify(small(series), series, steps=4000)
    assert verification.passed, verification
    assert statuses(verification)["Motion"] == "pass"
    assert [point.far for point in verification.evidence.equilibria][:1] == [True]


def test_a_model_of_random_data_is_judged_with_its_noise(small):
    series = lfilter([1], [1, -1.5, 0.9], white(900))
    verification = jx.verify(small(series), [series[:450], series[450:]], steps=4000)
    assert verification.passed, verification
    assert [statuses(verification)[x] for x in ("Distribution", "Homology")] == ["pass", "n/a"]
    lower, upper = verification.evidence.trust.intervals[0]
    assert lower < np.log(0.9) / 2 < upper
    other = lfilter([1], [1, -1.8, 0.9], white(900))
    other *= series.std() / other.std()
    assert "Autocorrelation" in notes(jx.verify(small(series), other, steps=4000))


def test_a_model_of_trending_data_is_judged_without_the_trend(tmp_path):
    time = np.arange(900)
    series = 0.03 * time + np.sin(0.6 * time) + 0.05 * white(900)
    model = jx.fit(jx.NVAR.of(1, taps=12, order=1), series)[0]
    verification = jx.verify(model, series)
    assert verification.passed, verification
    assert [statuses(verification)[x] for x in ("Bounded", "Exponents")] == ["pass", "n/a"]
    page = jx.write_report(verification, tmp_path).read_text("utf-8")
    assert 'class="verdict">The series is periodic or quasi-periodic. The model passes' in page
    growing = eqx.tree_at(lambda m: m.readout.weights, model, replace_fn=lambda w: 1.3 * w)
    assert "Bounded" in notes(jx.verify(growing, series))
