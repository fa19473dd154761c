"""Analogues: what followed when the past was most like the present."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from ..._backend.tracing import array_module, staged
from .base import Candidate, Expert, Guess, best_by_lead, fading, knots, mean_squares
from .examples import Examples, Fold

MOST_CHANNELS = 8  # with more, no past is like another
TIMES = (1, 2, 4, 8, 16, 32, 64)  # in samples, over which the past fades
SPAN = 3  # of those times, in a state
_SAMPLES_PER_TIME = 10  # that a series needs
_COMPONENTS = 16  # of a state
_NEIGHBOURS = 128
_SURVEYED = 2000  # origins, from which the components are found

# Each lead has a choice of the rank over which a neighbour's weight falls by e, and of the local
# regression's ridge, as a share of the neighbours' scatter. The largest leaves their plain mean.
_RANKS, _RIDGES = (2, 4, 8, 16, 32, 64), (1e6, 0.3, 0.02)
_PLAIN = _RANKS.index(8) * len(_RIDGES)
_SPREAD_RANK = 16.0  # fewer neighbours say too little about the spread


class Analogues(Expert):
    """A local regression on the nearest states of a linear reservoir, whose past fades evenly.

    It holds the training data.

    Attributes:
        level: Weights on the past that give the level from which all is measured; zero for none.
        axes: From the past to the state.
        values: The scaled training data.
        origins, states, levels: Where each example's future begins in them; its state; its level.
        choices: For each lead, which of the options on neighbours and ridge it takes.
    """

    level: Float[Array, " memory"]
    axes: Float[Array, "memory channels components"]
    values: Float[Array, "rows channels"]
    origins: Int[Array, " examples"]
    states: Float[Array, "examples components"]
    levels: Float[Array, "examples channels"]
    choices: Int[Array, " reach"]

    @classmethod
    def of(cls, examples: Examples, reach: int, time: int, levelled: bool) -> "Analogues":
        """One whose past fades in this time, and that takes the plain mean of a few neighbours."""
        memory, origins = SPAN * time, examples.origins(reach)
        weights = fading(memory, float(time))
        pasts = examples.pasts(origins[:: -(-len(origins) // _SURVEYED)], memory)
        pasts -= levelled * np.sum(weights * pasts, axis=1, keepdims=True)
        rows = (pasts * weights**0.5).reshape(len(pasts), -1)
        rows -= rows.mean(axis=0)
        axes = np.linalg.eigh(rows.T @ rows)[1][:, -_COMPONENTS:]
        axes = axes.reshape(memory, examples.channels, -1) * weights[:, :, None] ** 0.5
        level, choices = levelled * weights[:, 0], np.full(reach, _PLAIN, np.int32)
        return cls(
            staged(level), staged(axes), *_library(level, axes, examples, reach), staged(choices)
        )

    @classmethod
    def candidates(
        cls, examples: Examples, folds: Sequence[Fold], levelled: bool
    ) -> list[Candidate]:
        """Those whose time scales are best for the far leads and for the near ones."""
        reach, longest = folds[0].truth.shape[1], int(examples.position.max())
        leads, truth = knots(reach), np.concatenate([fold.truth for fold in folds])
        most = max(min(longest // _SAMPLES_PER_TIME, examples.memory // SPAN), 1)
        tried = []
        for time in (time for time in TIMES if time <= most):
            whole = cls.of(examples, reach, time, levelled)
            options = [whole._within(f.examples)._options(staged(f.past), leads) for f in folds]
            errors = mean_squares(np.concatenate(options, axis=1), truth[:, leads], (1, 3))
            choices = best_by_lead(errors, reach).astype(np.int32)
            own = np.log(errors[choices[leads], np.arange(len(leads))])
            tried.append((dataclasses.replace(whole, choices=staged(choices)), own))
        is_far = leads >= leads[-1] / 4
        places = (
            int(np.argmin([own[part].sum() for _, own in tried])) for part in (is_far, ~is_far)
        )
        best = [tried[place][0] for place in dict.fromkeys(places)]
        return [
            Candidate(
                x, Guess.joined([x._within(f.examples)(staged(f.past), reach) for f in folds])
            )
            for x in best
        ]

    @property
    def name(self) -> str:
        return "analogues"

    @property
    def memory(self) -> int:
        return len(self.level)

    @property
    def stretch(self) -> int:
        """The samples for which an analogue's future may stand in for the present's."""
        return min(self.memory // SPAN, len(self.choices))

    def can_learn(self, examples: Examples) -> bool:
        return len(examples.origins(len(self.choices))) > 1

    def fitted(self, examples: Examples) -> Self:
        values, origins, states, levels = _library(
            self.level, self.axes, examples, len(self.choices)
        )
        return dataclasses.replace(
            self, values=values, origins=origins, states=states, levels=levels
        )

    def _within(self, examples: Examples) -> Self:
        """`fitted` for a part of its own examples."""
        kept = np.isin(self.origins, examples.origins(len(self.choices)))
        return dataclasses.replace(
            self, origins=self.origins[kept], states=self.states[kept], levels=self.levels[kept]
        )

    def nearest(self, past: Float[Array, "starts length channels"], leads: np.ndarray) -> Any:
        """The neighbours, nearest first: how their states differ from the present one, and their
        futures at the present level."""
        xp = array_module(self, past)
        state, level = _state(self.level, self.axes, past)
        distances = xp.sum(self.states**2, axis=1)[None] - 2 * state @ self.states.T
        near = _least(distances, min(_NEIGHBOURS, len(self.origins)))
        values, origins, states, levels = map(
            xp.asarray, (self.values, self.origins, self.states, self.levels)
        )
        futures = values[origins[near][:, :, None] + leads.astype(np.int32)[None, None]]
        shifts = level[:, None] - levels[near]
        return states[near] - state[:, None], futures + shifts[:, :, None]

    def _options(self, past: Array, leads: np.ndarray) -> np.ndarray:
        offsets, futures = self.nearest(past, leads)
        values = _weights(offsets) @ futures.reshape(*futures.shape[:2], -1)
        return values.reshape(*values.shape[:2], len(leads), -1).swapaxes(0, 1)

    def __call__(
        self,
        past: Float[Array, "starts length channels"],
        reach: int,
        coming: Float[Array, "starts reach channels"] | None = None,
    ) -> Guess:
        xp = array_module(self, past)
        offsets, futures = self.nearest(past, np.arange(reach))
        values = xp.einsum("slk,sklc->slc", _weights(offsets)[:, self.choices[:reach]], futures)
        says = by_rank(futures.shape[1], _SPREAD_RANK, futures.dtype)
        return Guess(values, xp.einsum("k,sklc->slc", says, xp.abs(futures - values[:, None])))


def by_rank(count: int, rank: float, dtype: Any) -> Float[np.ndarray, " count"]:
    """Weights on so many neighbours, nearest first, that fall by e over this rank."""
    return fading(count, float(rank))[::-1, 0].astype(dtype)


def _least(distances: Any, count: int) -> Any:
    """The places of each row's smallest entries, in their order."""
    if array_module(distances) is not np:
        return lax.top_k(-distances, count)[1]
    near = np.argpartition(distances, count - 1, axis=1)[:, :count]
    return np.take_along_axis(near, np.take_along_axis(distances, near, 1).argsort(axis=1), 1)


def _weights(offsets: Any) -> Any:
    """For each start and option, the weights on the neighbours that its regression amounts to."""
    xp, dtype = array_module(offsets), offsets.dtype
    starts, count, components = offsets.shape
    says = np.stack([by_rank(count, rank, dtype) for rank in _RANKS])[None, :, :, None]
    middle = xp.sum(says * offsets[:, None], axis=2, keepdims=True)
    centred = offsets[:, None] - middle
    covariance = (says * centred).swapaxes(2, 3) @ centred
    size = xp.trace(covariance, axis1=2, axis2=3) + np.finfo(dtype).eps
    ridges = np.multiply.outer(_RIDGES, np.eye(components)).astype(dtype)[None, None]
    matrices = covariance[:, :, None] + ridges * size[:, :, None, None, None]
    slopes = _solved(matrices, xp.broadcast_to(middle, matrices.shape[:-1]))
    weights = says * (1 - centred @ slopes.swapaxes(2, 3))
    return weights.swapaxes(2, 3).reshape(starts, -1, count)


def _solved(matrices: Any, vectors: Any) -> Any:
    """In compiled code by Gauss–Jordan elimination, since jaxlib's batched LAPACK calls can
    deadlock under `vmap`. The matrices are positive definite."""
    if array_module(matrices) is np:
        return np.linalg.solve(matrices, vectors[..., None])[..., 0]

    def eliminate(_: Any, rows: Array) -> Array:
        """Clear the first column with the first row, and move both to the end."""
        pivot = rows[..., :1, :] / rows[..., :1, :1]
        others = rows[..., 1:, :] - rows[..., 1:, :1] * pivot
        return jnp.roll(jnp.concatenate([others, pivot], axis=-2), -1, axis=-1)

    rows = jnp.concatenate([matrices, vectors[..., None]], axis=-1)
    return lax.fori_loop(0, vectors.shape[-1], eliminate, rows)[..., 0]


def _state(level: Any, axes: Any, past: Any) -> tuple[Any, Any]:
    xp, recent = array_module(level, past), past[:, -len(level) :]
    levels = xp.einsum("t,stc->sc", level, recent)
    return xp.tensordot(recent - levels[:, None], axes, 2), levels


def _library(level: Any, axes: Any, examples: Examples, reach: int) -> tuple[Any, Any, Any, Any]:
    origins = examples.origins(reach)
    states, levels = _state(level, axes, examples.pasts(origins, len(level)))
    return examples.values, origins.astype(np.int32), states, levels
