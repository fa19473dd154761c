"""The mean of many runs of the closed loop, by several draws of the network."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..._backend import devices
from ..._backend.tracing import array_module
from ...data import Scaling
from ..fitting import refit
from ..forecaster import Forecaster
from ..loops import noisy_runs, shocks
from ..model import unnamed
from ..synchronizing import state_after
from .base import Expert, Guess
from .examples import Examples

PAIRS = 2  # of runs with opposite noise, beside the one without any, for each draw


class Runs(Expert):
    """Each run is fed its own predictions, plus noise as large as its one-step errors.

    Once the runs part, their mean keeps only what they agree on.

    Attributes:
        draws: Models with the same settings.
        scaling: That of the samples which it is given, and returns.
        settling: The samples by which the draws are synchronized.
    """

    draws: tuple[Forecaster, ...]
    scaling: Scaling
    settling: int = eqx.field(static=True)

    @property
    def name(self) -> str:
        return "the mean of many runs"

    @property
    def memory(self) -> int:
        return self.settling

    def fitted(self, examples: Examples) -> Self:
        draws = tuple(unnamed(refit(draw, examples.dataset.series)[0]) for draw in self.draws)
        return dataclasses.replace(self, draws=draws, scaling=examples.scaling)

    def __call__(
        self,
        past: Float[Array, "starts length channels"],
        reach: int,
        coming: Float[Array, "starts reach channels"] | None = None,
    ) -> Guess:
        recent = past[:, -self.memory :]
        stack = jax.tree.map(lambda *leaves: jnp.stack(leaves), *self.draws)
        noise = shocks(reach, recent.shape[2], PAIRS, recent.dtype)
        runs = devices.map_over(
            lambda draw: runs_after(draw, self.scaling, recent, noise, coming), stack
        )
        return mean_of(list(runs))


@jax.jit
def runs_after(
    model: Forecaster,
    scaling: Scaling,
    recent: Float[Array, "starts length channels"],
    noise: Float[Array, "runs steps channels"],
    coming: Float[Array, "starts steps channels"] | None,
) -> Float[Array, "starts runs steps channels"]:
    """What a model predicts in noisy runs that follow the recent samples, all in scaled units."""
    states = state_after(model, scaling.decode(recent))
    given = None if coming is None else scaling.decode(coming)
    return scaling.encode(jax.vmap(lambda x, own: noisy_runs(model, x, noise, own))(states, given))


def mean_of(runs: Sequence[Any]) -> Guess:
    """From what `runs_after` gave for each draw."""
    xp = array_module(runs)
    values = xp.concatenate(runs, axis=1)
    mean = values.mean(axis=1)
    return Guess(mean, xp.abs(values - mean[:, None]).mean(axis=1))
