"""Scoring every setting of a grid, or of a list of points."""

import dataclasses
import functools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from .. import devices
from ..batches import in_batches
from ..checks import DataError, as_array, as_count, as_setting, is_concrete, require_choice
from ..progress import bar
from ..reservoirs import Reservoir
from ..series import as_series_list, may_have_gaps
from ..training.design import plan
from ..training.filters import fit_pairs
from ..training.fitting import default_washout
from ..training.forecasting import listen
from ..training.pairs import Pairs, as_targets
from ..training.samples import Samples, join, prepare
from ..weights import pad_to_common_width
from .checkpoint import Checkpoint
from .evaluation import Setting, closed_loop_score, fit_ridges, held_out, pick
from .holdout import Holdout
from .supervised import cross_validate, pairs_to_search

if TYPE_CHECKING:
    import pandas as pd

Objective = Callable[[Any, Array], Any]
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
    series: Any,
    values: Mapping[str, Any],
    *,
    targets: Any = None,
    known: Sequence[int] = (),
    grid: bool = True,
    objective: Objective | None = None,
    ridge: float = 1e-6,
    noise: float = 0.0,
    increment: bool = False,
    dt: float = 1.0,
    washout: int | None = None,
    horizon: int | None = None,
    key: PRNGKeyArray | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Sweep:
    """Fit and score many settings, on all devices and hosts. Ridges share one factorisation.

    Args:
        values: What to try, by name: any of the reservoir's hyperparameters, `ridge`, `noise`,
            `increment`, or a `seed` that draws the reservoir again with `jax.random.key(seed)`.
        targets, known: As in `autofit`. With targets the default score is the log of the NMSE on
            each fifth of them by a fit to the rest.
        grid: Try every combination. If False, setting k takes the k-th of each name's values.
        objective: `objective(model, state)` gives one number, in JAX, for a model fitted to the
            whole series and its state at the end. By default the model is fitted to four fifths,
            and scored by the log of its closed-loop NMSE from at least 16 starts in the last.
        ridge, noise, increment, dt, washout, key: As in `fit`, where they are not swept.
        horizon: Steps in each scoring forecast; by default from the data's own time scale.
        checkpoint: A file that keeps the scores so far. The same call goes on from it.
    """
    if not is_concrete(reservoir, series, values, key):
        raise DataError("sweep runs its own batches, so it cannot run under jit, vmap or grad.")
    dtype, key = reservoir.dtype, jax.random.key(0) if key is None else key
    items = list(map(np.asarray, as_series_list(series, channels=reservoir.inputs, dtype=dtype)))
    step = as_setting(dt, "dt", dtype, above=True)
    result = _blank(reservoir, values, grid)
    fixed = {"ridge": ridge, "noise": noise, "increment": increment}
    with devices.on_host():
        settings, places = _settings(reservoir, result, fixed)

    function: Callable[..., Array]
    data: Any
    least = min(setting.ridges.min() for setting in settings)
    solver = plan(reservoir, sum(map(len, items)), "auto", least, sites=targets is None)
    lost = default_washout(items) if washout is None else as_count(washout, "washout", 0)
    # The objective is traced anew, as what it refers to may have changed.
    fresh = objective and functools.partial(_one_number, objective)
    if targets is not None:
        if len(known) or horizon is not None or increment or "increment" in values:
            raise DataError("known, horizon and increment cannot go with targets.")
        wanted = list(map(np.asarray, as_targets(targets, items)))
        pairs = (Pairs.of if fresh else pairs_to_search)(items, wanted, lost)
        function, data = (_own_filter_scores, (pairs, fresh)) if fresh else (cross_validate, pairs)
        samples = pairs.samples
    elif objective is None:
        holdout = Holdout.of(items, washout, horizon, known=known)
        samples, function, data = holdout.samples, _held_out_scores, (holdout, solver)
    else:
        joined, position = join(items, lost)
        samples = prepare(joined, position, lost, standardize=True, gaps=may_have_gaps(joined))
        function, data = _own_scores, (samples, items[-1], step, fresh, solver)
    among = devices.sharing()
    share = -(-len(settings) // max(len(among), 1))
    batch = min(devices.search_batch(len(samples.inputs), reservoir.width), share)

    def run(some: list[Setting]) -> Iterator[np.ndarray]:
        return in_batches(
            function, some, data, key, batch=batch, width=reservoir.width, among=among
        )

    inputs = (settings, samples, jax.random.key_data(key))
    kept = Checkpoint(checkpoint, inputs, np.zeros((len(settings), len(settings[0].ridges)), dtype))
    kept.confirm(lambda index: next(run([settings[index]])))
    with bar("Sweeping", sum(map(len, places)), progress) as advance:
        advance(by=sum(map(len, places[: kept.done])))
        try:
            for row in run(settings[kept.done :]):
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


def _settings(
    reservoir: Reservoir, result: Sweep, fixed: dict[str, Any]
) -> tuple[list[Setting], list[list[tuple[int, ...]]]]:
    """The fits to make, and for each the places of its ridges' scores. Refusals go in `errors`."""
    dtype = reservoir.dtype
    if "spectral_radius" in result.axes:
        reservoir = reservoir.replace(spectral_radius=1.0)  # a given matrix is measured only once

    @functools.cache
    def drawn(seed: Any) -> Reservoir:
        if seed is None:
            return reservoir
        return reservoir.redraw(jax.random.key(as_count(seed, "seed", 0)))

    groups: dict[str, tuple[tuple, list, list]] = {}
    for index in np.ndindex(result.scores.shape):
        chosen = fixed | result.setting(index)
        try:
            ridge = as_setting(chosen.pop("ridge"), "ridge", dtype)
            if (name := repr(chosen)) not in groups:
                noise = as_setting(chosen.pop("noise"), "noise", dtype)
                carry = np.asarray(bool(chosen.pop("increment")), dtype)
                network = drawn(chosen.pop("seed", None)).replace(**chosen)
                groups[name] = ((network, noise, carry), [], [])
        except DataError as error:
            result.errors[index] = str(error)
            continue
        groups[name][1].append(ridge)
        groups[name][2].append(index)
    if not groups:
        raise DataError(next(iter(result.errors.values())))
    most = max(len(ridges) for _, ridges, _ in groups.values())
    width, settings, places = math.ceil(most / math.ceil(most / _RIDGES)), [], []
    for parts, ridges, indices in groups.values():
        for k in range(0, len(ridges), width):
            settings.append(Setting(*parts, np.resize(ridges[k : k + width], width)))  # type: ignore[call-arg]
            places.append(indices[k : k + width])
    return pad_to_common_width(settings) if "seed" in result.axes else settings, places


def _held_out_scores(setting: Setting, data: tuple[Holdout, str], key: Array) -> Array:
    holdout, solver = data
    forecasts = held_out(setting, holdout, key, solver=solver)[2]
    scores = jax.vmap(closed_loop_score, (0, None))(forecasts, holdout)
    return jnp.where(jnp.isfinite(forecasts).all(axis=(1, 2, 3)), scores, jnp.inf)


def _own_scores(
    setting: Setting, data: tuple[Samples, Array, Array, Objective, str], key: Array
) -> Array:
    samples, last, dt, objective, solver = data
    models = fit_ridges(setting, samples, key, dt, solver)

    def apart() -> Array:  # a gap is filled by each model's own prediction
        return devices.map_over(lambda m: listen(m, last, None, None, True), models)

    def together() -> Array:
        return jnp.tile(listen(pick(models, 0), last, None, None, False), (len(setting.ridges), 1))

    states = jax.lax.cond(jnp.isnan(last).any(), apart, together)
    return devices.map_over(lambda pair: objective(*pair), (models, states))


def _own_filter_scores(setting: Setting, data: tuple[Pairs, Objective], key: Array) -> Array:
    def score(ridge: Array) -> Array:
        how = {"solver": "qr", "chunk": None, "intercept": True}
        return data[1](*fit_pairs(setting.reservoir, data[0], ridge, setting.noise, key, **how))

    return jax.lax.map(score, setting.ridges)


def _one_number(objective: Objective, model: Any, state: Array) -> Array:
    value = jnp.asarray(objective(model, state), state.dtype)
    if value.size != 1:
        raise DataError(f"The objective must give one number, not shape {value.shape}.")
    return value.reshape(())
