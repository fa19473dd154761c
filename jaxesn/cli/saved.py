"""A model file as the commands use it: the model, and what they keep beside it about its data."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from ..data.frames import Timing
from ..data.timeline import Sampling, in_words
from ..errors import DataError, ModelFileError
from ..io import Table, Tables, Timeline, load, load_metadata, read_table, save
from ..models import Ensemble
from ..models.forecaster import Forecaster, require_forecaster

Layout = dict[str, Any]
"""Options of `read_table`."""


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where a forecast starts.

    Attributes:
        state: The model's, there.
        timeline: The times that led up to it.
        timed: Whether those came from a time column.
        group: Which of several series it is, as in `Table.group`.
    """

    state: Any
    timeline: Timeline
    timed: bool
    group: tuple[str, str] | None = None


def save_for_table(
    out: Path, model: Forecaster | Ensemble, state: Any, data: Table | Tables, missing: Any = ()
) -> None:
    """Save a model with its state after the data; for several series, a stack of states."""
    metadata = {
        "names": data.names,
        "timeline": dataclasses.asdict(data.timeline),
        "timed": data.time_column is not None,
        "missing": list(missing),
    }
    if isinstance(data, Tables):
        metadata["series"] = [[table.group, dataclasses.asdict(table.timeline)] for table in data]
    save(out, model, state, metadata)


@dataclasses.dataclass(frozen=True)
class Saved:
    """What a model file holds. Build one with `open`.

    Attributes:
        whole: The forecaster or the ensemble.
        leader: The forecaster, or the ensemble's first member.
        names: Of the channels, which may be mere column numbers; None if there are none at all.
        origins: The end of each training series. There are none for a stack of other states.
        timed: Whether the model's dt is that of a time column.
        sampling: That of the training data's own times, if it is known.
        missing: The codes that the training data were read with.
    """

    whole: Forecaster | Ensemble
    leader: Forecaster
    names: list[str] | None
    origins: list[Origin]
    timed: bool
    sampling: Sampling | None
    missing: list[str]

    @classmethod
    def open(cls, path: Path) -> "Saved":
        (whole, state), metadata = load(path), load_metadata(path)
        leader = whole.members[0] if isinstance(whole, Ensemble) else whole
        require_forecaster(leader)
        if leader.stack_shape:
            raise DataError(f"{path} holds a stack of models, which only Python can run.")
        try:
            return cls._of(whole, leader, np.asarray(state), metadata)
        except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
            raise ModelFileError(
                f"The names and times that {path} keeps beside its model are damaged: {error}. "
                "Fit it again, or open it with jaxesn.load."
            ) from error

    @classmethod
    def _of(cls, whole: Any, leader: Forecaster, state: np.ndarray, metadata: dict) -> "Saved":
        names, missing = list(leader.names or metadata.get("names") or ()), metadata.get("missing")
        if names and (len(names) != leader.channels or not all(isinstance(x, str) for x in names)):
            raise ValueError(f"{leader.channels} channels cannot be named {names}")
        timeline, sampling = Timeline("time", "number", 0.0, float(leader.dt)), leader.sampling
        timed = bool(metadata.get("timed", False))
        if "timeline" in metadata:
            timeline = _timeline(metadata["timeline"])
            sampling = (timeline.unit, timeline.step) if timed else sampling
        single = state.ndim == 1 + isinstance(whole, Ensemble)
        origins = [Origin(state, timeline, timed)] if single else []
        if "series" in metadata:
            origins = [
                Origin(own, _timeline(times), timed, (str(column), str(label)))
                for own, ((column, label), times) in zip(state, metadata["series"], strict=True)
            ]
        follows_times = bool(metadata.get("timed", True))
        codes = list(map(str, missing or ()))
        return cls(whole, leader, names or None, origins, follows_times, sampling, codes)

    def read(self, data: str, layout: Layout, columns: list[str] | None = None) -> Table | Tables:
        """The model's channels from a file, or some `columns`, refused unless they are sampled as
        the model expects."""
        dt = float(self.leader.dt)
        # The model judges what is wild, since a short file cannot.
        layout = layout | {"missing": [*self.missing, *layout["missing"]], "keep_outliers": True}
        step = None if self.timed else dt
        found = read_table(data, columns or self.names, step, by_place=True, **layout)
        if columns is None and len(found.names) != (channels := self.leader.channels):
            raise DataError(f"{data} has {len(found.names)} channels, and the model {channels}.")
        tables = [self._on_time(table, data) for table in found.series]
        return Tables(tables) if isinstance(found, Tables) else tables[0]

    def _on_time(self, table: Table, data: str) -> Table:
        dt, rows = float(self.leader.dt), len(table.values)
        if table.time_column is None:
            table = dataclasses.replace(table, timeline=Timeline.counting(rows, dt))
        own = table.sampling
        if table.time_column is not None and rows > 1:
            own = table.timeline.unit, table.timeline.step
        if self.sampling is not None:
            Timing(None, own).require(self.sampling, rows, data)
        elif self.timed and own is not None and not math.isclose(own[1], dt, rel_tol=0.01):
            raise DataError(
                f"{data} has a time step of {in_words(own)}, and the model {dt:g}. Resample the "
                "data, or fit the model with that dt."
            )
        return table


def _timeline(fields: dict[str, Any]) -> Timeline:
    timeline = Timeline(**fields)
    units = ("number", "day", "business day", "month")
    if not (
        isinstance(timeline.name, str) and timeline.unit in units and 0 < timeline.step < math.inf
    ):
        raise ValueError(f"{fields} is no timeline")
    timeline.following(1)
    return timeline
