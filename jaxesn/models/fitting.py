"""Fitting a model: one fold over blocks of data, wherever they come from."""

import dataclasses
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypedDict, Unpack, overload

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from .._backend.tracing import array_module, in_precision, is_concrete, pick, to_device
from ..checks import has_nonfinite, require_precision
from ..data import Block, Dataset, Stream
from ..data.dataset import LONGEST_WASHOUT
from ..data.frames import sampling_of
from ..data.gaps import may_have_gaps
from ..data.ranges import LIMIT_ROOM, Corridor, Guard
from ..data.series import Series
from ..data.stream import from_pieces
from ..errors import DataError, HistoryWarning, NumericalError
from ..maps import Map
from ..reservoirs import Reservoir
from .blend import Blend
from .calibration import Calibration
from .experts.examples import Examples
from .filters import Filter
from .forecaster import Forecaster, require_forecaster
from .model import Model
from .physics import step_for
from .recipes import Recipe, RidgeRecipe
from .screening import without_bad_samples
from .synchronizing import synchronize

_MOST_EXAMPLES = 20_000  # samples, to which a blend's experts are fitted again


class FitOptions(TypedDict, total=False):
    """The keywords of `fit`."""

    ridge: ArrayLike
    washout: int | None
    dt: ArrayLike | None
    known: Sequence[int | str]
    noise: ArrayLike
    key: PRNGKeyArray | None
    increment: bool
    physics: Map | None
    standardize: bool
    intercept: bool
    solver: str
    chunk: int | None


@overload
def fit(
    reservoir: Reservoir,
    series: Iterator[tuple[Any, Any]],
    targets: None = None,
    **options: Unpack[FitOptions],
) -> tuple[Filter, Array]: ...
@overload
def fit(
    reservoir: Reservoir,
    series: Series | Iterator[Any],
    targets: None = None,
    **options: Unpack[FitOptions],
) -> tuple[Forecaster, Array]: ...
@overload
def fit(
    reservoir: Reservoir, series: Series, targets: Series, **options: Unpack[FitOptions]
) -> tuple[Filter, Array]: ...
def fit(
    reservoir: Reservoir,
    series: Series | Iterator[Any],
    targets: Series | None = None,
    *,
    ridge: ArrayLike = 1e-6,
    washout: int | None = None,
    dt: ArrayLike | None = None,
    known: Sequence[int | str] = (),
    noise: ArrayLike = 0.0,
    key: PRNGKeyArray | None = None,
    increment: bool = False,
    physics: Map | None = None,
    standardize: bool = True,
    intercept: bool = True,
    solver: str = "auto",
    chunk: int | None = None,
) -> tuple[Model, Float[Array, " dim"]]:
    """Fit a `Forecaster` of each sample from the ones before it, or with `targets` a `Filter`.

    Args:
        reservoir: It stays as it is: only the readout is fitted.
        series: `(time, channels)`, or a list of such series of any lengths, each of which starts
            from a fresh state. NaN is a gap: it is bridged as an input and masked as a target. A
            generator gives consecutive pieces of one series, as in `fit_pieces`. A frame's rows
            are put in the order of its index, and missing ones become gaps.
        targets: `(time, outputs)`, or a list of such. Row k is fitted from the series up to and
            including its row k. NaN masks a target, channel by channel.
        ridge: Weight of ‖W‖² against the sum of squared errors (λ in Hart, Hook and Dawes).
        washout: States left out at the start of each series: by default a fifth of the shortest,
            and at most 200.
        dt: Time between samples. By default it is that of a frame's index or a `Table`, in days
            for dates and in months for monthly ones; and else one.
        known: Channels, by name or index, that are inputs: `forecast` is given their coming values.
        noise: Standard deviation of Gaussian noise added to the inputs, in units of each
            channel's own. It teaches the model to return to the attractor.
        key: For the noise; a fixed one by default.
        increment: Fit the change from one sample to the next.
        physics: Imperfect equations, such as a `systems.Flow`, whose coordinates are the channels.
            The readout is fitted to what their step misses, and `dt` is theirs.
        standardize: Give the reservoir inputs of zero mean and unit variance.
        intercept: Fit a constant term, which the ridge does not penalise.
        solver: `"qr"`, `"normal"`, or `"auto"`: normal equations where they are safe, else QR.
        chunk: States held in memory at once; by default as suits the device.

    Returns:
        The model, and its state after the last sample (of the last series). The model keeps the
        names of a DataFrame's columns.

    Raises:
        DataError: If the data or a setting cannot be used, or the fit is too large for the device.
        NumericalError: If the fit ends in NaN or infinity. Under a transformation a bad setting or
            an overflow gives a model of NaN instead.
    """
    recipe = RidgeRecipe.of(
        reservoir,
        ridge=ridge,
        noise=noise,
        key=key,
        increment=increment,
        physics=physics,
        standardize=standardize,
        intercept=intercept,
        solver=solver,
        chunk=chunk,
    )
    dt = dt if physics is None else step_for(physics, series, dt)
    options = _data_options(reservoir, washout=washout, dt=dt, known=known)
    if not isinstance(series, Iterator):
        return fit_recipe(recipe, Dataset.of(series, targets, **options))
    if targets is not None:
        raise DataError("A generator brings its own targets: let it yield (inputs, targets).")
    return fit_recipe(recipe, from_pieces(series, **options))


@overload
def fit_pieces(  # type: ignore[overload-overlap]
    reservoir: Reservoir, pieces: Iterable[tuple[Any, Any]], **options: Unpack[FitOptions]
) -> tuple[Filter, Array]: ...
@overload
def fit_pieces(
    reservoir: Reservoir, pieces: Iterable[Series], **options: Unpack[FitOptions]
) -> tuple[Forecaster, Array]: ...
def fit_pieces(
    reservoir: Reservoir,
    pieces: Iterable[Any],
    *,
    washout: int | None = LONGEST_WASHOUT,
    dt: ArrayLike | None = None,
    known: Sequence[int | str] = (),
    **options: Any,
) -> tuple[Model, Float[Array, " dim"]]:
    """`fit` to one long series that comes in consecutive pieces, and is never whole in memory.

    Args:
        reservoir: As in `fit`.
        pieces: Arrays of any lengths, or for a `Filter` tuples `(inputs, targets)`. What can be
            read twice, such as a list of memory-mapped files, gives the same model as `fit`. A
            generator is read once, and its first 16,384 rows set the scaling.
        washout, dt, known: As in `fit`.
        **options: The other options of `fit`.

    Returns:
        The model, and its state after the last sample.

    Raises:
        DataError: As `fit` does; and if a long series is to be fitted under a transformation.
        NumericalError: If the fit ends in NaN or infinity.
    """
    recipe, physics = RidgeRecipe.of(reservoir, **options), options.get("physics")
    dt = dt if physics is None else step_for(physics, None, dt)
    data = from_pieces(pieces, **_data_options(reservoir, washout=washout, dt=dt, known=known))
    return fit_recipe(recipe, data)


def refit(
    model: Forecaster,
    series: Series,
    reservoir: Reservoir | None = None,
    **changes: Unpack[FitOptions],
) -> tuple[Forecaster, Float[Array, " dim"]]:
    """`fit` as a model was fitted, but to another series.

    Args:
        model: Its settings, known inputs and names carry over. So do its limits, widened where
            the series goes beyond them. A `blend` is fitted again with the weights that it has, and
            the `calibration` is kept. Both were made for this very network, so they are left out
            if anything else changes. So is a blend under a transformation: NumPy fits it.
        series: As in `fit`. Codes and wild samples far outside the model's own data are gaps.
        reservoir: Another one to use.
        **changes: Other values for any of `fit`'s options.

    Returns:
        The new model, and its state after the last sample.

    Raises:
        DataError, NumericalError: As `fit` does.
    """
    recipe, data = like(model, series, reservoir, **changes)
    fitted, state = fit_recipe(recipe, data)
    if reservoir is not None or changes:
        return fitted, state
    calibration = model.calibration
    if calibration is not None:
        floor = calibration.floor * (fitted.scaling.scale / model.scaling.scale)[None]
        calibration = dataclasses.replace(calibration, floor=floor)
    if model.blend is None:
        return dataclasses.replace(fitted, calibration=calibration), state
    if not (is_concrete(model) and data.is_concrete):
        return fitted, state
    examples = Examples.of(data.last(_MOST_EXAMPLES), fitted.scaling, model.blend.memory)
    return with_blend(fitted, model.blend.fitted(examples), calibration, data)


def with_blend(
    model: Forecaster, blend: Blend, calibration: Calibration | None, data: Dataset
) -> tuple[Forecaster, Float[Array, " dim"]]:
    """The model with a blend that was fitted on the host, and its state after the data."""
    blend = to_device(in_precision(blend, model.dtype))
    blended = dataclasses.replace(model, blend=blend, calibration=calibration)
    with warnings.catch_warnings(action="ignore", category=HistoryWarning):  # there is no more
        return blended, synchronize(blended, data.tail)


def like(
    model: Forecaster, series: Series, reservoir: Reservoir | None = None, **changes: Any
) -> tuple[Recipe, Dataset]:
    """The recipe and the data with which `refit` fits."""
    require_forecaster(model)
    network, how = reservoir or model.reservoir, model.fitting
    same_channels = network.inputs == model.channels
    sampling = sampling_of(series)[0]
    resampled = sampling and model.sampling and sampling != model.sampling
    data_options = _data_options(
        network,
        washout=changes.pop("washout", how.washout),
        dt=changes.pop("dt", None if resampled else model.dt),
        known=changes.pop("known", model.known),
        names=model.names if same_channels else None,
    )
    data = Dataset.of(series, **data_options)
    recipe = model.recipe(reservoir, **changes) or _ridge_like(model, network, changes)
    if same_channels:
        data = dataclasses.replace(data, series=without_bad_samples(model, data.series, "series"))
    return recipe.guarded(_guard_like(model, data)), data


def _ridge_like(model: Forecaster, reservoir: Reservoir, changes: dict[str, Any]) -> RidgeRecipe:
    how = model.fitting
    options: dict[str, Any] = {
        "ridge": how.ridge,
        "noise": how.noise,
        "standardize": how.standardize,
        "intercept": how.intercept,
    }
    recipe = RidgeRecipe.of(reservoir, **(options | changes))
    if {"increment", "physics"} & set(changes):
        return recipe
    return dataclasses.replace(recipe, baseline=model.baseline)


def fit_recipe(recipe: Recipe, data: Dataset | Stream) -> tuple[Any, Float[Array, " dim"]]:
    """The model of a recipe's first variant, and its state after the last sample."""
    concrete = is_concrete(recipe) and data.is_concrete
    planned, progress = recipe.planned(data), None
    blocks = data.blocks(padded=concrete)
    block = next(blocks)
    for following in blocks:
        if not concrete:
            raise DataError(
                "A long series in pieces is read as it is fitted, so that cannot run under jit, "
                "vmap or grad. Join the pieces, and give fit one array."
            )
        # Waiting keeps the blocks from piling up in memory.
        progress = jax.block_until_ready(_absorb(planned, block, progress))
        block = following
    model, state = (_compiled_fit if planned.traceable else _fit)(planned, block, progress)
    if has_nonfinite(model.readout):
        cure = "Use tanh, or lower the spectral radius and the inputs"
        if getattr(recipe, "solver", None) == "normal":
            cure = "Use solver='qr' or a larger ridge"
        raise NumericalError(f"The fit ended in NaN or infinity. {cure}.")

    # Neither the noise of training nor a straight line across a gap belongs in the state.
    tail = data.tail
    if recipe.disturbs_state or (is_concrete(tail) and may_have_gaps(tail)):
        state = synchronize(model, tail)
    elif not is_concrete(tail):
        state = lax.cond(jnp.isnan(tail).any(), lambda: synchronize(model, tail), lambda: state)
    if data.names or data.target_names or data.sampling:
        model = model.named(data.names, data.target_names, data.sampling)
    return model, state


@jax.jit
def _absorb(recipe: Recipe, block: Block, earlier: Any) -> Any:
    return recipe.absorb(block, earlier)


def _fit(recipe: Recipe, block: Block, earlier: Any) -> tuple[Model, Array]:
    models, state = recipe.fit(block, earlier)
    return pick(models, 0), state


_compiled_fit = jax.jit(_fit)


def _data_options(reservoir: Reservoir, **options: Any) -> dict[str, Any]:
    require_precision(reservoir.dtype)
    return {"channels": reservoir.inputs, "dtype": reservoir.dtype, **options}


def _guard_like(model: Forecaster, data: Dataset) -> Guard:
    """The model's own guard, made to suit other data."""
    limits, corridor = model.limits, model.corridor
    if model.is_guarded and data.channels != model.channels:
        if not is_concrete(data.series):
            raise DataError("The model's limits are for other channels. Use model.limited(None).")
        return Guard.of(data.series, shifting=corridor is not None)
    if corridor is not None and is_concrete(data.series):
        corridor = Corridor.of(data.series)
    return Guard(None if limits is None else _widened(limits, data), corridor)


def _widened(limits: Array, data: Dataset) -> Array:
    xp = array_module(limits, data.series)
    values, (low, high) = xp.concatenate(data.series), xp.asarray(limits)
    least, most = xp.nanmin(values, axis=0), xp.nanmax(values, axis=0)
    room = LIMIT_ROOM * (most - least)
    lower = xp.where(least >= 0, xp.maximum(least - room, 0), least - room)
    low, high = xp.where(least < low, lower, low), xp.where(most > high, most + room, high)
    return xp.stack([low, high])
