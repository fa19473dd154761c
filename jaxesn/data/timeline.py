"""Evenly spaced times: finding them in a column or an index, and continuing them."""

import dataclasses
import math
import re
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import DataError
from .dates import readings, unreadable
from .spacing import even_grid, is_descending

if TYPE_CHECKING:
    import pandas as pd

Sampling = tuple[str, float]
"""The unit of time and the step in it."""

_DAY = 86_400  # seconds
_HOUR = np.timedelta64(1, "h")
_SAME_STEP = 0.01  # the share by which two steps may differ
_JITTER = 0.4  # of a step, by which the span of some times may be off
_WEEK = 7
_DIGITS = 14
# Between them, these change their clocks at most of the hours at which any zone does.
_ZONES = (
    *("America/New_York", "Europe/London", "Europe/Berlin", "Europe/Helsinki"),
    *("Australia/Sydney", "Pacific/Auckland"),
)
_COUNT_NAME = re.compile(r"(years?|days?|weeks?|months?|steps?|index|samples?)\b", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Timeline:
    """Evenly spaced times, known by the last one.

    Attributes:
        name: That of the column.
        unit: `"number"`; or `"day"`, `"business day"` or `"month"`.
        last: A number, or else an ISO date.
        step: In that unit.
        clock_changes: For local times without a zone, each change of the clocks: the step before
            it, counted from the last, and the hours by which they went back.
    """

    name: str
    unit: str
    last: Any
    step: float
    clock_changes: tuple[tuple[int, int], ...] = dataclasses.field(default=(), compare=False)

    @classmethod
    def counting(cls, rows: int, step: float) -> "Timeline":
        """The times of rows that start at zero."""
        return cls("time", "number", (rows - 1) * step, step)

    def steps_after(self, earlier: "Timeline") -> float:
        """How many steps its last time lies after the last of another with the same sampling."""
        if self.unit == "number":
            return (self.last - earlier.last) / self.step
        end, start = datetime.fromisoformat(self.last), datetime.fromisoformat(earlier.last)
        if self.unit == "month":
            return (12 * (end.year - start.year) + end.month - start.month) / self.step
        if self.unit == "business day":
            return float(np.busday_count(start.date(), end.date())) / self.step
        if (end.tzinfo is None) != (start.tzinfo is None):
            raise DataError(f"Only one of {self.last} and {earlier.last} has a time zone.")
        return (end - start).total_seconds() / _DAY / self.step

    def following(self, count: int, first: int = 1) -> list[str]:
        """`count` times as text, from the `first` after the last. Zero is the last itself."""
        ahead = np.arange(first, first + count)
        if self.unit == "number":
            times = self.last + self.step * ahead
            if first < 1 and self.last:  # counting back leaves the last time's rounding error
                times = times.round(_DIGITS - math.ceil(math.log10(abs(self.last)))) + 0.0
            return [f"{time:.15g}" for time in times]
        # Importing pandas would take longer than most forecasts.
        clock, zone = re.findall(r"(.*?)((?:[+-]\d\d:\d\d)?)$", self.last)[0]
        # Nanoseconds reach only three centuries from 1970, so only fast data are counted in them.
        tick, per_second = ("ns", 1e9) if self.step * _DAY < 1e-3 else ("us", 1e6)
        start = np.datetime64(clock).astype(f"M8[{tick}]")
        today = start.astype("M8[D]")
        if self.unit == "day":
            times = start + (ahead * self.step * _DAY * per_second).round().astype(f"m8[{tick}]")
            for before, hours in self.clock_changes:
                times[ahead <= before] += hours * _HOUR
        elif self.unit == "business day":
            times = np.busday_offset(today, ahead * int(self.step)) + (start - today)
        else:
            times = _same_day_of_month(today, ahead * int(self.step)) + (start - today)
        units = ("s", "ms", "us", "ns") if zone else ("D", "s", "ms", "us", "ns")
        exact = next(unit for unit in units if np.all(times.astype(f"M8[{unit}]") == times))
        written = times.astype(f"M8[{exact}]").astype(str).tolist()
        return [time.replace("T", " ") + zone for time in written]


def _same_day_of_month(today: np.datetime64, months_ahead: np.ndarray) -> np.ndarray:
    """The end of a month stays its end."""
    day, month = np.timedelta64(1, "D"), np.timedelta64(1, "M")
    months = today.astype("M8[M]") + np.append(0, months_ahead) * month
    firsts, ends = months.astype("M8[D]"), (months + month).astype("M8[D]") - day
    return (ends if today == ends[0] else np.minimum(firsts + (today - firsts[0]), ends))[1:]


def in_words(sampling: Sampling) -> str:
    """A time step as people say it, such as "1 day" or "0.0417 days (1 h)"."""
    unit, step = sampling
    if unit == "number":
        return f"{step:g}"
    words = f"{step:g} {unit}" if step == 1 else f"{step:g} {unit}s"
    if unit == "day" and step < 1:
        seconds = step * _DAY
        sizes = (("h", 3600), ("min", 60), ("s", 1))
        name, size = next((pair for pair in sizes if seconds > 0.999 * pair[1]), sizes[-1])
        return f"{words} ({seconds / size:g} {name})"
    return words


def is_sampled_as(found: Sampling, wanted: Sampling, rows: int) -> bool:
    """Whether so many rows with one sampling can continue data with another."""
    within_a_week = (found[0], wanted[0]) == ("day", "business day") and rows < _WEEK - 1
    same_unit = found[0] == wanted[0] or within_a_week
    rounding = _JITTER / max(rows - 1, 1)  # a few rounded times tell their step only roughly
    return same_unit and math.isclose(found[1], wanted[1], rel_tol=max(_SAME_STEP, rounding))


def locate(
    column: "pd.Series", form: str | None = None, trusted: bool = False
) -> tuple[Timeline, np.ndarray]:
    """The even grid that the times lie on, and each row's place on it. Rows may be missing.

    Args:
        column: Numbers, dates or text, indexed by line.
        form: The format of the dates, as for `strptime`. By default it is found from all of them.
        trusted: Take missing rows for gaps, however many and regular they are.

    Raises:
        DataError: If the times cannot be read, read in two ways, or are uneven.
    """
    results = grids(column, form, trusted)
    if len({timeline for timeline, _ in results}) > 1:
        raise DataError(
            f"{column.iloc[-1]!r} may have its day or its month first. Say which with "
            "--time-format, as in %d/%m/%Y."
        )
    return results[0]


def grids(
    column: "pd.Series", form: str | None = None, trusted: bool = False
) -> list[tuple[Timeline, np.ndarray]]:
    """What `locate` gives, for each reading of the times that leaves the fewest gaps."""
    name = str(column.name) or "time"
    if column.isna().any():
        raise DataError(f"Line {column.isna().idxmax()} has no {name}.")
    results, errors = [], []
    for dates in readings(column, form):
        try:
            results.append(_locate_dates(dates, column, name, trusted))
        except DataError as error:
            errors.append(error)
    if not results:
        if errors or form is not None or column.dtype.kind not in "iuf":
            raise errors[0] if errors else unreadable(column, form)
        times = column.to_numpy(float)
        step, places = even_grid(
            times, column, trusted=trusted, whole=bool(_COUNT_NAME.match(name))
        )
        return [(Timeline(name, "number", float(times.max()), step), places)]
    fewest = min(places.max() for _, places in results)
    return [result for result in results if result[1].max() == fewest]


def _locate_dates(
    dates: "pd.Series", column: "pd.Series", name: str, trusted: bool
) -> tuple[Timeline, np.ndarray]:
    clock = dates.dt.tz_localize(None).to_numpy()
    days, months = clock.astype("M8[D]"), clock.astype("M8[M]")
    daily = bool(np.all(clock - days == clock[0] - days[0]))
    same_day = np.all(days - months == days[0] - months[0])
    unit, per_unit, shifts = "day", 1, np.zeros(len(dates), "m8[h]")
    if daily and (same_day or dates.dt.is_month_end.all()):
        unit, times = "month", months.astype(float)
    elif daily and _are_business_days(days):
        unit, times = "business day", np.busday_count(days.min(), days).astype(float)
    elif daily:
        times = days.astype(float)
    else:
        if dates.dt.tz is None:
            shifts = _clock_changes(dates)
        elapsed = (dates - dates.min()).to_numpy() + shifts
        times, per_unit = elapsed / np.timedelta64(1, "s"), _DAY
    step, places = even_grid(times, column, trusted=trusted, whole=daily)
    last, rows = places.argmax(), np.flatnonzero(np.diff(shifts))
    pairs = (sorted((row, row + 1), key=lambda k: places[k]) for row in rows)
    changes = tuple(
        (int(places[before] - places[last]), int((shifts[after] - shifts[before]) // _HOUR))
        for before, after in pairs
    )
    return Timeline(name, unit, dates.iloc[last].isoformat(), step / per_unit, changes), places


def _are_business_days(days: np.ndarray) -> bool:
    """Whether they run from day to day, past at least one weekend and onto none."""
    steps = np.abs(np.diff(days).astype(int))
    span = (days.max() - days.min()).astype(int)
    weekends = span > np.busday_count(days.min(), days.max())
    return bool(weekends and np.median(steps) == 1 and np.is_busday(days).all())


def _clock_changes(dates: "pd.Series") -> np.ndarray:
    """What to add to local times without a zone, so that summer time neither skips nor repeats."""
    order = slice(None, None, -1 if is_descending(dates.to_numpy()) else 1)
    dates = dates.iloc[order]
    steps = np.diff(dates.to_numpy())
    shift = steps - np.sort(steps)[len(steps) // 2]
    rows, changes = np.flatnonzero(np.abs(shift) == _HOUR), np.zeros(len(dates), steps.dtype)
    # The time that was due next does not exist where the clocks go forward. Where they go back, the
    # time that came instead exists twice.
    due = dates.iloc[rows + 1] - np.maximum(shift[rows], 0 * _HOUR)
    for zone in _ZONES if len(rows) else ():
        changing = due.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").isna().to_numpy()
        summer = np.ones(len(dates), bool)
        if changing.any() and dates.dt.tz_localize(zone, summer, nonexistent="NaT").notna().all():
            changes[rows[changing] + 1] = -shift[rows[changing]]
            break
    return changes.cumsum()[order]


def time_unit(sampling: Sampling | None, dt: Any) -> str:
    """The name of the unit in which `dt` is given, as far as the data's own times show it."""
    if sampling is None:
        return "sample" if float(dt) == 1 else "time unit"
    unit, step = sampling
    return unit if unit != "number" and np.isclose(float(dt), step) else "time unit"
