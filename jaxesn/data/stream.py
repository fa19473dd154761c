"""Training data that come in pieces, and are never whole in memory."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from .._backend.padding import pad
from .._backend.tracing import staged
from ..errors import DataError
from .block import Block, Statistics
from .channels import Names, names_of
from .dataset import Dataset, missing_together
from .frames import sampling_of
from .gaps import wait_after_gaps
from .ranges import extent
from .series import as_series, as_targets

BLOCK_ROWS = 2**14
_LEAST_MARGIN = 256  # rows; a longer gap at a block's edge is held level rather than bridged
_MOST_COUNTED = 2**31 - 1  # rows and gaps are counted in 32 bits
_ENDLESS = 2**40  # stands for the length of a generator


def from_pieces(pieces: Iterable[Any], **options: Any) -> "Dataset | Stream":
    """The data of one series that comes in consecutive pieces: a `Dataset`, if they are few.

    Args:
        pieces: Arrays, or for a filter tuples `(inputs, targets)`. An iterator is read once.
        **options: As in `Dataset.of`.
    """
    if hasattr(pieces, "shape"):
        raise DataError("pieces must be a list or generator of arrays. Give one array to fit.")
    rest = iter(pieces)
    if (first := next(rest, None)) is None:
        raise DataError("pieces is empty.")
    names, target_names = map(names_of, _split(first))
    sampling, own_step = sampling_of(_split(first)[0])
    options["dt"] = own_step if options["dt"] is None else options["dt"]
    layout = _Layout(names, target_names, options["channels"], options["dtype"])
    tables = layout.tables(itertools.chain([first], rest))
    head, rows = [], 0
    for table in tables:
        rows += len(table)
        if rows > BLOCK_ROWS:
            head.append(table)  # it may be far longer than a block, and only mapped into memory
            break
        head.append(table.copy())  # a reader may reuse its buffer
    opening = np.concatenate([table[:BLOCK_ROWS] for table in head])[:BLOCK_ROWS]
    dataset = Dataset.of(*layout.columns(opening), names=layout.names, **options)
    dataset = dataclasses.replace(dataset, target_names=layout.target_names, sampling=sampling)
    if rows <= BLOCK_ROWS:
        return dataset
    again = None if isinstance(pieces, Iterator) else layout.tables(pieces)
    return Stream(dataset, layout, itertools.chain(head, tables), again)


def _split(piece: Any) -> tuple[Any, Any]:
    return piece if isinstance(piece, tuple) else (piece, None)


@dataclasses.dataclass(frozen=True)
class _Layout:
    """Pieces are held as tables, with any targets in the columns after the inputs."""

    names: Names
    target_names: Names
    channels: int
    dtype: np.dtype

    def tables(self, pieces: Iterable[Any]) -> Iterator[np.ndarray]:
        width = None
        for index, piece in enumerate(pieces):
            inputs, targets = _split(piece)
            table = as_series(
                inputs, f"Piece {index}", channels=self.channels, dtype=self.dtype, names=self.names
            )
            if targets is not None:
                table = np.column_stack(
                    [table, as_targets(targets, [table], self.target_names, inputs)[0]]
                )
            if width not in (None, table.shape[1]):
                raise DataError(f"Piece {index} has other targets than the pieces before it.")
            width = table.shape[1]
            yield np.asarray(table)

    def columns(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        targets = table[:, self.channels :]
        return table[:, : self.channels], targets if targets.size else None


class Stream:
    """One long series, read a block at a time. `from_pieces` makes one, and it serves one fit.

    It answers the questions that a fit asks of a `Dataset`.

    Attributes:
        samples: Its length, or more if that is not known.
        tail: The last rows read, a block's worth at least.
    """

    is_concrete = True

    def __init__(
        self,
        opening: Dataset,
        layout: _Layout,
        tables: Iterator[np.ndarray],
        again: Iterator[np.ndarray] | None,
    ) -> None:
        """If the tables cannot be read `again`, the first block stands for all in the scaling."""
        self._opening, self._layout = opening, layout
        self.names, self.target_names = opening.names, opening.target_names
        self.sampling = opening.sampling
        self.targets, self.tail = opening.targets, opening.tail
        self._blocks = self._cut(tables)
        if again is None:
            first = next(self._blocks)
            self._statistics, self.samples = _statistics([first]), _ENDLESS
            self._blocks = itertools.chain([first], self._blocks)
        else:
            self._statistics = _statistics(self._blocks)
            self._blocks, self.samples = self._cut(again), int(self._statistics.samples)

    def blocks(self, padded: bool = True) -> Iterator[Block]:
        """Each block in turn. They always have one size, and so compile once."""
        samples, gaps, aligned = 0, 0, True
        previous, span = self.tail[:0], self._statistics.extent
        for block in self._blocks:
            own = slice(block.margin, block.margin + int(block.length))
            inputs = np.asarray(block.inputs[own])
            targets = None if block.targets is None else np.asarray(block.targets[own])
            samples += len(inputs)
            gaps += sum(int(np.isnan(x).sum()) for x in (inputs, targets) if x is not None)
            aligned = aligned and missing_together(targets)
            self.tail, previous = np.concatenate([previous, inputs]), inputs
            span = staged(extent([np.asarray(span), inputs]))
            statistics = dataclasses.replace(
                self._statistics, extent=span, samples=_counted(samples), gaps=_counted(gaps)
            )
            yield dataclasses.replace(block, given_statistics=statistics, targets_aligned=aligned)
        if samples <= self._opening.washout + (self.targets is None):
            washout = self._opening.washout
            raise DataError(f"The pieces leave nothing to fit after a washout of {washout}.")

    def _cut(self, tables: Iterator[np.ndarray]) -> Iterator[Block]:
        opening = self._opening
        margin = max(opening.washout, _LEAST_MARGIN)
        size = BLOCK_ROWS + 2 * margin
        for index, window in enumerate(_windows(tables, margin)):
            first_row = index * BLOCK_ROWS
            # Past the washout, only that a position is not zero matters.
            position = min(first_row, 2 * margin) - margin + np.arange(len(window), dtype=np.int32)
            inputs, targets = self._layout.columns(pad(window, size, np.nan))
            yield Block(
                inputs=staged(inputs),
                targets=None if targets is None else staged(targets),
                position=pad(np.maximum(position, -1), size, -1),
                length=staged(np.int32(min(len(window) - margin, BLOCK_ROWS))),
                washout=staged(np.int32(opening.washout)),
                dt=opening.dt,
                first_row=staged(np.uint32(first_row % 2**32)),
                margin=margin,
                padded=True,
                known=opening.known,
            )


def _counted(count: int) -> Any:
    return np.int32(min(count, _MOST_COUNTED))


def _windows(tables: Iterable[np.ndarray], margin: int) -> Iterator[np.ndarray]:
    """The rows of each block, with its margins. The first margin of all is NaN."""
    size = BLOCK_ROWS + 2 * margin
    held: list[np.ndarray] = []
    count = margin
    for table in tables:
        held = held or [np.full((margin, table.shape[1]), np.nan, table.dtype)]
        for start in range(0, len(table), BLOCK_ROWS):
            held.append(table[start : start + BLOCK_ROWS].copy())
            count += len(held[-1])
            if count >= size:
                rows = np.concatenate(held)
                yield rows[:size]
                held, count = [rows[BLOCK_ROWS:]], count - BLOCK_ROWS
    rows = np.concatenate(held)
    for start in range(0, count - margin, BLOCK_ROWS):
        yield rows[start:]


_moments = jax.jit(Block.moments)


def _statistics(blocks: Iterable[Block]) -> Statistics:
    """Those of all the blocks together."""
    samples, rows_by_age, parts = 0, 0, []
    for block in blocks:
        *moments, by_age = jax.device_get(_moments(block))
        samples += int(block.length)
        rows_by_age = rows_by_age + by_age.astype(np.int64)
        parts.append(moments)
    counts, means, spreads = np.array(parts, float).swapaxes(0, 1)
    if not counts.any(axis=0).all():
        raise DataError(f"Channel {counts.any(axis=0).argmin()} is all gaps, so it has no scale.")
    shares, origin = counts / counts.sum(axis=0), np.nanmax(means, axis=0)
    mean = origin + np.nansum(shares * (means - origin), axis=0)
    spread = np.sqrt(np.nansum(shares * (spreads**2 + (means - mean) ** 2), axis=0))
    dtype = block.inputs.dtype
    wait = wait_after_gaps(rows_by_age)
    unknown = staged(np.full((2, block.inputs.shape[1]), np.nan, dtype))  # found as they are fitted
    return Statistics(
        mean.astype(dtype), spread.astype(dtype), unknown, wait, _counted(samples), _counted(0)
    )
