"""Small networks, and their one-step errors on data that they have not seen."""

import dataclasses
import itertools
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._backend import devices
from .._backend.batches import in_batches
from .._backend.padding import closely_padded_length
from .._backend.threads import in_threads
from ..data import Block, Dataset
from ..data.ranges import LIMIT_ROOM, Guard, limits_round
from ..evaluation.holdout import PARTS
from ..models import Forecaster, Recipe, RidgeRecipe
from ..models.fitting import fit_recipe
from ..reservoirs import ESN, NVAR, Reservoir

WASHOUT = 30
_MOST_UNITS, _LEAST_UNITS, _ROWS_PER_UNIT = 160, 20, 4
_MOST_TAPS, _MOST_TERMS, _ROWS_PER_TERM = 30, 120, 10
_RIDGES = np.logspace(-5, 2, 6)
# The leak and spectral radius of each kind of memory, and the strengths of the input.
_MEMORIES = ((1, 0.1), (1, 0.4), (1, 0.8), (0.5, 0.4), (0.5, 0.9), (0.3, 0.9))
_DRIVES = (0.3, 0.7, 1.5)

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
        (RidgeRecipe.of(reservoir, ridge=_RIDGES, several=True), _one_step(series))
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


def fitted(network: ESN, series: Items, count: int, key: PRNGKeyArray) -> list[Forecaster]:
    """Fresh draws with a network's settings, and the ridge that does best on held-out data. They
    are held to the range of the data."""
    ridge = _RIDGES[held_out_errors([(network, series)])[0].argmin()]
    dataset, guard = _dataset(series), Guard(limits_round(series, LIMIT_ROOM))

    def fit(key: PRNGKeyArray) -> Forecaster:
        recipe = RidgeRecipe.of(network.redraw(key), ridge=ridge, solver="qr")
        return jax.device_get(fit_recipe(recipe.guarded(guard), dataset)[0])

    return list(in_threads(fit, list(jax.random.split(key, count)), network.size))
