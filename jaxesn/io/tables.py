"""A series from a data file, and writing a forecast to one."""

import csv
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.outliers import Screening
from ..data.timeline import Sampling, Timeline, in_words
from ..errors import DataError

_FORMULA = ("=", "+", "-", "@", "\t", "\r")  # what a spreadsheet would run


@dataclasses.dataclass(frozen=True)
class Table:
    """A series from a file. `fit` and `autofit` take it as it is, with its names and time step.

    Attributes:
        values: `(time, channels)`, oldest first, with NaN for empty cells and missing rows.
        names: Of the channels; their column numbers if the file has no header.
        timeline: From the time column or the given dt; else it counts the rows from zero.
        time_column: The name of the column that the timeline came from, if any.
        ignored: The other columns.
        sampling: The unit and step of the file's own times, if it has even ones, whatever dt is.
        screening: The missing-value codes and wild samples that were made gaps.
        group: If the file holds several series, the column that tells them apart and this one's
            label there.
    """

    values: np.ndarray
    names: tuple[str, ...]
    timeline: Timeline
    time_column: str | None
    ignored: tuple[str, ...] = ()
    sampling: Sampling | None = None
    screening: Screening = dataclasses.field(default_factory=Screening)
    group: tuple[str, str] | None = None

    @property
    def gaps(self) -> int:
        """The number of missing values."""
        return int(np.isnan(self.values).sum())

    @property
    def series(self) -> tuple["Table", ...]:
        """Itself alone, so that one loop serves a `Table` and `Tables`."""
        return (self,)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.values, dtype, copy=copy)

    def __str__(self) -> str:
        return _summary(self)


class Tables(tuple[Table, ...]):
    """The several series of one file, as a tuple with a `Table` for each.

    It answers what a `Table` does: `values` is a list of arrays, and `timeline` the last series'.
    """

    series = property(tuple)
    values = property(lambda self: [table.values for table in self])
    gaps = property(lambda self: sum(table.gaps for table in self))
    names = property(lambda self: self[-1].names)
    timeline = property(lambda self: self[-1].timeline)
    time_column = property(lambda self: self[-1].time_column)
    ignored = property(lambda self: self[-1].ignored)

    @property
    def screening(self) -> Screening:
        """The samples that were made gaps, in all the series."""
        samples = (sample for table in self for sample in table.screening.samples)
        return Screening(tuple(samples), self.names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        raise DataError(f"These are {len(self)} series, where one is needed. Pick one, as in [0].")

    def __str__(self) -> str:
        return f"{len(self)} series by column {self[0].group[0]}, in all {_summary(self)}"  # type: ignore[index]


def _summary(data: Table | Tables) -> str:
    samples = sum(len(table.values) for table in data.series)
    step = in_words((data.timeline.unit, data.timeline.step))
    parts = [f"{samples} samples of {', '.join(data.names)}"]
    parts.append(f"dt {step} from column {data.time_column}" if data.time_column else f"dt {step}")
    if data.gaps:
        parts.append(f"{data.gaps} missing")
    if data.screening:
        parts.append(str(data.screening))
    if data.ignored:
        parts.append(f"not used: {', '.join(data.ignored)}")
    return "; ".join(parts)


def write_table(
    file: Any,
    values: np.ndarray,
    names: Sequence[str],
    before: Timeline,
    group: Sequence[str] | None = None,
    header: bool = True,
    first: int = 1,
) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front.

    Args:
        file: An open text file.
        values, names: `(time, channels)`, and the names of the channels.
        before: The times that these follow.
        group: The name of a first column and the label to fill it with, as in `Table.group`.
        header: Whether to begin with the names.
        first: The steps from the last of those times to the first row.
    """

    def text(cells: Sequence[str]) -> list[str]:
        return [f"'{cell}" if cell.startswith(_FORMULA) else cell for cell in cells]

    writer, group = csv.writer(file, lineterminator="\n"), text(group or ())
    if header:
        writer.writerow([*group[:1], *text([before.name, *names])])
    rows = zip(before.following(len(values), first), values.tolist(), strict=True)
    writer.writerows((*group[1:], time, *row) for time, row in rows)
