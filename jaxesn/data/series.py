"""What callers pass as a series, turned into checked `(time, channels)` arrays."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from jax.typing import DTypeLike

from .._backend.tracing import array_module, is_concrete
from ..checks import ENABLE_X64, as_array, as_float, default_float
from ..errors import DataError
from .channels import Names, match_names
from .dates import TIME_NAME
from .frames import Timing, rows_like, timing_of
from .timeline import Sampling


class _Tabular(Protocol):
    def __array__(self) -> Any: ...


Series = _Tabular | Sequence[Any]
"""One series or several: an array, a pandas object, a `Table`, or a list."""


def as_series(
    value: Any,
    name: str = "series",
    *,
    channels: int | None = None,
    dtype: DTypeLike | None = None,
    names: Names = None,
    gaps: bool = True,
    sampling: Sampling | None = None,
    timing: Timing | None = None,
) -> Any:
    """One series, as a checked `(time, channels)` array.

    Args:
        value: An array, a list, a pandas object or a `Table`. If it is 1-D it is one channel.
        name: What to call it in an error.
        channels: How many it must have.
        dtype: The precision; by default as JAX's flag says.
        names: The channels wanted. Columns that have names are picked and ordered by these.
        gaps: Whether NaN may mark a missing sample.
        sampling: The time step that it must have, if it has times.
        timing: When its rows were measured; by default as its index says.
    """
    timing = timing or timing_of(value, name)
    value = match_names(value, names, name)
    _require_no_time(value, name)
    series = timing.arranged(as_array(value, name))
    timing.require(sampling, len(series) if series.ndim else 0, name)
    _require_digits(series, name, np.dtype(dtype or default_float()))
    series = as_float(series, name, dtype)
    shape = series.shape
    if series.ndim not in (1, 2) or series.size == 0:
        raise DataError(f"{name} must be (time, channels) or (time,) and not empty, not {shape}.")
    if series.ndim == 1:
        series = array_module(series).asarray(series)[:, None]
    if channels is not None and series.shape[1] != channels:
        cure = "Transpose it." if shape[0] == channels else "Match the reservoir's `inputs`."
        raise DataError(
            f"{name} has shape {shape}, but (time, {channels}) is needed: time first, then "
            f"{channels} channel{'s' * (channels > 1)}. {cure}"
        )
    if is_concrete(series):
        host = np.asarray(series)
        bad = np.isinf(host) if gaps else ~np.isfinite(host)
        if bad.any():
            row, channel = np.argwhere(bad)[0]
            cure = "Write NaN for a missing sample." if gaps else "Fill it in first."
            raise DataError(
                f"{name} is {host[row, channel]} at row {row}, channel {channel}. {cure}"
            )
    return series


def _require_no_time(frame: Any, name: str) -> None:
    """A pandas frame's time column must not become a channel."""
    for label, column in frame.items() if len(getattr(frame, "columns", ())) > 1 else ():
        named = TIME_NAME.match(str(label)) or label in ("t", "Unnamed: 0")
        if named and (column.is_monotonic_increasing or column.is_monotonic_decreasing):
            raise DataError(
                f"Column {label!r} of {name} is the time, which is not to be modelled. Make it the "
                "index, or pass jaxesn.io.read_table(frame)."
            )


def _require_digits(series: Any, name: str, dtype: np.dtype) -> None:
    """Refuse a narrowing that would leave a channel with under a thousand levels, or none."""
    narrowed = series.dtype.itemsize > dtype.itemsize and is_concrete(series)
    if not narrowed or series.ndim not in (1, 2) or series.size == 0:
        return
    values, limits = np.asarray(series, float).reshape(len(series), -1), np.finfo(dtype)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    size = np.maximum(-low, high)
    with np.errstate(invalid="ignore", over="ignore"):
        coarse = (high > low) & (high - low < 1e3 * (limits.eps * size + limits.tiny))
        lost = np.isfinite(size) & (coarse | (size > limits.max / 4))
    if lost.any() and not np.array_equal(values.clip(limits.min, limits.max).astype(dtype), values):
        k = lost.argmax()
        raise DataError(
            f"Channel {k} of {name} runs from {low[k]:.12g} to {high[k]:.12g}, which {dtype} "
            f"cannot resolve. Call {ENABLE_X64} before building the model, or shift and scale it."
        )


def is_several(value: Any, channels: int | None = None) -> bool:
    """Whether `value` holds several series: a 3-D array, or a list that is not a list of rows."""
    if not isinstance(value, list | tuple):
        return getattr(value, "ndim", 0) == 3
    first: tuple[int, ...] = np.shape(value[0]) if value else ()
    if len(first) != 1:
        return len(first) > 1
    if channels is not None:
        return channels == 1 and first[0] > 1
    return first[0] > len(value)


def as_series_list(
    value: Any,
    name: str = "series",
    *,
    channels: int | None = None,
    dtype: DTypeLike | None = None,
    names: Names = None,
    sampling: Sampling | None = None,
    several: bool = False,
) -> list[Any]:
    """One series or several, as a list in which all have the same channels."""
    wanted: dict[str, Any] = {"dtype": dtype, "names": names, "sampling": sampling}
    if not (several or is_several(value, channels)):
        return [as_series(value, name, channels=channels, **wanted)]
    if len(value) == 0:
        raise DataError(f"{name} is empty.")
    channels = channels or as_series(value[0], f"{name}[0]", **wanted).shape[1]
    return [
        as_series(item, f"{name}[{index}]", channels=channels, **wanted)
        for index, item in enumerate(value)
    ]


def as_targets(
    targets: Any, inputs: list[Any], names: Names = None, given: Any = None
) -> list[Any]:
    """The targets of checked inputs: as many series, each of the same length.

    If the inputs as they were `given` had rows out of place, the targets' rows move with them.
    """
    if not hasattr(targets, "__len__") or getattr(targets, "ndim", 1) == 0:
        raise DataError(f"targets must be a series, not {targets!r}. Give other options by name.")
    # How many series the inputs are settles what a list of lists would leave open.
    listed = isinstance(targets, list | tuple) or getattr(targets, "ndim", 0) == 3
    several = len(targets) == len(inputs) and (listed or len(inputs) > 1)
    several = several and np.ndim(next(iter(targets))) > 0
    items = list(targets) if several else [targets]
    sources = given if isinstance(given, list | tuple) else [given]
    if len(sources) == len(items):
        pairs = zip(items, sources, strict=True)
        items = [_moved_with(*pair, inputs[0].dtype, names) for pair in pairs]
    items = as_series_list(items, "targets", dtype=inputs[0].dtype, names=names, several=True)
    input_lengths, target_lengths = list(map(len, inputs)), list(map(len, items))
    if input_lengths != target_lengths:
        raise DataError(
            f"Each input needs a target, but the inputs have length {_first_few(input_lengths)} "
            f"and the targets {_first_few(target_lengths)}. Time runs down the rows; write NaN for "
            "a target that is missing."
        )
    return items


def _moved_with(targets: Any, inputs: Any, dtype: DTypeLike, names: Names) -> Any:
    if not hasattr(getattr(inputs, "index", None), "nlevels") or len(targets) != len(inputs):
        return targets
    return as_series(
        rows_like(targets, inputs), "targets", dtype=dtype, names=names, timing=timing_of(inputs)
    )


def _first_few(numbers: list[int]) -> str:
    shown = ", ".join(map(str, numbers[:6]))
    return f"{shown}, …" if len(numbers) > 6 else shown
