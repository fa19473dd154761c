"""The ways in which a column reads as dates."""

import re
import warnings
from datetime import datetime
from typing import TYPE_CHECKING

from ..errors import DataError

if TYPE_CHECKING:
    import pandas as pd

DATE = re.compile(
    r"(\d{4}[-/]\d\d?|\d{1,4}[-/. ]+(\d\d?|[a-z]{3,9})[-/. ]+\d{1,4}|[a-z]{3,9}\.? \d\d?,? \d{4})"
    r"([ t]+\d\d?:\d\d[\d:.]*( ?[ap]m)?( ?(z|utc|[+-]\d\d:?\d\d))?)?|\d\d?:\d\d[\d:.]*",
    re.IGNORECASE,
)
TIME_NAME = re.compile(r"(date_?time|time_?stamp|time|date|years?)($|[\W_])", re.IGNORECASE)
# These may also name a measurement, so they count only where the values look the part.
MAYBE_TIME_NAME = re.compile(
    r"(.*[\W_])?(t|tout|\w*times?|date|epoch|unix|elapsed|secs?|seconds?|ms|millis|micros|"
    r"minutes?|hours?|days?|months?|years?|steps?|index|samples?|frame|cycle|zeit|datum|temps)"
    r"($|[\W_])",
    re.IGNORECASE,
)
# Dates that are written as one whole number, by its digits.
_PACKED = {
    6: ("%Y%m", "%y%m%d"),
    7: ("%Y%j",),
    8: ("%Y%m%d",),
    10: ("%Y%m%d%H",),
    12: ("%Y%m%d%H%M",),
    14: ("%Y%m%d%H%M%S",),
}
_FIRST_YEAR, _LAST_YEAR = 1500, 2200  # of those
_MONTH = 31  # rows, in which a plain count would have passed for days
_MONTHLY = ("%b %Y", "%B %Y", "%b-%Y", "%b-%y", "%m/%Y", "%m-%Y", "%YM%m", "%Y %b")
_CLOCK = "%H:%M:%S.%f"
_TRIED_FIRST = 100  # rows, in which a wrong format mostly fails


def looks_dated(column: "pd.Series") -> "pd.Series":
    """Which cells have the shape of a date or a time of day."""
    return column.astype(str).str.strip().map(DATE.fullmatch).astype(bool)


def readings(column: "pd.Series", form: str | None = None) -> list["pd.Series"]:
    """Each different way in which the whole column reads as dates; with `form`, that one."""
    import pandas as pd

    if len(column) == 0 or column.dtype.kind == "b":
        return []
    if column.dtype.kind == "M":
        return [column]
    packed = column.dtype.kind in "iuf"
    text, forms = _packed(column, form) if packed else _written(column, form)
    # The end of a day may be written 24:00.
    late = None if packed else text.str.contains(r"(?:^|[ T])24:00")
    if late is not None and late.any():
        text = text.str.replace(r"(^|[ T])24:00", r"\g<1>00:00", regex=True)
    found: list[pd.Series] = []
    for own in forms:
        try:
            pd.to_datetime(text.iloc[:_TRIED_FIRST], format=own, utc=True)
            dates = _local(pd.to_datetime(text, format=own, utc=True), text, own)
        except ValueError, re.error:
            continue
        if late is not None and own != _CLOCK:
            dates += pd.to_timedelta(late.astype(int), unit="D")
        if packed and form is None and not dates.dt.year.between(_FIRST_YEAR, _LAST_YEAR).all():
            continue
        if not any(dates.equals(other) for other in found):
            found.append(dates)
        if packed:  # there the likelier format comes first
            break
    return found


def unreadable(column: "pd.Series", form: str | None) -> DataError:
    """The error for a column of times that has no `readings`."""
    if form is not None:
        return DataError(f"Times such as {column.iloc[0]} do not all have the format {form}.")
    dated = looks_dated(column)
    if dated.any() and not dated.all():
        line = dated.idxmin()
        return DataError(f"Line {line} has {column[line]!r} where a date belongs.")
    return DataError(
        f"The dates in column {column.name!r} are not all valid in one format that is known. Give "
        "theirs with --time-format, or --dt to take the rows as they stand."
    )


def _packed(column: "pd.Series", form: str | None) -> tuple["pd.Series", list[str]]:
    """Whole numbers as text, and the formats that have so many digits."""
    if form is not None and "." in form:  # such as 2021.01, whose last zeros are lost
        decimals = len(datetime(2000, 1, 1).strftime(form).partition(".")[2])
        return column.map(f"{{:.{decimals}f}}".format), [form]
    if not (column.min() >= 0 and column.max() < 1e15 and (column % 1 == 0).all()):
        return column, []
    least, digits = (len(str(int(end))) for end in (column.min(), column.max()))
    if form is not None:  # a number has lost its leading zeros
        width = len(datetime(2000, 1, 1).strftime(form))
        return column.astype("int64").astype(str).str.zfill(width), [form]
    if least < 6 and digits in (5, 6) and len(column) > _MONTH:  # as in 050101
        return column.astype("int64").astype(str).str.zfill(6), ["%y%m%d"]
    if least != digits or digits not in _PACKED:
        return column, []
    return column.astype("int64").astype(str), list(_PACKED[digits])


def _written(column: "pd.Series", form: str | None) -> tuple["pd.Series", list[str]]:
    """Text that is tidied for parsing, and the formats that its first cell may have."""
    from pandas.tseries.api import guess_datetime_format

    text = column.astype(str).str.strip()
    first = text.iloc[0]
    if form is not None:
        return text, [form]
    if re.fullmatch(r"\d{4}[- ]?Q[1-4]", first):
        months = {rf"[- ]?Q{quarter}$": f"-{3 * quarter - 2:02}" for quarter in range(1, 5)}
        return text.replace(months, regex=True), ["%Y-%m"]
    if re.fullmatch(r"\d\d?:\d\d[\d:.]*", first):  # a whole second is written without its fraction
        seconds = text.where(text.str.count(":") > 1, text + ":00")
        return seconds.where(seconds.str.contains(".", regex=False), seconds + ".0"), [_CLOCK]
    if re.fullmatch(r"\d\d?:\d\d(:\d\d)? ?[AP]M", first, re.IGNORECASE):
        return text, ["%I:%M:%S %p", "%I:%M %p"]
    if re.search(r":\d\d,\d+$", first):
        text = text.str.replace(",", ".")
    if re.search(r":\d\d (?!UTC)[A-Z]{1,3}T$", first):  # a zone's letters are no offset
        text = text.str.replace(r" [A-Z]+$", "", regex=True)
    first = text.iloc[0]
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(first, dayfirst=order) for order in (False, True)]
    if re.match(r"\d{4}[-/]", first):
        return text, ["ISO8601", *filter(None, guesses[:1])]
    short = [f"%{a}{mark}%{b}{mark}%y" for mark in "/.-" for a, b in ("md", "dm", "db")]
    clocks = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
    short = [
        day + clock for day in short for clock in clocks if clock.count(":") == first.count(":")
    ]
    return text, [*filter(None, guesses), *short, *_MONTHLY]


def _local(dates: "pd.Series", text: "pd.Series", form: str) -> "pd.Series":
    """From UTC back to the clock of the latest row. Daily rows ignore summer time, and a bare time
    of day goes on past midnight."""
    import pandas as pd

    zone = pd.to_datetime(text[dates.idxmax()], format=form).tz
    if form.startswith(("%H:", "%I:")) and "%d" not in form:
        days = (dates.diff() / pd.Timedelta(days=1)).fillna(0).round().cumsum()
        dates -= pd.to_timedelta(days, unit="D")
    if zone is None:
        return dates.dt.tz_localize(None)
    dates = dates.dt.tz_convert(zone)
    if text.str.extract(r"[ T](\d\d?:\d\d[\d:.]*)")[0].nunique() == 1:
        time_of_day = dates.max() - dates.max().normalize()
        return (dates - time_of_day).dt.round("D") + time_of_day
    return dates
