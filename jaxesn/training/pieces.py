"""Fitting a series that is never whole in memory."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from .. import devices
from ..checks import DataError, as_count, as_setting
from ..readouts import SOLVERS, Ridge
from ..reservoirs import Reservoir
from ..series import as_series, center_and_spread
from .design import Driven, Rows, plan
from .filters import Filter
from .fitting import require_solved
from .forecaster import Scaling
from .forecasting import synchronize
from .pairs import as_targets, require_missing_together
from .samples import Samples, prepare


def fit_pieces(
    reservoir: Reservoir,
    pieces: Iterable[Any],
    *,
    ridge: ArrayLike = 1e-6,
    washout: int = 200,
    dt: ArrayLike = 1.0,
    noise: ArrayLike = 0.0,
    key: PRNGKeyArray | None = None,
    increment: bool = False,
    solver: str = "auto",
) -> tuple[Any, Float[Array, " dim"]]:
    """`fit` to one long series that comes in consecutive `pieces` of any lengths.

    A piece is an array, or for a `Filter` a tuple `(inputs, targets)`. What can be read twice, such
    as a list of memory-mapped files, gives the same model as `fit`. A generator is read once, and
    its first few thousand rows set the scaling.
    """
    dtype, channels = reservoir.dtype, reservoir.inputs
    washout, step = as_count(washout, "washout", 0), as_setting(dt, "dt", dtype, above=True)
    penalty, jitter = as_setting(ridge, "ridge", dtype), as_setting(noise, "noise", dtype)
    block = devices.chunk_rows(2**31, reservoir.width, "qr")
    tables, once = _tables(reservoir, pieces), isinstance(pieces, Iterator)
    head = []
    for table in tables:
        head.append(table)
        if sum(map(len, head)) >= 4096:
            break
    if not head:
        raise DataError("pieces is empty.")
    length, mean, spread = _statistics(head if once else itertools.chain(head, tables), dtype)
    tables = itertools.chain(head, tables) if once else _tables(reservoir, pieces)
    outputs = len(mean) - channels
    if outputs and increment:
        raise DataError("increment is for a forecaster, and cannot go with targets.")
    solver = plan(reservoir, 2**40 if once else length, solver, penalty, sites=False)
    summary = SOLVERS[solver].init(reservoir.width, outputs or channels, dtype)
    state, carry = reservoir.initial_state(), np.ones((), dtype) if increment else None
    key, ahead = jax.random.key(0) if key is None else key, int(not outputs)
    gaps = 0
    for k, window in enumerate(_windows(tables, washout, block, ahead)):
        gaps += np.isnan(window[washout + ahead * (k > 0) :]).sum()
        start = np.int32(min(k * block, 2 * washout + 1) - washout)
        how = carry, *((jitter, jax.random.fold_in(key, k)) if jitter else (None, None))
        summary, state, samples = jax.block_until_ready(
            _add(summary, state, reservoir, window, start, washout, (mean, spread), how)
        )
        length = k * block + len(window) - washout
    if float(summary.totals()[0]) == 0:
        raise DataError(f"The pieces leave nothing to fit after a washout of {washout}.")
    readout = summary.solve(penalty)
    solved: dict[str, Any] = {
        "ridge": penalty,
        "noise": jitter,
        "residual": summary.residual(readout),
    }
    model: Any
    if outputs:
        scaling = Scaling.of(mean[channels:], spread[channels:])
        fitting = samples.fitting(**solved, intercept=True)
        model = Filter(reservoir, readout, samples.scaling, scaling, fitting)
    else:
        model = samples.forecaster(reservoir, readout, carry=carry, dt=step, **solved)
    require_solved(model, solver)
    counts = [np.asarray(min(count, 2**31 - 1), np.int32) for count in (length, gaps)]
    model = eqx.tree_at(lambda m: [m.fitting.samples, m.fitting.gaps], model, counts)
    if not outputs:
        state = synchronize(model, window[-1:], model.join((state, samples.inputs[-2])))
    return jax.device_put((model, state))


def _tables(reservoir: Reservoir, pieces: Iterable[Any]) -> Iterator[np.ndarray]:
    """Each piece checked, with any targets in the columns after its inputs."""
    if hasattr(pieces, "shape"):
        raise DataError("pieces must be a list or generator of arrays. Give one array to fit.")
    widths: set[int] = set()
    for k, piece in enumerate(pieces):
        inputs, targets = piece if isinstance(piece, tuple) else (piece, None)
        table = as_series(inputs, f"Piece {k}", channels=reservoir.inputs, dtype=reservoir.dtype)
        if targets is not None:
            table = np.c_[table, require_missing_together(as_targets(targets, [table])[0])]
        if len(widths := widths | {table.shape[1]}) > 1:
            raise DataError(f"Piece {k} has other targets than the pieces before it.")
        yield np.asarray(table)


def _statistics(tables: Iterable[Any], dtype: np.dtype) -> tuple[int, Any, Any]:
    """The number of rows, and each column's mean and spread, gaps aside."""
    length, parts = 0, []
    for window in _windows(tables, 0, 2**14, 0):
        full = np.pad(window, ((0, 2**14 - len(window)), (0, 0)), constant_values=np.nan)
        parts.append([np.sum(~np.isnan(window), axis=0), *_center_and_spread(full)])
        length += len(window)
    counts, means, spreads = np.array(parts, float).swapaxes(0, 1)
    if not counts.any(axis=0).all():
        raise DataError(f"Channel {counts.any(axis=0).argmin()} is all gaps, so it has no scale.")
    shares, origin = counts / counts.sum(axis=0), np.nanmax(means, axis=0)
    mean = origin + np.nansum(shares * (means - origin), axis=0)
    spread = np.sqrt(np.nansum(shares * (spreads**2 + (means - mean) ** 2), axis=0))
    return length, mean.astype(dtype), spread.astype(dtype)


_center_and_spread = jax.jit(center_and_spread)


def _windows(tables: Iterable[Any], behind: int, block: int, ahead: int) -> Iterator[np.ndarray]:
    """Blocks of one length, which compile once, each with rows `behind` and `ahead` of it."""
    held: list[np.ndarray] = []
    count, full = behind, behind + block + ahead
    for table in tables:
        held = held or [np.full((behind, table.shape[1]), np.nan, table.dtype)]
        for k in range(0, len(table), block):
            held.append(table[k : k + block])
            if (count := count + len(held[-1])) >= full:
                rows = np.concatenate(held)
                yield rows[:full]
                held, count = [rows[block:]], count - block
    if count > behind + ahead:
        yield np.concatenate(held)


@eqx.filter_jit
def _add(
    summary: Ridge,
    state: Array,
    reservoir: Reservoir,
    window: Array,
    start: Array,
    washout: int,
    statistics: tuple[Array, Array],
    how: tuple,
) -> tuple[Ridge, Array, Samples]:
    channels = reservoir.inputs
    inputs, targets = window[:, :channels], window[:, channels:]
    position = jnp.maximum(start + jnp.arange(len(window), dtype=jnp.int32), 0)
    (mean, spread), ahead = statistics, int(targets.size == 0)
    samples = prepare(
        inputs, position, washout, standardize=True, gaps=True, ahead=ahead,
        statistics=(mean[:channels], spread[:channels]),
    )  # fmt: skip
    rows = samples.next_rows(*how)
    if not ahead:
        targets = Scaling.of(mean[channels:], spread[channels:]).encode(targets)
        weight = jnp.where(jnp.isnan(targets[:, 0]), 0, rows.weight)
        rows = rows._replace(targets=jnp.nan_to_num(targets), weight=weight)
    rows = Rows(*(part[washout : len(window) - ahead] for part in rows))
    state, table = Driven(reservoir=reservoir, chunks=rows).rows(state, rows)
    return summary.update(table), state, samples
