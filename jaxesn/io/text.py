"""Finding the table of numbers in a text file."""

import collections
import csv
import io
import itertools
import re
from typing import TYPE_CHECKING, NamedTuple

from ..data.dates import DATE
from ..errors import DataError
from .headers import find_header

if TYPE_CHECKING:
    import pandas as pd

_BLANKS = " "
# Separator and decimal mark. Where two read a file equally well, the earlier one is taken.
_LAYOUTS = [(s, d) for s in (",", ";", "\t", "|", _BLANKS) for d in ".,"]
_SAMPLE = 500
_GAPS = {"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "missing", "-", "--", ".", "?"}
_SPELLED = [*_GAPS, "NaN", "NA", "N/A", "#N/A", "NULL"]  # the usual ones, which pandas finds faster
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d?\d?[{mark}]\d{{3}}") for mark in ".,"}
_SEVERAL = 3  # different whole numbers, which show that the others have thousands marks
_FOOTER = 20  # lines at most
_NOTES = 0.1  # of the lines, within which a column without a name that then stops holds notes
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(((\d+|[1-9]\d?\d?([{group}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf(inity)?)",
        re.IGNORECASE,
    )
    for mark, group in ((".", ","), (",", "."))
}


class Dialect(NamedTuple):
    """What the user said about a text table. See `read_table`."""

    skip: int = 0
    decimal: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()

    @property
    def gaps(self) -> set[str]:
        """The cells, in lower case, that stand for a missing value."""
        return _GAPS | {code.lower() for code in self.missing}


class _Reading(NamedTuple):
    separator: str
    decimal: str
    kinds: list[str]
    header: list[str] | None
    start: int
    flaws: tuple[int, int]
    """Characters in the data that are no number or date, and how far the header is from fitting."""


def parse(text: str, dialect: Dialect, separator: str | None = None) -> "pd.DataFrame":
    """The table in `text`, indexed by line number. Dates and labels stay text."""
    import pandas as pd

    text = text.lstrip("\ufeff").replace("−", "-")
    text = re.sub(r"\r+\n?", "\n", text.replace("\r\n", "\n")) if "\r" in text else text
    if dialect.skip:  # blank lines keep the numbers of the others
        text = "\n" * dialect.skip + "".join(text.split("\n", dialect.skip)[dialect.skip :])
    head = _head(text, dialect.skip)
    for marks, ends in (("\xa0\u202f\u2009'’", r"[\s,;|]"), (" ", r"[;\t|]")):
        # Blanks group thousands only where something else parts the cells.
        grouped = rf"(?:(?<={ends})|(?<={ends}-))\d{{1,3}}(?:[{marks}]\d{{3}})+(?![\d:])"
        if re.search(grouped, "\n".join(head[len(head) // 2 :])):
            text = re.sub(grouped, lambda found: re.sub(r"\D", "", found.group()), text)
            head = _head(text, dialect.skip)
    reading, doubtful = _choose(head, separator, dialect)
    width, mark = len(reading.kinds), reading.decimal
    # Where either mark may be the decimal one, numbers stay text until all of them have been seen.
    points_only = reading.separator == "," and '"' not in text
    doubtful = doubtful and not points_only and re.search(r"\d[.,]\d", text) is not None
    written = [k for k, kind in enumerate(reading.kinds) if doubtful or kind in ("date", "text")]
    try:
        frame = pd.read_csv(
            io.BytesIO(text.encode().split(b"\n", reading.start)[-1]),
            header=None,
            names=range(width),
            sep=r"\s+" if reading.separator == _BLANKS else reading.separator,
            decimal=mark,
            skipinitialspace=True,
            skip_blank_lines=False,
            dtype=dict.fromkeys(written, str),
            keep_default_na=False,
            na_values={
                k: [""] if kind == "text" else _SPELLED for k, kind in enumerate(reading.kinds)
            },
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        fault = str(error).split(": ")[-1].strip()
        fault = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + reading.start), fault)
        raise DataError(f"The rows differ in length: {fault}.") from None
    if not isinstance(frame.index, pd.RangeIndex):
        raise DataError(f"Line {reading.start + 1} has more than {width} cells.")
    frame.index += reading.start + 1
    frame = _without_blank_lines(frame, text)
    frame = _without_footer(frame, reading.kinds)
    frame.columns = reading.header or [""] * width
    numbers = [k for k, kind in enumerate(reading.kinds) if kind in ("number", "gap")]
    notes = [k for k in numbers if reading.kinds[k] == "gap" and _is_notes(frame.iloc[:, k])]
    unread = [k for k in numbers if k not in notes and frame.dtypes.iloc[k].kind not in "iuf"]
    cells = {k: _stripped(frame.iloc[:, k], dialect) for k in unread}
    if doubtful:
        dotted_dates = re.search(r"\d\.\d\d?\.\d", head[reading.start]) is not None
        mark = _decimal_mark(list(cells.values()), dotted_dates and reading.separator == ";")
    for k in unread:
        frame.isetitem(k, _numbers(cells[k], mark))
    for k in notes:
        frame.isetitem(k, float("nan"))
    return frame


def _head(text: str, skipped: int) -> list[str]:
    lines = itertools.islice(re.finditer(r"(?m)^.*$", text), skipped + _SAMPLE)
    return [line.group() for line in lines]


def _without_footer(frame: "pd.DataFrame", kinds: list[str]) -> "pd.DataFrame":
    """Rows such as "Total" or "Source: …" that follow the last time."""
    import pandas as pd

    for place, kind in enumerate(kinds):
        last = frame[place].iloc[-_FOOTER:]
        cells = last.astype(str).where(last.notna(), "0").str.strip()
        if kind == "date":
            timed = cells.str.contains(r"\d")
        elif kind == "number" and place == 0 < len(kinds) - 1:
            timed = ~cells.str.match("[A-Za-z#]")
            if not pd.to_numeric(last[timed].dropna(), errors="coerce").is_monotonic_increasing:
                continue
        else:
            continue
        frame = frame.iloc[: len(frame) - timed.to_numpy()[::-1].argmax()]
    return frame


def _is_notes(column: "pd.Series") -> bool:
    """Whether it holds an instrument's settings, beside the first rows of the data."""
    return not column.name and bool(column.iloc[int(_NOTES * len(column)) + 20 :].isna().all())


def _kind(cell: str, mark: str, gaps: set[str]) -> str:
    if cell.lower() in gaps:
        return "gap"
    if _NUMBER[mark].fullmatch(cell):
        return "number"
    return "date" if DATE.fullmatch(cell) else "text"


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == _BLANKS else line
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _read(head: list[str], separator: str, mark: str, gaps: set[str]) -> _Reading | None:
    rows = {k: _cells(line, separator) for k, line in enumerate(head) if line.strip()}
    kinds = {k: [_kind(cell, mark, gaps) for cell in cells] for k, cells in rows.items()}
    numeric = [k for k in rows if "number" in kinds[k] and not head[k].startswith(("#", "%"))]
    if not numeric:
        return None
    body = numeric[len(numeric) // 2 :]
    width = collections.Counter(len(rows[k]) for k in body).most_common(1)[0][0]
    columns = []
    for column in zip(*(kinds[k] for k in body if len(kinds[k]) == width), strict=True):
        found = collections.Counter(kind for kind in column if kind != "gap")
        columns.append(found.most_common(1)[0][0] if found else "gap")

    def is_data(k: int) -> bool:
        fits = (
            a in (b, "gap") or b in ("text", "gap") for a, b in zip(kinds[k], columns, strict=False)
        )
        filled = any(
            a == b != "text" != "gap" != a for a, b in zip(kinds[k], columns, strict=False)
        )
        return (
            len(kinds[k]) == width and all(fits) and filled and not head[k].startswith(("#", "%"))
        )

    start = next(filter(is_data, rows), None)
    if start is None or "number" not in columns:
        return None
    # A row with a faulty cell is still data, and must not pass for a title or a header.
    earlier = [k for k in rows if k < start]
    earlier = list(itertools.takewhile(lambda k: len(rows[k]) == width, reversed(earlier)))[::-1]
    while earlier and earlier[-1] in numeric and (len(earlier) > 1 or mark in head[earlier[-1]]):
        start = earlier.pop()
    above = [_cells(head[k].lstrip("#% "), separator) for k in rows if k < start]
    above = [cells for cells in above if any(cell.lower() not in _GAPS for cell in cells)]
    header = find_header(
        above,
        width,
        columns[-1] == "gap",
        lambda cell: _kind(cell, mark, gaps) in ("number", "date"),
    )
    # pandas names columns 0, 1, ... when they have no names.
    counted = [str(k) for k in range(width)]
    if not above and (rows[start] == ["", *counted[:-1]] or (rows[start] == counted and width > 2)):
        header, start = rows[start], start + 1
    unread = sum(
        len(cell)
        for k in rows
        if k >= start
        for cell, kind in zip(rows[k], kinds[k], strict=True)
        if kind == "text"
    )
    misfit = abs(len(above[-1]) - width) if above else 0
    ragged = sum(len(rows[k]) != width for k in rows if k >= start)
    skipped = sum(len(head[k]) for k in rows if k < start)
    return _Reading(separator, mark, columns, header, start, (unread + ragged + skipped, misfit))


def _choose(head: list[str], separator: str | None, dialect: Dialect) -> tuple[_Reading, bool]:
    """The best reading, and whether the other decimal mark reads the head as well."""
    layouts = [
        (s, d) for s, d in _LAYOUTS if separator in (None, s) and dialect.decimal in (None, d)
    ]
    try:
        readings = [
            reading for layout in layouts if (reading := _read(head, *layout, dialect.gaps))
        ]
    except csv.Error as error:
        raise DataError(f"This is not a text table: {error}.") from None
    if not readings:
        raise DataError("No column of numbers was found. If a long preamble hides it, give --skip.")
    best = min(readings, key=lambda reading: reading.flaws)
    tied = [reading for reading in readings if reading.flaws == best.flaws]
    single = [r for r in tied if len(r.kinds) == 1 < len(best.kinds)]
    # A name such as "Level, mm" has a comma too, but a blank after it.
    named_apart = best.header is not None and ", " not in head[best.start - 1]
    if best.separator == "," and single and dialect.decimal == ",":
        return single[0], False
    if best.separator == "," and single and not named_apart:
        raise DataError(
            f"Line {best.start + 1}, {head[best.start]!r}, may be two numbers or one with a "
            "decimal comma. Give the decimal mark with --decimal."
        )
    above = [_cells(line, best.separator) for line in head[: best.start][-_SEVERAL:]]
    values = [bool(cells) and all(map(_NUMBER[best.decimal].fullmatch, cells)) for cells in above]
    if sum(values) == _SEVERAL:
        raise DataError(
            f"The rows differ in length, from line {best.start + 1} on. If the numbers above that "
            "are no data, leave them out with --skip."
        )
    return best, sum(reading.separator == best.separator for reading in tied) > 1


def _decimal_mark(columns: list["pd.Series"], european: bool) -> str:
    """The one that these cells have, where a cell such as 1.500 or 1,500 may read both ways.

    Args:
        european: Whether the rest of the file is written as where points group thousands.
    """
    import pandas as pd

    cells = pd.concat(columns) if columns else pd.Series([], dtype=str)
    cells = cells[cells != ""]
    misfits = {mark: (~cells.map(_NUMBER[mark].fullmatch).astype(bool)).sum() for mark in ".,"}
    if misfits["."] != misfits[","]:
        return min(misfits, key=misfits.__getitem__)
    for mark, other in (".,", ",."):
        for column in columns:
            marked = column[column.map(_GROUPED[mark].fullmatch).astype(bool)]
            # Nothing writes 818 without decimals and 1.500 with spare ones. But a code such as
            # -999, or a round 100, says nothing by itself.
            hundreds = column[column.str.fullmatch(r"[+-]?[1-9]\d\d")].astype(int).abs()
            if hundreds.nunique() >= _SEVERAL and marked.str.endswith("0").any():
                return other
        marked = cells[cells.map(_GROUPED[mark].fullmatch).astype(bool)]
        if len(marked) and (mark == "," or european):
            raise DataError(
                f"In {marked.iloc[0]!r} the {mark!r} may be the decimal mark, or may group "
                "thousands. Give the decimal mark with --decimal."
            )
    return "."


def _without_blank_lines(frame: "pd.DataFrame", text: str) -> "pd.DataFrame":
    """A blank line is layout, where a row of empty cells is a missing sample."""
    empty = frame.index[frame.isna().all(axis=1)]
    if len(empty) == 0:
        return frame
    numbers, place = [1], 0
    for found in re.finditer(r"\n *(?=\n|$)", text):
        numbers.append(numbers[-1] + text.count("\n", place, found.end()))
        place = found.end()
    blank = empty.intersection(numbers[1:])
    kept = frame.drop(index=blank)
    kept = kept.loc[: kept.last_valid_index()]
    inside = [k for k in blank if k < kept.index[-1]]
    if frame.shape[1] == 1 and 0 < len(inside) < len(kept) - 1:
        raise DataError(
            f"Line {inside[0]} is blank, which in a single column may be a missing sample. "
            "Write NaN there if it is, or else delete the line."
        )
    return kept


def _stripped(column: "pd.Series", dialect: Dialect) -> "pd.Series":
    """Its cells as text, and empty where they stand for a gap."""
    cells = column.astype(object).where(column.notna(), "").astype(str).str.strip()
    return cells.mask(cells.str.lower().isin(dialect.gaps), "")


def _numbers(cells: "pd.Series", mark: str) -> "pd.Series":
    gap = cells == ""
    bad = ~gap & ~cells.map(_NUMBER[mark].fullmatch).astype(bool)
    if bad.any():
        line = bad.idxmax()
        raise DataError(
            f"Line {line} has {cells[line]!r} where a number belongs. If that stands for a missing "
            "sample, name it with --missing."
        )
    plain = cells.str.replace("," if mark == "." else ".", "").str.replace(mark, ".")
    return plain.mask(gap, "nan").map(float)
