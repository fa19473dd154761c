"""Models of a system at any value of a control parameter."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .._backend.linalg import matmul
from ..checks import as_setting
from ..errors import DataError
from ..readouts import Linear
from ..reservoirs import Modulated


class Variation(eqx.Module):
    """What `bifurcations` needs beside the model itself.

    Attributes:
        members: Models with other random weights, each fitted without a part of the data.
        examples: Stretches of the data, from which runs start. The last channel is the parameter.
    """

    members: tuple[Any, ...]
    examples: Float[Array, "examples time channels"]


def at_value(model: Any, value: Any) -> Any:
    """`Forecaster.at`."""
    if not isinstance(model.reservoir, Modulated):
        raise DataError("This model has no parameter. Give autofit parameters=.")
    bare = dataclasses.replace(model.without_blend(), calibration=None, variation=None)
    fixed = _folded(bare.named(None), as_setting(value, "The value", model.dtype, low=-jnp.inf))
    return fixed.named(model.names and model.names[:-1], None, model.sampling)


@jax.jit
def _folded(model: Any, value: Array) -> Any:
    """The readout's polynomial is summed at this value, which leaves the reservoir inside."""
    reservoir, readout = model.reservoir, model.readout
    inner = reservoir.reservoir
    scaled = (value - model.scaling.center[-1]) / model.scaling.scale[-1]
    by_power = jnp.pad(readout.weights, ((0, 0), (1, 0))).reshape(
        -1, reservoir.degree + 1, inner.width + 1
    )
    weights = matmul(by_power[:, :, 1:].swapaxes(1, 2), reservoir.powers(scaled))
    center = readout.center[: inner.width]
    level = readout(reservoir.modulated(center, scaled))

    def others(tree: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[..., :-1], tree)

    how = model.fitting
    return dataclasses.replace(
        model,
        reservoir=inner,
        readout=Linear(weights[:-1], center, level[:-1]),
        scaling=others(model.scaling),
        mean=others(model.mean),
        spread=others(model.spread),
        fitting=dataclasses.replace(how, residual=others(how.residual), extent=others(how.extent)),
        known=model.known[:-1],
        limits=None,
        corridor=None,
    )
