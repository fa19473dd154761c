"""Filters whose reservoir is fed their own last outputs, beside the inputs."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._backend import devices
from .._backend.tracing import pick
from ..data import Block, Dataset, Scaling, Stream
from ..data.ranges import ESCAPE_ROOM, Guard, widened
from ..readouts import Linear
from ..reservoirs import Reservoir
from ..reservoirs.base import Resets, features_of, roll
from .filters import Filter
from .model import State
from .recipes import Recipe, RidgeRecipe, require_fit


class Feedback(Reservoir):
    """A filter of the inputs and of its own last outputs. It remembers as the system does.

    The state is that filter's, followed by those outputs, which are the features.

    Attributes:
        loop: Its channels are the inputs and then the outputs. Its limits hold what is fed back.
    """

    loop: Filter

    @property
    def size(self) -> int:
        return self.loop.reservoir.size + self.width

    @property
    def width(self) -> int:
        return self.loop.outputs

    @property
    def inputs(self) -> int:
        return self.loop.channels - self.width

    @property
    def dtype(self) -> np.dtype:
        return self.loop.dtype

    def features(self, state: Float[Array, " size"]) -> Float[Array, " width"]:
        return state[-self.width :]

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        units = self.loop.reservoir.step(
            state[: -self.width], jnp.concatenate([u, self.features(state)])
        )
        return jnp.concatenate([units, self.loop.output(State(units, None))])


class FeedbackRecipe(Recipe):
    """A ridge regression with the measured outputs as further inputs, judged by its simulation.

    Attributes:
        taught: Its reservoir takes the inputs and then the outputs.
    """

    taught: RidgeRecipe
    guard: Guard

    @property
    def width(self) -> int:
        return self.taught.width

    def stackable(self) -> Self:
        zero = np.zeros((), self.taught.reservoir.dtype)
        noise: Any = zero if self.taught.noise is None else self.taught.noise
        return dataclasses.replace(self, taught=dataclasses.replace(self.taught, noise=noise))

    def planned(self, data: Dataset | Stream) -> Self:
        require_fit(data.samples, self.width, self.taught.reservoir.dtype)
        return self

    def fit(self, block: Block, earlier: Any = None) -> tuple[Filter, Float[Array, " dim"]]:
        assert block.targets is not None
        channels, statistics = block.inputs.shape[1], block.statistics()
        # A series' first row has no outputs before it, and lies in the washout anyway.
        before = jnp.where(
            block.position[:, None] > 0, jnp.roll(block.targets, 1, 0), block.targets
        )
        extent = jnp.stack([jnp.nanmin(block.targets, axis=0), jnp.nanmax(block.targets, axis=0)])
        taught = dataclasses.replace(
            block, inputs=jnp.hstack([block.inputs, before]), has_gaps=True
        )
        # The outputs are scaled alike where they are fed back and where they are read.
        both = dataclasses.replace(
            taught.statistics(),
            mean=jnp.concatenate([statistics.mean, statistics.mean[channels:]]),
            spread=jnp.concatenate([statistics.spread, statistics.spread[channels:]]),
        )
        recipe = self.taught.guarded(Guard(widened(extent, ESCAPE_ROOM)))
        loops = recipe.fit(dataclasses.replace(taught, given_statistics=both))[0]

        def closed(loop: Any) -> Filter:
            scaling = Scaling(loop.scaling.center[:channels], loop.scaling.scale[:channels])
            fitting = dataclasses.replace(
                loop.fitting, gaps=statistics.gaps, extent=statistics.extent
            )
            readout, limits = Linear.identity(loop.outputs, loop.dtype), self.guard.limits
            return Filter(
                Feedback(loop), readout, scaling, loop.target_scaling, fitting, limits=limits
            )

        models = jax.vmap(closed)(loops)
        return models, pick(models, 0).reservoir.initial_state()

    def cross_validate(self, block: Block, folds: int) -> Float[Array, "variants outputs"]:
        assert block.targets is not None
        statistics, targets = block.statistics(), block.targets
        inputs = block.filled(statistics)
        measured = block.usable(statistics)[:, None] & ~jnp.isnan(targets)
        rows = measured.any(axis=1)
        fold_of = folds * (jnp.cumsum(rows) - 1) // rows.sum()

        def squares(fold: Array) -> Array:
            models = self.fit(dataclasses.replace(block, mask=fold_of != fold))[0]

            def simulate(model: Filter) -> Array:
                network, rest = model.reservoir, model.reservoir.initial_state()
                resets, keep = Resets(block.ends(), rest), features_of(network)
                outputs = roll(network, rest, model.scaling.encode(inputs), resets, keep=keep)[1]
                errors = outputs - model.target_scaling.encode_gaps(targets)
                return jnp.sum(errors**2, axis=0, where=measured & (fold_of == fold)[:, None])

            return jax.vmap(simulate)(models)

        total = devices.map_over(squares, jnp.arange(folds)).sum(axis=0)
        return total / measured.sum(axis=0, keepdims=True).astype(total.dtype)
