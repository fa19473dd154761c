"""Which of the lines above a table names its columns."""

import itertools
import re
from collections.abc import Callable

from ..data.dates import TIME_NAME

_TIME_UNIT = r"[nuµm]?s|secs?|seconds?|min|h|utc|ts|yr|(yy|dd|mm|hh)[-/.: ymdhs]*"
_UNIT = re.compile(
    rf"{_TIME_UNIT}|[(\[].*[)\]]|\S*[/°%]\S*|[nuµmckh]?(m|v|a|w|g|n|pa|hz|bar)|[kcf]|volts?|"
    r"amps?|amperes?|deg\w*|ppm|rpm|rn|avg|smp|tot|units?",
    re.IGNORECASE,
)
_MOST_LINES = 3  # the names, and below them units and the like


def find_header(
    above: list[list[str]], width: int, open_ended: bool, is_value: Callable[[str], bool]
) -> list[str] | None:
    """The names of the columns: the last line above the data that does not give their units.

    Args:
        above: The cells of each line before the data.
        width: The number of columns.
        open_ended: Whether the last one is empty, as when each row ends in a separator.
        is_value: Whether a cell is a number or a date, as those of a preamble's settings are.
    """
    lines: list[list[str]] = []
    longest = width + 1
    for cells in reversed(above):
        # R leaves the cell over its row names out, and a last column may have a name but no cells.
        if max(width - 1, min(width, 2)) <= len(cells) <= longest:
            longest = max(longest, len(cells) + 1)
            blank = [""] * (width - len(cells))
            lines.append(cells[:width] + blank if open_ended else blank + cells[:width])
        elif lines or len(cells) > 1:
            break
    header = lines[0] if lines else None
    for lower, upper in itertools.pairwise(lines[:_MOST_LINES]):
        numbered = upper[1:] == [str(place) for place in range(1, width)]
        if any(map(is_value, upper)) and not numbered:
            break
        if not (_gives_units(lower) or (_names_time(upper) and not _names_time(lower))):
            break
        header = upper
    return header


def _names_time(cells: list[str]) -> bool:
    return any(TIME_NAME.fullmatch(cell) for cell in cells)


def _gives_units(cells: list[str]) -> bool:
    """Names do not repeat, and few of them could pass for units."""
    filled = [cell for cell in cells if cell]
    units = sum(_UNIT.fullmatch(cell) is not None for cell in filled)
    of_time = re.fullmatch(_TIME_UNIT, cells[0], re.IGNORECASE) is not None
    index_name_alone = len(cells) > 1 and filled == cells[:1]  # as pandas writes under two rows
    return of_time or index_name_alone or len(set(filled)) < len(filled) or 2 * units > len(filled)
