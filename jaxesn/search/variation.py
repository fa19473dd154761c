"""After a search over a parameter: the independent models behind an interval."""

import dataclasses

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .._backend.threads import in_threads
from .._backend.tracing import pick, staged, to_device
from ..data import Dataset
from ..data.gaps import bridged
from ..data.ranges import Guard
from ..errors import DataError
from ..models import Forecaster, Recipe
from ..models.parametric import Variation
from .blending import compiled_folds

_MEMBERS = 8
_STRETCH = 100  # rows, which a member leaves out or keeps together
_MOST_EXAMPLES, _LONGEST_EXAMPLE = 8, 2000


def with_variation(
    model: Forecaster, recipe: Recipe, dataset: Dataset, key: PRNGKeyArray
) -> Forecaster:
    """The model, with what `bifurcations` needs."""
    recipe, block = recipe.guarded(Guard()), dataset.block()
    try:
        recipes = recipe.drawn(jax.random.split(key, 1 + _MEMBERS))[1:]
    except DataError:  # the caller's own reservoir may have nothing to draw
        recipes = [recipe] * _MEMBERS
    parts = np.arange(dataset.samples) // min(_STRETCH, dataset.samples // _MEMBERS) % _MEMBERS

    def member(index: int) -> Forecaster:
        fitted = compiled_folds(recipes[index], block, staged(parts[None] != index))
        return pick(jax.device_get(fitted), 0, 0)

    members = tuple(in_threads(member, range(_MEMBERS), recipe.width))
    return dataclasses.replace(model, variation=to_device(Variation(members, _examples(dataset))))


def _examples(dataset: Dataset) -> np.ndarray:
    """Stretches of one length, spread over the parameter's values in rising order."""
    is_drifting = any(np.ptp(item[:, -1]) > 0 for item in dataset.series)
    shortest = min(map(len, dataset.series))
    length = min(shortest // (_MOST_EXAMPLES // 2 if is_drifting else 1), _LONGEST_EXAMPLE)
    stretches = [
        item[end - length : end]
        for item in map(bridged, dataset.series)
        for end in range(len(item), length - 1, -length)[: None if is_drifting else 1]
    ]
    stretches.sort(key=lambda own: own[:, -1].mean())
    chosen = np.unique(np.linspace(0, len(stretches) - 1, _MOST_EXAMPLES).round().astype(int))
    return np.stack(stretches)[chosen]
