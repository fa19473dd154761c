"""Data files: reading a series from one, and writing a forecast."""

import csv
import dataclasses
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..checks import DataError, as_array
from . import text
from .timeline import Timeline, is_time, locate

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
    """

    values: np.ndarray
    names: tuple[str, ...]
    timeline: Timeline
    time_column: str | None


def read_table(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    dt: float | None = None,
    *,
    by_place: bool = False,
) -> Table:
    """Read a `.npy` file or a text table; `-` is standard input.

    `columns` picks channels by name, in any case, or by number from one. Without it every column
    of numbers but the time is a channel. `dt` overrides a time column: rows stay as they stand.
    With `by_place`, channels are taken in their order where the file or `columns` has no names.
    """
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        frame = _frame(content)
        if by_place and columns and (not any(frame.columns) or "".join(columns).isdecimal()):
            table = _table(frame, None, dt)
            if len(table.names) == len(columns) and set(table.names) != set(columns):
                return table
        return _table(frame, columns, dt)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _frame(content: bytes) -> "pd.DataFrame":
    import charset_normalizer
    import pandas as pd

    if not content.startswith(np.lib.format.MAGIC_PREFIX):
        decoded = charset_normalizer.from_bytes(content).best()
        if decoded is None:
            raise DataError("This is neither a text table nor a .npy file.")
        return text.parse(str(decoded))
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise DataError(f"This .npy file cannot be read: {error}") from None
    if array.ndim not in (1, 2) or array.size == 0:
        raise DataError(f"The array must be (time, channels) and not empty, not {array.shape}.")
    frame = pd.DataFrame(array if array.dtype.names else as_array(array, "The array").astype(float))
    frame.columns = array.dtype.names or [""] * frame.shape[1]
    frame.index += 1
    return frame


def _table(frame: "pd.DataFrame", columns: Sequence[str] | None, dt: float | None) -> Table:
    if frame.shape[1] > len(frame) > 0 and not any(frame.columns):
        raise DataError(f"The table is {frame.shape}: time must run down the rows. Transpose it.")
    every = [frame.iloc[:, k] for k in range(frame.shape[1])]
    names = [str(name) or str(k + 1) for k, name in enumerate(frame.columns)]
    filled = frame.notna().any(axis=1)
    chosen = None if columns is None else [_find(name, names) for name in columns]
    times: list[int] = []
    for k, column in enumerate(every):
        if len(every) > 1 and k not in (chosen or ()) and is_time(column[filled], k == len(times)):
            times.append(k)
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
    if dt is not None or not times:
        return Table(values, channels, Timeline.counting(len(values), dt or 1.0), None)
    time = _time_column([every[k][filled] for k in times])
    timeline, places = locate(time)
    spread = np.full((places.max() + 1, len(chosen)), np.nan)
    spread[places] = values[filled]
    return Table(spread, channels, timeline, timeline.name)


def _time_column(candidates: list[Any]) -> Any:
    """A date joined to its time of day; else the last candidate, since a row number comes first."""
    written = [column for column in candidates if column.dtype.kind not in "iuf"]
    if len(written) == 2 and [":" in str(column.iloc[0]) for column in written] == [False, True]:
        return (written[0] + " " + written[1]).rename(written[0].name)
    return written[0] if written else candidates[-1]


def _find(wanted: str, names: list[str]) -> int:
    wanted = wanted.strip()
    for same in (str.__eq__, lambda a, b: a.casefold() == b.casefold()):
        matches = [k for k, name in enumerate(names) if same(name, wanted)]
        if len(matches) > 1:
            raise DataError(f"Several columns are named {wanted!r}. Give the column's number.")
        if matches:
            return matches[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise DataError(f"There is no column {wanted!r}. The columns are {', '.join(names)}.")


def write_table(file: Any, values: np.ndarray, names: Sequence[str], before: Timeline) -> None:
    """Write CSV to an open text file: the times that follow `before`, then the channels."""
    writer = csv.writer(file, lineterminator="\n")
    # The apostrophe stops a spreadsheet from running a name as a formula.
    formula = ("=", "+", "-", "@", "\t", "\r")
    writer.writerow("'" * name.startswith(formula) + name for name in (before.name, *names))
    times = before.following(len(values))
    writer.writerows((time, *row) for time, row in zip(times, values.tolist(), strict=True))
