"""What a reservoir is, and how it is driven."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, PyTree

from .. import rollouts
from ..checks import (
    DataError,
    NumericalError,
    as_float,
    has_nonfinite,
    require_finite,
    require_shape,
)
from ..limits import require_room
from ..series import as_series


class Resets(NamedTuple):
    """The steps `after` which a rollout goes back `to` a fixed state."""

    after: Bool[Array, " time"]
    to: Float[Array, " size"]


class Reservoir(eqx.Module):
    """A state of `size` numbers that each input of `inputs` channels moves on."""

    @property
    @abc.abstractmethod
    def size(self) -> int: ...

    @property
    @abc.abstractmethod
    def inputs(self) -> int: ...

    @property
    @abc.abstractmethod
    def dtype(self) -> np.dtype: ...

    @property
    def width(self) -> int:
        """The number of `features`."""
        return self.size

    @property
    def bounded(self) -> bool:
        """Whether features are sure to stay within [−1, 1], which allows a quicker solver."""
        return False

    @property
    def lipschitz(self) -> Float[Array, ""] | float:
        """A bound on how far one step can stretch the distance between two states."""
        return np.inf

    @property
    def input_lipschitz(self) -> Float[Array, ""] | float:
        """A bound on how far a change of the input can move the next state."""
        return np.inf

    @property
    def hyperparameters(self) -> dict[str, Array]:
        """What `replace` can change, and so what can be swept and tuned."""
        return {}

    def replace(self, **changes: Any) -> "Reservoir":
        """The same draw with other hyperparameters."""
        if changes:
            raise DataError(f"{type(self).__name__} has no hyperparameter {next(iter(changes))}.")
        return self

    def redraw(self, key: PRNGKeyArray) -> "Reservoir":
        """The same hyperparameters with other random weights."""
        raise DataError(f"{type(self).__name__} has no random weights to draw again.")

    def sibling(
        self, key: PRNGKeyArray, size: int, pace: float = 1.0, gain: float = 1.0
    ) -> "Reservoir":
        """A reservoir like this one but of `size` new units, which forgets at about
        `pace` times its rate and is driven `gain` times as hard."""
        raise NotImplementedError(f"{type(self).__name__} cannot draw a sibling.")

    def initial_state(self) -> Float[Array, " size"]:
        return jnp.zeros(self.size, self.dtype)

    @abc.abstractmethod
    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        """The state after one more input."""

    def features(self, state: Float[Array, " size"]) -> Float[Array, " width"]:
        """What a readout sees of a state."""
        return state

    def ahead(self, state: Array, inputs: Array, resets: Resets | None) -> Any:
        """Any part of the steps that is quicker done for all inputs at once, for `advance`."""
        return inputs

    def advance(self, state: Array, item: Any) -> Array:
        """`step`, from one row of what `ahead` gave."""
        return self.step(state, item)

    def as_state(self, state: Any, stack: tuple[int, ...] = ()) -> Float[Array, "*stack size"]:
        """`state` as a checked state of this reservoir."""
        state = as_float(state, "state", self.dtype)
        require_shape(state, "state", (*stack, self.size))
        require_finite(state, "state")
        return state


def drive(
    reservoir: Reservoir,
    inputs: Float[ArrayLike, "time channels"],
    state: Float[ArrayLike, " size"] | None = None,
) -> tuple[Float[Array, "time size"], Float[Array, " size"]]:
    """The state after each input, and the last of them, from which to go on.

    It starts from zero unless given a `state`. The inputs are not scaled, and may have no gaps.
    """
    dtype = reservoir.dtype
    inputs = as_series(inputs, "inputs", channels=reservoir.inputs, dtype=dtype, gaps=False)
    job = f"Keeping {len(inputs):,} states of {reservoir.size:,} units"
    require_room(len(inputs) * reservoir.size, dtype, job, "Drive in pieces; fit keeps no states")
    states, last = _drive(reservoir, inputs, None if state is None else reservoir.as_state(state))
    if has_nonfinite(last):
        raise NumericalError(
            "The reservoir's state overflowed. Lower its spectral radius, or use tanh."
        )
    return states, last


@jax.jit
def _drive(reservoir: Reservoir, inputs: Array, state: Array | None) -> tuple[Array, Array]:
    last, states = roll(reservoir, reservoir.initial_state() if state is None else state, inputs)
    return states, last


def roll(
    reservoir: Reservoir,
    state: Array,
    inputs: Array,
    resets: Resets | None = None,
    *,
    keep: Callable[[Array, Any], Array] | None = None,
    extras: PyTree = None,
    spare: int = 0,
) -> tuple[Array, Any]:
    """The last state, and each step's; or else what `keep` makes of its features and that row of
    `extras`. There are `spare` more columns, for the caller to fill."""

    def output(state: Array, extra: Any) -> Array:
        return state if keep is None else keep(reservoir.features(state), extra)

    def advance(state: Array, item: tuple) -> tuple[Array, Array]:
        prepared, reset, extra = item
        state = reservoir.advance(state, prepared)
        return state if resets is None else jnp.where(reset, resets.to, state), output(state, extra)

    if keep is not None and reservoir.width > 3 * reservoir.size:
        # A loop over so small a state is many times quicker without the features in it.
        last, states = roll(reservoir, state, inputs, resets)
        return last, jnp.pad(jax.vmap(output)(states, extras), ((0, 0), (0, spare)))
    items = reservoir.ahead(state, inputs, resets), resets and resets.after, extras
    return rollouts.run_driven(advance, state, items, spare)


def plain(features: Array, _extra: None) -> Array:
    """For `roll`, to keep the features as they are."""
    return features
