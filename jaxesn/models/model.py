"""The one type of model: a scaling, a reservoir, a readout, and a baseline that it corrects."""

import abc
import dataclasses
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from .._backend import rollouts
from .._backend.pickling import Portable
from .._backend.tracing import array_module, to_device
from ..checks import (
    ENABLE_X64,
    as_float,
    as_setting,
    require_finite,
    require_precision,
    require_shape,
)
from ..data import Scaling
from ..data.channels import Names
from ..data.gaps import bridge
from ..data.ranges import Corridor, unbounded
from ..data.series import as_series_list
from ..data.timeline import Sampling
from ..errors import DataError
from ..readouts import Linear, Tiled
from ..reservoirs import Reservoir
from ..reservoirs.base import group_features
from .baselines import Baseline
from .screening import without_bad_samples


class State(NamedTuple):
    """A model's state, taken apart. Callers see it joined into one array.

    Attributes:
        units: The reservoir's own state.
        last: The last scaled input, if the model has a baseline.
        anchor: The scaled level that its corridor follows, if it has one.
        history: The last samples, if it has a blend.
    """

    units: Float[Array, " size"]
    last: Float[Array, " channels"] | None
    anchor: Float[Array, " channels"] | None = None
    history: Float[Array, " history"] | None = None


class Fitting(eqx.Module):
    """How a model was fitted.

    Attributes:
        ridge, noise, washout, standardize, intercept: As they were given to `fit`.
        samples: The rows of the training data.
        residual: The root mean square one-step error of each output there, in scaled units.
        gaps: The values that were missing from the data.
        extent: The least and the greatest input of each channel.
    """

    ridge: Float[Array, ""]
    noise: Float[Array, ""]
    washout: Int[Array, ""]
    samples: Int[Array, ""]
    residual: Float[Array, " outputs"]
    standardize: bool = eqx.field(static=True)
    intercept: bool = eqx.field(static=True)
    gaps: Int[Array, ""] | None = None
    extent: Float[Array, "2 channels"] | None = None


class Model(Portable):
    """What a `Forecaster` and a `Filter` share. Everything that runs a model uses these methods.

    `update` takes in a sample and `output` reads the result. Both work in scaled units, so that a
    large offset in the data costs no digits.

    Attributes:
        reservoir: Takes in the scaled samples.
        readout: Maps the reservoir's features to the scaled outputs, less the baseline.
        scaling: From the data's units to those that the reservoir sees.
        baseline: A first guess that is added to the readout, if any.
        limits: The lowest and highest outputs that it may give, if any. Set them by `limited`.
        corridor: Further limits, which move with the level of data that drift.
        names: Of the channels, if the training data had any. Later input is matched by them.
        sampling: The unit and step of the training data's times, if they had any. Later input that
            has times must agree.
    """

    reservoir: Reservoir
    readout: Linear | Tiled
    scaling: Scaling
    baseline: Baseline | None = eqx.field(default=None, kw_only=True)
    limits: Float[Array, "2 outputs"] | None = eqx.field(default=None, kw_only=True)
    corridor: Corridor | None = eqx.field(default=None, kw_only=True)
    names: Names = eqx.field(static=True, default=None, kw_only=True)
    sampling: Sampling | None = eqx.field(static=True, default=None, kw_only=True)

    def __check_init__(self) -> None:
        require_shape(self.scaling.center, "The scaling", (self.channels,))
        width = self.reservoir.width
        if isinstance(self.readout, Tiled):
            width = self.readout.tiles * self.reservoir.group_reservoir(jnp.int32(0)).width
        require_shape(self.readout, "The readout", (self.outputs, width))
        if self.limits is not None:
            require_shape(self.limits, "limits", (2, self.outputs))
        if self.corridor is not None:
            require_shape(self.corridor.middle, "The corridor", (self.channels,))
        if self.names is not None and len(self.names) != self.channels:
            raise DataError(f"{self.channels} channels cannot have the names {self.names}.")

    @property
    @abc.abstractmethod
    def output_scaling(self) -> Scaling:
        """From the outputs' own units to those of the readout."""

    @property
    def channels(self) -> int:
        """The number of inputs."""
        return self.reservoir.inputs

    @property
    def outputs(self) -> int:
        """The number of values that `output` gives."""
        return self.output_scaling.center.shape[-1]

    @property
    def dimension(self) -> int:
        """The length of a state."""
        kept = (self.baseline is not None) + (self.corridor is not None)
        return self.reservoir.size + kept * self.channels

    @property
    def is_guarded(self) -> bool:
        """Whether limits or a corridor hold its outputs in range."""
        return self.limits is not None or self.corridor is not None

    @property
    def dtype(self) -> np.dtype:
        """The precision of the computation."""
        return self.scaling.center.dtype

    @property
    def stack_shape(self) -> tuple[int, ...]:
        """The leading axes of its arrays, if it is a stack of models such as `vmap` makes."""
        return self.scaling.center.shape[:-1]

    def initial_state(self) -> State:
        """The state before any sample."""
        return self.state_of(self.reservoir.initial_state(), jnp.zeros(self.channels, self.dtype))

    def state_of(self, units: Float[Array, " size"], sample: Float[Array, " channels"]) -> State:
        """The state in which the reservoir has just observed this scaled sample."""
        last = None if self.baseline is None else sample
        return State(units, last, None if self.corridor is None else lax.stop_gradient(sample))

    def update(self, state: State, sample: Float[Array, " channels"]) -> State:
        """The state after one more scaled sample."""
        return self.state_of(self.reservoir.step(state.units, sample), sample)

    def estimate(self, state: State) -> Float[Array, " outputs"]:
        """`output` before any limits or corridor act on it."""
        if isinstance(self.readout, Tiled):
            estimate = self.readout(group_features(self.reservoir, state.units))
        else:
            estimate = self.readout(self.reservoir.features(state.units))
        if self.baseline is not None and state.last is not None:
            estimate += self.baseline(state.last)
        return estimate

    def output(self, state: State) -> Float[Array, " outputs"]:
        """What the model reads from a state, in scaled units: for a forecaster, the next sample."""
        return self.held(self.estimate(state), state)

    def held(self, output: Float[Array, " outputs"], state: State) -> Float[Array, " outputs"]:
        """A scaled output, kept within the limits and the corridor."""
        scaling = self.output_scaling
        if self.corridor is not None and state.anchor is not None:
            sides = self.corridor.sides(scaling.decode(state.anchor))
            output = jnp.clip(output, *scaling.encode(sides))
        if self.limits is not None:
            output = jnp.clip(output, *scaling.encode(self.limits))
        return output

    def decode(self, outputs: Float[Array, "... outputs"]) -> Float[Array, "... outputs"]:
        """Scaled outputs in the data's units. One that is held by a limit becomes exactly that."""
        values = self.output_scaling.decode(outputs)
        if self.limits is None:
            return values
        low, high, scaled_low, scaled_high = (
            jnp.broadcast_to(end, values.shape)
            for end in (*self.limits, *self.output_scaling.encode(self.limits))
        )
        values = jnp.where(outputs <= scaled_low, low, jnp.maximum(values, low))
        return jnp.where(outputs >= scaled_high, high, jnp.minimum(values, high))

    def observe(self, x: Float[Array, " dim"]) -> Float[Array, " outputs"]:
        """`output` for the joined state `x`, in the data's units."""
        return self.decode(self.output(self.split(x)))

    def split(self, x: Float[Array, " dim"]) -> State:
        """A state as callers see it, taken apart."""
        size, channels = self.reservoir.size, self.channels
        last = None if self.baseline is None else x[size : size + channels]
        first = size + (self.baseline is not None) * channels
        anchor = None if self.corridor is None else x[first : first + channels]
        return State(x[:size], last, anchor)

    def join(self, state: State) -> Float[Array, " dim"]:
        """A state as callers see it: one array."""
        return jnp.concatenate([part for part in state if part is not None])

    def teacher_force(
        self, state: State, samples: Float[Array, "time channels"], count: Int[Array, ""] | None
    ) -> State:
        """The state after scaled samples without gaps: the first `count` of them, or all."""

        def step(state: State, sample: Array) -> tuple[State, None]:
            return self.update(state, sample), None

        return rollouts.run(step, state, samples, count=count, forgets=True)[0]

    def teacher_force_gaps(
        self, state: State | None, samples: Float[Array, "time channels"], count: Int[Array, ""]
    ) -> State:
        """`teacher_force` for samples with gaps, whose padding is NaN too. Without a `state` it
        starts afresh."""
        start = self.initial_state() if state is None else state
        return self.teacher_force(start, bridge(samples), count)

    def limited(self, limits: Any) -> Self:
        """The same model, but with its outputs held in a range.

        A network that has seen too little of an attractor flies off where it meets something new.
        Held in range, it mostly finds its way back.

        Args:
            limits: `(low, high)` in the data's units, each one number or one for each output.
                An end may be infinite. None takes the limits off, and opens any `corridor`.

        Raises:
            DataError: If a low end lies above its high end, or a shape is wrong.
        """
        corridor = self.corridor
        if limits is None and corridor is not None:
            corridor = corridor.opened()
        limits = as_limits(limits, self.outputs, self.dtype)
        return dataclasses.replace(self, limits=limits, corridor=corridor)

    def named(
        self, names: Names, target_names: Names = None, sampling: Sampling | None = None
    ) -> Self:
        """The same model with these names for its channels, a filter's for its targets, and this
        `sampling`."""
        return dataclasses.replace(self, names=names, sampling=sampling)


# These run in every eager call, where a method of an Equinox module would cost 50 µs more.


def unnamed[Kind: Model](model: Kind) -> Kind:
    """The model as it goes into compiled code. Names are static, so each new set of them would
    compile again."""
    if not (model.names or model.sampling or getattr(model, "target_names", None)):
        return model
    return model.named(None)


def as_observations(model: Model, value: Any, name: str) -> list[Any]:
    """One series or several, checked against the model's channels and put in their order."""
    require_single(model)
    channels, names = model.channels, model.names
    series = as_series_list(
        value, name, channels=channels, dtype=model.dtype, names=names, sampling=model.sampling
    )
    return without_bad_samples(model, series, name)


def as_states(model: Model, value: Any) -> Any:
    """A state of the model or a stack of them, checked."""
    require_single(model)
    require_unrounded(value, model.dtype)
    states = as_float(value, "state", model.dtype)
    if states.shape[-1:] != (model.dimension,):
        raise DataError(
            f"state must have shape (..., {model.dimension}), not {states.shape}. "
            "Take it from fit, synchronize or forecast with this model."
        )
    require_finite(states, "state")
    return states


def require_unrounded(state: Any, dtype: np.dtype) -> None:
    """Refuse a state that has lost digits, which a precise readout would magnify."""
    if dtype == np.float64 and getattr(state, "dtype", None) == np.float32:
        raise DataError(
            "The state is float32 and the model float64, so the state was rounded, as it is when "
            f"unpickled before {ENABLE_X64}. Send it as a NumPy array."
        )


def require_single(model: Model) -> None:
    require_precision(model.dtype)
    if model.stack_shape:
        raise DataError(f"This is a stack of {model.stack_shape} models. Run it with jax.vmap.")


def as_limits(limits: Any, outputs: int, dtype: np.dtype) -> Float[Array, "2 outputs"] | None:
    """What `Model.limited` was given, checked."""
    if limits is None:
        return None
    if len(limits) != 2:
        raise DataError(f"limits must be a pair (low, high), not {limits}.")
    xp, far = array_module(limits), unbounded(dtype)
    ends = [xp.clip(xp.asarray(as_float(end, "limits", dtype)), -far, far) for end in limits]
    low, high = (as_setting(x, "Each limit", dtype, low=-np.inf, shape=(outputs,)) for x in ends)
    if xp is np and np.any(low > high):
        raise DataError(f"limits must be (low, high), not {[low.tolist(), high.tolist()]}.")
    return to_device(xp.stack([low, high]))
