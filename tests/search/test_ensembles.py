import jax
import numpy as np
import pytest

import jaxesn as jx

pytestmark = pytest.mark.slow


def test_intervals_cover_unseen_values_at_their_level_and_survive_a_file(lorenz, tmp_path):
    noisy = lorenz[:, :1] + 0.08 * np.random.default_rng(0).normal(size=(16_000, 1))
    esn = jx.ESN.random(60, key=jax.random.key(0), spectral_radius=0.6, input_scale=0.4, leak=0.2)
    model, _ = jx.fit(esn, noisy[:6000], ridge=1e-7)
    whole, states = jx.ensemble(model, noisy[:6000], 5, horizon=200)
    starts = range(6200, 15_800, 50)
    later = whole.synchronize([noisy[k - 200 : k] for k in starts])
    truth = np.stack([noisy[k : k + 200] for k in starts])
    for level in (0.5, 0.9):
        band, _ = whole.forecast(later, 200, level)
        inside = np.asarray((band.lower <= truth) & (truth <= band.upper))
        for part in (inside[:, :10], inside):
            assert part.mean() == pytest.approx(level, abs=0.06)
    width = np.median(band.upper - band.lower, axis=0)
    assert width[0] < 0.5 < width[-1]

    jx.save(tmp_path / "whole.npz", whole, states)
    loaded, kept = jx.load(tmp_path / "whole.npz")
    assert np.array_equal(loaded.forecast(kept, 300)[0].upper, whole.forecast(states, 300)[0].upper)
