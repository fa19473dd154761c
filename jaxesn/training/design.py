"""The regression of targets on the features of a driven reservoir."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from .. import devices
from ..limits import require_room
from ..readouts import Design, Linear, Tiled, choose_solver
from ..reservoirs import Local, Reservoir
from ..reservoirs.base import Resets, roll


class Rows(NamedTuple):
    """Each input, the target for the state it leads to, and whether a series ends with it."""

    inputs: Float[Array, "time inputs"]
    targets: Float[Array, "time outputs"]
    ends: Bool[Array, " time"]
    weight: Float[Array, " time"]


def in_chunks(array: Array, chunk: int) -> Array:
    """Padding goes in front, as zeros or True: rows of no weight that each end a series."""
    padding = [(-len(array) % chunk, 0)] + [(0, 0)] * (array.ndim - 1)
    padded = jnp.pad(array, padding, constant_values=array.dtype == bool)
    return padded.reshape(-1, chunk, *array.shape[1:])


class Driven(Design):
    """One row for each time, or with `tiles` one for each equal part of features and targets."""

    reservoir: Reservoir
    chunks: Rows
    tiles: int = eqx.field(static=True, default=1)

    @classmethod
    def of(
        cls, reservoir: Reservoir, rows: Rows, solver: str, chunk: int | None = None, tiles: int = 1
    ) -> "Driven":
        length, width = len(rows.inputs), reservoir.width // tiles
        chunk = min(chunk or -(-devices.chunk_rows(length * tiles, width, solver) // tiles), length)
        return cls(
            reservoir=reservoir,
            chunks=jax.tree.map(lambda x: in_chunks(x, chunk), rows),
            tiles=tiles,
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.reservoir.width // self.tiles, self.chunks.targets.shape[-1] // self.tiles

    def initial_state(self) -> Array:
        return self.reservoir.initial_state()

    def rows(self, state: Array, chunk: Rows) -> tuple[Array, Array]:
        width, outputs = self.shape
        last, rows = roll(
            self.reservoir, state, chunk.inputs, Resets(chunk.ends, self.initial_state()),
            keep=jnp.multiply, extras=chunk.weight, spare=(outputs + 1) * (self.tiles == 1),
        )  # fmt: skip
        tails = jnp.pad(chunk.targets.reshape(-1, outputs), ((0, 0), (0, 1)), constant_values=1)
        tails *= jnp.repeat(chunk.weight, self.tiles)[:, None]
        if self.tiles > 1:
            return last, jnp.concatenate([rows.reshape(-1, width), tails], axis=1)
        return last, rows.at[:, width:].set(tails)


Solved = tuple[Any, Array, Array]
"""A readout, the reservoir's last state, and the residual."""


def solve_for_sites(
    reservoir: Reservoir,
    rows: Rows,
    solve: Callable[[Design], Solved],
    solver: str,
    chunk: int | None = None,
) -> Solved:
    """`solve` the regression of the input's own channels: group by group, for a local reservoir.

    The readout and residual may have leading axes.
    """
    if not isinstance(reservoir, Local):
        return solve(Driven.of(reservoir, rows, solver, chunk))
    groups = reservoir.groups
    if reservoir.shared:
        readout, last, residual = solve(Driven.of(reservoir, rows, solver, chunk, groups))
        return Tiled(readout, groups), last, jnp.tile(residual, groups)

    def group(part: tuple[Array, Array]) -> Solved:
        own = rows._replace(inputs=part[0], targets=part[1])
        return solve(Driven.of(reservoir.reservoir, own, solver, chunk))

    inputs = jax.vmap(reservoir.windows, out_axes=1)(rows.inputs)
    targets = rows.targets.reshape(len(rows.targets), groups, -1).swapaxes(0, 1)
    readout, last, residual = jax.lax.map(group, (inputs, targets))
    axis = residual.ndim - 2
    linear: Linear = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, axis), readout)
    return Tiled(linear, groups), last.ravel(), jnp.concatenate(residual, axis=-1)


def plan(
    reservoir: Reservoir, length: int, solver: str = "qr", ridge: Any = 0, *, sites: bool = True
) -> str:
    """The solver for a fit of this length, which is refused if it cannot be held in memory."""
    rows, width = length, reservoir.width
    if sites and isinstance(reservoir, Local):
        rows, width = (
            rows * (reservoir.groups if reservoir.shared else 1),
            reservoir.reservoir.width,
        )
    solver = choose_solver(solver, ridge, rows, width, reservoir.dtype, reservoir.bounded)
    require_fit(rows, width, reservoir.dtype, solver)
    return solver


def require_fit(rows: int, width: int, dtype: DTypeLike, solver: str = "qr") -> None:
    held = 3 * width + (2 if solver == "qr" else 1) * devices.chunk_rows(rows, width, solver)
    require_room(held * width, dtype, f"A fit of {width:,} features", "Use fewer units")
