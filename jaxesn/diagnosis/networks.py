"""Small networks, and their errors on data that they have not seen."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._backend import devices
from .._backend.batches import in_batches
from .._backend.padding import closely_padded_length
from .._backend.threads import in_threads
from .._backend.tracing import staged
from ..data import Block, Dataset
from ..data.gaps import bridged
from ..data.ranges import LIMIT_ROOM, Guard, limits_round
from ..evaluation.holdout import PARTS
from ..models import Forecaster, Recipe, RidgeRecipe
from ..models.fitting import fit_recipe
from ..models.loops import closed_loop
from ..models.synchronizing import state_after
from ..reservoirs import ESN, NVAR, Reservoir

WASHOUT = 30
_MOST_UNITS, _LEAST_UNITS, _ROWS_PER_UNIT = 160, 20, 4
_MOST_TAPS, _MOST_TERMS, _ROWS_PER_TERM = 30, 120, 10
_RIDGES = np.logspace(-8, 2, 8)
# The leak and spectral radius of each kind of memory, and the strengths of the input.
_MEMORIES = (
    *((1, 0.1), (1, 0.4), (1, 0.8), (0.7, 1.1)),
    *((0.5, 0.4), (0.5, 0.9), (0.3, 0.9), (0.3, 1.3)),
)
_DRIVES = (0.3, 0.7, 1.5)
_SHORTLISTED, _CHOSEN = 12, 4  # settings
_JUDGED_LEADS = 36  # about three periods
_STARTS, _MOST_LEADS = 128, 512

Items = list[Float[np.ndarray, "time channels"]]


def candidates(series: Items, key: PRNGKeyArray) -> list[ESN]:
    """One draw with each of the settings that suit about twelve samples a period, or a map."""
    rows, channels = sum(map(len, series)), series[0].shape[1]
    size = int(np.clip(rows // _ROWS_PER_UNIT, _LEAST_UNITS, _MOST_UNITS))
    drawn = ESN.random(size, channels, key=key)
    return [
        drawn.replace(leak=leak, spectral_radius=radius, input_scale=drive / channels**0.5)
        for (leak, radius), drive in itertools.product(_MEMORIES, _DRIVES)
    ]


def linear(series: Items) -> NVAR:
    """An autoregression with as long a memory as the data can fit."""
    rows, channels = sum(map(len, series)), series[0].shape[1]
    taps = min(_MOST_TAPS, min(_MOST_TERMS, rows // _ROWS_PER_TERM) // channels)
    return NVAR.of(channels, taps=max(taps, 1), order=1)


def held_out_errors(
    pairs: Sequence[tuple[Reservoir, Items]],
) -> Float[np.ndarray, "pairs ridges"]:
    """The NMSE one step ahead, on each fifth by a fit to the rest. All the pairs are of one shape,
    and make one batch."""
    items = [
        (RidgeRecipe.of(reservoir, ridge=_RIDGES, several=True, solver="normal"), _one_step(series))
        for reservoir, series in pairs
    ]
    rows, width = len(items[0][1].inputs), items[0][0].width
    batch = min(devices.search_batch(rows, width), len(items))
    errors = list(in_batches(_cross_validated, items, batch=batch, width=width))
    return np.nan_to_num(errors, nan=np.inf)


def _one_step(series: Items) -> Block:
    dataset = _dataset(series)
    # Targets in step with each other let all share one fit.
    targets = [np.where(np.isnan(x).any(axis=1, keepdims=True), np.nan, x)[1:] for x in series]
    dataset = dataclasses.replace(dataset, series=[x[:-1] for x in series], targets=targets)
    return dataset.block(closely_padded_length(dataset.samples))


def _cross_validated(item: tuple[Recipe, Block]) -> Array:
    recipe, block = item
    return recipe.cross_validate(block, PARTS).mean(axis=1)


def _dataset(series: Items) -> Dataset:
    return Dataset.of(series, washout=min(WASHOUT, min(map(len, series)) // PARTS))


def fitted(networks: Sequence[ESN], series: Items) -> list[Forecaster]:
    """Each with the ridge that does best on held-out data, and held to the data's range."""
    ridges = _RIDGES[held_out_errors([(x, series) for x in networks]).argmin(axis=1)]
    dataset, guard = _dataset(series), Guard(limits_round(series, LIMIT_ROOM))

    def fit(pair: tuple[ESN, float]) -> Forecaster:
        recipe = RidgeRecipe.of(pair[0], ridge=pair[1], solver="normal")
        return jax.device_get(fit_recipe(recipe.guarded(guard), dataset)[0])

    return list(in_threads(fit, list(zip(networks, ridges, strict=True)), networks[0].size))


def redrawn(networks: Sequence[ESN], count: int, key: PRNGKeyArray) -> list[ESN]:
    """So many fresh draws, which take the networks' settings in turn."""
    keys = jax.random.split(key, count)
    return [x.redraw(own) for x, own in zip(itertools.cycle(networks), keys)]


class Choice(NamedTuple):
    """The settings that suit the data.

    Attributes:
        predictor: The network that is best one step ahead.
        forecasters: Those that are best over a few periods, and so have learned the dynamics. The
            next sample of smooth data can be predicted without that.
        errors: The NMSE of their mean forecast, at each lead.
    """

    predictor: ESN
    forecasters: list[ESN]
    errors: Float[np.ndarray, " leads"]


def choose(series: Items, key: PRNGKeyArray) -> Choice:
    """Forecasts are made in the longest series' last fifth, by networks that have not seen it."""
    every = candidates(series, key)
    one_step = held_out_errors([(network, series) for network in every]).min(axis=1)
    order = one_step.argsort()[:_SHORTLISTED]
    shortlist = [every[k] for k in order]

    longest = max(series, key=len)
    first = len(longest) - len(longest) // PARTS
    earlier = [item[:first] if item is longest else item for item in series]
    leads, seen = min((len(longest) - first) // 2, _MOST_LEADS), min(3 * WASHOUT, first)
    starts = np.linspace(first, len(longest) - leads, _STARTS).astype(int)
    lines, truth = bridged(longest), longest[starts[:, None] + np.arange(leads)]
    pasts = staged(lines[starts[:, None] + np.arange(-seen, 0)])

    def forecast(model: Forecaster, steps: int) -> np.ndarray:
        padded = 1 << (steps - 1).bit_length()  # one of a few lengths, to share a compiled program
        return np.asarray(closed_loop(model, state_after(model, pasts), padded)[0])[:, :steps]

    def nmse(values: np.ndarray) -> np.ndarray:
        squares = np.ma.masked_invalid((values - truth[:, : values.shape[1]]) ** 2)
        return squares.mean(axis=(0, 2)).filled(np.nan)

    models = fitted(shortlist, earlier)
    later = [np.nanmean(np.log(nmse(forecast(x, min(leads, _JUDGED_LEADS))))) for x in models]
    best = np.argsort(np.log(one_step[order]) + later)[:_CHOSEN]
    errors = nmse(np.mean([forecast(models[k], leads) for k in best], axis=0))
    return Choice(shortlist[0], [shortlist[k] for k in best], errors)
