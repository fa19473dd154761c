"""A model's physics in a file, which holds its numbers but not its code."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from .._backend.tracing import pick
from ..data import Scaling
from ..errors import DataError, ModelFileError
from ..maps import Map
from ..models import Baseline
from ..models.physics import Physics

_SAME = 1e-4  # the share of a step by which two versions of the physics may differ


class AbsentPhysics(Baseline):
    """What a file keeps of a `Physics`.

    Attributes:
        leaves: All the numbers that the system holds.
        image: Where it took a fixed point, by which its code is known again.
    """

    leaves: tuple[Array, ...]
    scaling: Scaling
    image: Float[Array, "*stack channels"]

    def __call__(self, last: Array) -> Array:
        raise DataError("This model has not been given its physics.")


def without_physics(model: Any) -> Any:
    """The model as it is saved."""

    def absent(physics: Physics) -> AbsentPhysics:
        assert physics.scaling is not None
        leaves = tuple(jax.tree.leaves(physics.system))
        return AbsentPhysics(leaves, physics.scaling, _image(physics))

    return _replaced(model, Physics, absent)


def with_physics(model: Any, system: Map | None, path: Any) -> Any:
    """The model as it was before it was saved.

    Raises:
        ModelFileError: If it needs physics, and that is missing or is another.
    """

    def present(absent: AbsentPhysics) -> Physics:
        if system is None:
            raise ModelFileError(
                f"{path} holds a model that corrects physics, and a file holds no code. Give the "
                "same equations again: jaxesn.load(path, physics=...)."
            )
        other = ModelFileError(f"{path} was fitted with other equations than this physics.")
        channels, stack = absent.image.shape[-1], absent.image.ndim - 1
        given, structure = jax.tree.flatten(Physics.of(system, channels, absent.image.dtype).system)
        if list(map(np.shape, given)) != [leaf.shape[stack:] for leaf in absent.leaves]:
            raise other
        physics = Physics(jax.tree.unflatten(structure, absent.leaves), absent.scaling)
        step = np.abs(absent.image - _point(absent.image)).max()
        if not np.abs(_image(physics) - absent.image).max() <= _SAME * step:
            raise other
        return physics

    return _replaced(model, AbsentPhysics, present)


def _replaced(model: Any, kind: type, function: Any) -> Any:
    def is_one(node: Any) -> bool:
        return isinstance(node, kind)

    return jax.tree.map(lambda x: function(x) if is_one(x) else x, model, is_leaf=is_one)


def _point(like: Any) -> np.ndarray:
    """One in scaled units, without symmetry."""
    return np.cos(1 + np.arange(like.shape[-1])).astype(like.dtype) / 2


def _image(physics: Physics) -> Any:
    assert physics.scaling is not None
    center = physics.scaling.center
    images = [pick(physics, *index)(_point(center)) for index in np.ndindex(center.shape[:-1])]
    return np.reshape(images, center.shape)
