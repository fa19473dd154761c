"""Reservoirs side by side along a line of sites."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

from ..checks import as_count
from ..errors import DataError
from .base import Reservoir, group_features
from .sites import Sites
from .wrapper import Wrapper


class Local(Wrapper):
    """A copy of `reservoir` for each of several `groups` of neighbouring channels.

    A copy sees its own channels and a `halo` on either side, and predicts only its own. So the
    reservoir's inputs are channels / groups + 2 halo, and a forecaster's cost is linear in the
    number of groups.

    Attributes:
        shared: Fit one readout for all groups. Right only if the system's laws are the same at
            every site; each group's data then teach them all.
        periodic: Whether the last channel neighbours the first. If not, the halo holds zeros there.
    """

    reservoir: Reservoir
    groups: int = eqx.field(static=True)
    halo: int = eqx.field(static=True)
    shared: bool = eqx.field(static=True, default=False, kw_only=True)
    periodic: bool = eqx.field(static=True, default=True, kw_only=True)

    def __check_init__(self) -> None:
        as_count(self.groups, "groups")
        if self.reservoir.inputs <= 2 * as_count(self.halo, "halo", 0):
            raise DataError(
                f"A halo of {self.halo} takes {2 * self.halo} inputs, and the reservoir has only "
                f"{self.reservoir.inputs}. Give it channels / groups + 2 halo."
            )

    @property
    def span(self) -> int:
        """Channels in a group."""
        return self.reservoir.inputs - 2 * self.halo

    @property
    def inputs(self) -> int:
        return self.groups * self.span

    @property
    def size(self) -> int:
        return self.groups * self.reservoir.size

    @property
    def width(self) -> int:
        return self.groups * self.reservoir.width

    def initial_state(self) -> Float[Array, " size"]:
        return jnp.tile(self.reservoir.initial_state(), self.groups)

    @property
    def site_layout(self) -> Sites:
        return Sites(self.groups, self.span, self.halo, self.shared, self.periodic)

    def group_reservoir(self, index: Int[Array, ""]) -> Reservoir:
        return self.reservoir

    def group_states(self, state: Shaped[Array, " size"]) -> Shaped[Array, "groups part"]:
        return state.reshape(self.groups, -1)

    def windows(self, u: Float[Array, " inputs"]) -> Float[Array, "groups window"]:
        """What each copy sees of an input: its own channels, between the two halos."""
        return self.site_layout.windows(u)

    def features(self, state: Float[Array, " size"]) -> Float[Array, " width"]:
        return group_features(self, state)

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        return jax.vmap(self.reservoir.step)(self.group_states(state), self.windows(u)).ravel()
