"""The equations of a driven system, and several such models as one reservoir."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..._backend.linalg import matmul
from ...reservoirs import Reservoir
from ..fields import factors, monomials

_HINGES, _SHARPNESS, _WIDEST_HINGE = 6, 2.0, 3.0  # of a curve, at first
_FURTHER_POLES, _FURTHER_DRIVE = (0.6, -0.3), 0.4  # of added coordinates, at first
_FURTHEST = 30.0  # standard deviations, beyond which no coordinate goes


class Shape(NamedTuple):
    """A plant's number of coordinates, the degree of its monomials, and its number of curves."""

    dimension: int
    degree: int
    curves: int


class Plant(eqx.Module):
    """Linear equations for the next state and the outputs, with monomials or curves added.

    A curve is any function of one mixture of the state and the inputs, made of smooth hinges. It
    stands for a part such as a diode or a valve. All is in scaled units.

    Attributes:
        linear: From one, the state and the inputs to the next state and then the outputs.
        products: From the monomials of degree two and more, of the first coordinates and the
            inputs, to those coordinates of the next state.
        mixtures: What each curve sees.
        gains, offsets: Of each hinge.
        effects: From the hinges to the next state and the outputs.
        start: The state in which the training data began.
    """

    linear: Float[Array, "dim_and_outputs terms"]
    products: Float[Array, "first monomials"]
    mixtures: Float[Array, "curves dim_and_inputs"]
    gains: Float[Array, "curves hinges"]
    offsets: Float[Array, "curves hinges"]
    effects: Float[Array, "dim_and_outputs all_hinges"]
    start: Float[Array, " dim"]
    degree: int = eqx.field(static=True)

    @classmethod
    def of(cls, linear: np.ndarray, shape: Shape, random: np.random.Generator) -> "Plant":
        """One of this shape, in which nothing but the linear part has any effect yet."""
        terms = linear.shape[1]
        parts: Any = (
            linear,
            np.zeros((shape.dimension, len(factors(terms - 1, shape.degree)) - terms)),
            random.normal(size=(shape.curves, terms - 1)) / (terms - 1) ** 0.5,
            np.full((shape.curves, _HINGES), _SHARPNESS),
            np.tile(np.linspace(-_WIDEST_HINGE, _WIDEST_HINGE, _HINGES), (shape.curves, 1)),
            np.zeros((len(linear), shape.curves * _HINGES)),
            np.zeros(shape.dimension),
            shape.degree,
        )
        return cls(*parts)

    def extended(self, random: np.random.Generator) -> "Plant":
        """The same outputs from more coordinates, which no monomial sees and which have no effect
        yet. They can become a linear part such as the sensor's filter."""
        dimension, added = len(self.start), len(_FURTHER_POLES)
        new = slice(dimension, dimension + added)

        def widened(array: Any, axis: int, place: int = dimension) -> np.ndarray:
            return np.insert(array, [place] * added, 0, axis)

        drives = _FURTHER_DRIVE * random.normal(size=(added, self.linear.shape[1]))
        linear = widened(np.insert(self.linear, [dimension] * added, drives, 0), 1, 1 + dimension)
        linear[:, 1:][new, new] = np.diag(_FURTHER_POLES)
        parts: Any = {
            "linear": linear,
            "mixtures": widened(self.mixtures, 1),
            "effects": widened(self.effects, 0),
            "start": widened(self.start, 0),
        }
        return dataclasses.replace(self, **parts)

    @property
    def shape(self) -> Shape:
        return Shape(self.start.shape[-1], self.degree, self.gains.shape[-2])

    @property
    def parameters(self) -> int:
        """How many numbers it is made of."""
        return sum(leaf.size for leaf in jax.tree.leaves(self))

    def filled(self, value: float, **others: float) -> "Plant":
        """One of the same shape that has this value everywhere, but for these in some fields."""
        arrays = (field.name for field in dataclasses.fields(self) if field.name != "degree")
        values: Any = {x: np.full(getattr(self, x).shape, others.get(x, value)) for x in arrays}
        return dataclasses.replace(self, **values)

    def __call__(
        self, state: Float[Array, " dim"], u: Float[Array, " inputs"]
    ) -> Float[Array, " dim_and_outputs"]:
        """The next state, and then the outputs that go with this input."""
        point, dimension = jnp.concatenate([state, u]), len(state)
        first = len(self.products)
        terms = monomials(jnp.concatenate([state[:first], u]), self.degree)[1 + first + len(u) :]
        drives = matmul(self.mixtures, point)[:, None] * self.gains + self.offsets
        hinges = jnp.sqrt(drives.ravel() ** 2 + 1) - 1
        both = matmul(self.linear, monomials(point, 1)) + matmul(self.effects, hinges)
        after = both[:dimension] + jnp.pad(matmul(self.products, terms), (0, dimension - first))
        return jnp.concatenate([jnp.clip(after, -_FURTHEST, _FURTHEST), both[dimension:]])


class Plants(Reservoir):
    """Plants that are fed the same inputs. The features are the median of their outputs.

    Short data leave much open, and a plant that has guessed wrong there is outvoted.

    Attributes:
        members: The state is each one's coordinates and outputs in turn.
    """

    members: tuple[Plant, ...]

    @property
    def size(self) -> int:
        return sum(plant.linear.shape[-2] for plant in self.members)

    @property
    def width(self) -> int:
        return self.members[0].linear.shape[-2] - self.members[0].shape.dimension

    @property
    def inputs(self) -> int:
        return self.members[0].linear.shape[-1] - self.members[0].shape.dimension - 1

    @property
    def dtype(self) -> np.dtype:
        return self.members[0].linear.dtype

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        pairs = zip(self.members, self._by_member(state), strict=True)
        return jnp.concatenate([plant(own[: -self.width], u) for plant, own in pairs])

    def features(self, state: Float[Array, " size"]) -> Float[Array, " width"]:
        outputs = jnp.stack([own[-self.width :] for own in self._by_member(state)])
        return jnp.median(outputs, axis=0)

    def _by_member(self, state: Array) -> list[Array]:
        return jnp.split(
            state, np.cumsum([len(plant.linear) for plant in self.members[:-1]], dtype=int)
        )
