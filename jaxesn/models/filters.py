"""Models from an input series to another series: observers, filters, identified systems."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from .._backend import devices, linalg, rollouts
from .._backend.padding import pad, padded_length, unpad
from .._backend.tracing import array_module, is_concrete, to_device
from ..checks import has_nonfinite, require_shape
from ..data import Scaling
from ..data.channels import Names
from ..data.frames import timing_of
from ..data.gaps import bridge, may_have_gaps
from ..data.series import Series, is_several
from ..data.timeline import Sampling
from ..errors import DataError, NumericalError
from ..reservoirs.base import roll
from .guards import report_guard
from .model import Fitting, Model, State, as_observations, as_states, unnamed
from .screening import require_familiar

_SETTLING = 2000  # steps, in which even a slow reservoir comes to rest


class Filter(Model):
    """A `Model` whose outputs are targets other than its inputs. `predict` runs it.

    `fit` and `autofit` make one when they are given `targets`. Its state is the reservoir's.

    Attributes:
        target_scaling: From the targets' units to those of the readout.
        fitting: How it was fitted; None if it was learned online.
        target_names: Of the outputs, if the targets had any.
        start: The state in which it begins a series, if not zero. See `at_rest`.
    """

    target_scaling: Scaling
    fitting: Fitting | None = None
    start: Float[Array, " dim"] | None = eqx.field(default=None, kw_only=True)
    target_names: Names = eqx.field(static=True, default=None, kw_only=True)

    def __check_init__(self) -> None:
        if self.baseline is not None:
            raise DataError("increment is for a forecaster, and cannot go with targets.")
        if self.corridor is not None:
            raise DataError("A corridor is for a forecaster, and cannot go with targets.")
        if self.start is not None:
            require_shape(self.start, "start", (self.dimension,))

    @property
    def output_scaling(self) -> Scaling:
        return self.target_scaling

    def initial_state(self) -> State:
        return super().initial_state() if self.start is None else State(self.start, None)

    def at_rest(self) -> Self:
        """The same filter, but beginning each series as if the mean input had always held.

        No input leads to the state zero, so a precise readout's outputs from there are wild.
        """
        return dataclasses.replace(self, start=_rest(unnamed(self)))

    def named(
        self, names: Names, target_names: Names = None, sampling: Sampling | None = None
    ) -> Self:
        return dataclasses.replace(self, names=names, target_names=target_names, sampling=sampling)


@jax.jit
def _rest(model: Filter) -> Array:
    held = jnp.zeros((_SETTLING, model.channels), model.dtype)
    return model.teacher_force(model.initial_state(), held, None).units


def predict(
    model: Filter, inputs: Series, state: Float[ArrayLike, "*series dim"] | None = None
) -> tuple[Any, Float[Array, "*series dim"]]:
    """Run a filter over a series.

    Args:
        model: From `fit` or `autofit` with targets.
        inputs: `(time, channels)`, or several such series as a list or a 3-D array. Gaps are
            bridged. A frame is run in the order of its index, and gets an output for each row.
        state: Where to start, one for each series: the one from `fit` continues the training data.
            By default it is zero, or for a model from `autofit` at rest under the mean input. The
            outputs of the first washout then lack their history.

    Returns:
        The `(time, outputs)` in the targets' units, and the state from which to go on. Several
        series give a list of outputs (an array, for a 3-D array) and a stack of states.

    Raises:
        DataError: If the model is no filter, or the inputs or the state do not suit it.
        NumericalError: If the outputs overflow.

    Warns:
        GuardWarning: If the model's limits changed the outputs.
        RangeWarning, BadSampleWarning: As `synchronize` does.
    """
    if not isinstance(model, Filter):
        raise DataError("predict needs a model that was fitted with targets. Use forecast.")
    items, several = as_observations(model, inputs, "inputs"), is_several(inputs, model.channels)
    starts: Any = None if state is None else as_states(model, state)
    if starts is not None:
        require_shape(starts, "state", (len(items), model.dimension)[not several :])
    require_familiar(model, items, "inputs")
    if not several:
        values, last = predict_unchecked(model, items[0], starts)
        return _by_row(values, inputs), last
    runs = [
        predict_unchecked(model, item, None if starts is None else starts[index])
        for index, item in enumerate(items)
    ]
    outputs, states = map(list, zip(*runs, strict=True))
    stack = array_module(runs).stack
    if isinstance(inputs, list | tuple):
        return list(map(_by_row, outputs, inputs, strict=True)), to_device(stack(states))
    return to_device((stack(outputs), stack(states)))


def _by_row(outputs: Array, inputs: Any) -> Array:
    """One output for each row of a frame, in the frame's own order."""
    places = timing_of(inputs).places
    return outputs if places is None else to_device(array_module(outputs).asarray(outputs)[places])


def predict_unchecked(model: Filter, inputs: Any, state: Any) -> tuple[Array, Array]:
    """`predict` for one series that is known to suit the model."""
    length, gaps = len(inputs), may_have_gaps(inputs)
    if is_concrete(inputs) and gaps and np.isnan(inputs).all(axis=0).any():
        raise DataError(f"Input {np.isnan(inputs).all(axis=0).argmax()} is all gaps.")
    if is_concrete(model, inputs, state):
        inputs = pad(inputs, padded_length(length), np.nan if gaps else 0)
    outputs, moved, last = _predict(unnamed(model), inputs, np.int32(length), state, gaps)
    outputs = unpad(outputs, length)
    if moved is not None and is_concrete(outputs):
        report_guard(model, np.asarray(outputs), np.asarray(moved)[:length], model.target_names)
    if has_nonfinite(outputs):
        raise NumericalError("The outputs overflowed. Use tanh, or inputs like those fitted.")
    return outputs, last


@jax.jit(static_argnums=4)
def _predict(
    model: Filter,
    inputs: Float[Array, "time channels"],
    count: Int[Array, ""],
    state: Float[Array, " dim"] | None,
    gaps: bool,
) -> tuple[Float[Array, "time outputs"], Float[Array, "time outputs"] | None, Float[Array, " dim"]]:
    """The outputs, how far any limits moved them, and the last state. The rows after the first
    `count` are padding."""
    reservoir = model.reservoir
    chunk = devices.chunk_rows(len(inputs), reservoir.width, "normal")

    def output(units: Array, _: None = None) -> Array:
        return model.estimate(State(units, None))

    def run(units: Array, rows: Array, count: Array) -> tuple[Array, Array]:
        if model.outputs <= linalg.FEW:  # then no states need be stored
            return roll(reservoir, units, rows, keep=output, count=count)
        units, states = roll(reservoir, units, rows, count=count)
        return units, jax.vmap(output)(states)

    def skip(units: Array, _rows: Array, _count: Array) -> tuple[Array, Array]:
        return units, jnp.zeros((chunk, model.outputs), model.dtype)

    def advance(units: Array, item: tuple[Array, Array]) -> tuple[Array, Array]:
        return lax.cond(item[1] > 0, run, skip, units, *item)

    scaled = model.scaling.encode(bridge(inputs) if gaps else inputs)
    start = model.initial_state().units if state is None else state
    last, outputs = lax.scan(advance, start, rollouts.in_chunks(scaled, count, chunk))
    outputs = outputs.reshape(-1, model.outputs)[: len(inputs)]
    values = model.decode(outputs)
    return values, values - model.target_scaling.decode(outputs) if model.is_guarded else None, last
