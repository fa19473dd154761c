"""Channels, by name and by number."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..errors import DataError

Names = tuple[str, ...] | None


def names_of(value: Any) -> Names:
    """The names of the columns of a pandas object or a `Table`, or of the first in a list.

    Labels that are numbers, or that repeat, are no names.
    """
    if isinstance(value, list | tuple):
        return names_of(value[0]) if value else None
    labels = tuple(_labels(value))
    named = all(isinstance(label, str) and not label.isdecimal() for label in labels)
    return labels if labels and named and len(set(labels)) == len(labels) else None


def _labels(value: Any) -> Iterable[Any]:
    if hasattr(value, "columns"):
        return value.columns
    if hasattr(value, "timeline"):
        return value.names
    return [getattr(value, "name", None)]


def match_names(value: Any, wanted: Names, what: str) -> Any:
    """One series with the `wanted` columns in their order, if it has them all.

    Columns with other names count by position, unless that would put a name in a wrong place.
    """
    given = None if wanted is None or isinstance(value, list | tuple) else names_of(value)
    if wanted is None or given is None or given == wanted:
        return value
    if set(wanted) <= set(given):
        if hasattr(value, "columns"):
            return value[list(wanted)]
        return np.asarray(value)[:, [given.index(name) for name in wanted]]
    if any(name in wanted and wanted.index(name) != place for place, name in enumerate(given)):
        missing = next(name for name in wanted if name not in given)
        raise DataError(
            f"{what} has no column {missing!r}. It has {', '.join(given)}, and the channels are "
            f"{', '.join(wanted)}."
        )
    return value


def as_channels(chosen: Iterable[int | str], channels: int, names: Names = None) -> list[int]:
    """The indices of channels that are given by name or by index, from the end if negative."""
    indices = []
    for channel in [chosen] if isinstance(chosen, str | int) else chosen:
        if isinstance(channel, str) and names is not None and channel in names:
            indices.append(names.index(channel))
        elif isinstance(channel, int | np.integer) and -channels <= channel < channels:
            indices.append(int(channel) % channels)
        else:
            named = f" and named {', '.join(names)}" if names else ""
            raise DataError(
                f"There is no channel {channel!r}: they are numbered from 0 to "
                f"{channels - 1}{named}."
            )
    return indices


def channel_labels(indices: Iterable[int], names: Names) -> list[int | str]:
    """What a caller would call these channels."""
    return [names[index] if names else index for index in indices]
