"""The even grid that measured times lie on, despite rounding, jitter and missing rows."""

from typing import TYPE_CHECKING

import numpy as np

from ..errors import DataError

if TYPE_CHECKING:
    import pandas as pd

_JITTER = 0.25  # of a step
_USUAL = 0.4  # of the median step, within which a step skips no row
_ROUNDING = 1.25  # last digits that times may span round a line, which is not quite the best one
_LONGEST_BREAK = 10  # lengths of the data
_MANY = 100  # gaps, or steps of another length, that are no accident
_COMMON, _SEVERAL = 0.15, 5  # a share and a count of such steps that are none either
_COMMON_IN_FRACTIONS = 0.03  # the same share where times have decimals, and so are likelier rounded
_REGULAR = 0.4  # spread of the rows between gaps, over their mean; near one for gaps by chance


def is_descending(times: np.ndarray) -> bool:
    """Whether more steps go down than up."""
    return bool(np.sum(times[1:] < times[:-1]) > np.sum(times[1:] > times[:-1]))


def even_grid(
    times: np.ndarray, column: "pd.Series", *, trusted: bool = False, whole: bool = False
) -> tuple[float, np.ndarray]:
    """The step, and each time's place counted from the earliest.

    Args:
        times: In the order of their rows, which may run backwards.
        column: The same as they were written, for the errors.
        trusted: Take missing rows for gaps, however many and regular they are.
        whole: They count days or the like, so a step of one is no rounding of anything else.
    """

    def refuse(wrong: np.ndarray, fault: str) -> None:
        if wrong.any():
            row = wrong.argmax() + 1
            raise DataError(
                f"Line {column.index[row]}: the time {column.iloc[row]} {fault}. Resample the data "
                "evenly, give --dt to take the rows as they stand, or name a column that tells "
                "several series apart with --group."
            )

    if len(times) < 2:
        return 1.0, np.zeros(len(times), int)
    descending = is_descending(times)
    times = -times if descending else times
    steps = np.diff(times)
    refuse(~(steps >= 0) | np.isinf(steps), "is out of order")
    digit, places = last_digit(times), np.arange(len(times))
    if not _is_rounded(times, digit, whole or trusted):
        refuse(steps == 0, "is repeated")
        usual = np.sort(steps)[(len(steps) - 1) // 2]
        near = max(_USUAL * usual, 1.5 * digit if usual > 1.5 * digit else 0)
        counts = steps / steps[np.abs(steps - usual) < near].mean()
        refuse(counts < 0.5, "breaks the even spacing")
        refuse(counts > _LONGEST_BREAK * len(times), "follows a break far longer than the data")
        places = np.append(0, counts.round().cumsum()).astype(int)
        if _misfit(times, places) > _ROUNDING * digit or usual < 1.5 * digit:
            refuse(np.abs(counts - counts.round()) > _JITTER, "breaks the even spacing")
        if not trusted:
            _require_believable_gaps(places, column)
    return _step(times, places, digit), places[-1] - places if descending else places


def is_even(times: np.ndarray) -> bool:
    """Whether these could be the times of consecutive rows, as far as their digits tell."""
    times = -times if is_descending(times) else times
    steps = np.diff(times)
    if len(steps) < 2 or not np.all(steps > 0):
        return False
    digit = last_digit(times)
    rounding = _ROUNDING * digit if steps.min() > 1.5 * digit else 0
    return _misfit(times, np.arange(len(times))) <= max(rounding, 1e-3 * steps.mean())


def last_digit(times: np.ndarray) -> float:
    """The place value of the last digit to which the largest of the times are written."""
    largest = np.sort(np.abs(times))[-max(min(len(times) // 10, 1000), _SEVERAL) :]
    for exponent in range(0, -16, -1):
        scaled = largest / 10.0**exponent
        if scaled[-1] >= 1 and np.all(np.abs(scaled - scaled.round()) <= 1e-14 * scaled[-1]):
            return 10.0**exponent
    return 0.0


def _misfit(times: np.ndarray, places: np.ndarray) -> float:
    """The width of the band round a straight line that holds all the times."""
    times, places = times - times.mean(), places - places.mean()
    return float(np.ptp(times - places * (places @ times) / (places @ places)))


def _is_rounded(times: np.ndarray, digit: float, whole: bool) -> bool:
    """Whether the rows are consecutive, and their steps differ only by the times' rounding."""
    steps = np.diff(times)
    if not 0.5 * digit < np.ptp(steps) < 1.5 * digit:
        return False
    if _misfit(times, np.arange(len(times))) > _ROUNDING * digit:
        return False
    if steps.min() > 1.5 * digit:
        return True
    if whole:
        return False
    odd = np.sum(np.abs(steps - digit) > 0.5 * digit)
    if steps.min() == 0:  # times that all come equally often are rather those of several series
        repeats = np.diff(np.flatnonzero(steps))
        return bool(odd >= _SEVERAL and len(np.unique(repeats)) > 1)
    # Steps of two digits among those of one may as well skip a row.
    common = _COMMON if digit >= 1 else _COMMON_IN_FRACTIONS
    return bool(odd >= min(_MANY, max(common * len(steps), _SEVERAL)))


def _step(times: np.ndarray, places: np.ndarray, digit: float) -> float:
    """The mean step; or the roundest step or rate that the times' last digit allows."""
    step = (times[-1] - times[0]) / places[-1]
    if 1e-3 * digit < _misfit(times, places) <= _ROUNDING * digit:
        for digits in range(1, 12):
            for candidate in (float(f"{step:.{digits}g}"), 1 / float(f"{1 / step:.{digits}g}")):
                if np.ptp(times - candidate * places) <= 1.001 * digit:
                    return candidate
    return float(f"{step:.12g}")


def _require_believable_gaps(places: np.ndarray, column: "pd.Series") -> None:
    """Hundreds of gaps that outnumber the rows, or come by the clock, mean a misread time."""
    breaks = np.flatnonzero(np.diff(places) > 1)
    missing = int(places[-1]) + 1 - len(places)
    if missing < _MANY or len(breaks) < 3:
        return
    apart = np.diff(breaks)
    regular = apart.std() < _REGULAR * apart.mean()
    if missing > len(places) or (regular and missing > 0.1 * len(places)):
        row = breaks[0]
        raise DataError(
            f"The times would leave {missing:,} gaps among {len(places):,} rows, the first between "
            f"{column.iloc[row]} and {column.iloc[row + 1]}. If they are dates, give their "
            "--time-format. If those rows are missing, confirm the column with --time. To take the "
            "rows as they stand, give --dt."
        )
