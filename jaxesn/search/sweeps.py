"""Scoring every setting of a grid, or of a list of points."""

import dataclasses
import functools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from .._backend import devices
from .._backend.batches import in_batches
from .._backend.tracing import is_concrete, pick, staged
from ..checks import as_array, as_count, as_setting, require_choice
from ..data import Block, Dataset
from ..data.gaps import may_have_gaps
from ..data.series import Series
from ..errors import DataError
from ..evaluation import Objective
from ..evaluation.objectives import objective_for
from ..models import Recipe, RidgeRecipe
from ..models.recipes import require_own_names
from ..models.synchronizing import state_after
from ..progress import bar
from ..reservoirs import Reservoir
from ..weights import pad_to_common_width
from .checkpoint import Checkpoint

if TYPE_CHECKING:
    import pandas as pd

OwnScore = Callable[[Any, Array], Any]
_RIDGES = 32  # that share one factorisation; their forecasts are all held at once
_MOST = 10**6


@dataclasses.dataclass(frozen=True, repr=False)
class Sweep:
    """The score of each setting; lower is better, and infinite where the setting `failed`.

    Attributes:
        axes: The values tried, by name. On a grid `scores` has one axis for each, in this order.
        errors: Why a setting was refused, by its index in `scores`.
    """

    axes: dict[str, np.ndarray]
    scores: Float[np.ndarray, "..."]
    errors: dict[tuple[int, ...], str]

    @property
    def failed(self) -> Bool[np.ndarray, "..."]:
        return np.isposinf(self.scores)

    def setting(self, index: tuple[int, ...]) -> dict[str, Any]:
        """The values behind one of the `scores`."""
        places = index * len(self.axes) if self.scores.ndim == 1 else index
        return {
            k: v[place].tolist() for (k, v), place in zip(self.axes.items(), places, strict=True)
        }

    @property
    def best(self) -> dict[str, Any]:
        if self.failed.all():
            raise DataError("Every setting failed, so none is the best.")
        return self.setting(tuple(np.argwhere(self.scores == self.scores.min())[0]))

    def table(self) -> "pd.DataFrame":
        """A row for each setting, the best first."""
        import pandas as pd

        rows = pd.DataFrame(map(self.setting, np.ndindex(self.scores.shape)))
        rows["score"], rows["failed"] = self.scores.ravel(), self.failed.ravel()
        return rows.sort_values("score", kind="stable", ignore_index=True)

    def __repr__(self) -> str:
        reason = "".join(f" ({text})" for text in list(self.errors.values())[:1])
        head = f"{self.scores.size} settings, {self.failed.sum()} failed{reason}. The best:"
        return f"{head}\n{self.table().head(5).drop(columns='failed').to_string(index=False)}"


def sweep(
    reservoir: Reservoir,
    series: Series,
    values: Mapping[str, Any],
    *,
    targets: Series | None = None,
    known: Sequence[int | str] = (),
    grid: bool = True,
    objective: OwnScore | None = None,
    ridge: float = 1e-6,
    noise: float = 0.0,
    increment: bool = False,
    dt: float | None = None,
    washout: int | None = None,
    horizon: int | None = None,
    key: PRNGKeyArray | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    keep_outliers: bool = False,
    progress: bool = True,
) -> Sweep:
    """Fit and score many settings, on all devices and hosts. Ridges share one factorisation.

    Args:
        reservoir: Its hyperparameters hold where they are not swept.
        series: As in `fit`.
        values: What to try, by name: any of the reservoir's hyperparameters, `ridge`, `noise`,
            `increment`, or a `seed` that draws the reservoir again with `jax.random.key(seed)`.
        targets, known, keep_outliers: As in `autofit`. With targets the default score is the log of
            the NMSE on each fifth of them by a fit to the rest.
        grid: Try every combination. If False, setting k takes the k-th of each name's values.
        objective: `objective(model, state)` gives one number, in JAX, for a model fitted to the
            whole series and its state at the end. By default the model is fitted to four fifths,
            and scored by the log of its closed-loop NMSE from at least 16 starts in the last.
        ridge, noise, increment, dt, washout, key: As in `fit`, where they are not swept.
        horizon: Steps in each scoring forecast; by default from the data's own time scale.
        checkpoint: A file that keeps the scores so far. The same call goes on from it.
        progress: Show a progress bar on standard error.

    Returns:
        The `Sweep`. A setting that is refused or overflows has an infinite score there.

    Raises:
        DataError: If the data or a name cannot be used, if every setting is refused, or if the
            checkpoint is that of another sweep.
    """
    if not is_concrete(reservoir, series, values, key):
        raise DataError("sweep runs its own batches, so it cannot run under jit, vmap or grad.")
    if targets is not None and (horizon is not None or increment or "increment" in values):
        raise DataError("horizon and increment cannot go with targets.")
    dataset = Dataset.of(
        series,
        targets,
        washout=washout,
        dt=dt,
        known=known,
        channels=reservoir.inputs,
        dtype=reservoir.dtype,
    )
    dataset = dataset.screened(keep_outliers)[0]
    result = _blank(reservoir, values, grid)
    fixed = {"ridge": ridge, "noise": noise, "increment": increment}
    with devices.on_host():
        recipes, places = _recipes(reservoir, result, fixed, key, dataset)
    if objective is None:
        judge: Any = objective_for(dataset, washout, horizon, folds=1)
    else:
        # The function is traced anew, as what it refers to may have changed.
        fresh = functools.partial(_one_number, objective, (dataset.names, dataset.target_names))
        judge = _OwnObjective(dataset.block(), dataset.tail, fresh, may_have_gaps(dataset.tail))
    among = devices.sharing()
    share = -(-len(recipes) // max(len(among), 1))
    batch = min(devices.search_batch(judge.rows, reservoir.width), share)

    def run(some: list[RidgeRecipe]) -> Iterator[np.ndarray]:
        return in_batches(_scores, some, judge, batch=batch, width=reservoir.width, among=among)

    blank = np.zeros((len(recipes), len(recipes[0].ridges)), reservoir.dtype)
    kept = Checkpoint(checkpoint, (recipes, judge), blank)
    kept.confirm(lambda index: next(run([recipes[index]])))
    with bar("Sweeping", sum(map(len, places)), progress) as advance:
        advance(by=sum(map(len, places[: kept.done])))
        try:
            for row in run(recipes[kept.done :]):
                advance(by=len(places[kept.done]))
                kept.add(row)
        finally:
            kept.write()
    for row, indices in zip(kept.results, places, strict=True):
        for index, score in zip(indices, row, strict=False):
            result.scores[index] = np.inf if np.isnan(score) else score
    return result


def _blank(reservoir: Reservoir, values: Mapping[str, Any], grid: bool) -> Sweep:
    if not isinstance(values, Mapping) or not values:
        raise DataError('Give the values to try by name, such as {"leak": [0.3, 1.0]}.')
    require_own_names(name for name in reservoir.hyperparameters if name in values)
    axes = {}
    for name, given in values.items():
        names = (*reservoir.hyperparameters, "ridge", "noise", "increment", "seed")
        require_choice(name, "What is swept", names)
        axes[name] = np.atleast_1d(np.asarray(as_array(given, name)))
    shape = tuple(map(len, axes.values()))
    if 0 in shape or not (grid or len(set(shape)) == 1):
        raise DataError(f"Each name needs {'' if grid else 'equally many '}values, not {shape}.")
    shape = shape if grid else shape[:1]
    if math.prod(shape) > _MOST:
        raise DataError(f"{math.prod(shape):,} settings are too many; the limit is {_MOST:,}.")
    return Sweep(axes, np.full(shape, np.inf), {})


def _recipes(
    reservoir: Reservoir,
    result: Sweep,
    fixed: dict[str, Any],
    key: PRNGKeyArray | None,
    dataset: Dataset,
) -> tuple[list[RidgeRecipe], list[list[tuple[int, ...]]]]:
    """The fits to make, and for each the places of its ridges' scores. Refusals go in `errors`."""
    dtype = reservoir.dtype
    if "spectral_radius" in result.axes:
        reservoir = reservoir.replace(spectral_radius=1.0)  # a given matrix is measured only once

    @functools.cache
    def drawn(seed: Any) -> Reservoir:
        if seed is None:
            return reservoir
        return reservoir.redraw(jax.random.key(as_count(seed, "seed", 0)))

    groups: dict[str, tuple[RidgeRecipe, list, list]] = {}
    for index in np.ndindex(result.scores.shape):
        chosen = fixed | result.setting(index)
        try:
            ridge = as_setting(chosen.pop("ridge"), "ridge", dtype)
            if (name := repr(chosen)) not in groups:
                noise, increment = chosen.pop("noise"), chosen.pop("increment")
                network = drawn(chosen.pop("seed", None)).replace(**chosen)
                recipe = RidgeRecipe.of(network, noise=noise, increment=increment, key=key)
                groups[name] = (recipe, [], [])
        except DataError as error:
            result.errors[index] = str(error)
            continue
        groups[name][1].append(ridge)
        groups[name][2].append(index)
    if not groups:
        raise DataError(next(iter(result.errors.values())))
    most = max(len(ridges) for _, ridges, _ in groups.values())
    width = math.ceil(most / math.ceil(most / _RIDGES))
    # All share one program, and so the solver that the smallest ridge needs.
    least = min(min(ridges) for _, ridges, _ in groups.values())
    solver = RidgeRecipe.of(reservoir, ridge=least).planned(dataset).solver
    recipes, places = [], []
    for recipe, ridges, indices in groups.values():
        for first in range(0, len(ridges), width):
            own = np.resize(ridges[first : first + width], width)
            recipes.append(
                dataclasses.replace(recipe.stackable(), ridges=staged(own), solver=solver)
            )
            places.append(indices[first : first + width])
    return pad_to_common_width(recipes) if "seed" in result.axes else recipes, places


def _scores(recipe: Recipe, objective: Objective) -> Array:
    return objective.scores(recipe)


class _OwnObjective(Objective):
    """A caller's score of the model that is fitted to all the data, and of its state at the end."""

    data: Block
    tail: Float[Array, "time channels"]
    function: OwnScore = eqx.field(static=True)
    has_gaps: bool = eqx.field(static=True)

    @property
    def block(self) -> Block:
        return self.data

    def scores(self, recipe: Recipe) -> Float[Array, " variants"]:
        models = recipe.fit(self.data)[0]
        if self.has_gaps:  # each model fills them with its own predictions
            return devices.map_over(
                lambda model: self.function(model, state_after(model, self.tail, gaps=True)), models
            )
        state = state_after(pick(models, 0), self.tail)
        return devices.map_over(lambda model: self.function(model, state), models)


def _one_number(objective: OwnScore, names: tuple, model: Any, state: Array) -> Array:
    value = jnp.asarray(objective(model.named(*names), state), state.dtype)
    if value.size != 1:
        raise DataError(f"The objective must give one number, not shape {value.shape}.")
    return value.reshape(())
