"""Channels that are sites on a line, cut into groups of neighbours."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Shaped


@dataclasses.dataclass(frozen=True)
class Sites:
    """How a local reservoir divides its channels.

    Attributes:
        groups: The number of groups.
        span: Channels in a group.
        halo: Channels on either side of a group that it also sees.
        shared: Whether all groups use one readout.
        periodic: Whether the last channel neighbours the first. If not, the halo holds zeros there.
    """

    groups: int
    span: int
    halo: int
    shared: bool
    periodic: bool

    def windows(self, values: Shaped[Array, " channels"]) -> Shaped[Array, "groups window"]:
        """What each group sees of a value for each channel: its own, between the two halos."""
        channels = self.groups * self.span
        offsets = np.arange(-self.halo, self.span + self.halo)
        places = self.span * np.arange(self.groups)[:, None] + offsets
        seen = jnp.asarray(values)[places % channels]
        if self.periodic:
            return seen
        return jnp.where((places >= 0) & (places < channels), seen, 0)
