"""A time that is spread over several columns: a date and an hour, or a year and a month."""

import functools
import re
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data.dates import readings
from ..errors import DataError

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[int, "pd.Series"]
"""By their place in the table."""


class Field(NamedTuple):
    """A part of a date that has a column of its own.

    Attributes:
        names: What such a column is called.
        doubtful_names: Those that also name measurements, such as rain in mm or a heart rate. They
            count only where the coarser fields need this one.
        low, high: The values that it may have.
    """

    names: tuple[str, ...]
    doubtful_names: tuple[str, ...]
    low: int
    high: int


YEAR = Field(("year", "yr", "yy", "yyyy", "jahr"), (), 0, 9999)
_MONTH = Field(("month", "mo", "mon", "monat"), ("mm", "period"), 1, 12)
_QUARTER = Field(("quarter", "qtr"), ("q", "period"), 1, 4)
_WEEK = Field(("week", "wk"), (), 1, 53)
_DAY = Field(("day", "dy", "tag"), ("dd",), 1, 31)
_DAY_OF_YEAR = Field(("doy", "day", "jday", "day_of_year", "dayofyear"), (), 1, 366)
_HOUR = Field(("hour", "hh", "stunde"), ("hr",), 0, 24)
_MINUTE = Field(("minute",), ("min", "mn", "mm"), 0, 59)
_SECOND = Field(("second",), ("sec", "ss"), 0, 60)
_PERIOD = Field(("period",), (), 0, 9999)  # such as the half hours of an electricity market
_OTHER = Field(("weekday", "season"), (), 0, 7)
_FIELDS = (
    YEAR,
    _MONTH,
    _QUARTER,
    _WEEK,
    _DAY,
    _DAY_OF_YEAR,
    _HOUR,
    _MINUTE,
    _SECOND,
    _PERIOD,
    _OTHER,
)
FIELD_NAMES = frozenset(name for field in _FIELDS for name in field.names)
_MONTH_NAMES = (
    *("jan(uary?)?", "feb(ruary?)?", "mar(ch)?|märz?|mrz", "apr(il)?", "ma[yi]", "jun[ei]?"),
    *("jul[yi]?", "aug(ust)?", "sep(t|tember)?", "o[ck]t(ober)?", "nov(ember)?", "de[cz](ember)?"),
)
_FIRST_SHORT_YEAR = 50  # of those with two digits that lie in the last century
_COUNTING = 0.9  # of a field's steps, that stay, move on or start again


def name_of(column: "pd.Series") -> str:
    """As it is compared."""
    return str(column.name).strip().casefold()


def is_numeric(column: "pd.Series") -> bool:
    return column.dtype.kind in "iuf"


def is_whole(column: "pd.Series") -> bool:
    """Whether it holds whole numbers alone, gaps aside."""
    return is_numeric(column) and bool((column.dropna() % 1 == 0).all())


def as_text(column: "pd.Series") -> "pd.Series":
    """Its cells as they would be written, whole numbers without a point."""
    whole = is_whole(column) and column.notna().all()
    return (column.astype("int64") if whole else column).astype(str)


def is_counting(column: "pd.Series") -> bool:
    """Whether its whole numbers go as a calendar's or an id's do, in a few kinds of step."""
    steps = column.dropna().diff().value_counts(normalize=True)
    return is_whole(column) and (len(steps) <= 3 or steps.iloc[:3].sum() >= _COUNTING)


def _fits(column: "pd.Series", field: Field) -> bool:
    return is_whole(column) and bool(column.dropna().between(field.low, field.high).all())


def is_field(column: "pd.Series") -> bool:
    """Whether it is a part of a date by its name and by its values."""
    named = (field for field in _FIELDS if name_of(column) in field.names)
    return any(_fits(column, field) for field in named) and is_counting(column)


def joined(columns: Sequence["pd.Series"], form: str | None = None) -> "pd.Series":
    """Their cells with blanks between. Numbers get back the leading zeros of the `form`."""
    texts = list(map(as_text, columns))
    samples = datetime(2000, 1, 1).strftime(form).split() if form else []
    if len(samples) == len(columns):
        parts = zip(columns, texts, samples, strict=True)
        texts = [text.str.zfill(len(like)) if is_numeric(x) else text for x, text, like in parts]
    return functools.reduce(lambda left, right: left + " " + right, texts).rename(columns[0].name)


class _Taker:
    """Hands out each field once, and remembers which columns it used."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.used = columns, list[int]()

    def named(self, field: Field, needed: bool = True) -> Any:
        """The numbers of the column that is named like this field, if there is one. Unless it is
        `needed` to tell the rows apart, a doubtful name counts only over a constant."""
        for place, column in self.columns.items():
            if place in self.used or name_of(column) not in (*field.names, *field.doubtful_names):
                continue
            if not needed and name_of(column) not in field.names and column.nunique() > 1:
                continue
            numbers = column if is_numeric(column) else _numbers_in(column, field)
            # A period is a month only if there are twelve.
            vague = (
                name_of(column) == "period" and field is not _PERIOD and numbers.max() != field.high
            )
            if numbers.notna().any() and _fits(numbers, field) and not vague:
                self.used.append(place)
                return numbers
        return None

    def __call__(self, field: Field, reaching: int) -> Any:
        """That one; or under any name the next column, if it counts up to at least `reaching`."""
        if (numbers := self.named(field)) is not None:
            return numbers
        place = next((place for place in self.columns if place > self.used[-1]), None)
        if place is None or name_of(column := self.columns[place]) in FIELD_NAMES:
            return None
        if _fits(column, field) and column.max() >= reaching and is_counting(column):
            self.used.append(place)
            return column
        return None


def _numbers_in(column: "pd.Series", field: Field) -> "pd.Series":
    """Those of cells such as Jan, M01 or Q1; all NaN unless every cell has one."""
    number = {_MONTH: month_number, _QUARTER: _quarter_number}.get(field, lambda _: np.nan)
    numbers = column.map({cell: number(cell) for cell in column.unique()}).astype(float)
    return numbers if numbers.notna().all() else numbers * np.nan


def month_number(name: Any) -> float:
    """From an English or German name, whole or cut short, or from M01; NaN for anything else."""
    name = str(name).strip(" .").casefold()
    if re.fullmatch(r"m?(0?[1-9]|1[012])", name):
        return int(name.lstrip("m"))
    matches = (k for k, month in enumerate(_MONTH_NAMES, 1) if re.fullmatch(month, name))
    return next(matches, np.nan)


def _quarter_number(name: Any) -> float:
    found = re.fullmatch(r"q(?:tr)?([1-4])", str(name).strip().casefold())
    return int(found[1]) if found else np.nan


def assembled(columns: Columns, written: Sequence[int]) -> tuple[Any, list[int]]:
    """Dates from one column or from their fields, with any time of day; and the columns used.

    Args:
        columns: All that may take part.
        written: The places of those that hold dates or times of day.
    """
    import pandas as pd

    take = _Taker(columns)
    clocks = [k for k in written if re.match(r"\s*\d\d?:\d\d", str(columns[k].iloc[0]))]
    dated = [place for place in written if place not in clocks]
    if len(dated) > 1:  # not the date of the export
        dated.sort(key=lambda place: -columns[place].nunique())
    take.used += dated[:1]
    dates = columns[dated[0]] if dated else _dates_from_fields(take)
    if dates is None:
        return (columns[clocks[0]], clocks[:1]) if clocks else (None, [])
    if clocks and ":" not in as_text(dates.iloc[:1]).iloc[0]:
        return joined([dates, columns[clocks[0]]]), [*take.used, clocks[0]]
    if not dates.is_unique and len(read := readings(dates.dropna())) > 0:
        # Of two readings, the one in which the days follow most closely.
        days = min(read, key=lambda own: own.diff().abs().sum()).reindex(dates.index)
        fields = ((_HOUR, "h", 23), (_MINUTE, "min", 30), (_SECOND, "s", 30))
        for field, unit, reaching in fields if days.dt.normalize().equals(days) else ():
            numbers = take.named(field, False) if days.is_unique else take(field, reaching)
            if numbers is None:
                break
            dates = days = days + pd.to_timedelta(numbers, unit=unit)
        if not days.is_unique and (periods := take.named(_PERIOD)) is not None:
            dates = days + pd.to_timedelta(shares(periods), unit="D").dt.round("s")
    if len(dates) > 1 and (dates == dates.iloc[0]).all():
        return None, []
    return dates.rename(columns[dated[0]].name if dated else "date"), take.used


def shares(counts: "pd.Series") -> "pd.Series":
    """How far a count that starts again and again has got through its cycle, from 0 up to 1."""
    values = np.unique(counts.dropna())
    step = np.diff(values).min() if len(values) > 1 else 1
    return (counts - values[0]) / (np.ptp(values) + step)


def _dates_from_fields(take: _Taker) -> Any:
    """None unless there is a year, and a month, a quarter, a week or a day of the year."""
    import pandas as pd

    year = take.named(YEAR)
    if year is None:  # under another name, only the first column of numbers
        place = next((k for k, column in take.columns.items() if is_numeric(column)), None)
        if place is None or not is_year(year := take.columns[place]):
            return None
        take.used.append(place)
    if year.is_unique:
        return None
    if year.max() < 100:  # two digits, which may pass from 99 to 0
        century = 1900 if year.iloc[0] >= _FIRST_SHORT_YEAR else 2000
        year = century + year - 100 * (year.diff().fillna(0) / 100).round().cumsum()
    fields, later = {"year": year, "month": 1, "day": 1}, 0 * year
    if (month := take(_MONTH, 12)) is not None:
        day = take.named(_DAY, False) if (12 * year + month).is_unique else take(_DAY, 28)
        fields |= {"month": month, "day": 1 if day is None else day}
    elif (quarter := take.named(_QUARTER)) is not None:
        fields["month"] = 3 * quarter - 2
    elif (day := take.named(_DAY_OF_YEAR)) is not None:
        later = day - 1
    elif (week := take.named(_WEEK)) is not None:  # ISO 8601: week 1 holds the 4th of January
        fields["day"] = 4
        fourth = pd.to_datetime(pd.DataFrame(fields), errors="coerce")
        later = 7 * (week - 1) - fourth.dt.day_of_week
    else:
        return None
    dates = pd.to_datetime(pd.DataFrame(fields), errors="coerce")
    if dates.isna().any():
        raise DataError(f"The year, month and day on line {dates.isna().idxmax()} make no date.")
    return dates + pd.to_timedelta(later, unit="D")


def is_year(column: "pd.Series") -> bool:
    """Whether its values could only be years, whole or with a fraction."""
    if not (is_numeric(column) and column.between(1500, 2200).all()):
        return False
    return column.is_monotonic_increasing or column.is_monotonic_decreasing


def unstacked(frame: "pd.DataFrame") -> "pd.DataFrame":
    """A table with a row for each year and a column for each month or quarter, as one with a row
    for each of those. Other numbers in it are yearly summaries. Any other table stays as it is."""
    for number, field in ((month_number, _MONTH), (_quarter_number, _QUARTER)):
        counts = np.array([number(name) for name in frame.columns])
        places = np.flatnonzero(~np.isnan(counts))
        before = [frame.iloc[:, place] for place in range(min(places, default=0))]
        years = [k for k, x in enumerate(before) if name_of(x) in YEAR.names or is_year(x.dropna())]
        if years and counts[places].tolist() == list(range(1, field.high + 1)):
            break
    else:
        return frame
    year = years[0]
    frame = frame[before[year].notna()]
    if frame.iloc[:, year].is_monotonic_decreasing:
        frame = frame.iloc[::-1]
    labels = [place for place in range(len(before)) if place != year]
    long = frame.iloc[np.repeat(np.arange(len(frame)), field.high), [*labels, year]]
    long = long.set_axis([*frame.columns[labels], "year"], axis=1).reset_index(drop=True)
    long[field.names[0]] = np.tile(counts[places], len(frame))
    long["value"] = frame.iloc[:, places].to_numpy().ravel()
    return long.infer_objects()
