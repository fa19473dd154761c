"""Finding the table of numbers in a text file."""

import collections
import csv
import io
import itertools
import re
from typing import TYPE_CHECKING, NamedTuple

from ..errors import DataError

if TYPE_CHECKING:
    import pandas as pd

_BLANKS = " "
# Separator and decimal mark. Where two read a file equally well, the earlier one is taken.
_LAYOUTS = [(s, d) for s in (",", ";", "\t", "|", _BLANKS) for d in ".,"]
_SAMPLE = 500
_GAPS = {"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-"}
DATE = re.compile(
    r"(\d{4}[-/]\d\d?|\d{1,4}[-/. ]+(\d\d?|[a-z]{3,9})[-/. ]+\d{1,4}|[a-z]{3,9}\.? \d\d?,? \d{4})"
    r"([ t]+\d\d?:\d\d[\d:.]*( ?[ap]m)?( ?(z|utc|[+-]\d\d:?\d\d))?)?|\d\d?:\d\d[\d:.]*",
    re.IGNORECASE,
)
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(((\d+|[1-9]\d?\d?([{group}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf(inity)?)",
        re.IGNORECASE,
    )
    for mark, group in ((".", ","), (",", "."))
}


class _Reading(NamedTuple):
    separator: str
    decimal: str
    kinds: list[str]
    header: list[str] | None
    start: int
    flaws: tuple[int, int]
    """Characters in the data that are no number or date, and how far the header is from fitting."""


def parse(text: str, separator: str | None = None) -> "pd.DataFrame":
    """The table in `text`, indexed by line number. Dates and labels stay text."""
    import pandas as pd

    text = text.lstrip("\ufeff").replace("−", "-")
    text = re.sub(r"\r+\n?", "\n", text.replace("\r\n", "\n")) if "\r" in text else text
    head = _head(text)
    for marks, ends in (("\xa0\u202f\u2009'’", r"[\s,;|]"), (" ", r"[;\t|]")):
        # Blanks group thousands only where something else parts the cells.
        grouped = rf"(?:(?<={ends})|(?<={ends}-))\d{{1,3}}(?:[{marks}]\d{{3}})+(?![\d:])"
        if re.search(grouped, "\n".join(head[len(head) // 2 :])):
            text = re.sub(grouped, lambda found: re.sub(r"\D", "", found.group()), text)
            head = _head(text)
    reading = _choose(head, separator)
    width, mark = len(reading.kinds), reading.decimal
    try:
        frame = pd.read_csv(
            io.BytesIO(text.encode()), header=None, names=range(width), skiprows=reading.start,
            sep=r"\s+" if reading.separator == _BLANKS else reading.separator, decimal=mark,
            skipinitialspace=True, skip_blank_lines=False,
            dtype={k: str for k, kind in enumerate(reading.kinds) if kind in ("date", "text")},
            low_memory=False,
        )  # fmt: skip
    except pd.errors.ParserError as error:
        raise DataError(
            f"The rows differ in length: {str(error).split(': ')[-1].strip()}."
        ) from None
    if not isinstance(frame.index, pd.RangeIndex):
        raise DataError(f"Line {reading.start + 1} has more than {width} cells.")
    frame.index += reading.start + 1
    frame = _without_blank_lines(frame, text)
    for k in (k for k, kind in enumerate(reading.kinds) if kind == "date"):
        # Rows such as "Total" that follow the last date are a footer.
        dated = frame[k].iloc[-20:].fillna("0").str.contains(r"\d").to_numpy()
        frame = frame.iloc[: len(frame) - dated[::-1].argmax()]
    frame.columns = reading.header or [""] * width
    for k, kind in enumerate(reading.kinds):
        if kind in ("number", "gap") and frame.dtypes.iloc[k].kind not in "iuf":
            frame.isetitem(k, _numbers(frame.iloc[:, k], mark))
    return frame


def _head(text: str) -> list[str]:
    return [line.group() for line in itertools.islice(re.finditer(r"(?m)^.*$", text), _SAMPLE)]


def _kind(cell: str, mark: str) -> str:
    if cell.lower() in _GAPS:
        return "gap"
    return "number" if _NUMBER[mark].fullmatch(cell) else "date" if DATE.fullmatch(cell) else "text"


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == _BLANKS else line
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _read(head: list[str], separator: str, mark: str) -> _Reading | None:
    rows = {k: _cells(line, separator) for k, line in enumerate(head) if line.strip()}
    kinds = {k: [_kind(cell, mark) for cell in cells] for k, cells in rows.items()}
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
    earlier = [k for k in rows if k < start and len(rows[k]) == width]
    while earlier and earlier[-1] in numeric and (len(earlier) > 1 or mark in head[earlier[-1]]):
        start = earlier.pop()
    above = [_cells(head[k].lstrip("#% "), separator) for k in rows if k < start]
    above = [cells for cells in above if any(cell.lower() not in _GAPS for cell in cells)]
    # R leaves the cell over its row names out, and a line of units may stand under the names.
    fitting = [[""] * (width - len(c)) + c for c in above if width - 1 <= len(c) <= width]
    full = [cells for cells in above if len(cells) == width > 1 and all(cells[1:])]
    header = (
        full[-2:][0]
        if full
        else fitting[-1]
        if fitting and len(above[-1]) >= min(width, 2)
        else None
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


def _choose(head: list[str], separator: str | None) -> _Reading:
    try:
        layouts = [layout for layout in _LAYOUTS if separator in (None, layout[0])]
        readings = [reading for layout in layouts if (reading := _read(head, *layout))]
    except csv.Error as error:
        raise DataError(f"This is not a text table: {error}.") from None
    if not readings:
        raise DataError("No column of numbers was found.")
    best = min(readings, key=lambda reading: reading.flaws)
    tied = [reading for reading in readings if reading.flaws == best.flaws]
    line = head[best.start]
    if best.separator == "," and any(len(r.kinds) == 1 < len(best.kinds) for r in tied):
        raise DataError(
            f"Line {best.start + 1}, {line!r}, may be two numbers or one with a decimal comma. "
            "Add a header line that names the columns."
        )
    # Cells such as 1,234 parse both ways. Thousands marks never need to be assumed here.
    same = [reading for reading in tied if reading.separator == best.separator]
    cells = [cell for line in head[best.start :] for cell in _cells(line, best.separator)]
    commas = [cell for cell in cells if "," in cell and _kind(cell, ",") == "number"]
    if len(same) > 1 and commas:
        raise DataError(
            f"{commas[0]!r} may have a decimal comma or a thousands mark. Save the file with "
            "decimal points and no thousands marks."
        )
    return best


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


def _numbers(column: "pd.Series", mark: str) -> "pd.Series":
    cells = column.fillna("").astype(str).str.strip()
    gap = cells.str.lower().isin(_GAPS)
    bad = ~gap & ~cells.map(_NUMBER[mark].fullmatch).astype(bool)
    if bad.any():
        line = bad.idxmax()
        raise DataError(
            f"Line {line} has {cells[line]!r} where a number belongs. Leave a missing sample empty."
        )
    plain = cells.str.replace("," if mark == "." else ".", "").str.replace(mark, ".")
    return plain.mask(gap, "nan").map(float)
