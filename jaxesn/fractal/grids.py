"""Counting a two-unit reservoir's states on several grids over [−1, 1]², with one write a point.

The edges of all the grids together make one uneven grid. A point marks its cell in that one, and
each grid's boxes are unions of those cells.
"""

import functools
import itertools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt

from .._backend import host
from .._backend.threads import in_threads
from ..checks import as_count
from ..errors import DataError
from ..reservoirs import Reservoir
from .states import WASHOUT, Run, fold, plan, require_bounded
from .symbols import Source, source_for

PAPER_SCALES = (300, 500, 600, 650, 700, 750, 800, 850, 900, 950, 1000)
MOST_EDGES = 2**14  # along an axis, over all the grids: 256 MB of marks


def fits_square(reservoir: Reservoir) -> bool:
    return reservoir.size == 2 and reservoir.bounded


def _unit(x: Array) -> Array:
    return jnp.minimum((x + 1) / 2, 1 - jnp.finfo(x.dtype).epsneg)


def _cell(x: Array, scales: tuple[int, ...]) -> Array:
    """The number of edges below x: the sum of its boxes' numbers, each of which rises with x."""
    unit = _unit(x)
    return functools.reduce(operator.add, (jnp.floor(unit * n) for n in scales)).astype(jnp.int32)


@functools.cache
def _first_cells(scales: tuple[int, ...], dtype: np.dtype) -> list[np.ndarray]:
    """For each grid, the cell at which each box begins. Rounding decides among coinciding edges."""
    starts = []
    for n in scales:
        box = np.arange(1, n, dtype=dtype)
        near = box / dtype.type(n)
        tries = (near.view(f"i{dtype.itemsize}")[:, None] + np.arange(-2, 3, dtype="i4")).view(
            dtype
        )
        edge = tries[np.arange(n - 1), np.argmax(tries * dtype.type(n) >= box[:, None], axis=1)]
        starts.append(np.append(0, sum(np.floor(edge * dtype.type(m)).astype(int) for m in scales)))
    return starts


def tally(
    reservoir: Reservoir, source: Source, run: Run, lanes: int, scales: tuple[int, ...], dtype: str
) -> tuple[UInt[Array, " cells"], Array]:
    """A shard's cells, marked if `dtype` is uint8 and else counted; and its last states."""
    side = sum(scales) - len(scales) + 1

    def add(cells: Array, states: Array, wanted: Array) -> Array:
        row, column = _cell(states, scales)
        # Unwanted points go to a spare last cell. The clip keeps NaN from writing out of bounds.
        place = jnp.where(wanted, jnp.clip(row * side + column, 0, side**2), side**2)
        at = cells.at[place]
        how: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
        return at.set(1, **how) if dtype == "uint8" else at.add(1, **how)

    blank = host.empty((side**2 + 1,), np.dtype(dtype), filled=0 * jnp.asarray(run.washout))
    return fold(reservoir, source, run, lanes, add, blank)


_tally = jax.jit(tally, static_argnums=(3, 4, 5))


def square(cells: np.ndarray) -> np.ndarray:
    return cells[:-1].reshape(2 * [round((len(cells) - 1) ** 0.5)])


def occupied(shards: list[np.ndarray], scales: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """The number of occupied boxes in each grid, from the shards' marks."""
    # Packed eight to a byte along a row, the rows of a box merge quickly.
    bits = functools.reduce(operator.or_, (np.packbits(square(x), axis=1) for x in shards))
    counts = []
    for starts in _first_cells(scales, dtype):
        boxes = list(itertools.starmap(slice, itertools.pairwise([*starts, len(bits)])))
        rows = np.stack([np.bitwise_or.reduce(bits[box]) for box in boxes])
        columns = np.ascontiguousarray(np.unpackbits(rows[rows.any(axis=1)], axis=1).T)
        counts.append(sum(np.count_nonzero(columns[box].max(axis=0)) for box in boxes))
    return np.array(counts)


def shard_cells(
    reservoir: Reservoir, source: Source, runs: list[Run], lanes: int, scales: tuple, dtype: str
) -> list[np.ndarray]:
    def work(run: Run) -> np.ndarray:
        cells, last = _tally(reservoir, source, run, lanes, scales, dtype)
        require_bounded(last)
        return np.asarray(cells)

    return list(in_threads(work, runs, 2))


def density(
    reservoir: Reservoir,
    points: int = 10**8,
    *,
    key: PRNGKeyArray | None = None,
    source: Source | None = None,
    bins: int = 1000,
    washout: int = WASHOUT,
) -> Float[np.ndarray, "bins bins"]:
    """The share of a two-unit reservoir's states in each box of a grid over [−1, 1]²."""
    source, bins = source_for(reservoir, source), as_count(bins, "bins")
    if not fits_square(reservoir) or bins > MOST_EDGES // 2 or points >= 2**33:
        raise DataError(
            f"A density needs two bounded units, at most {MOST_EDGES // 2} bins and 2^33 points."
        )
    shards = shard_cells(
        reservoir, source, *plan(reservoir, points, key, washout), (bins,), "uint32"
    )
    return np.sum([square(cells) / points for cells in shards], axis=0)
