"""The times and names of a frame, carried on to the rows that follow it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .frames import index_times
from .timeline import Timeline, grids


class Labels(NamedTuple):
    """What it takes to make a DataFrame that continues some data.

    Attributes:
        columns: The channels' labels, as they were given.
        timeline: Of the rows.
        index: The data's last label, as an index with their frequency; None for a `Table`.
    """

    columns: tuple[Any, ...]
    timeline: Timeline
    index: Any

    @classmethod
    def of(cls, value: Any) -> "Labels | None":
        """Those of a pandas object or a `Table`, or of the last in a list. An array has none."""
        value = value[-1] if isinstance(value, list | tuple) and value else value
        if isinstance(timeline := getattr(value, "timeline", None), Timeline):
            return cls(tuple(value.names), timeline, None)
        if not hasattr(getattr(value, "index", None), "nlevels"):
            return None
        frame = value if hasattr(value, "columns") else value.to_frame()
        index = frame.index.get_level_values(-1)
        if (times := index_times(frame.index)) is not None:
            timeline = grids(times)[0][0]
        elif index.dtype.kind in "iu" and len(index) > 1 and np.all(np.diff(index) > 0):
            timeline = Timeline("time", "number", int(index[-1]), int(np.diff(index).min()))
        else:
            timeline = Timeline.counting(len(index), 1)
        last = index[-1:]
        if index.dtype.kind == "M" and len(index) > 2 and index.is_monotonic_increasing:
            last = type(index)(last, freq=index.freq or index.inferred_freq)
        return cls(tuple(frame.columns), timeline, last)

    def following(self, steps: int, first: int = 1) -> Any:
        """The pandas index of so many rows, from the `first` after the last."""
        import pandas as pd

        if isinstance(self.index, pd.DatetimeIndex) and self.index.freq is not None:
            start, freq = self.index[0], self.index.freq
            if first < 0:
                start = pd.date_range(end=start, periods=1 - first, freq=freq)[0]
            skipped = max(first, 0)
            return pd.date_range(start, periods=skipped + steps, freq=freq, name=self.index.name)[
                skipped:
            ]
        times = self.timeline.following(steps, first)
        name = self.timeline.name if self.index is None else self.index.name
        if self.timeline.unit == "number":
            numbers = pd.to_numeric(pd.Index(times, name=name))
            if isinstance(self.index, pd.TimedeltaIndex):
                return pd.to_timedelta(numbers, "s")
            return numbers
        dates = pd.DatetimeIndex(times, name=name)
        if isinstance(self.index, pd.PeriodIndex):
            return dates.to_period(self.index.freq)
        zone = getattr(self.index, "tz", None)
        if zone is not None and self.timeline.step % 1 == 0:  # whole days keep the local hour
            return dates.tz_localize(None).tz_localize(zone, True, "shift_forward")
        return dates if zone is None else dates.tz_convert(zone)

    def frame(self, values: Any, names: Sequence[str] | None, ends: Sequence[Any] = ()) -> Any:
        """A DataFrame of the rows that follow. The lower and upper `ends` of an interval come after
        the values, channel by channel.

        Args:
            names: Of the values' channels, which a later frame may have in another order.
        """
        import pandas as pd

        by_name = {str(column): column for column in self.columns}
        columns = [by_name.get(name, name) for name in names] if names else list(self.columns)
        table = dict(zip(columns, np.asarray(values).T, strict=True))
        for place, column in enumerate(columns if ends else ()):
            for side, end in zip(("lower", "upper"), ends, strict=True):
                table[f"{column}_{side}"] = np.asarray(end)[:, place]
        return pd.DataFrame(table, index=self.following(len(values)))
