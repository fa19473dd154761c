"""From a data file or a frame to its series."""

import contextlib
import dataclasses
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..checks import as_count, as_setting, require_choice
from ..data.dates import TIME_NAME, readings
from ..data.frames import Timing
from ..data.outliers import Screening, screen
from ..data.spacing import is_descending
from ..data.timeline import Timeline, in_words, is_sampled_as, locate
from ..errors import BadSampleWarning, DataError
from . import formats
from .calendar import Columns, is_whole, joined, unstacked
from .columns import Time, find_group, find_time, given_time, has_time_name, is_label
from .tables import Table, Tables
from .text import Dialect

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True)
class _Wishes:
    """What the caller said about the columns. See `read_table`."""

    columns: list[str] | None
    dt: float | None
    time: list[str] | None
    time_format: str | None
    group: list[str] | None
    missing: tuple[str, ...]


def read_table(
    path: "str | os.PathLike[str] | pd.DataFrame | pd.Series",
    columns: Sequence[str] | None = None,
    dt: float | None = None,
    *,
    sheet: str | None = None,
    time: str | Sequence[str] | None = None,
    time_format: str | None = None,
    missing: Any = (),
    group: str | Sequence[str] | None = None,
    skip: int = 0,
    decimal: str | None = None,
    encoding: str | None = None,
    keep_outliers: bool = False,
    by_place: bool = False,
) -> Any:
    """Read a series from a file. The options are for a file that is refused as unclear.

    Columns are named in any case, or by their number from one.

    Args:
        path: A text table, spreadsheet, `.npy`, `.npz`, `.mat` or Parquet file, `-` for standard
            input, or a pandas object.
        columns: The channels. By default every column of numbers that is neither a time nor an id.
        dt: The time between rows. It overrides a time column, which then only says whether the
            newest row comes first.
        sheet: The one of a spreadsheet to read.
        time: The time column, or several that make up the time. Rows that it skips are gaps,
            however many.
        time_format: That of the dates, as for `strptime`.
        missing: One or several more numbers or words that stand for a missing value.
        group: The column, or the columns, that tell several series apart.
        skip: Lines to leave out at the top of a text table or a sheet.
        decimal: The decimal mark, `"."` or `","`. The other may group thousands.
        encoding: That of a text file.
        keep_outliers: Keep missing-value codes such as −999, and isolated wild samples. By default
            they are gaps.
        by_place: Take the channels in their order where the file or `columns` has no names.

    Returns:
        A `Table`; or `Tables`, if the file holds several series.

    Raises:
        DataError: If the file cannot be read, or reads in two ways.

    Warns:
        BadSampleWarning: If codes or wild samples were made gaps.
    """
    if decimal is not None:
        require_choice(decimal, "decimal", (".", ","))
    dt = None if dt is None else float(as_setting(dt, "dt", float, above=True))
    codes = tuple(code.strip() for code in _listed(missing) or ())
    for name, value in (("columns", columns), ("time", time), ("group", group)):
        if _listed(value) == []:
            raise DataError(f"{name} is empty. Name a column, or leave it out.")
    wishes = _Wishes(_listed(columns), dt, _listed(time), time_format, _listed(group), codes)
    if isinstance(path, str | os.PathLike):
        dialect = Dialect(as_count(skip, "skip", 0), decimal, encoding, codes)
        try:
            tables = _read_file(path, wishes, sheet, dialect, by_place)
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
    else:
        tables = _tables(formats.from_pandas(path), wishes)
    tables = tables if keep_outliers else _screened(tables)
    result = tables[0] if len(tables) == 1 else Tables(tables)
    if result.screening:
        warnings.warn(f"{result.screening}.", BadSampleWarning, stacklevel=2)
    return result


def _listed(value: Any) -> list[str] | None:
    return None if value is None else [str(item) for item in np.ravel(np.array(value, object))]


def _read_file(
    path: Any, wishes: _Wishes, sheet: str | None, dialect: Dialect, by_place: bool
) -> list[Table]:
    formats.require_size(0 if path == "-" else os.path.getsize(path))
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    frame, wanted = formats.read_frame(content, wishes.columns, sheet, dialect), wishes.columns
    del content
    if by_place and wanted and (not any(frame.columns) or "".join(wanted).isdecimal()):
        tables = _tables(frame, dataclasses.replace(wishes, columns=None))
        if len(tables[0].names) == len(wanted) and set(tables[0].names) != set(wanted):
            return tables
    return _tables(frame, wishes)


def _screened(tables: list[Table]) -> list[Table]:
    names = tables[0].names
    series, found = screen([table.values for table in tables], names)
    screened = []
    for index, (table, values) in enumerate(zip(tables, series, strict=True)):
        own = Screening(tuple(sample for sample in found.samples if sample.series == index), names)
        screened.append(dataclasses.replace(table, values=values, screening=own))
    return screened


def _tables(frame: "pd.DataFrame", wishes: _Wishes) -> list[Table]:
    if frame.shape[1] > len(frame) > 0 and not any(frame.columns):
        raise DataError(f"The table is {frame.shape}: time must run down the rows. Transpose it.")
    if wishes.columns in (None, ["value"]) and wishes.time is None:
        frame = unstacked(frame)
    names = [str(name) or str(place + 1) for place, name in enumerate(frame.columns)]
    filled = frame.notna().any(axis=1).to_numpy()
    rows = frame if filled.all() else frame[filled]
    every = {k: rows.iloc[:, k] for k in range(len(names)) if rows.iloc[:, k].notna().any()}
    chosen = None if wishes.columns is None else _places(wishes.columns, names)
    group = _places(wishes.group or (), names, every)
    spare = {k: column for k, column in every.items() if k not in (*(chosen or ()), *group)}
    time = _time(spare, names, wishes, alone=len(every) == 1)
    if not group and (place := find_group(spare, time)) is not None:
        group = [place]
    if chosen is None:
        chosen = _channels(spare, time, group)
    _require_numbers(every, chosen, names)

    values = frame.iloc[:, chosen].to_numpy(float, copy=True)
    values[np.isin(values, _numbers_among(wishes.missing))] = np.nan
    if time.column is not None or group:
        values = values[filled]  # a row with no time either is only layout
    used = (*chosen, *group, *(time.sources if wishes.dt is None else ()))
    blank = Table(
        values=values,
        names=tuple(names[place] for place in chosen),
        timeline=Timeline.counting(len(values), 1.0),
        time_column=None,
        ignored=tuple(names[place] for place in every if place not in used),
    )
    if not group:
        return [_timed(blank, time.column, wishes)]
    for place in group:
        if (unlabelled := every[place].isna()).any():
            raise DataError(f"Line {unlabelled.idxmax()} has no {names[place]}.")
    labels = joined([every[place] for place in group]).rename(" ".join(names[k] for k in group))
    return _split(blank, labels, time.column, wishes)


def _time(columns: Columns, names: list[str], wishes: _Wishes, alone: bool) -> Time:
    if wishes.time is not None:
        return given_time(columns, _places(wishes.time, names, columns), wishes.time_format)
    if wishes.time_format is not None:
        fitting = [k for k in columns if readings(columns[k].dropna(), wishes.time_format)]
        if not fitting:
            raise DataError(f"No column has the format {wishes.time_format}. Name it with --time.")
        return given_time(columns, fitting[:1], wishes.time_format)
    if alone and not any(TIME_NAME.fullmatch(names[place]) for place in columns):
        return Time()
    return find_time(columns)


def _channels(columns: Columns, time: Time, group: list[int]) -> list[int]:
    numbers = [k for k, x in columns.items() if x.dtype.kind in "iuf" and not is_label(x)]
    numbers = [place for place in numbers if place not in (*time.sources, *group)]
    # pandas and R write their row numbers under an empty name.
    if (
        0 in numbers
        and columns[0].name == ""
        and is_whole(columns[0])
        and any(x.name for x in columns.values())
    ):
        numbers.remove(0)
    measured = [place for place in numbers if place not in time.others]
    # A straight line is shaped like a time, but may be all that was measured.
    lines = [
        k for k in numbers if k > max(time.sources, default=k) and not has_time_name(columns[k])
    ]
    if not measured and not lines:
        raise DataError("There is no column of numbers besides the time.")
    return measured or lines


def _require_numbers(columns: Columns, chosen: list[int], names: list[str]) -> None:
    for place in chosen:
        if place not in columns or columns[place].dtype.kind not in "iuf":
            raise DataError(f"Column {names[place]!r} holds no numbers.")
        if (infinite := np.isinf(columns[place])).any():
            raise DataError(f"Line {infinite.idxmax()} of column {names[place]!r} is infinite.")


def _numbers_among(codes: Sequence[str]) -> list[float]:
    numbers = []
    for code in codes:
        with contextlib.suppress(ValueError):
            numbers.append(float(code.replace(",", ".")))
    return numbers


def _timed(table: Table, times: Any, wishes: _Wishes) -> Table:
    """The table with its rows in the order of these times, and with their timeline."""
    values, form = table.values, wishes.time_format
    counted = Timeline.counting(len(values), wishes.dt or 1.0)
    if times is None:
        return dataclasses.replace(table, timeline=counted)
    try:
        timeline, places = locate(times, form, trusted=wishes.time is not None)
    except DataError:
        if wishes.dt is None:
            raise
        # Uneven times still say which end is the newest.
        read = readings(times.dropna(), form)
        if not read and times.dtype.kind in "iuf":
            read = [times]
        descending = bool(read) and all(is_descending(own.to_numpy()) for own in read)
        return dataclasses.replace(
            table, values=values[::-1] if descending else values, timeline=counted
        )
    sampling = (timeline.unit, timeline.step) if len(places) > 2 else None
    if wishes.dt is not None:
        values = values[np.argsort(places)]
        return dataclasses.replace(table, values=values, timeline=counted, sampling=sampling)
    return dataclasses.replace(
        table,
        values=Timing(places).arranged(values),
        timeline=timeline,
        time_column=timeline.name,
        sampling=sampling,
    )


def _split(table: Table, labels: "pd.Series", times: Any, wishes: _Wishes) -> list[Table]:
    """A table for each label, in the order in which they first appear."""
    tables = []
    for label, rows in labels.groupby(labels, sort=False).indices.items():
        own = dataclasses.replace(table, values=table.values[rows], group=(str(labels.name), label))
        tables.append(_timed(own, None if times is None else times.iloc[rows], wishes))
    timed = [table for table in tables if table.sampling and wishes.dt is None]
    for other in timed[1:]:
        pair: Any = other.sampling, timed[0].sampling
        if not is_sampled_as(pair[0], pair[1], len(other.values)):
            raise DataError(
                f"The series by {labels.name} have different time steps, {in_words(pair[1])} and "
                f"{in_words(pair[0])}. Resample them alike."
            )
    return tables


def _places(wanted: Sequence[str], names: list[str], among: Columns | None = None) -> list[int]:
    """Those of the columns with these names or numbers, which must be `among` some if given."""
    places = [place for name in wanted for place in _find(name.strip(), names)]
    for place in places:
        if among is not None and place not in among:
            raise DataError(f"Column {names[place]!r} is empty, or is named for two jobs.")
    return places


def _find(wanted: str, names: list[str]) -> list[int]:
    folded = [name.casefold() for name in names]
    for name, own in ((wanted, names), (wanted.casefold(), folded)):
        if own.count(name) > 1:
            raise DataError(f"Several columns are named {wanted!r}. Give the column's number.")
        if name in own:
            return [own.index(name)]
    if matrix := [k for k, name in enumerate(folded) if name.startswith(f"{wanted.casefold()}[")]:
        return matrix
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return [int(wanted) - 1]
    raise DataError(f"There is no column {wanted!r}. The columns are {', '.join(names)}.")
