"""A table's time column: finding it, putting it on an even grid, and continuing it."""

import dataclasses
import itertools
import re
import warnings
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.series import TIME_NAME
from ..errors import DataError
from .text import DATE

if TYPE_CHECKING:
    import pandas as pd

# These may also name a measurement, so they count only where the values are in order.
_MAYBE_TIME = re.compile(
    r"(.*[\W_])?(t|time|date|epoch|secs?|seconds?|ms|minutes?|hours?|days?|months?|steps?|index|"
    r"samples?|zeit|datum|temps)($|[\W_])|$",
    re.IGNORECASE,
)
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_DAY = 86_400 * 10**6  # dates are counted in microseconds


@dataclasses.dataclass(frozen=True)
class Timeline:
    """Evenly spaced times, known by the last one.

    `unit` is `"number"`; or `"day"` or `"month"`, and then `last` is an ISO date.
    """

    name: str
    unit: str
    last: Any
    step: float

    @classmethod
    def counting(cls, rows: int, step: float) -> "Timeline":
        """The times of rows that start at zero."""
        return cls("time", "number", (rows - 1) * step, step)

    def steps_after(self, earlier: "Timeline") -> float:
        """How many steps its last time lies after the last of another in the same unit."""
        if self.unit == "number":
            return (self.last - earlier.last) / self.step
        end, start = datetime.fromisoformat(self.last), datetime.fromisoformat(earlier.last)
        if self.unit == "month":
            return (12 * (end.year - start.year) + end.month - start.month) / self.step
        if (end.tzinfo is None) != (start.tzinfo is None):
            raise DataError(f"Only one of {self.last} and {earlier.last} has a time zone.")
        return (end - start).total_seconds() * 10**6 / _DAY / self.step

    def following(self, count: int) -> list[str]:
        """The next `count` times, as text."""
        ahead = np.arange(1, count + 1)
        if self.unit == "number":
            return [f"{time:.15g}" for time in self.last + self.step * ahead]
        # Importing pandas would take longer than most forecasts.
        last = datetime.fromisoformat(self.last)
        start = np.datetime64(clock := last.replace(tzinfo=None), "us")
        if self.unit == "day":
            times = start + (ahead * self.step * _DAY).round().astype("m8[us]")
        else:
            day, month = np.timedelta64(1, "D"), np.timedelta64(1, "M")
            months = start.astype("M8[M]") + int(self.step) * np.arange(count + 1) * month
            firsts, ends = months.astype("M8[D]"), (months + month).astype("M8[D]") - day
            today = start.astype("M8[D]")
            days = ends if today == ends[0] else np.minimum(firsts + (last.day - 1) * day, ends)
            times = days[1:] + (start - today)
        zone = last.isoformat().removeprefix(clock.isoformat())
        units = ("D", "s", "ms", "us")[bool(zone) :]
        exact = next(x for u in units if ((x := times.astype(f"M8[{u}]")) == times).all())
        return [time.replace("T", " ") + zone for time in exact.astype(str).tolist()]


def is_calendar(name: str) -> bool:
    return name.casefold() in _CALENDAR


def find_time(columns: dict[int, "pd.Series"]) -> tuple[list[int], Any]:
    """The places of the columns that tell the time or count rows, and the time itself if any."""
    import pandas as pd

    numeric = {str(x.name).casefold(): k for k, x in columns.items() if x.dtype.kind in "iuf"}
    parts = {name: numeric[name] for name in itertools.takewhile(numeric.__contains__, _CALENDAR)}
    places = list(parts.values()) if len(parts) > 1 else []
    calendar = bool(places)
    for k, column in columns.items():
        if k not in places and _is_time(column, set(range(k)) <= set(places)):
            places.append(k)
    if calendar:
        fields = pd.DataFrame({"day": 1} | {name: columns[k] for name, k in parts.items()})
        if (dates := pd.to_datetime(fields, errors="coerce")).isna().any():
            raise DataError(f"The {', '.join(parts)} on line {dates.isna().idxmax()} make no date.")
        return places, dates.rename("date")
    found = [columns[k] for k in places]
    written = [column for column in found if column.dtype.kind not in "iuf"]
    if len(written) == 2 and [":" in str(column.iloc[0]) for column in written] == [False, True]:
        return places, (written[0].astype(str) + " " + written[1].astype(str)).rename(
            written[0].name
        )
    # A row number comes before the time.
    return places, written[0] if written else found[-1] if found else None


def _is_time(column: "pd.Series", leading: bool) -> bool:
    """Whether a column is the time, by its contents and name. `leading` says it stands first."""
    name = str(column.name)
    if column.dtype.kind not in "iuf":
        cells = column.dropna().iloc[:200]
        return _dated(cells).mean() > 0.5 or _readings(cells) != []
    steps = np.diff(column.to_numpy(float))
    if TIME_NAME.match(name):
        return bool(leading or (steps >= 0).all() or (steps <= 0).all())
    if len(steps) < 2 or not ((steps >= 0).all() or (steps <= 0).all()) or not steps.any():
        return False
    even = np.abs(steps / np.median(steps[steps != 0]) - 1) < 0.01
    named = _MAYBE_TIME.match(name) is not None
    if name and named:
        return bool(leading or even.all())
    return leading and bool(even.mean() > 0.9 or _readings(column))


def _dated(column: "pd.Series") -> "pd.Series":
    return column.astype(str).str.strip().map(DATE.fullmatch).astype(bool)


def _readings(column: "pd.Series") -> list["pd.Series"]:
    """Each different way in which the whole column reads as dates."""
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    if len(column) == 0 or column.dtype.kind == "b":
        return []
    if column.dtype.kind == "M" and column.dt.tz is None:
        return [column]
    if column.dtype.kind in "iuf":
        if not (column.between(1500_01_01, 2500_12_31) & (column % 1 == 0)).all():
            return []
        text, formats = column.astype(int).astype(str), ["%Y%m%d"]
    else:
        text = column.astype(str).str.strip()
        first = text.iloc[0]
        with warnings.catch_warnings(action="ignore"):
            guesses = [guess_datetime_format(first, dayfirst=order) for order in (False, True)]
        short = [f"%{a}{s}%{b}{s}%y" for s in "/.-" for a, b in ("md", "dm", "db")]
        formats = [*filter(None, guesses), *short, "%H:%M:%S", "%H:%M:%S.%f", "%H:%M"]
        if re.match(r"\d{4}[-/]", first):
            formats = ["ISO8601", *filter(None, guesses[:1])]
    found: list[pd.Series] = []
    for form in formats:
        try:
            pd.to_datetime(text.iloc[:100], format=form, utc=True)  # a wrong one mostly fails here
            dates = _local(pd.to_datetime(text, format=form, utc=True), text, form)
        except ValueError:
            continue
        if not any(dates.equals(other) for other in found):
            found.append(dates)
    return found


def _local(dates: "pd.Series", text: "pd.Series", form: str) -> "pd.Series":
    """From UTC back to the clock of the latest row. Whole days ignore summer time."""
    import pandas as pd

    zone = pd.to_datetime(text[dates.idxmax()], format=form).tz
    if zone is None:
        return dates.dt.tz_localize(None)
    if text.str.contains("[ T]00:00").all():
        return dates.dt.tz_convert(zone).dt.round("D")
    return dates.dt.tz_convert(zone)


def locate(column: "pd.Series") -> tuple[Timeline, np.ndarray]:
    """The even grid that the times lie on, and each row's place on it. Rows may be missing."""
    name = str(column.name) or "time"
    if column.isna().any():
        raise DataError(f"Line {column.isna().idxmax()} has no {name}.")
    readings = _readings(column)
    if not readings:
        if column.dtype.kind not in "iuf":
            if not (dated := _dated(column)).all():
                line = dated.idxmin()
                raise DataError(f"Line {line} has {column[line]!r} where a date belongs.")
            raise DataError(f"The dates in column {name!r} are not all valid in one format.")
        times = column.to_numpy(float)
        step, places = _grid(times, column)
        return Timeline(name, "number", float(times.max()), step), places
    results, errors = [], []
    for dates in readings:
        try:
            results.append(_locate_dates(dates, column, name))
        except DataError as error:
            errors.append(error)
    if not results:
        raise errors[0]
    fewest = min(places.max() for _, places in results)
    results = [result for result in results if result[1].max() == fewest]
    if len({timeline for timeline, _ in results}) > 1:
        raise DataError(
            f"{column.iloc[-1]!r} may have its day or its month first. Write 2024-01-31."
        )
    return results[0]


def _locate_dates(
    dates: "pd.Series", column: "pd.Series", name: str
) -> tuple[Timeline, np.ndarray]:
    last, parts = dates.max().isoformat(), dates.dt
    if (parts.day.nunique() == 1 or parts.is_month_end.all()) and parts.time.nunique() == 1:
        step, places = _grid((12 * parts.year + parts.month).to_numpy(float), column)
        return Timeline(name, "month", last, step), places
    ticks = (dates - dates.min()).to_numpy().astype("m8[us]").astype(float)
    step, places = _grid(ticks, column)
    return Timeline(name, "day", last, step / _DAY), places


def _grid(times: np.ndarray, column: "pd.Series") -> tuple[float, np.ndarray]:
    def refuse(wrong: np.ndarray, fault: str) -> None:
        if wrong.any():
            row = wrong.argmax() + 1
            raise DataError(
                f"Line {column.index[row]}: the time {column.iloc[row]} {fault}. Resample the data "
                "evenly, or give dt to take the rows as they stand."
            )

    if len(times) < 2:
        return 1.0, np.zeros(len(times), int)
    descending = np.median(np.diff(times)) < 0
    steps = np.diff(times) * (-1 if descending else 1)
    refuse(steps == 0, "is repeated")
    refuse(~(steps > 0) | np.isinf(steps), "is out of order")
    usual = np.sort(steps)[(len(steps) - 1) // 2]
    counts = steps / steps[np.abs(steps / usual - 1) < 0.4].mean()
    refuse((np.abs(counts - counts.round()) > 0.25) | (counts < 0.5), "breaks the even spacing")
    refuse(counts > 10 * len(times), "follows a break far longer than the data")
    places = np.append(0, counts.round().cumsum()).astype(int)
    step = float(f"{steps.sum() / places[-1]:.12g}")
    return step, places[-1] - places if descending else places
