"""More features for the readout, from the same units."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

from .base import Reservoir, Resets
from .wrapper import Wrapper


class Augmented(Wrapper):
    """A reservoir whose readout also sees the `squares` of its features, or its last input.

    `with_inputs` appends the last input to the state.
    """

    reservoir: Reservoir
    squares: bool = eqx.field(static=True, default=False, kw_only=True)
    with_inputs: bool = eqx.field(static=True, default=False, kw_only=True)

    @property
    def inputs(self) -> int:
        return self.reservoir.inputs

    @property
    def size(self) -> int:
        return self.reservoir.size + self._kept

    @property
    def width(self) -> int:
        return self.reservoir.width * (2 if self.squares else 1) + self._kept

    @property
    def bounded(self) -> bool:
        return self.reservoir.bounded and not self.with_inputs

    @property
    def _kept(self) -> int:
        return self.inputs if self.with_inputs else 0

    def initial_state(self) -> Float[Array, " size"]:
        return jnp.pad(self.reservoir.initial_state(), (0, self._kept))

    def features(self, state: Float[Array, " size"]) -> Float[Array, " width"]:
        own = self.reservoir.features(self._inner(state))
        return jnp.concatenate([own, *[own**2] * self.squares, state[self.reservoir.size :]])

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        return jnp.append(self.reservoir.step(self._inner(state), u), u[: self._kept])

    def ahead(self, state: Array, inputs: Array, resets: Resets | None) -> Any:
        inner = resets and resets._replace(to=self._inner(resets.to))
        return self.reservoir.ahead(self._inner(state), inputs, inner), inputs[:, : self._kept]

    def advance(self, state: Array, item: Any) -> Array:
        return jnp.append(self.reservoir.advance(self._inner(state), item[0]), item[1])

    def group_reservoir(self, index: Int[Array, ""]) -> "Augmented":
        return self._around(self.reservoir.group_reservoir(index))

    def group_states(self, state: Shaped[Array, " size"]) -> Shaped[Array, "groups part"]:
        inner = self.reservoir.group_states(self._inner(state))
        if self.site_layout is None or not self.with_inputs:
            return inner
        return jnp.concatenate(
            [inner, self.site_layout.windows(state[self.reservoir.size :])], axis=1
        )

    def _inner(self, state: Array) -> Array:
        return state[: self.reservoir.size]
