"""What the index of a pandas object says about time. It is read as a file's time column is."""

from typing import Any, NamedTuple

import numpy as np

from ..errors import DataError
from .dates import MAYBE_TIME_NAME, TIME_NAME, looks_dated, readings
from .timeline import Sampling, Timeline, grids, in_words, is_sampled_as

_LEAST_ROWS = 3  # fewer cannot tell a step from a gap
_MOST_DROPPED = 0.1  # of numbered rows; more were picked out on purpose


class Timing(NamedTuple):
    """When the rows of a series were measured.

    Attributes:
        places: Each row's place in the series, oldest first; None if that is where they stand.
        sampling: The unit and the step, if times are given.
    """

    places: np.ndarray | None = None
    sampling: Sampling | None = None

    def arranged(self, values: Any) -> Any:
        """The rows in their places, with NaN for those that are missing."""
        if self.places is None:
            return values
        rows = np.asarray(values)
        dtype = rows.dtype if rows.dtype.kind == "f" else float
        series = np.full((self.places.max() + 1, *rows.shape[1:]), np.nan, dtype)
        series[self.places] = rows
        return series

    def require(self, wanted: Sampling | None, rows: int, name: str) -> None:
        """Refuse times that are sampled otherwise than a model's training data."""
        if wanted and self.sampling and not is_sampled_as(self.sampling, wanted, rows):
            raise DataError(
                f"{name} has a time step of {in_words(self.sampling)}, and the model "
                f"{in_words(wanted)}. Resample the data, or fit a model to such data."
            )


def timing_of(value: Any, name: str = "series") -> Timing:
    """That of a pandas object or a `Table`. Anything else has none.

    Raises:
        DataError: If the index holds times that lie on no even grid.
    """
    index: Any = getattr(value, "index", None)
    if not hasattr(index, "nlevels"):
        return Timing(None, getattr(value, "sampling", None))
    column = index_times(index)
    if column is None:
        return Timing(_numbered_rows(index))
    try:
        results = grids(column)
    except DataError as error:
        cause = str(error).split(". ")[0].replace("Line", "Row")
        raise DataError(
            f"The index of {name} is not evenly spaced. {cause}. Resample it, give several series "
            "as a list, or pass .to_numpy() to take the rows as they stand."
        ) from None
    # A few dates may have the day or the month first, and then say nothing of the step.
    samplings, places = {(line.unit, line.step) for line, _ in results}, results[0][1]
    sampling = samplings.pop() if len(samplings) == 1 and len(places) >= _LEAST_ROWS else None
    in_place = np.array_equal(places, np.arange(len(places)))
    return Timing(None if in_place else places, sampling)


def sampling_of(value: Any) -> tuple[Sampling | None, float]:
    """That of a series or of the first in a list, if it has times; and the dt that follows."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    sampling = timing_of(first).sampling
    if isinstance(timeline := getattr(first, "timeline", None), Timeline):
        return sampling, timeline.step  # a table may have been given its dt
    return sampling, 1.0 if sampling is None else sampling[1]


def index_times(index: Any) -> Any:
    """The times in a pandas index, as a column; None if it holds row numbers or mere labels."""
    if index.nlevels > 1:
        index = index.get_level_values(-1)
        if index.dtype.kind != "M":
            return None
    label = str(index.name or "")
    numbered = index.dtype.kind in "iub" and not (
        TIME_NAME.match(label) or MAYBE_TIME_NAME.match(label)
    )
    if len(index) == 0 or (numbered and hasattr(index, "step")):
        return None
    if hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    elif index.dtype.kind == "m":
        index = index.total_seconds()
    column = index.to_series(index=range(len(index)), name=label or "time")
    if column.dtype.kind in "iufM" and not numbered:
        return column
    head = column.iloc[:200]
    return column if looks_dated(head).mean() > 0.5 or readings(head) else None


def _numbered_rows(index: Any) -> np.ndarray | None:
    """Rows that keep their numbers after a few were dropped, as by `dropna`, leave gaps.

    Any other order of numbers is what sorting or joining left behind, and is no time.
    """
    if index.nlevels > 1 or index.dtype.kind not in "iu" or hasattr(index, "step"):
        return None
    if len(index) < 2 or not (index.is_monotonic_increasing and index.is_unique):
        return None
    places = index.to_numpy("int64") - int(index[0])
    dropped = places[-1] + 1 - len(places)
    return places if 0 < dropped <= _MOST_DROPPED * len(places) else None


def rows_like(value: Any, other: Any) -> Any:
    """A pandas object with its rows in the order of another's, if both have the same times."""
    own, wanted = (getattr(item, "index", None) for item in (value, other))
    if not (hasattr(own, "nlevels") and hasattr(wanted, "nlevels")):
        return value
    reordered = len(value) == len(other) and not value.index.equals(other.index)
    if reordered and value.index.is_unique and index_times(value.index) is not None:
        return value.loc[other.index] if other.index.isin(value.index).all() else value
    return value
