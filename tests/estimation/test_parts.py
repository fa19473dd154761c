"""The parts of a state-space fit, against automatic differentiation and known signals."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxesn as jx
from jaxesn.data import Dataset, Scaling
from jaxesn.estimation import Field, Units, guesses
from jaxesn.estimation.fields import EXPONENTIAL, HINGE, TANH
from jaxesn.estimation.priors import divergence_error, uneven_dissipation
from jaxesn.estimation.recipes import scaled_series
from jaxesn.estimation.record import Record
from jaxesn.estimation.segments import Segments
from jaxesn.evaluation.holdout import Holdout

RANDOM = np.random.default_rng(0)


def test_a_fields_sensitivities_are_its_derivatives():
    units = Units(RANDOM.normal(size=(4, 10)) / 3, np.array([HINGE, TANH, EXPONENTIAL, TANH]))
    field = Field(RANDOM.normal(size=(3, 24)), units, 3)
    point, mixing = jnp.array(RANDOM.normal(size=(3, 5))), jnp.array(RANDOM.normal(size=(3, 3, 5)))

    def mixed(weights, inner):
        rates = Field(weights, Units(inner, units.kinds), 3)(point)
        return jnp.einsum("ijl,jl->il", mixing, rates)

    expected = jax.jacfwd(mixed, (0, 1))(field.weights, units.weights)
    for (left, right), wanted in zip(field.sensitivities(point, mixing), expected, strict=True):
        np.testing.assert_allclose(np.einsum("ijl,kl->iljk", left, right), wanted, atol=1e-12)


def test_uneven_dissipation_is_the_squared_gradient_of_the_divergence():
    field = Field(RANDOM.normal(size=(3, 10)), Units.none(), 2)
    slope = jax.grad(lambda x: jnp.trace(jax.jacfwd(field)(x)))(jnp.ones(3))
    values = field.flattened()
    assert values @ uneven_dissipation(field) @ values == pytest.approx(slope @ slope)


def test_the_error_of_the_divergence_is_that_of_sampled_fields():
    field, points = Field(RANDOM.normal(size=(2, 6)), Units.none(), 2), RANDOM.normal(1, 1, (9, 2))
    root = RANDOM.normal(size=(12, 12)) + 4 * np.eye(12)

    def divergence(shift):
        moved = Field(field.weights + shift.reshape(2, 6), field.units, 2)
        return jax.vmap(lambda point: jnp.trace(jax.jacfwd(moved)(point)))(points).mean()

    sampled = jax.vmap(divergence)(RANDOM.normal(size=(4000, 12)) @ root.T).std()
    precision = np.linalg.inv(root @ root.T)
    assert divergence_error(field, points, precision) == pytest.approx(float(sampled), rel=0.05)


@pytest.mark.parametrize("period", [20, 75, 300])
def test_the_noise_and_period_of_a_sine_are_guessed(period):
    wave = 2**0.5 * np.sin(2 * np.pi * np.arange(6000) / period)[:, None]
    noisy = wave + 0.05 * RANDOM.normal(size=wave.shape)
    noise = guesses.noise_variance(noisy)
    assert noise[0] ** 0.5 == pytest.approx(0.05, rel=0.06)
    assert guesses.period_of(noisy, noise) == pytest.approx(period, rel=0.06)
    assert guesses.repeats(noisy)


def test_the_joins_between_clean_series_are_not_taken_for_noise():
    waves = [np.sin(np.arange(400) / 10 + phase)[:, None] for phase in range(5)]
    assert Record(waves, 50).is_clean


@pytest.mark.parametrize("lengths", [[5000], [300, 2000, 41], [150] * 20])
def test_each_sample_counts_once_and_no_stretch_joins_two_series(lengths):
    series = [1e5 * k + np.arange(length, dtype=float)[:, None] for k, length in enumerate(lengths)]
    segments = Segments.of(series, 30, 50.0)
    view = segments.whole(0.1, clean=False)
    samples = np.asarray(view.lanes.samples)[:, 0]
    assert np.nanmax(np.diff(samples, axis=0)) == 1
    counted = samples[int(view.lanes.settling) :]
    wanted = np.concatenate([item[30 + segments.overlap :, 0] for item in series])
    np.testing.assert_array_equal(np.sort(counted[~np.isnan(counted)]), wanted)


def test_no_fold_fits_a_sample_that_it_holds_out():
    wave = np.sin(np.arange(1000) / 7)
    wave[[195, 405, 590]] = np.nan
    holdout = Holdout.of(Dataset.of(np.c_[wave, np.arange(1000) % 200 + 0.0]), 20, folds=5)
    unscaled = Scaling(np.zeros(2), np.ones(2))
    for fold, mask in enumerate(holdout.masks):
        fitted = np.concatenate(scaled_series(holdout.fold(mask), unscaled))[:, 0]
        assert not np.isin(wave[200 * fold : 200 * fold + 200], fitted).any()
        assert len(fitted) > 740


def test_a_network_denoises_too(lorenz):
    clean = lorenz[:4000, :1]
    noisy = clean + 0.4 * RANDOM.normal(size=clean.shape)
    esn = jx.ESN.random(60, key=jax.random.key(0), spectral_radius=0.7, input_scale=0.3, leak=0.3)
    model = jx.fit(esn, noisy)[0]
    noisy[2000:2010] = np.nan
    found = jx.denoise(model, noisy)
    errors = np.asarray(found.values - clean)[200:]
    assert errors.std() < 0.5 * 0.4
    assert np.abs(errors[1800:1810]).max() < 0.5
    assert 0.5 < np.std(errors / found.errors[200:]) < 2
    assert found.states.shape == (4000, 60)
