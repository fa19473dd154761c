"""What the columns of a table are: the time, the label of a series, or channels."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data.dates import MAYBE_TIME_NAME, TIME_NAME, looks_dated, readings
from ..data.spacing import is_even
from ..errors import DataError
from . import calendar
from .calendar import Columns, is_counting, is_field, is_numeric, is_whole, name_of

if TYPE_CHECKING:
    import pandas as pd

_ID_NAME = re.compile(
    r"(.*[\W_])?id|(station|stn|site|sensor|unit|run|trial|subject|group|recording|segment)"
    r"([\W_]?(id|no|nr|number|code))?"
)
_COUNTER_NAME = re.compile(r"(steps?|index|samples?|frame|cycle)($|[\W_])")
_DURATION = r"\s*(-?\d+ days? [+]?\d\d:\d\d:[\d.]+|-?[\d.]+ ?(ms|s|sec|min|h|hr))\s*"
_MOSTLY = 0.8  # of the steps, that go one way in a column whose times start again for each series
_REPEATS = 0.1  # the share of repeated times that calls for several series
_LEAST_IN_GROUP = 3  # rows, on average
_HEAD = 200  # rows by which text is judged


class Time(NamedTuple):
    """The time of a table's rows.

    Attributes:
        column: Numbers, text or dates; None if there is none.
        sources: The places of the columns that it is made from.
        others: Those of other columns that tell the time or count rows, and so are no channels.
    """

    column: Any = None
    sources: tuple[int, ...] = ()
    others: tuple[int, ...] = ()


def find_time(columns: Columns) -> Time:
    """The time, by the names and the contents of the columns."""
    timelike: list[int] = []
    leading = True
    for place, column in columns.items():
        if _is_time(column, leading, first=leading and not timelike):
            timelike.append(place)
        elif not is_label(column):
            leading = False
    written = [k for k in timelike if not is_numeric(columns[k]) or readings(columns[k].dropna())]
    column, sources = calendar.assembled(columns, written)
    if column is None:
        column, sources = _numeric_time(columns, timelike)
    if column is None:
        column, sources = _text_time(columns)
    # Beside a time that is certain, a straight line is a channel, such as a ramp of a setpoint.
    certain = column is not None and (not is_numeric(column) or has_time_name(column))
    others = [k for k in timelike if not certain or _tells_time(columns[k]) or k in written]
    return Time(column, tuple(sources), tuple(place for place in others if place not in sources))


def given_time(columns: Columns, places: Sequence[int], form: str | None) -> Time:
    """The time in the columns that the user named."""
    own = dict(enumerate(columns[place] for place in places))
    column = own[0]
    if len(own) > 1:
        found = Time() if form else find_time(own)
        whole = len(found.sources) == len(own)
        column = found.column if whole else calendar.joined(list(own.values()), form)
    rest = (k for k, x in columns.items() if k not in places and _is_time(x, False, False))
    others = tuple(k for k in rest if _tells_time(columns[k]) or readings(columns[k].dropna()))
    return Time(column, tuple(places), others)


def has_time_name(column: "pd.Series") -> bool:
    """Whether its name is one that a time may have."""
    return bool(TIME_NAME.match(name_of(column)) or MAYBE_TIME_NAME.match(name_of(column)))


def _is_counter(column: "pd.Series") -> bool:
    return is_whole(column) and bool(np.mean(np.abs(np.diff(column.dropna())) == 1) > _MOSTLY)


def _tells_time(column: "pd.Series") -> bool:
    """Whether a column that is shaped like a time is also named like one, or counts."""
    if not is_numeric(column) or has_time_name(column) or is_field(column):
        return True
    return _is_counter(column) or calendar.is_year(column)


def _is_time(column: "pd.Series", leading: bool, first: bool) -> bool:
    """Whether a column is named or shaped like a time.

    Args:
        leading, first: Whether no channel is before it, and whether no time is either.
    """
    cells, name = column.dropna(), name_of(column)
    if not is_numeric(column):
        return looks_dated(cells.iloc[:_HEAD]).mean() > 0.5 or readings(cells.iloc[:_HEAD]) != []
    if is_field(column) or (first and TIME_NAME.match(name)):
        return True
    steps = np.diff(cells.to_numpy(float))
    if len(steps) < 2 or not steps.any() or not np.isfinite(steps).all():
        return False
    ordered = bool(np.all(steps >= 0) or np.all(steps <= 0))
    one_way = max(np.mean(steps >= 0), np.mean(steps <= 0)) > _MOSTLY
    even = np.mean(np.abs(steps / np.median(np.abs(steps[steps != 0]))).round(2) == 1)
    if TIME_NAME.fullmatch(name) and one_way:
        return True
    named = has_time_name(column) and column.name != "T"  # which is mostly a temperature
    regular = one_way and even > _MOSTLY
    if named and (regular or (ordered and (leading or TIME_NAME.match(name)))):
        return True
    if not ordered:
        return False
    return (leading and even > 0.9) or is_even(cells.to_numpy(float)) or readings(cells) != []


def _numeric_time(columns: Columns, timelike: list[int]) -> tuple[Any, list[int]]:
    """The likeliest of the columns that hold numbers for times, with any finer field after it."""

    def is_cyclic(column: "pd.Series") -> bool:
        ordered = column.is_monotonic_increasing or column.is_monotonic_decreasing
        return is_field(column) and not ordered and name_of(column) not in calendar.YEAR.names

    def doubt(place: int) -> tuple[bool, bool, bool]:
        column = columns[place]
        counts = bool(_COUNTER_NAME.match(name_of(column)))
        # A row number comes before the time.
        return counts, not has_time_name(column), _is_counter(column)

    candidates = [place for place in timelike if not is_cyclic(columns[place])]
    if not candidates:
        return None, []
    best = min(candidates, key=doubt)
    column, finer = columns[best], [k for k in timelike if k > best and is_cyclic(columns[k])]
    if finer and is_whole(column) and not column.is_unique:
        return (column + calendar.shares(columns[finer[0]])).rename(column.name), [best, finer[0]]
    return column, [best]


def _text_time(columns: Columns) -> tuple[Any, list[int]]:
    """Durations such as "0.5 sec", in seconds. Or text of no known form that is named a date, which
    must then be refused: it may say that the newest row comes first."""
    import pandas as pd

    for place, column in columns.items():
        if is_numeric(column) or not (has_time_name(column) or column.name == ""):
            continue
        head = column.dropna().iloc[:_HEAD].astype(str)
        if head.str.fullmatch(_DURATION).all():
            return pd.to_timedelta(column, errors="coerce").dt.total_seconds(), [place]
        if TIME_NAME.match(name_of(column)) and head.str.contains(r"\d").all() and head.is_unique:
            return column, [place]
    return None, []


def is_label(column: "pd.Series") -> bool:
    """Whether it names things rather than measures them: text, or whole numbers under such a name
    as `station` or `run` that stay, count or take turns."""
    if not is_numeric(column):
        return column.dtype.kind != "M"
    if _ID_NAME.fullmatch(name_of(column)) is None or not is_whole(column):
        return False
    return is_counting(column) or _takes_turns(column)


def _takes_turns(column: "pd.Series") -> bool:
    """Whether it goes through the same few values again and again."""
    values, count = column.to_numpy(), column.nunique()
    return 1 < count < len(values) and np.mean(values[count:] == values[:-count]) > _MOSTLY


def find_group(columns: Columns, time: Time) -> int | None:
    """The place of the column that tells several series apart, if there is one.

    Raises:
        DataError: If two columns would split the rows in different ways.
    """
    repeated = time.column is not None and time.column.duplicated().mean() > _REPEATS
    splits: dict[bytes, int] = {}
    for place, column in columns.items():
        if place in (*time.sources, *time.others) or name_of(column) in calendar.FIELD_NAMES:
            continue
        placed = repeated and is_numeric(column) and place < min(time.sources)
        if not (
            placed or is_label(column) or (repeated and is_whole(column) and _takes_turns(column))
        ):
            continue
        codes, labels = column.factorize()
        if not 1 < len(labels) <= len(column) / _LEAST_IN_GROUP or np.any(codes < 0):
            continue
        if repeated:
            splitting = not time.column.to_frame().assign(_series=codes).duplicated().any()
        else:  # then only its name says so, and each series must stand in one block
            named = _ID_NAME.fullmatch(name_of(column)) is not None
            splitting = named and bool(np.all(np.diff(codes) >= 0))
        if splitting:
            splits.setdefault(codes.tobytes(), place)
    if len(splits) > 1:
        names = " or ".join(repr(columns[place].name) for place in splits.values())
        raise DataError(f"The rows may be split into series by {names}. Name one with --group.")
    return next(iter(splits.values()), None)
