"""What a reservoir is, and how it is driven."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from .. import rollouts
from ..checks import (
    DataError,
    NumericalError,
    as_float,
    has_nonfinite,
    require_finite,
    require_shape,
)
from ..series import as_series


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
    def bounded(self) -> bool:
        """Whether states are sure to stay within [−1, 1], which allows a quicker solver."""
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
    if state is not None:
        state = as_float(state, "state", dtype)
        require_shape(state, "state", (reservoir.size,))
        require_finite(state, "state")
    states, last = _drive(reservoir, inputs, state)
    if has_nonfinite(last):
        raise NumericalError(
            "The reservoir's state overflowed. Lower its spectral radius, or use tanh."
        )
    return states, last


@jax.jit
def _drive(reservoir: Reservoir, inputs: Array, state: Array | None) -> tuple[Array, Array]:
    def advance(state: Array, u: Array) -> tuple[Array, Array]:
        state = reservoir.step(state, u)
        return state, state

    start = reservoir.initial_state() if state is None else state
    last, states = rollouts.run_driven(advance, start, inputs)
    return states, last
