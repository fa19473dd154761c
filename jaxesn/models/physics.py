"""Imperfect equations as a model's baseline, and their free constants."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._backend.tracing import is_concrete
from ..data import Scaling
from ..data.frames import sampling_of
from ..errors import DataError
from ..maps import Map
from .baselines import Baseline

_NAMED = (jax.tree_util.DictKey, jax.tree_util.GetAttrKey)
_SAME_STEP = 1e-5  # the share by which two time steps may differ


class Physics(Baseline):
    """The step of a flow or a map whose coordinates are the channels.

    Attributes:
        system: In the data's own units.
        scaling: That of the model, which a fit fills in.
    """

    system: Map
    scaling: Scaling | None = None

    @classmethod
    def of(cls, system: Any, channels: int, dtype: np.dtype) -> Self:
        """Check that it steps points of so many channels.

        Raises:
            DataError: If it does not, or is no `Map`.
        """
        if require_map(system).dimension not in (None, channels):
            raise DataError(
                f"The physics has {system.dimension} coordinates, and the data {channels} "
                "channels. Each coordinate must be measured."
            )
        if system.dt.dtype != dtype:
            raise DataError(f"The physics is in {system.dt.dtype}, and the model in {dtype}.")
        return cls(jax.tree.map(lambda leaf: _as_array(leaf, dtype), system))

    def scaled_by(self, scaling: Scaling) -> Self:
        return dataclasses.replace(self, scaling=scaling)

    def __call__(self, last: Float[Array, " channels"]) -> Float[Array, " channels"]:
        assert self.scaling is not None
        return self.scaling.encode(self.system.step(self.scaling.decode(last)))


def require_map(physics: Any) -> Map:
    if not isinstance(physics, Map):
        raise DataError(
            f"physics must be a map, such as jx.systems.Flow(vector_field, dt), not {physics!r}."
        )
    return physics


def _as_array(leaf: Any, dtype: np.dtype) -> Any:
    """A Python number, whole or not, is a constant like any other."""
    if isinstance(leaf, bool) or not isinstance(leaf, int | float):
        return leaf
    return jnp.asarray(np.asarray(leaf, dtype))


def step_for(physics: Map, series: Any, dt: Any) -> Any:
    """The `dt` of a model with this physics, which is that of the physics itself.

    Raises:
        DataError: If the caller's `dt`, or that of the series' own times, is another.
    """
    sampling, own = sampling_of(series)
    stated = own if dt is None and sampling is not None else dt
    if stated is None or not is_concrete(stated, physics.dt):
        return physics.dt
    if not np.isclose(stated, physics.dt, _SAME_STEP, 0):
        raise DataError(
            f"The physics has dt {float(physics.dt):g}, and the data {float(stated):g}."
        )
    return physics.dt


def constants(system: Map) -> dict[str, Array]:
    """The free constants of a system, by name.

    They are the numbers that its function holds by name: the keywords of a `jax.tree_util.Partial`,
    as in the built-in systems, or the fields of an Equinox module.
    """
    leaves = jax.tree.leaves_with_path(system)
    return {name: leaf for path, leaf in leaves if (name := _name(path, leaf))}


def with_constants(system: Map, values: dict[str, Any]) -> Map:
    """The system with other values for some of its `constants`."""
    return jax.tree.map_with_path(lambda path, leaf: values.get(_name(path, leaf), leaf), system)


def _name(path: tuple, leaf: Any) -> str:
    """Empty for what is no constant: a system's own fields, such as its step, and whole numbers."""
    if len(path) < 2 or not isinstance(path[-1], _NAMED):
        return ""
    keys = [key for key in path[1:] if isinstance(key, _NAMED)]
    is_real = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
    return jax.tree_util.keystr(tuple(keys), simple=True, separator=".") * is_real
