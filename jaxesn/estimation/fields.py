"""The equations of a state-space model: a readout of monomials and of units."""

import dataclasses
import functools
import itertools
import math
import operator
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from .._backend.linalg import matmul
from .._backend.tracing import array_module, staged
from ..checks import require_shape
from ..maps import Map
from .recursions import in_lanes, product

TANH, HINGE, EXPONENTIAL = range(3)
_STEEPEST_DRIVE = 10.0  # of an exponential unit, which is level beyond it


@functools.cache
def factors(dimension: int, degree: int) -> Int[np.ndarray, "monomials degree"]:
    """The factors of each monomial up to a degree, lowest first: 0 for one, k for coordinate k."""
    return np.array(list(itertools.combinations_with_replacement(range(dimension + 1), degree)))


def monomials(point: Float[Array, "dim *lanes"], degree: int) -> Float[Array, "monomials *lanes"]:
    """One, the coordinates, and their products up to a degree."""
    xp = array_module(point)
    padded = xp.concatenate([xp.ones_like(point[:1]), point])
    return functools.reduce(operator.mul, (padded[k] for k in factors(len(point), degree).T))


class Units(eqx.Module):
    """A reservoir without memory, whose weights are learned too.

    They may see products of the coordinates, so one unit can be a step, a ridge or a bump.

    Attributes:
        weights: Those of each unit, on the first monomials.
        kinds: `TANH`; `HINGE`, which is max(0, x), for the kink of a contact; or `EXPONENTIAL`, for
            a diode or a reaction rate.
    """

    weights: Float[Array, "units inputs"]
    kinds: Int[Array, " units"]

    @classmethod
    def none(cls, inputs: int = 1) -> "Units":
        """No units at all."""
        return cls(staged(np.zeros((0, inputs))), staged(np.zeros(0, np.int32)))

    @property
    def count(self) -> int:
        return self.weights.shape[-2]

    def inputs(self, terms: Float[Array, "monomials *lanes"]) -> Float[Array, "inputs *lanes"]:
        """The monomials that they see."""
        return terms[: self.weights.shape[-1]]

    def __call__(self, terms: Float[Array, "monomials *lanes"]) -> Float[Array, "units *lanes"]:
        xp, drives = array_module(self, terms), _read(self.weights, self.inputs(terms))
        exponentials = xp.exp(xp.minimum(drives, _STEEPEST_DRIVE))
        return self._by_kind(xp.tanh(drives), xp.maximum(drives, 0), exponentials)

    def slopes(self, values: Float[Array, "units *lanes"]) -> Float[Array, "units *lanes"]:
        """The derivative of each unit by its drive, where it has this value."""
        rising = jnp.where(values < math.exp(_STEEPEST_DRIVE), values, 0)
        return self._by_kind(1 - values**2, jnp.sign(values), rising)

    def _by_kind(self, tanh: Array, hinge: Array, exponential: Array) -> Array:
        xp, kinds = array_module(self, tanh), in_lanes(self.kinds, tanh)
        return xp.where(kinds == TANH, tanh, xp.where(kinds == HINGE, hinge, exponential))


class Field(eqx.Module):
    """A vector field: a readout of the monomials up to a `degree`, and of any `units`."""

    weights: Float[Array, "dim features"]
    units: Units
    degree: int = eqx.field(static=True)

    @property
    def dimension(self) -> int:
        """The number of coordinates."""
        return self.weights.shape[-2]

    def features(self, point: Float[Array, "dim *lanes"]) -> Float[Array, "features *lanes"]:
        """The monomials, and after them the units."""
        terms = monomials(point, self.degree)
        if self.units.count == 0:
            return terms
        return array_module(self, point).concatenate([terms, self.units(terms)])

    def __call__(self, point: Float[Array, "dim *lanes"]) -> Float[Array, "dim *lanes"]:
        return _read(self.weights, self.features(point))

    def sensitivities(
        self, point: Float[Array, "dim *lanes"], mixing: Float[Array, "dim dim *lanes"]
    ) -> list[tuple[Array, Array]]:
        """The derivative of `mixing @ field` by the weights, and by the units if there are any.

        Each is an outer product, of which the two factors are given: the derivative of row i by
        entry (j, k) is `left[i, j] * right[k]`.
        """
        features, count = self.features(point), self.units.count
        if count == 0:
            return [(mixing, features)]
        through_units = product(mixing, in_lanes(self.weights[:, -count:], point))
        slopes = self.units.slopes(features[-count:])[None]
        return [(mixing, features), (through_units * slopes, self.units.inputs(features))]

    def extended(self, degree: int, units: Units) -> "Field":
        """The same field of monomials, with these units and more monomials at weight zero."""
        more = len(factors(self.dimension, degree)) + units.count - self.weights.shape[1]
        return Field(staged(np.pad(self.weights, ((0, 0), (0, more)))), units, degree)

    def flattened(self) -> Float[np.ndarray, " parameters"]:
        """The weights and the units as one vector."""
        return np.concatenate([np.ravel(self.weights), np.ravel(self.units.weights)])

    def with_values(self, values: Float[np.ndarray, " parameters"]) -> "Field":
        """The field of this shape whose `flattened` parameters are these."""
        weights, units = np.split(values, [self.weights.size])
        own = Units(staged(units.reshape(self.units.weights.shape)), self.units.kinds)
        return Field(staged(weights.reshape(self.weights.shape)), own, self.degree)


def _read(weights: Any, features: Any) -> Any:
    product: Any = np.matmul if array_module(weights, features) is np else matmul
    return product(weights, features)


class Equations(Map):
    """A learned flow, sampled in time: the `dynamics` of a state-space model.

    Its first coordinates are the channels of the data, scaled; any others are hidden.

    Attributes:
        field: The rate of change, per radian of the data's usual period.
        box: The least and the greatest value of each coordinate. No orbit leaves it.
        angle: The radians of one Runge–Kutta step.
        substeps: The steps from one sample to the next.
        dt: The time between samples.
    """

    field: Field
    box: Float[Array, "2 dim"]
    angle: Float[Array, ""]
    dt: Float[Array, ""]
    substeps: int = eqx.field(static=True, default=1)

    def __check_init__(self) -> None:
        field, stack = self.field, self.dt.shape
        count = math.comb(field.dimension + field.degree, field.degree) + field.units.count
        require_shape(field.weights, "The field's weights", (*stack, field.dimension, count))
        require_shape(self.box, "The box", (*stack, 2, field.dimension))

    @property
    def dimension(self) -> int:
        return self.field.dimension

    def unguarded(self) -> "Equations":
        far = jnp.array([[-jnp.inf], [jnp.inf]], self.box.dtype)
        return dataclasses.replace(self, box=jnp.broadcast_to(far, self.box.shape))

    def inside(self, point: Float[Array, "dim *lanes"]) -> Float[Array, "dim *lanes"]:
        """The nearest point of the box."""
        return jnp.clip(point, *in_lanes(self.box, point))

    def substep(self, point: Float[Array, "dim *lanes"]) -> Float[Array, "dim *lanes"]:
        """One step of the classical Runge–Kutta method."""

        def change(point: Array) -> Array:
            return self.angle * self.field(self.inside(point))

        first = change(point)
        second = change(point + first / 2)
        third = change(point + second / 2)
        return self.inside(point + (first + 2 * (second + third) + change(point + third)) / 6)

    def step(self, x: Float[Array, " dim"]) -> Float[Array, " dim"]:
        return lax.fori_loop(0, self.substeps, lambda _, point: self.substep(point), x)
