"""What the columns of a table are: the time, the label of a series, or channels."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data.dates import MAYBE_TIME_NAME, TIME_NAME, looks_dated, readings
from ..data.spacing import is_even
from ..errors import DataError

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[int, "pd.Series"]
"""By their place in the table."""


class _Part(NamedTuple):
    """A field of a date that has a column of its own."""

    name: str
    short_names: tuple[str, ...]
    """These also name measurements (rain in mm, a heart rate), so they count only in a chain."""
    low: int
    high: int


_YEAR = _Part("year", ("yr", "yy", "yyyy", "jahr"), 0, 9999)
_MONTH = _Part("month", ("mo", "mm", "mon", "monat"), 1, 12)
_QUARTER = _Part("quarter", ("qtr", "q"), 1, 4)
_DAY = _Part("day", ("dy", "dd", "tag"), 1, 31)
_DAY_OF_YEAR = _Part("doy", ("day", "jday", "day_of_year", "dayofyear"), 1, 366)
_HOUR = _Part("hour", ("hr", "hh", "stunde"), 0, 24)
_MINUTE = _Part("minute", ("min", "mn", "mm"), 0, 59)
_SECOND = _Part("second", ("sec", "ss"), 0, 60)
_WEEK, _WEEKDAY = _Part("week", (), 0, 53), _Part("weekday", (), 0, 7)
_PARTS = (_YEAR, _MONTH, _QUARTER, _DAY, _DAY_OF_YEAR, _HOUR, _MINUTE, _SECOND, _WEEK, _WEEKDAY)
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_ID_NAME = re.compile(
    r"(.*[\W_])?id|(station|site|run|trial|subject|group|recording|segment)([\W_]?(id|no|nr))?",
    re.IGNORECASE,
)
_MOSTLY = 0.8  # of the steps, that are even in a column whose times start again for each series
_REPEATS = 0.1  # the share of repeated times that calls for several series
_LEAST_IN_GROUP = 3  # rows, on average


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
    for place, column in columns.items():
        before = [k for k in columns if k < place and not is_label(columns[k])]
        if _is_time(column, leading=set(before) <= set(timelike)):
            timelike.append(place)
    column, sources = _assembled(columns, timelike)
    if column is None:
        named = [k for k in timelike if has_time_name(columns[k])]
        leading = [k for k in timelike if all(j in timelike for j in columns if j < k)]
        # A row number comes before the time.
        sources = [k for k in named or leading if not _is_cyclic(columns[k])]
        sources = sources[-1:]
        column = columns[sources[0]] if sources else None
    return Time(column, tuple(sources), tuple(k for k in timelike if k not in sources))


def given_time(columns: Columns, places: Sequence[int], form: str | None) -> Time:
    """The time in the columns that the user named."""
    own = {place: columns[place] for place in places}
    others = find_time({k: column for k, column in columns.items() if k not in own})
    column = own[places[0]]
    if len(own) > 1:
        column = None if form else _assembled(own, [k for k in own if _is_time(own[k], True)])[0]
    column = _joined(list(own.values())) if column is None else column
    return Time(column, tuple(places), (*others.sources, *others.others))


def _name(column: "pd.Series") -> str:
    return str(column.name).strip().casefold()


def _is_numeric(column: "pd.Series") -> bool:
    return column.dtype.kind in "iuf"


def has_time_name(column: "pd.Series") -> bool:
    return bool(TIME_NAME.match(_name(column)) or MAYBE_TIME_NAME.match(_name(column)))


def _is_cyclic(column: "pd.Series") -> bool:
    """Whether it is a part of a date that starts again and again, as the hour does."""
    ordered = column.is_monotonic_increasing or column.is_monotonic_decreasing
    return _name(column) != _YEAR.name and _is_field(column) and not ordered


def _fits(column: "pd.Series", part: _Part) -> bool:
    cells = column.dropna()
    return _is_numeric(cells) and bool(
        (cells.between(part.low, part.high) & (cells % 1 == 0)).all()
    )


def _is_field(column: "pd.Series") -> bool:
    """Whether it is a part of a date under its full name."""
    return any(_name(column) == part.name and _fits(column, part) for part in _PARTS)


def _is_time(column: "pd.Series", leading: bool) -> bool:
    """Whether a column is named or shaped like a time. If `leading`, no channel is before it."""
    cells, name = column.dropna(), _name(column)
    if not _is_numeric(column):
        head = cells.iloc[:200]
        return looks_dated(head).mean() > 0.5 or readings(head) != []
    if _is_field(column) or TIME_NAME.fullmatch(name) or (leading and TIME_NAME.match(name)):
        return True
    steps = np.diff(cells.to_numpy(float))
    if len(steps) < 2 or not steps.any() or not np.isfinite(steps).all():
        return False
    ordered = bool(np.all(steps >= 0) or np.all(steps <= 0))
    even = np.mean(np.abs(steps / np.median(np.abs(steps[steps != 0]))).round(2) == 1)
    if has_time_name(column):
        one_way = max(np.mean(steps > 0), np.mean(steps < 0))
        if min(even, one_way) > _MOSTLY or (ordered and (leading or TIME_NAME.match(name))):
            return True
    if not ordered:
        return False
    return (leading and even > 0.9) or is_even(cells.to_numpy(float)) or readings(cells) != []


def _assembled(columns: Columns, timelike: Sequence[int]) -> tuple[Any, list[int]]:
    """Dates from one column or from their parts, with any time of day; and the columns used."""
    import pandas as pd

    used: list[int] = []

    def take(part: _Part) -> Any:
        for place, column in columns.items():
            named = _name(column) in (part.name, *part.short_names) and place not in used
            if named and part is _MONTH and not _is_numeric(column):
                column = column.map(_month_number)
            if named and column.notna().any() and _fits(column, part):
                used.append(place)
                return column
        return None

    written = [k for k in timelike if not _is_numeric(columns[k]) or readings(columns[k].dropna())]
    clocks = [k for k in written if re.fullmatch(r"\d\d?:\d\d.*", str(columns[k].iloc[0]).strip())]
    dated = [k for k in written if k not in clocks]
    if dated:
        used, dates = dated[:1], columns[dated[0]]
    else:
        dates = _dates_from_parts(take)
    if dates is None:
        return (columns[clocks[0]], clocks[:1]) if clocks else (None, [])
    if clocks and ":" not in as_text(dates.iloc[:1]).iloc[0]:
        return _joined([dates, columns[clocks[0]]]), [*used, clocks[0]]
    if not dates.is_unique and len(read := readings(dates.dropna())) > 0:
        # Of two readings, the one in which the days follow most closely.
        days = min(read, key=lambda own: own.diff().abs().sum()).reindex(dates.index)
        finest = days.dt.normalize().equals(days)
        for part in (_HOUR, _MINUTE, _SECOND):
            if not finest or (field := take(part)) is None:
                break
            dates = days = days + field * pd.Timedelta(1, part.name)
    return dates.rename(columns[used[0]].name if dated else "date"), used


def _dates_from_parts(take: Any) -> Any:
    """None unless there is a year, and a month, a quarter or a day of the year."""
    import pandas as pd

    year = take(_YEAR)
    if year is None or year.is_unique:
        return None
    year = year.where(year >= 100, year + np.where(year < 69, 2000, 1900))
    if (month := take(_MONTH)) is not None:
        day = take(_DAY)
        fields, later = {"month": month, "day": 1 if day is None else day}, 0
    elif (quarter := take(_QUARTER)) is not None:
        fields, later = {"month": 3 * quarter - 2, "day": 1}, 0
    elif (day := take(_DAY_OF_YEAR)) is not None:
        fields, later = {"month": 1, "day": 1}, day - 1
    else:
        return None
    dates = pd.to_datetime(pd.DataFrame({"year": year, **fields}), errors="coerce")
    if dates.isna().any():
        raise DataError(f"The year, month and day on line {dates.isna().idxmax()} make no date.")
    return dates + pd.to_timedelta(later, unit="D")


def as_text(column: "pd.Series") -> "pd.Series":
    """Its cells as they would be written, whole numbers without a point."""
    whole = _is_numeric(column) and (column % 1 == 0).all()
    return (column.astype("int64") if whole else column).astype(str)


def _joined(columns: list["pd.Series"]) -> "pd.Series":
    first, *rest = map(as_text, columns)
    return first.str.cat(rest, sep=" ").rename(columns[0].name)


def _month_number(name: Any) -> float:
    """From an English name, whole or cut short; NaN for anything else."""
    name = str(name).strip(" .").casefold()
    full = [month for month in _MONTH_NAMES if len(name) >= 3 and month.startswith(name)]
    return _MONTH_NAMES.index(full[0]) + 1 if full else np.nan


def is_label(column: "pd.Series") -> bool:
    """Whether it names things rather than measures them: text, or whole numbers under such a name
    as `station` or `run`."""
    if not _is_numeric(column):
        return column.dtype.kind != "M"
    named = _ID_NAME.fullmatch(_name(column)) is not None
    return named and bool((column.dropna() % 1 == 0).all())


def find_group(columns: Columns, time: Time) -> int | None:
    """The place of the column that tells several series apart, if there is one.

    Raises:
        DataError: If two columns would split the rows in different ways.
    """
    repeated = time.column is not None and time.column.duplicated().mean() > _REPEATS
    splits: dict[bytes, int] = {}
    for place, column in columns.items():
        before_time = repeated and place < min(time.sources) and _is_numeric(column)
        if place in (*time.sources, *time.others) or not (is_label(column) or before_time):
            continue
        codes, labels = column.factorize()
        if not 1 < len(labels) <= len(column) / _LEAST_IN_GROUP or np.any(codes < 0):
            continue
        if repeated:
            splitting = not time.column.to_frame().assign(_series=codes).duplicated().any()
        else:  # then only its name says so, and each series must stand in one block
            named = _ID_NAME.fullmatch(_name(column)) is not None
            splitting = named and bool(np.all(np.diff(codes) >= 0))
        if splitting:
            splits.setdefault(codes.tobytes(), place)
    if len(splits) > 1:
        names = " or ".join(repr(columns[place].name) for place in splits.values())
        raise DataError(f"The rows may be split into series by {names}. Name one with --group.")
    return next(iter(splits.values()), None)


def unstacked(frame: "pd.DataFrame") -> "pd.DataFrame":
    """A table with a row for each year and a column for each month, as one with a row for each
    month. Other numbers in it are yearly summaries. Any other table stays as it is."""
    months = [_month_number(name) for name in frame.columns]
    places = [place for place, month in enumerate(months) if not np.isnan(month)]
    before = {k: frame.iloc[:, k] for k in range(min(places, default=0))}
    years = [k for k, x in before.items() if not is_label(x) and _fits(x, _YEAR)]
    if [months[place] for place in places] != list(range(1, 13)) or not years:
        return frame
    frame = frame[before[years[-1]].notna()]
    if frame.iloc[:, years[-1]].is_monotonic_decreasing:
        frame = frame.iloc[::-1]
    labels = [k for k, column in before.items() if is_label(column)]
    long = frame.iloc[np.repeat(np.arange(len(frame)), 12), [*labels, years[-1]]]
    long = long.set_axis([*frame.columns[labels], _YEAR.name], axis=1).reset_index(drop=True)
    long[_MONTH.name] = np.tile(np.arange(1, 13), len(frame))
    long["value"] = frame.iloc[:, places].to_numpy().ravel()
    return long.infer_objects()
