"""What a reservoir is, and how it is driven."""

import abc
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, PyTree, Shaped

from .._backend import rollouts
from .._backend.memory import require_room
from .._backend.pickling import Portable
from .._backend.tracing import to_device
from ..checks import (
    as_float,
    as_setting,
    has_nonfinite,
    require_finite,
    require_precision,
    require_shape,
)
from ..data.series import as_series
from ..errors import DataError, NumericalError
from .sites import Sites

_FREEDOM = 30  # the factor by which a hyperparameter without bounds may move
_WIDE = 3  # features for each unit


class Resets(NamedTuple):
    """The steps `after` which a rollout goes back `to` a fixed state."""

    after: Bool[Array, " time"]
    to: Float[Array, " size"]


class Reservoir(Portable):
    """A state of `size` numbers that each input of `inputs` channels moves on.

    A subclass gives `size`, `inputs`, `dtype` and `step`. It can then be driven, fitted, searched
    and verified, and after `jaxesn.register` saved. The other methods are optional.
    """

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
        """What `replace` can change, by name, and so what can be swept, tuned and searched."""
        return {}

    @property
    def hyperparameter_bounds(self) -> dict[str, tuple[float, float]]:
        """The `(low, high)` within which `autofit` and `tune` keep each of the `hyperparameters`.

        One that is not listed may move by a factor of thirty from its present value.
        """
        return {}

    def replace(self, **changes: Any) -> Self:
        """The same draw with other hyperparameters.

        Args:
            **changes: New values by name. One number fills a hyperparameter that is an array.
                Unless a subclass says otherwise, each name is that of a field.

        Raises:
            DataError: If a name is not among the `hyperparameters`, or a value is not finite.
        """
        changed = self
        for name, value in changes.items():
            if name not in self.hyperparameters:
                raise DataError(f"{type(self).__name__} has no hyperparameter {name}.")
            shape = np.shape(self.hyperparameters[name])
            setting = to_device(as_setting(value, name, self.dtype, low=-np.inf, shape=shape))
            changed = eqx.tree_at(operator.attrgetter(name), changed, setting)
        return changed

    def redraw(self, key: PRNGKeyArray) -> "Reservoir":
        """The same hyperparameters with other random weights."""
        raise DataError(f"{type(self).__name__} has no random weights to draw again.")

    def sibling(
        self, key: PRNGKeyArray, size: int, pace: float = 1.0, gain: float = 1.0
    ) -> "Reservoir":
        """A reservoir like this one that shares no units with it, to check a model against.

        Args:
            key: For the new weights.
            size: The number of units.
            pace: It forgets at about so many times this one's rate.
            gain: It is driven so many times as hard.

        Raises:
            NotImplementedError: Unless a subclass gives it. No exponent is then trusted.
        """
        raise NotImplementedError(f"{type(self).__name__} cannot draw a sibling.")

    @property
    def site_layout(self) -> Sites | None:
        """The groups of channels, if each is forecast from its own part of the state."""
        return None

    def group_reservoir(self, index: Int[Array, ""]) -> "Reservoir":
        """The part that serves one group of the `site_layout`. Its input is that group's window."""
        raise NotImplementedError(f"{type(self).__name__} has no groups of sites.")

    def group_states(self, state: Shaped[Array, " size"]) -> Shaped[Array, "groups part"]:
        """The state of each `group_reservoir`, picked from the whole one."""
        raise NotImplementedError(f"{type(self).__name__} has no groups of sites.")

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


def free_range(reservoir: Reservoir, name: str) -> tuple[float, float]:
    """How far a hyperparameter may move: within its stated bounds, or else round its value."""
    if name in reservoir.hyperparameter_bounds:
        low, high = map(float, reservoir.hyperparameter_bounds[name])
        if not -np.inf < low < high < np.inf:
            raise DataError(f"The bounds of {name} must be (low, high), not {(low, high)}.")
        return low, high
    value = np.asarray(reservoir.hyperparameters[name], float)
    if value.min() > 0:
        return value.min() / _FREEDOM, value.max() * _FREEDOM
    size = 3 * np.abs(value).max() or 1.0  # no logarithm reaches these, so the range is linear
    return -size if value.min() < 0 else 0.0, size


def drive(
    reservoir: Reservoir,
    inputs: Float[ArrayLike, "time channels"],
    state: Float[ArrayLike, " size"] | None = None,
) -> tuple[Float[Array, "time size"], Float[Array, " size"]]:
    """Feed a reservoir a series, and keep its states.

    Args:
        reservoir: What to drive.
        inputs: They are not scaled, and may have no gaps.
        state: Where to start; by default the reservoir's initial state, which is usually zero.

    Returns:
        The state after each input, and the last of them, from which to go on.

    Raises:
        DataError: If a shape is wrong, an input is not finite, or the states would not fit in
            memory.
        NumericalError: If the state overflows.
    """
    dtype = reservoir.dtype
    require_precision(dtype)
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
    count: Int[Array, ""] | None = None,
    spare: int = 0,
) -> tuple[Array, Any]:
    """`drive` without its checks: the last state, and a row of output for each input.

    Args:
        resets: Where to begin again, as at the end of a series.
        keep: Makes the output from a state and that row of `extras`; by default it is the state.
        count: The rows after so many are padding, and their outputs mean nothing.
        spare: More columns of output, for the caller to fill.
    """
    if keep is not None and reservoir.width > _WIDE * reservoir.size:
        # A loop over so small a state is many times quicker without the features in it.
        last, states = roll(reservoir, state, inputs, resets, count=count)
        if count is not None:  # the zeros of the padding need not be a state that has features
            real = jnp.arange(len(states), dtype=jnp.int32)[:, None] < count
            states = jnp.where(real, states, states[:1])
        return last, jnp.pad(jax.vmap(keep)(states, extras), ((0, 0), (0, spare)))

    def advance(state: Array, item: tuple) -> tuple[Array, Array]:
        prepared, reset, extra = item
        state = reservoir.advance(state, prepared)
        output = state if keep is None else keep(state, extra)
        if resets is not None:
            state = jnp.where(reset, resets.to, state)
        return state, output

    items = reservoir.ahead(state, inputs, resets), resets and resets.after, extras
    return rollouts.run(advance, state, items, count=count, spare=spare, forgets=True)


def features_of(reservoir: Reservoir) -> Callable[[Array, None], Array]:
    """For `roll`, to keep the features."""
    return lambda state, _: reservoir.features(state)


def group_features(reservoir: Reservoir, state: Float[Array, " size"]) -> Float[Array, " width"]:
    """The features of each group of a local reservoir's `site_layout`, one group after another."""
    states = reservoir.group_states(state)
    each = jax.vmap(lambda index, own: reservoir.group_reservoir(index).features(own))
    return each(jnp.arange(len(states)), states).ravel()


def join_groups(reservoir: Reservoir, states: Float[Array, "groups part"]) -> Float[Array, " size"]:
    """The whole state that has these `group_states`."""
    # Places are numbered from one, so that the zeros beyond an end of the line fall in a spare.
    places = reservoir.group_states(jnp.arange(1, reservoir.size + 1, dtype=jnp.int32))
    return jnp.zeros(reservoir.size + 1, states.dtype).at[places].set(states)[1:]
