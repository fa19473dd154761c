import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, LeaveOneOut, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxesn as jx
from jaxesn.models.classification import calibrate, discriminants
from jaxesn.sklearn import ESNClassifier, ESNRegressor

UNORDERED = {
    "check_methods_sample_order_invariance": "A prediction depends on the rows before it.",
    "check_methods_subset_invariance": "A row by itself has lost the rows before it.",
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [ESNRegressor, ESNClassifier])
def test_estimator_checks(kind):
    results = check_estimator(kind(size=30, ridge=1e-2), on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert set(failed) <= set(UNORDERED), failed
    assert len(results) > 45


def chirps(count, seed):
    """Rising or falling tones of any length, which only the order of their samples tells apart."""
    random = np.random.default_rng(seed)
    labels = random.choice(["down", "up"], count)
    ramps = [np.linspace(-1, 1, random.integers(5, 60)) * (-1) ** (y == "up") for y in labels]
    return [np.c_[x, x**2] + 0.8 * random.normal(size=(len(x), 2)) for x in ramps], labels


def test_sequences_of_any_length_are_classified_with_one_compilation(compilations):
    classifier, (X, y) = ESNClassifier(size=30).fit(*chirps(100, 0)), chirps(300, 1)
    with compilations() as seen:
        chances = np.concatenate([classifier.predict_proba([x]) for x in X[:40]])
        assert_allclose(chances, classifier.predict_proba(X)[:40], atol=1e-9)
    assert not seen
    assert classifier.score(X, y) > 0.93
    assert classifier.predict_proba(X).max(axis=1).mean() == pytest.approx(
        classifier.score(X, y), abs=0.05
    )
    search = GridSearchCV(ESNClassifier(size=30), {"phases": [1, 3]}, cv=3).fit(X, y)
    assert search.best_params_ == {"phases": 3}
    assert ESNClassifier(size=30, trials=8).fit(X, y).score(*chirps(200, 2)) > 0.93


@pytest.mark.parametrize("width", [5, 60])
def test_the_leave_one_out_loss_is_that_of_real_refits(width):
    random = np.random.default_rng(0)
    features = random.normal(size=(30, width))
    labels = (features[:, :3] + random.normal(size=(30, 3))).argmax(axis=1)
    found = next(discriminants(features, labels, np.array([2.0])))
    scores = cross_val_predict(Ridge(2.0), features, np.eye(3)[labels], cv=LeaveOneOut())
    sharpness, loss = calibrate(scores, labels)
    assert found.loss == pytest.approx(loss)
    assert_allclose(found.weights, sharpness * Ridge(2.0).fit(features, np.eye(3)[labels]).coef_.T)


@pytest.mark.filterwarnings("error")
def test_a_frame_keeps_its_names_without_a_warning(lorenz):
    frame = pd.DataFrame(lorenz[:200, :2], columns=["x", "y"])
    for kind, y in ((ESNRegressor, frame["x"]), (ESNClassifier, frame["x"] > 0)):
        estimator = kind(size=30, ridge=1e-2).fit(frame, y)
        assert (list(estimator.feature_names_in_), estimator.score(frame, y) > 0.8) == (
            ["x", "y"],
            True,
        )


def test_the_regressor_in_a_pipeline_and_a_grid_search_whatever_the_flag(lorenz):
    X, y = lorenz[:12_000:4, :1], lorenz[:12_000:4, 2]  # so that each fold sees both wings often
    with jax.enable_x64(False):
        pipeline = make_pipeline(StandardScaler(), ESNRegressor(size=60))
        grid = {"esnregressor__spectral_radius": [0.0, 0.9]}
        search = GridSearchCV(pipeline, grid, cv=TimeSeriesSplit(2)).fit(X, y)
        values = pickle.loads(pickle.dumps(search.best_estimator_)).predict(X)
    assert search.best_params_ == {"esnregressor__spectral_radius": 0.9}
    assert values.dtype == np.float64
    assert np.array_equal(values, search.predict(X))
    assert search.best_score_ > 0.9
    several = ESNRegressor(size=60).fit(np.split(X, [1000]), np.split(y, [1000]))
    assert several.score(np.split(X, [1700]), np.split(y, [1700])) > 0.9


def test_several_recordings_with_a_label_for_each_row():
    random = np.random.default_rng(0)
    fast = [np.repeat(random.random(blocks) < 0.5, 50) for blocks in (8, 12, 10)]
    X = [np.sin(np.cumsum(np.where(own, 0.9, 0.3)))[:, None] for own in fast]
    y = [np.where(own, "fast", "slow") for own in fast]
    classifier = ESNClassifier(size=50, squares=True).fit(X[:2], y[:2])
    assert np.mean(classifier.predict(X[2]) == y[2]) > 0.9
    assert [item.shape for item in classifier.predict_proba(X)] == [(400, 2), (600, 2), (500, 2)]
    right = np.concatenate(classifier.predict(X)) == np.concatenate(y)
    assert classifier.score(X, y) == right.mean() > 0.9
    with pytest.raises(ValueError, match="for each row of each"):
        classifier.fit(X[:2], y[1:])


def test_the_defaults_follow_the_time_scale_of_a_finely_sampled_flow():
    flow = jx.systems.lorenz(0.004)
    points = np.asarray(jx.orbit(flow, flow.start, 6000, discard=2000)[0])
    x, z = points[:, :1], points[:, 2]
    regressor = ESNRegressor(size=100).fit(x[:5000], z[:5000])
    assert regressor.score(x[5000:], z[5000:]) > 0.999
    assert 0.04 < regressor.model_.reservoir.leak < 0.09  # z takes about 190 samples a turn
