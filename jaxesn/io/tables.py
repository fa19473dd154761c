"""Data files: reading a series from one, and writing a forecast."""

import csv
import dataclasses
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..checks import as_setting
from ..data.series import TIME_NAME
from ..errors import DataError
from . import formats
from .timeline import Timeline, find_time, is_calendar, locate

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True)
class Table:
    """A series from a file.

    Attributes:
        values: `(time, channels)`, oldest first, with NaN for empty cells and missing rows.
        names: Of the channels; their column numbers if the file has no header.
        timeline: From the time column or the given dt; else it counts the rows from zero.
        time_column: The name of the column that the timeline came from, if any.
        ignored: The other columns.
    """

    values: np.ndarray
    names: tuple[str, ...]
    timeline: Timeline
    time_column: str | None
    ignored: tuple[str, ...] = ()

    @property
    def gaps(self) -> int:
        return int(np.isnan(self.values).sum())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.values, dtype, copy=copy)

    def __str__(self) -> str:
        timeline = self.timeline
        unit = "" if timeline.unit == "number" else f" {timeline.unit}{'s' * (timeline.step != 1)}"
        source = f" from column {self.time_column}" if self.time_column else ""
        return (
            f"{len(self.values)} samples of {', '.join(self.names)}; "
            + f"dt {timeline.step:g}{unit}{source}"
            + (f"; {self.gaps} missing" if self.gaps else "")
            + (f"; not used: {', '.join(self.ignored)}" if self.ignored else "")
        )


def read_table(
    path: "str | os.PathLike[str] | pd.DataFrame | pd.Series",
    columns: Sequence[str] | None = None,
    dt: float | None = None,
    *,
    sheet: str | None = None,
    by_place: bool = False,
) -> Table:
    """Read a text table, spreadsheet, `.npy`, `.npz`, `.mat` or Parquet file, standard input
    (`-`), or a pandas object.

    `columns` picks channels by name, in any case, or by number from one. Without it every column
    of numbers but the time is a channel. `dt` overrides a time column: rows stay as they stand.
    With `by_place`, channels are taken in their order where the file or `columns` has no names.
    """
    dt = None if dt is None else float(as_setting(dt, "dt", float, above=True))
    columns = [columns] if isinstance(columns, str) else columns
    columns = None if columns is None else list(map(str, columns))
    if not isinstance(path, str | os.PathLike):
        return _table(formats.from_pandas(path), columns, dt)
    try:
        formats.require_size(0 if path == "-" else os.path.getsize(path))
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        frame = formats.read_frame(content, columns, sheet)
        del content
        if by_place and columns and (not any(frame.columns) or "".join(columns).isdecimal()):
            table = _table(frame, None, dt)
            if len(table.names) == len(columns) and set(table.names) != set(columns):
                return table
        return _table(frame, columns, dt)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _table(frame: "pd.DataFrame", columns: Sequence[str] | None, dt: float | None) -> Table:
    if frame.shape[1] > len(frame) > 0 and not any(frame.columns):
        raise DataError(f"The table is {frame.shape}: time must run down the rows. Transpose it.")
    every = [frame.iloc[:, k] for k in range(frame.shape[1])]
    names = [str(name) or str(k + 1) for k, name in enumerate(frame.columns)]
    filled = frame.notna().any(axis=1)
    chosen = None if columns is None else [k for name in columns for k in _find(name, names)]
    spare = {
        k: x if filled.all() else x[filled] for k, x in enumerate(every) if k not in (chosen or ())
    }
    times, time = (
        find_time(spare) if len(every) > 1 or TIME_NAME.fullmatch(names[0]) else ([], None)
    )
    numeric = [k for k, c in enumerate(every) if c.dtype.kind in "iuf" and c.notna().any()]
    chosen = [k for k in numeric if k not in times] if chosen is None else chosen
    if not chosen:
        raise DataError("There is no column of numbers besides the time.")
    for k in chosen:
        if k not in numeric:
            raise DataError(f"Column {names[k]!r} holds no numbers.")
        if np.isinf(every[k]).any():
            raise DataError(
                f"Line {np.isinf(every[k]).idxmax()} of column {names[k]!r} is infinite."
            )
    values, channels = frame.iloc[:, chosen].to_numpy(float), tuple(names[k] for k in chosen)
    counters = [
        k for k in times if k in numeric and getattr(time, "name", "") not in (names[k], "")
    ]
    used = {
        *chosen,
        *(k for k in times if dt is None and (k not in counters or is_calendar(names[k]))),
    }
    ignored = tuple(names[k] for k, x in enumerate(every) if k not in used and x.notna().any())
    if dt is not None or time is None:
        values = values[filled] if times else values  # a row with no time either is only layout
        return Table(values, channels, Timeline.counting(len(values), dt or 1.0), None, ignored)
    timeline, places = locate(time)
    spread = np.full((places.max() + 1, len(chosen)), np.nan)
    spread[places] = values[filled]
    return Table(spread, channels, timeline, timeline.name, ignored)


def _find(wanted: str, names: list[str]) -> list[int]:
    wanted = wanted.strip()
    for same in (str.__eq__, lambda a, b: a.casefold() == b.casefold()):
        matches = [k for k, name in enumerate(names) if same(name, wanted)]
        if len(matches) > 1:
            raise DataError(f"Several columns are named {wanted!r}. Give the column's number.")
        if matches:
            return matches
    if matrix := [
        k for k, x in enumerate(names) if x.casefold().startswith(f"{wanted.casefold()}[")
    ]:
        return matrix
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return [int(wanted) - 1]
    raise DataError(f"There is no column {wanted!r}. The columns are {', '.join(names)}.")


def write_table(file: Any, values: np.ndarray, names: Sequence[str], before: Timeline) -> None:
    """Write CSV to an open text file: the times that follow `before`, then the channels."""
    writer = csv.writer(file, lineterminator="\n")
    # The apostrophe stops a spreadsheet from running a name as a formula.
    formula = ("=", "+", "-", "@", "\t", "\r")
    writer.writerow("'" * name.startswith(formula) + name for name in (before.name, *names))
    times = before.following(len(values))
    writer.writerows((time, *row) for time, row in zip(times, values.tolist(), strict=True))
