"""Holding later input against what a model was fitted on."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backend.tracing import is_concrete, staged
from ..data.channels import channel_labels
from ..data.outliers import FEW, find_bad, screen
from ..data.ranges import ESCAPE_ROOM, unbounded, widened
from ..errors import BadSampleWarning, DataError, RangeWarning

if TYPE_CHECKING:
    from .model import Model

# In lengths of the training data's range, beyond either end of it.
_DRIFT_ROOM = 5.0  # as far as data that drift may go unremarked
_ABSURD_ROOM = 20.0  # where only another unit can have put them
_GROWTH_ROOM = 20.0  # times either of those, for exponential growth
_SPREADS = 4  # to either end of the range, for a model file that does not hold it


def training_range(model: "Model") -> np.ndarray | None:
    """The least and greatest training input of each channel; None if that is not known now."""
    extent = getattr(getattr(model, "fitting", None), "extent", None)
    if extent is None and hasattr(model, "spread"):
        extent = [model.mean - _SPREADS * model.spread, model.mean + _SPREADS * model.spread]  # type: ignore[attr-defined]
    return np.asarray(extent) if extent is not None and is_concrete(extent) else None


def without_bad_samples(model: "Model", series: list[Any], name: str) -> list[Any]:
    """The series with gaps for codes and wild samples, where those lie far outside the training
    data. A short stretch alone could not tell a wild sample from a real spike."""
    extent = training_range(model)
    if extent is None or not is_concrete(series, model.limits, model.corridor):
        return series
    values = list(map(np.asarray, series))
    low, high = np.asarray(widened(staged(extent), ESCAPE_ROOM))
    outside = _outside(values, (np.where(extent[0] >= 0, np.maximum(low, 0), low), high))
    if not any(mask.any() for mask in outside):
        return series
    # The training range stands in for the samples that a short series lacks.
    bad = find_bad([*values, extent])[:-1]
    absurd = _outside(values, widened(staged(extent), _ABSURD_ROOM))
    for own, far in zip(bad, absurd, strict=True):
        count = far.sum(axis=0)
        own |= (
            far
            & (count <= FEW)
            & (2 * count < len(far))
            & (extent[1] > extent[0])
            & ~_drifting(model)
        )
    cleaned, found = screen(values, model.names, map(np.logical_and, outside, bad, strict=True))
    if found:
        warnings.warn(f"In {name}, {found}.", BadSampleWarning, stacklevel=4)
    return cleaned


def require_familiar(model: "Model", series: list[Any], name: str, strict: bool = False) -> None:
    """Name input that lies far outside the training data.

    Args:
        strict: Refuse what is absurd even for a model that is free to follow it.

    Raises:
        DataError: If most of it lies where the model's limits could not follow.

    Warns:
        RangeWarning: If any of it lies over half the training range beyond that range.
    """
    extent = training_range(model)
    if extent is None or not is_concrete(series, model.limits, model.corridor):
        return
    usual = widened(
        staged(extent), np.where(_drifting(model), _DRIFT_ROOM * _growth(model), ESCAPE_ROOM)
    )
    series = list(map(np.asarray, series))
    for values, outside in zip(series, _outside(series, usual), strict=True):
        if not outside.any():
            continue
        (lost,) = _outside([values], _reach(model, extent, strict))
        hopeless = 2 * lost.sum(axis=0) > np.sum(~np.isnan(values), axis=0)
        channel = int((hopeless if hopeless.any() else outside.sum(axis=0)).argmax())
        message = (
            f"Channel {channel_labels([channel], model.names)[0]!r} of {name} runs from "
            f"{np.nanmin(values[:, channel]):.4g} to {np.nanmax(values[:, channel]):.4g}, far "
            f"outside the training range of {extent[0, channel]:.4g} to {extent[1, channel]:.4g}. "
            "Check its unit and the order of the columns, or refit to such data."
        )
        if hopeless.any():
            raise DataError(message)
        warnings.warn(message, RangeWarning, stacklevel=4)
        return


def _drifting(model: "Model") -> Any:
    """The channels that a corridor holds, and no fixed upper limit."""
    if model.corridor is None or model.limits is None:
        return np.bool_(model.corridor is not None)
    return np.asarray(model.limits)[1] >= unbounded(model.dtype) / 2


def _growth(model: "Model") -> Any:
    """The factor on the room for each channel, which is large for one that grows ever faster."""
    return 1 if model.corridor is None else _GROWTH_ROOM ** np.asarray(model.corridor.power)


def _reach(model: "Model", extent: np.ndarray, strict: bool) -> np.ndarray:
    """The range beyond which input is refused."""
    reach = np.asarray(widened(staged(extent), _ABSURD_ROOM * _growth(model)))
    varied = extent[1] > extent[0]
    if model.limits is not None and hasattr(model, "is_known"):
        (low, high), limits = np.asarray(widened(staged(extent), ESCAPE_ROOM)), model.limits
        held = np.stack([np.minimum(low, limits[0]), np.maximum(high, limits[1])]).clip(*reach)
        reach = np.where(model.is_known, reach, held)
    return np.where(varied & (strict or model.limits is not None), reach, [[-np.inf], [np.inf]])


def _outside(series: list[np.ndarray], span: Any) -> list[np.ndarray]:
    return [(values < span[0]) | (values > span[1]) for values in series]
