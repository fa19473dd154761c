"""The linear model: an autoregression, which is an NVAR of order one."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import numpy as np
import scipy.linalg
from jaxtyping import Array, Float

from ..._backend import rollouts
from ..._backend.tracing import array_module, staged
from .base import Expert, Guess
from .examples import Examples

_MOST_ORDER, _MOST_TERMS = 200, 400
_ROWS_PER_TERM = 5
_TEMPERING = 2.0  # of Akaike weights, which are too sure where no order is the true one
_NEGLIGIBLE = 1e-3  # a weight
_RIDGE = 1e-12  # for each row; it only keeps smooth or constant channels from a singular fit


class Autoregression(Expert):
    """The next sample as a weighted sum of the last ones. `of` fits one.

    It is the mean of the least-squares fits of every order, with Akaike's weights.

    Attributes:
        weights: On the past, oldest first.
        differenced: The channels whose changes were fitted, so that a trend goes on.
        span: The samples over which those changes are taken: one, or a season.
        noise: The variance of white noise on the past, as a share of its own, that it is fitted to
            withstand.
    """

    weights: Float[Array, "order channels channels"]
    intercept: Float[Array, " channels"]
    differenced: tuple[int, ...] = eqx.field(static=True, default=())
    span: int = eqx.field(static=True, default=1)
    noise: float = eqx.field(static=True, default=0.0)

    @classmethod
    def of(
        cls,
        examples: Examples,
        differenced: tuple[int, ...] = (),
        span: int = 1,
        noise: float = 0.0,
    ) -> "Autoregression":
        """One whose order suits the examples."""
        channels, rows = examples.channels, len(examples.origins(1, seen=span))
        longest = (int(examples.position.max()) + 1 - span) // _ROWS_PER_TERM
        terms = min(_MOST_TERMS, rows // _ROWS_PER_TERM)
        most = max(min(_MOST_ORDER, terms // channels, longest, examples.memory - span), 1)
        zeros = staged(np.zeros((0, channels, channels))), staged(np.zeros(channels))
        blank = cls(*zeros, differenced, span, noise)
        # High orders cost a short series its first rows, so those that have no say are let go.
        says = _averaged(examples, most, blank)[1]
        return blank._of_order(examples, max(int(np.sum(says > _NEGLIGIBLE)), 1))

    def _of_order(self, examples: Examples, order: int) -> Self:
        solution, channels = _averaged(examples, order, self)[0], examples.channels
        lags = solution[1:].reshape(order, channels, channels)[::-1]
        if self.differenced:
            changes = np.diag(np.isin(range(channels), self.differenced)).astype(float)
            none = np.zeros((self.span, channels, channels))
            lags = np.concatenate([none, lags]) - np.concatenate([changes @ lags, none])
            lags[-self.span] += changes
        weights, intercept = staged(np.ascontiguousarray(lags)), staged(solution[0])
        return dataclasses.replace(self, weights=weights, intercept=intercept)

    @property
    def name(self) -> str:
        return "the linear model"

    @property
    def memory(self) -> int:
        return len(self.weights)

    def fitted(self, examples: Examples) -> Self:
        return self._of_order(examples, self.memory - self.span * bool(self.differenced))

    def next(self, past: Float[Array, "starts length channels"]) -> Float[Array, "starts channels"]:
        """The sample that follows."""
        recent = past[:, -self.memory :].reshape(len(past), -1)
        return recent @ self.weights.reshape(-1, past.shape[2]) + self.intercept[None]

    def __call__(
        self,
        past: Float[Array, "starts length channels"],
        reach: int,
        coming: Float[Array, "starts reach channels"] | None = None,
    ) -> Guess:
        xp = array_module(self, past, coming)

        def step(recent: Any, given: Any) -> tuple[Any, Any]:
            sample = self.next(recent)
            if given is not None:
                sample = xp.where(xp.isnan(given), sample, given)
            return xp.concatenate([recent[:, 1:], sample[:, None]], axis=1), sample

        recent, rows = past[:, -self.memory :], None if coming is None else coming.swapaxes(0, 1)
        if xp is not np:
            return Guess.sure(rollouts.scan(step, recent, rows, reach)[1].swapaxes(0, 1))
        samples = []
        for lead in range(reach):
            recent, sample = step(recent, None if rows is None else rows[lead])
            samples.append(sample)
        return Guess.sure(np.stack(samples, axis=1))


def _averaged(
    examples: Examples, most: int, kind: Autoregression
) -> tuple[Float[np.ndarray, "terms channels"], Float[np.ndarray, " lags"]]:
    """The intercept and then the weights, newest first; and the share of the orders that use each
    lag. One factorisation serves every order, since the terms of each are the first of the next."""
    channels, differenced, span = examples.channels, kind.differenced, kind.span
    length = most + span * bool(differenced)
    origins = examples.origins(1, seen=length)
    if len(origins) <= most * channels:
        origins = examples.origins(1, seen=1)
    windows = examples.pasts(origins + 1, length + 1)
    if differenced:
        windows = windows[:, span:] - np.isin(range(channels), differenced) * windows[:, :-span]
    rows, targets = len(origins), windows[:, -1]
    design = np.c_[np.ones(rows), windows[:, -2::-1].reshape(rows, -1)]
    ridges = rows * (_RIDGE + kind.noise * design.var(axis=0))
    factor = scipy.linalg.cholesky(design.T @ design + np.diag(ridges))
    parts = scipy.linalg.solve_triangular(factor, design.T @ targets, trans="T")

    terms = 1 + channels * np.arange(most + 1)
    left = np.sum(targets**2, axis=0) - np.cumsum(parts**2, axis=0)[terms - 1]
    forecast = ~np.isin(range(channels), examples.dataset.known)
    fit = rows * np.log(np.maximum(left, _RIDGE * rows))[:, forecast].mean(axis=1)
    criterion = fit + 2 * terms * rows / np.maximum(rows - terms - 1, 1)  # AIC for few rows
    odds = np.exp(-(criterion - criterion.min()) / (2 * _TEMPERING))
    says = np.cumsum(odds[::-1])[::-1] / odds.sum()
    parts *= np.r_[1, np.repeat(says[1:], channels)][:, None]
    return scipy.linalg.solve_triangular(factor, parts), says[1:]
