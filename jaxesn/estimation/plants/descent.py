"""Lowering the error of a plant's simulation, by the method of Levenberg and Marquardt."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float

from ..._backend.linalg import matmul
from ...data import Block, Scaling
from .plant import Plant

_PRIOR, _LINEAR_PRIOR, _START_PRIOR = 10.0, 1e-3, 0.1  # precisions
_MOST_SLOPES = 3e7  # entries of the Jacobian; earlier rows of longer data are left out
_DAMPING, _LEAST_DAMPING, _RETRIES = 1e-2, 1e-14, 20
_DAMPING_FLOOR = 1e-4  # of the mean curvature, for a parameter that has no effect yet
_PATIENCE, _LEAST_GAIN = 10, 5e-4  # rounds, in which the squared error must fall by this share
_EXACT = 1e-20  # a mean squared error


class Experiment(NamedTuple):
    """Inputs and outputs in scaled units, with the series end to end.

    Attributes:
        begins: The first row of each series.
        fitted: The outputs that count in a fit.
        scored: Those of them that may be held out, which lie after the washout.
    """

    inputs: Float[np.ndarray, "time inputs"]
    outputs: Float[np.ndarray, "time outputs"]
    begins: Bool[np.ndarray, " time"]
    fitted: Bool[np.ndarray, "time outputs"]
    scored: Bool[np.ndarray, "time outputs"]

    @classmethod
    def of(cls, block: Block) -> tuple["Experiment", Scaling, Scaling]:
        """That of a block with targets; and the scalings of its inputs and of its outputs."""
        inputs, outputs, usable, scaling, target_scaling = jax.device_get(_scaled(block))
        rows = slice(int(block.length))
        begins = np.asarray(block.position)[rows] == 0
        # The start of the first series is fitted too, so it needs no washout.
        opening = np.arange(len(begins)) < int(block.washout)
        fitted = (usable[rows] | opening)[:, None] & np.isfinite(outputs[rows])
        scored = fitted & usable[rows, None]
        parts = (np.nan_to_num(part[rows]).astype(float) for part in (inputs, outputs))
        return cls(next(parts), next(parts), begins, fitted, scored), scaling, target_scaling

    def last(self, rows: int) -> "Experiment":
        """The end of it."""
        return Experiment(*(part[-rows:] for part in self))

    def fold(self, index: int, folds: int) -> Bool[np.ndarray, "time outputs"]:
        """One of so many consecutive stretches, which have equally many of each output's values."""
        passed, count = np.cumsum(self.scored, axis=0), self.scored.sum(axis=0)
        inside = (passed > index * count // folds) & (passed <= (index + 1) * count // folds)
        return self.scored & inside

    def without(self, held_out: Bool[np.ndarray, "time outputs"]) -> "Experiment":
        """The same, but that these outputs do not count."""
        return self._replace(fitted=self.fitted & ~held_out)

    def squares(self, outputs: np.ndarray, where: np.ndarray) -> Float[np.ndarray, " outputs"]:
        """Each output's sum of squared errors in some rows."""
        return np.sum(np.nan_to_num(outputs - self.outputs, nan=np.inf) ** 2, axis=0, where=where)


@jax.jit
def _scaled(block: Block) -> tuple[Array, Array, Array, Scaling, Scaling]:
    assert block.targets is not None
    statistics, channels = block.statistics(), block.inputs.shape[1]
    own, other = (
        Scaling.of(statistics.mean[part], statistics.spread[part])
        for part in (slice(channels), slice(channels, None))
    )
    inputs, outputs = own.encode(block.filled(statistics)), other.encode_gaps(block.targets)
    return inputs, outputs, block.usable(statistics), own, other


def simulated(plant: Plant, data: Experiment) -> tuple[np.ndarray, np.ndarray]:
    """The state before each row, and the outputs."""
    return jax.device_get(_simulate(plant, data.inputs, data.begins))


@jax.jit
def _simulate(plant: Plant, inputs: Array, begins: Array) -> tuple[Array, Array]:
    def step(state: Array, row: tuple[Array, Array]) -> tuple[Array, Any]:
        state = jnp.where(row[1], plant.start, state)
        after, outputs = jnp.split(plant(state, row[0]), [len(state)])
        return after, (state, outputs)

    return lax.scan(step, plant.start, (inputs, begins))[1]


@jax.jit
def _slopes(plant: Plant, inputs: Array, begins: Array) -> Float[Array, "time outputs parameters"]:
    """The state's own slopes are carried along, which costs far less than a simulation for each."""
    values, rebuilt = ravel_pytree(plant)
    dimension, at_start = len(plant.start), jax.jacfwd(lambda own: rebuilt(own).start)(values)

    def step(carry: tuple[Array, Array], row: tuple[Array, Array]) -> tuple[Any, Array]:
        u, begin = row
        state, slopes = (
            jnp.where(begin, plant.start, carry[0]),
            jnp.where(begin, at_start, carry[1]),
        )
        direct, by_state = jax.jacrev(lambda own, x: rebuilt(own)(x, u), (0, 1))(values, state)
        slopes = direct + matmul(by_state, slopes)
        return (plant(state, u)[:dimension], slopes[:dimension]), slopes[dimension:]

    return lax.scan(step, (plant.start, at_start), (inputs, begins))[1]


def _flattened(plant: Plant) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(plant)])


def _with_values(plant: Plant, values: np.ndarray) -> Plant:
    leaves, structure = jax.tree.flatten(plant)
    parts = np.split(values, np.cumsum([leaf.size for leaf in leaves])[:-1])
    return jax.tree.unflatten(
        structure, [x.reshape(leaf.shape) for x, leaf in zip(parts, leaves, strict=True)]
    )


@np.errstate(all="ignore")  # a step that overflows is refused like any other bad one
def descend(plant: Plant, data: Experiment, rounds: int) -> Plant:
    """The most probable plant near this one, for Gaussian errors of unknown size on each output."""
    data = data.last(int(_MOST_SLOPES / (plant.parameters * data.outputs.shape[1])))
    prior = _flattened(plant.filled(_PRIOR, linear=_LINEAR_PRIOR, start=_START_PRIOR))
    counts = data.fitted.sum(axis=0)

    def judged(values: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        outputs = simulated(_with_values(plant, values), data)[1]
        variances = data.squares(outputs, data.fitted) / np.maximum(counts, 1) + _EXACT
        return counts @ np.log(variances) + prior @ values**2, outputs, variances

    values, damping = _flattened(plant), _DAMPING
    cost, outputs, variances = judged(values)
    costs = [cost]
    for _ in range(rounds):
        scale = data.fitted / variances**0.5
        slopes = np.asarray(_slopes(_with_values(plant, values), data.inputs, data.begins))
        slopes = (slopes * scale[:, :, None]).reshape(-1, len(values))
        curvature = slopes.T @ slopes + np.diag(prior)
        downhill = slopes.T @ ((data.outputs - outputs) * scale).ravel() - prior * values
        if not (np.isfinite(curvature).all() and np.isfinite(downhill).all()):
            break
        brake = np.diag(np.diag(curvature) + _DAMPING_FLOOR * np.diag(curvature).mean())
        for _ in range(_RETRIES):
            trial = values + np.linalg.solve(curvature + damping * brake, downhill)
            if (result := judged(trial))[0] < cost:
                values, (cost, outputs, variances) = trial, result
                damping = max(damping / 4, _LEAST_DAMPING)
                break
            damping *= 3
        else:
            break
        costs.append(cost)
        if len(costs) > _PATIENCE and costs[-_PATIENCE] - cost < max(1, _LEAST_GAIN * counts.sum()):
            break
    return _with_values(plant, values)
