"""One-step errors along a series, for finding anomalies and changes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._backend import rollouts
from .._backend.padding import pad, padded_length, unpad
from .._backend.tracing import array_module, is_concrete, staged, to_device
from ..data.gaps import bridge
from ..data.series import Series, as_series_list, is_several
from .blend import Blend
from .experts.runs import Runs
from .forecaster import Forecaster, require_forecaster
from .model import State, require_single, unnamed

_BATCH = 256  # pasts that an expert is shown at once


def residuals(model: Forecaster, series: Series) -> Any:
    """Each sample less its forecast from the samples before it, in usual errors.

    On data like the model's own they have a standard deviation near one. A large one is an anomaly,
    and a stretch of large or one-sided ones a change. Nothing is screened out, however wild.

    Args:
        model: A forecaster. The usual error is that on its training data, `fitting.residual`; or
            for a blend, that of held-out forecasts.
        series: `(time, channels)`, or several such series as a list or a 3-D array.

    Returns:
        An array like the series; for a list of series, a list of them. It is NaN in the washout, in
        gaps and in known channels.

    Raises:
        DataError: If the series does not suit the model.
    """
    require_forecaster(model)
    require_single(model)
    items = as_series_list(
        series,
        channels=model.channels,
        dtype=model.dtype,
        names=model.names,
        sampling=model.sampling,
    )
    found = []
    for item in items:
        size = padded_length(len(item)) if is_concrete(model, item) else len(item)
        errors = _standardised(unnamed(model), pad(item, size, np.nan), staged(np.int32(len(item))))
        found.append(unpad(errors, len(item)))
    if not is_several(series, model.channels):
        return found[0]
    return (
        found if isinstance(series, list | tuple) else to_device(array_module(found).stack(found))
    )


@jax.jit
def _standardised(
    model: Forecaster, values: Float[Array, "time channels"], count: Int[Array, ""]
) -> Float[Array, "time channels"]:
    loop, samples = model.without_blend(), model.scaling.encode_gaps(values)
    lines = bridge(samples)

    def step(state: State, item: tuple[Array, Array]) -> tuple[State, Array]:
        sample, line = item
        given = jnp.where(model.is_known, line, sample)  # the model fills its other gaps itself
        after, fed = loop.advance(state, given)
        return after, jnp.concatenate([loop.output(state), fed])

    start = loop.state_of(loop.reservoir.initial_state(), lines[0])
    guesses, fed = jnp.split(rollouts.run(step, start, (samples, lines), count=count)[1], 2, axis=1)
    usual = model.fitting.residual
    if model.blend is not None:
        guesses, usual = _blended(model.blend, fed, guesses), model.blend.residual
    errors = (samples - guesses) / jnp.maximum(usual, jnp.finfo(model.dtype).eps)[None]
    settled = jnp.arange(len(values), dtype=jnp.int32)[:, None] >= model.fitting.washout
    return jnp.where(settled & ~model.is_known[None], errors, jnp.nan)


def _blended(blend: Blend, samples: Array, free: Array) -> Array:
    """The blend's forecast of each sample. Runs have not parted after one step, so the model's own
    stands for them all."""
    padded = jnp.pad(samples, ((blend.memory, 0), (0, 0)), "edge")

    def one_step(item: tuple[Array, Array]) -> Array:
        row, own = item
        past = jax.lax.dynamic_slice_in_dim(padded, row, blend.memory)[None]
        values = [own if isinstance(x, Runs) else x(past, 1).values[0, 0] for x in blend.experts]
        return jnp.sum(blend.weights[:, 0] * jnp.stack([own, *values]), axis=0)

    with jax.default_matmul_precision("highest"):
        return jax.lax.map(one_step, (jnp.arange(len(samples)), free), batch_size=_BATCH)
