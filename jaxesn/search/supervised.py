"""Choosing the settings of a filter by cross-validation."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from .. import devices
from ..batches import in_batches
from ..checks import DataError, NumericalError
from ..readouts import QR
from ..reservoirs import Reservoir
from ..training import Filter, fit
from ..training.design import Driven, plan
from ..training.fitting import default_washout
from ..training.pairs import Pairs
from .evaluation import Outcome, Setting, pick
from .holdout import LONGEST, PARTS, mean_period
from .loop import Search
from .strategy import Trial


@dataclasses.dataclass(frozen=True)
class FoundFilter:
    """What `autofit` found for given targets. The fields are as in `Found`.

    Attributes:
        nmse: Of each fifth of the targets in turn, by a fit to the rest. The search chose on it,
            so it leans to the good.
    """

    model: Filter = dataclasses.field(repr=False)
    state: Float[Array, " dim"] = dataclasses.field(repr=False)
    best: Trial
    trials: tuple[Trial, ...] = dataclasses.field(repr=False)
    nmse: float
    washout: int
    interrupted: bool

    def __str__(self) -> str:
        hopeless = "\nNothing is predictable here: no fit does clearly better than the mean."
        return (
            f"Best of {len(self.trials)} trials{' (interrupted)' * self.interrupted}: {self.best}\n"
            f"Cross-validated NMSE {self.nmse:.3g}{hopeless * (self.nmse > 0.9)}"
        )


def pairs_to_search(inputs: list[Any], targets: list[Any], washout: int) -> Pairs:
    """The data; or if they are long, the end of each series up to its last target."""
    known = [np.flatnonzero(~np.isnan(item).all(axis=1)) for item in targets]
    share = LONGEST / max(sum(map(len, known)), 1)
    if share < 1:
        spans = [
            slice(max(rows[-math.ceil(share * len(rows))] - washout, 0), max(rows[-1], washout) + 1)
            if len(rows) else slice(washout + 1)
            for rows in known
        ]  # fmt: skip
        inputs, targets = (
            list(map(lambda x, span: x[span], side, spans)) for side in (inputs, targets)
        )
    return Pairs.of(inputs, targets, washout)


def cross_validate(setting: Setting, pairs: Pairs, key: PRNGKeyArray) -> Float[Array, " ridges"]:
    """For each ridge, the log of the NMSE on each fifth of the targets by a fit to the rest.

    One rollout and one factorisation of each fifth serve all the fits.
    """
    reservoir, inputs = setting.reservoir, pairs.samples.jittered(setting.noise, key)
    length, folds = len(inputs), jnp.arange(PARTS)

    def errors(mask: Array) -> tuple[Array, None]:
        design = Driven.of(reservoir, pairs.rows(mask)._replace(inputs=inputs), "qr", length)
        rows = design.rows(design.initial_state(), pick(design.chunks, 0))[1]
        order, count = jnp.nonzero(mask, size=length)[0], mask.sum()

        def summarize(k: Array) -> QR:
            ranks = k * count // PARTS + jnp.arange(length // PARTS + 1)
            own = jnp.where((ranks < (k + 1) * count // PARTS)[:, None], rows[order[ranks]], 0)
            return QR.init(*design.shape, inputs.dtype).update(own)

        parts = lax.map(summarize, folds)

        def test(k: Array) -> Array:
            def merge(j: Array, total: QR) -> QR:
                return total.merge(pick(parts, (k + j) % PARTS))

            rest = lax.fori_loop(2, PARTS, merge, pick(parts, (k + 1) % PARTS))
            return lax.map(lambda ridge: pick(parts, k).squares(rest.solve(ridge)), setting.ridges)

        return lax.map(test, folds).sum(axis=0).T / count.astype(inputs.dtype), None

    return jnp.log(pairs.by_channel(errors)[0].mean(axis=0) + jnp.finfo(inputs.dtype).eps ** 2)


def scores_of(settings: Sequence[Setting], pairs: Pairs, key: PRNGKeyArray) -> Iterator[Outcome]:
    width, length = settings[0].reservoir.width, len(pairs.targets)
    batch = min(devices.search_batch(length, width), 8, len(settings))
    return map(Outcome, in_batches(cross_validate, settings, pairs, key, batch=batch, width=width))


def best_ridge(reservoir: Reservoir, inputs: list[Any], targets: list[Any], washout: int) -> float:
    """The ridge with the best cross-validated error, on a ladder that spans all of any use."""
    pairs, dtype = pairs_to_search(inputs, targets, washout), reservoir.dtype
    ridges = np.logspace(1.3 * np.log10(np.finfo(dtype).eps), 3, 17, dtype=dtype)
    plan(reservoir, len(pairs.targets), sites=False)
    setting = Setting(reservoir, None, None, ridges)
    scores = next(scores_of([setting], pairs, None)).scores
    # Of ridges that do as well, the largest is the safest, and the quickest to solve.
    return float(ridges[~(scores > np.nanmin(scores, initial=np.inf) + 0.01)].max())


def search_filter(
    search: Search, inputs: list[Any], targets: list[Any], washout: int | None, trials: int,
    progress: bool,
) -> FoundFilter:  # fmt: skip
    washout = default_washout(inputs) if washout is None else washout
    pairs = pairs_to_search(inputs, targets, washout)
    if (count := int(np.sum(pairs.known, axis=0).min())) < 2 * PARTS:
        raise DataError(f"A search needs {2 * PARTS} targets after the washout, not {count}.")
    plan(search.draws[search.size], len(pairs.targets), sites=False)
    period = max(mean_period(inputs), mean_period(targets))
    search.start(lambda settings: scores_of(settings, pairs, search.key), period, "targets")
    with search.searched(trials, progress):
        pass
    if not np.isfinite((best := search.ranked[0]).score):
        raise NumericalError("No setting gave a finite model.")
    model, state = fit(search.reservoir(best), inputs, targets, ridge=best.ridge, washout=washout)
    nmse = math.exp(best.score)
    return FoundFilter(model, state, best, tuple(search.tried), nmse, washout, search.interrupted)
