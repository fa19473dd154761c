"""Estimators for scikit-learn. Rows are in time order, so split with `TimeSeriesSplit`."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import jax
import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .checks import as_count, as_setting
from .data import Dataset, Scaling
from .data.series import as_series_list, as_targets
from .data.statistics import mean_period
from .errors import DataError
from .models import fit
from .models.classification import Pooling, calibrate
from .models.opening import Opening
from .reservoirs import ESN, Augmented, Reservoir
from .search import autofit
from .search.classifiers import search_classifier
from .search.ridges import best_ridge

__all__ = ["ESNClassifier", "ESNRegressor"]

_LEAKS_IN_A_PERIOD = 12  # a network that forgets faster sees too little of a slow signal
_LEAST_WASHOUT, _PERIODS_IN_A_WASHOUT = 100, 5


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class _Estimator(BaseEstimator):
    size: int = 300
    spectral_radius: float = 0.9
    input_scale: float | None = None
    bias_scale: float = 1.0
    leak: float | None = 1.0
    ridge: float | None = None
    washout: int | None = None
    squares: bool = False
    trials: int = 0
    dtype: str = "float64"
    random_state: Any = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    @contextlib.contextmanager
    def _precision(self) -> Iterator[None]:
        # Fitted attributes are NumPy's, so that no flag can narrow them when they are unpickled.
        with jax.enable_x64(np.dtype(self.dtype) == np.float64):
            yield

    def _sequences(self, X: Any, reset: bool) -> list[np.ndarray]:
        def checked(item: Any, reset: bool) -> np.ndarray:
            return validate_data(
                self, item, reset=reset, dtype=self.dtype, ensure_all_finite="allow-nan"
            )

        if not _is_several(X):
            return [checked(X, reset)]
        items = [item if np.ndim(item) != 1 else np.reshape(item, (-1, 1)) for item in X]
        if not all(isinstance(item, np.ndarray) for item in items):
            return [checked(item, reset and k == 0) for k, item in enumerate(items)]
        channels = checked(items[0], reset).shape[1]
        items = [item.astype(self.dtype, copy=False) for item in items]
        return as_series_list(items, "X", channels=channels, dtype=self.dtype, several=True)

    def _draw(self, period: float = 1.0) -> tuple[Reservoir, Any]:
        key = jax.random.key(check_random_state(self.random_state).randint(2**31 - 1))
        channels = self.n_features_in_
        leak = min(_LEAKS_IN_A_PERIOD / period, 1.0) if self.leak is None else self.leak
        esn = ESN.random(
            self.size, channels, key=key, spectral_radius=self.spectral_radius, leak=leak,
            input_scale=0.4 / channels**0.5 if self.input_scale is None else self.input_scale,
            bias_scale=self.bias_scale, dtype=self.dtype,
        )  # fmt: skip
        return Augmented(esn, squares=True) if self.squares else esn, key

    def _fit_steps(self, inputs: list[np.ndarray], targets: list[np.ndarray]) -> None:
        period = min(map(mean_period, (inputs, targets))) if self.leak is None else 1.0
        reservoir, key = self._draw(period)
        dataset = Dataset.of(inputs, targets, washout=self.washout, channels=reservoir.inputs)
        washout = dataset.washout
        if self.washout is None:
            wanted = max(_LEAST_WASHOUT, round(_PERIODS_IN_A_WASHOUT * period))
            washout = min(wanted, min(map(len, inputs)) // 5)
        if as_count(self.trials, "trials", 0):
            found = autofit(
                inputs,
                targets,
                reservoir=reservoir,
                washout=washout,
                key=key,
                trials=self.trials,
                progress=False,
            )
            model, state = found.model, found.state
        else:
            ridge = self.ridge
            if ridge is None:
                ridge = best_ridge(reservoir, dataclasses.replace(dataset, washout=washout))
            model, state = fit(reservoir, inputs, targets, ridge=ridge, washout=washout)
        assert model.fitting is not None
        self.model_, self.ridge_ = jax.device_get(model), float(model.fitting.ridge)
        self._opening = Opening.of(inputs, targets, state)

    def _predict_steps(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        model = jax.device_put(self.model_)
        return [self._opening.predict(model, item) for item in inputs]


def _required(y: Any) -> Any:
    if y is None:
        raise DataError("fit requires y to be passed, but the target y is None.")
    return y


def _is_several(X: Any) -> bool:
    """Whether X holds sequences. Rows of equal length are one sequence, as scikit-learn has it."""
    if getattr(X, "ndim", None) == 3:
        return True
    listed = isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and X.dtype == object)
    shapes = {np.shape(item) for item in X} if listed else set()
    return any(len(shape) == 2 for shape in shapes) or (len(shapes) > 1 and () not in shapes)


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ESNRegressor(RegressorMixin, _Estimator):
    """An echo state network from X, `(time, channels)` or a list of such, to a target at each time.

    NaN in X is a gap; in a list of targets it is a mask. After a fit to one sequence, `predict`
    goes on from its end, unless X begins with a jump. Then the first outputs are rough.

    Args:
        size, spectral_radius, bias_scale: As in `ESN.random`.
        leak: By default it follows the time scale of X or y, whichever is quicker: it is 12 over
            the samples in a period, and at most one.
        input_scale: On standardised inputs; by default it falls with the number of channels.
        ridge: By default chosen by cross-validation, and kept as `ridge_`.
        washout: Rows left out at the start of each sequence: by default a fifth, up to 100; or
            up to five periods, if that is more and the leak follows them.
        squares: Let the readout see the squares of the states too.
        trials: Search so many settings of the reservoir and ridge, in place of those above.
        dtype: The precision of the computation, whatever JAX's flag says.
    """

    leak: float | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        with self._precision():
            inputs = self._sequences(X, reset=True)
            if _is_several(X):
                y = [np.asarray(item, self.dtype) for item in y]
            else:
                y = [check_array(_required(y), dtype=self.dtype, ensure_2d=False, input_name="y")]
            self._fit_steps(inputs, as_targets(y, inputs))
            self._flat = y[0].ndim == 1
        return self

    def predict(self, X: Any) -> Any:
        """The targets for one sequence, or a list of them for several."""
        check_is_fitted(self)
        with self._precision():
            outputs = self._predict_steps(self._sequences(X, reset=False))
        outputs = [item[:, 0] if self._flat else item for item in outputs]
        return outputs if _is_several(X) else outputs[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², over all the sequences' known targets."""
        from sklearn.metrics import r2_score

        if not _is_several(X):
            return super().score(X, y, sample_weight)
        truth, values = np.concatenate(list(y)), np.concatenate(self.predict(X))
        known = ~np.isnan(truth.reshape(len(truth), -1)).any(axis=1)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        weights = np.repeat(weights, list(map(len, y)))
        return r2_score(truth[known], values[known], sample_weight=weights[known])


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ESNClassifier(ClassifierMixin, _Estimator):
    """An echo state network that labels whole sequences, or each time of one.

    X is a list of `(time, channels)` sequences of any lengths, or a 3-D array, with one label each;
    or one such sequence or a list of them, with a label for each row. For a list, y and the
    predictions are then lists too. Whole sequences have no washout, and their ridge and
    probabilities are set by leaving each out in turn.

    Args:
        phases: Overlapping stretches of a sequence, over each of which the states are averaged.
            One ignores when things happen. The other arguments are those of `ESNRegressor`,
            but that the leak is one by default.
    """

    spectral_radius: float = 0.2
    phases: int = 3

    def fit(self, X: Any, y: Any) -> Self:
        with self._precision():
            inputs = self._sequences(X, reset=True)
            by_row = _is_several(X) and _labels_each_row(_required(y), inputs)
            whole = _is_several(X) and not by_row
            y = column_or_1d(
                np.concatenate(list(y)) if by_row else _required(y),
                warn=True,
            )
            assert_all_finite(y, input_name="y")
            check_consistent_length(inputs if whole else np.concatenate(inputs), y)
            check_classification_targets(y)
            classes, labels = np.unique(y, return_inverse=True)
            if len(classes) < 2:
                raise DataError("y holds only one class, so there is nothing to tell apart.")
            if whole:
                self._fit_sequences(inputs, labels)
            else:
                targets = np.eye(len(classes), dtype=self.dtype)[labels]
                self._fit_steps(inputs, _by_sequence(targets, inputs))
                self.model_ = self.model_.limited(None)  # scores need not lie among the targets
                self._sharpness = calibrate(np.concatenate(self._predict_steps(inputs)), labels)[0]
            self.classes_, self._whole = classes, whole
        return self

    def _fit_sequences(self, sequences: list[np.ndarray], labels: np.ndarray) -> None:
        reservoir, key = self._draw()
        pooling = Pooling(reservoir, Scaling.over(sequences), as_count(self.phases, "phases"))
        ridge = None if self.ridge is None else float(as_setting(self.ridge, "ridge", float))
        trials = as_count(self.trials, "trials", 0)
        self.model_ = search_classifier(pooling, sequences, labels, ridge, trials, key)
        self.ridge_ = self.model_[1].ridge

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self._whole and not _is_several(X):
            raise DataError("This classifier was fitted on sequences. Give a list, even of one.")
        with self._precision():
            inputs = self._sequences(X, reset=False)
            if not self._whole:
                return self._sharpness * np.concatenate(self._predict_steps(inputs))
            pooling, found = self.model_
            return pooling(inputs) @ found.weights + found.intercept

    def _like(self, X: Any, rows: np.ndarray) -> Any:
        """Results for the rows of several sequences, as a list with an array for each."""
        return _by_sequence(rows, list(X)) if _is_several(X) and not self._whole else rows

    def predict_proba(self, X: Any) -> Any:
        """The probability of each of `classes_`, for each sequence or each row."""
        return self._like(X, softmax(self._scores(X), axis=1))

    def predict(self, X: Any) -> Any:
        """The likeliest label of each sequence or each row."""
        best = self._scores(X).argmax(axis=1)
        return self._like(X, self.classes_[best])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of labels that are right. For several sequences, a weight is a sequence's."""
        check_is_fitted(self)
        if self._whole or not _is_several(X):
            return super().score(X, y, sample_weight)
        right = np.concatenate(self.predict(X)) == np.concatenate(list(y)).ravel()
        weights = None if sample_weight is None else np.repeat(sample_weight, list(map(len, y)))
        return float(np.average(right, weights=weights))


def _labels_each_row(y: Any, sequences: list[np.ndarray]) -> bool:
    """Whether y holds a label for each row of each sequence, rather than one for each sequence."""
    if hasattr(y, "columns") or all(np.size(item) == 1 for item in y):
        return False
    lengths, rows = [np.size(item) for item in y], list(map(len, sequences))
    if lengths != rows:
        raise DataError(
            f"y needs a label for each sequence, or for each row of each. The sequences have "
            f"{rows[:6]} rows, and y has {lengths[:6]} labels."
        )
    return True


def _by_sequence(rows: np.ndarray, sequences: list[Any]) -> list[np.ndarray]:
    return np.split(rows, np.cumsum([len(item) for item in sequences])[:-1])
