"""The leaky echo state network."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from .._backend import linalg
from .._backend.memory import require_room
from .._backend.tracing import at_once, is_concrete, staged, to_device
from ..checks import (
    as_count,
    as_dtype,
    as_float,
    as_setting,
    require_choice,
    require_finite,
    require_shape,
)
from ..errors import DataError
from ..weights import Weights, draw, from_matrix
from .base import Reservoir, Resets


class Activation(NamedTuple):
    function: Callable[[Array], Array]
    bounded: bool
    lipschitz: float


ACTIVATIONS = {
    "tanh": Activation(jnp.tanh, True, 1.0),
    "sigmoid": Activation(jax.nn.sigmoid, True, 0.25),
    "sin": Activation(jnp.sin, True, 1.0),
    "relu": Activation(jax.nn.relu, False, 1.0),
    "identity": Activation(jax.nn.identity, False, 1.0),
}


class ESN(Reservoir):
    """r ← (1 − leak) r + leak σ(A r + W_in u + b).

    A is `spectral_radius * weights`, W_in is `input_rows.T * input_scale` and b is
    `bias_scale * bias`. The hyperparameters stay apart from the matrices as array leaves, so `vmap`
    and `grad` pass through them and a new value compiles nothing. Where a matrix is used as given,
    `spectral_radius` is None. `recipe` holds the topology, distribution and degree of a draw.

    Build one with `random` or `from_matrices`, and change it with `replace`.
    """

    weights: Weights
    input_rows: Float[Array, "inputs size"]
    bias: Float[Array, " size"]
    spectral_radius: Float[Array, ""] | None
    input_scale: Float[Array, " inputs"]
    bias_scale: Float[Array, ""]
    leak: Float[Array, ""]
    activation: str | Callable[[Array], Array] = eqx.field(static=True)
    recipe: tuple[str, str, int] | None = eqx.field(static=True, default=None)

    def __check_init__(self) -> None:
        require_shape(self.input_rows.T, "input_weights", (self.size, self.inputs))
        require_shape(self.bias, "bias", (self.size,))
        require_shape(self.input_scale, "input_scale", (self.inputs,))
        for name in ("spectral_radius", "bias_scale", "leak"):
            if getattr(self, name) is not None:
                require_shape(getattr(self, name), name, ())
        if not callable(self.activation):
            require_choice(self.activation, "activation", ACTIVATIONS)

    @classmethod
    def random(
        cls,
        size: int,
        inputs: int = 1,
        *,
        key: PRNGKeyArray,
        degree: int = 6,
        spectral_radius: ArrayLike | None = None,
        input_scale: ArrayLike = 0.1,
        bias_scale: ArrayLike = 1.0,
        leak: ArrayLike = 1.0,
        norm: ArrayLike | None = None,
        topology: str = "diagonals",
        distribution: str = "uniform",
        activation: str | Callable[[Array], Array] = "tanh",
        dtype: DTypeLike | None = None,
    ) -> "ESN":
        """Draw a network of `size` units for `inputs` channels.

        Args:
            key: The same key gives the same network.
            degree: Entries in a row of a sparse A; their mean for `"erdos_renyi"`.
            spectral_radius: Of A; 0.9 unless this or `norm` is given.
            input_scale: Multiplies W_in: one number, or one for each channel.
            bias_scale: Multiplies b.
            leak: Share of the state that a step replaces, in (0, 1].
            norm: Scale A to this 2-norm instead.
            topology: `"diagonals"`, `"fixed_degree"`, `"erdos_renyi"`, `"dense"`, `"ring"` or
                `"orthogonal"`.
            distribution: Entries of A, W_in and b: `"uniform"` on [−1, 1], or `"gaussian"`.
            activation: σ: `"tanh"`, `"sigmoid"`, `"sin"`, `"relu"`, `"identity"` or a function.
            dtype: float32 or float64; by default as JAX's flag says.
        """
        size, inputs = as_count(size, "size"), as_count(inputs, "inputs")
        degree, dtype = as_count(degree, "degree"), as_dtype(dtype)
        rows = inputs + (size if topology in ("dense", "orthogonal") else 4 * min(degree, size))
        require_room(4 * rows * size, dtype, f"Drawing {size:,} units", "Use fewer, or a sparse A")
        if not hasattr(key, "dtype"):
            raise DataError(f"key must be a JAX key, such as jax.random.key(0), not {key!r}.")
        with at_once(key):  # which keeps the host's measure of the radius out of a program
            weights, rest = draw(key, size, inputs + 1, degree, topology, distribution, dtype)
        one, ones = staged(np.ones((), dtype)), staged(np.ones(inputs, dtype))
        recipe = (topology, distribution, degree)
        esn = cls(weights, rest[1:], rest[0], one, ones, one, one, activation, recipe)
        return esn.replace(
            spectral_radius=0.9 if spectral_radius is None and norm is None else spectral_radius,
            norm=norm,
            input_scale=input_scale,
            bias_scale=bias_scale,
            leak=leak,
        )

    @classmethod
    def from_matrices(
        cls,
        recurrent: Any,
        input_weights: Float[ArrayLike, "size inputs"],
        bias: Float[ArrayLike, " size"] | None = None,
        leak: ArrayLike = 1.0,
        *,
        spectral_radius: ArrayLike | None = None,
        norm: ArrayLike | None = None,
        activation: str | Callable[[Array], Array] = "tanh",
    ) -> "ESN":
        """A network with the caller's own A (NumPy, JAX or SciPy sparse), W_in and b.

        They are used as given, unless A is to be scaled to a `spectral_radius` or a 2-`norm`.
        """
        weights = from_matrix(recurrent)
        dtype = weights.values.dtype
        if hasattr(input_weights, "toarray"):
            input_weights = input_weights.toarray()
        columns = as_float(input_weights, "input_weights", dtype)
        columns = columns.reshape(-1, 1) if columns.ndim < 2 else columns
        offsets = as_float(np.zeros(weights.size, dtype) if bias is None else bias, "bias", dtype)
        require_finite(columns, "input_weights")
        require_finite(offsets, "bias")
        one, ones = staged(np.ones((), dtype)), staged(np.ones(columns.shape[-1], dtype))
        esn = cls(weights, columns.T, offsets, None, ones, one, one, activation)
        return esn.replace(spectral_radius=spectral_radius, norm=norm, leak=leak)

    def replace(  # type: ignore[override]
        self,
        *,
        spectral_radius: ArrayLike | None = None,
        norm: ArrayLike | None = None,
        input_scale: ArrayLike | None = None,
        bias_scale: ArrayLike | None = None,
        leak: ArrayLike | None = None,
    ) -> "ESN":
        """The same draw with other hyperparameters."""
        if spectral_radius is not None and norm is not None:
            raise DataError("Give spectral_radius or norm, not both: each sets the size of A.")
        dtype = self.dtype
        changes: dict[str, Any] = {}
        if spectral_radius is not None:
            changes["spectral_radius"] = as_setting(spectral_radius, "spectral_radius", dtype)
            if self.spectral_radius is None:
                radius = _nonzero(self.weights.spectral_radius(), "spectral radius")
                changes["weights"] = self.weights.divided_by(radius)
        if norm is not None:
            wanted, present = as_setting(norm, "norm", dtype), _nonzero(self.weights.norm(), "norm")
            if self.spectral_radius is None:
                changes["weights"] = eqx.tree_at(
                    lambda w: w.values, self.weights, replace_fn=lambda v: v * (wanted / present)
                )
            else:
                changes["spectral_radius"] = wanted / present
        if input_scale is not None:
            shape = (self.inputs,)
            changes["input_scale"] = as_setting(input_scale, "input_scale", dtype, shape=shape)
        if bias_scale is not None:
            changes["bias_scale"] = as_setting(bias_scale, "bias_scale", dtype)
        if leak is not None:
            changes["leak"] = as_setting(leak, "leak", dtype, high=1, above=True)
        return to_device(dataclasses.replace(self, **changes))

    def redraw(self, key: PRNGKeyArray) -> "ESN":
        if self.recipe is None:
            raise DataError("This network's matrices were given, so no seed can draw them again.")
        topology, distribution, degree = self.recipe
        drawn = ESN.random(
            self.size, self.inputs, key=key, degree=degree, topology=topology,
            distribution=distribution, dtype=self.dtype,
        )  # fmt: skip
        return dataclasses.replace(
            self, weights=drawn.weights, input_rows=drawn.input_rows, bias=drawn.bias
        )

    @property
    def hyperparameters(self) -> dict[str, Array]:
        names = ("spectral_radius", "input_scale", "bias_scale", "leak")
        return {name: getattr(self, name) for name in names}

    @property
    def size(self) -> int:
        return self.weights.size

    @property
    def inputs(self) -> int:
        return self.input_rows.shape[-2]

    @property
    def dtype(self) -> np.dtype:
        return self.bias.dtype

    @property
    def bounded(self) -> bool:
        return isinstance(self.activation, str) and ACTIVATIONS[self.activation].bounded

    @property
    def slope(self) -> float:
        """The activation's greatest slope; unknown, so infinite, for the caller's own."""
        return (
            ACTIVATIONS[self.activation].lipschitz if isinstance(self.activation, str) else np.inf
        )

    @property
    def lipschitz(self) -> Float[Array, ""]:
        return 1 - self.leak + self.leak * self.slope * self._scaled(self.weights.norm())

    @property
    def input_lipschitz(self) -> Float[Array, ""]:
        return (
            self.leak * self.slope * jnp.linalg.norm(self.input_rows.T * self.input_scale[None], 2)
        )

    def sibling(self, key: PRNGKeyArray, size: int, pace: float = 1.0, gain: float = 1.0) -> "ESN":
        radius = self.spectral_radius
        if radius is None:  # the norm stands in for the radius of a delay line, which is zero
            radius = self.weights.spectral_radius() or self.weights.norm()
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))

        def alike(values: Array) -> Any:
            """Fresh entries with the same distribution."""
            return np.quantile(np.asarray(values), rng.random(size), axis=-1).T.astype(self.dtype)

        drawn = ESN.random(size, self.inputs, key=key, dtype=self.dtype)
        other = dataclasses.replace(
            self,
            weights=drawn.weights,
            spectral_radius=radius,
            input_rows=staged(rng.permuted(alike(self.input_rows), axis=1)),
            bias=alike(self.bias),
        )
        return other.replace(
            spectral_radius=float(radius) / pace,
            input_scale=gain * np.asarray(self.input_scale),
            leak=1 - (1 - float(self.leak)) ** pace,
        )

    def matrices(
        self,
    ) -> tuple[Float[Array, "size size"], Float[Array, "size inputs"], Float[Array, " size"]]:
        """A, W_in and b as dense arrays, with their scales applied."""
        return (
            self._scaled(self.weights.as_matrix()),
            self.input_rows.T * self.input_scale[None],
            self.bias_scale * self.bias,
        )

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        return self._update(state, self._embed(u))

    def ahead(self, state: Array, inputs: Array, resets: Resets | None) -> Array:
        return jax.vmap(self._embed)(inputs) if self.inputs > linalg.FEW else inputs

    def advance(self, state: Array, item: Array) -> Array:
        return self._update(state, item if self.inputs > linalg.FEW else self._embed(item))

    def recurrent(self, state: Float[Array, " size"]) -> Float[Array, " size"]:
        """A r."""
        return self._scaled(self.weights.mv(state))

    def excitation(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        """A r + W_in u + b."""
        return self._excited(state, self._embed(u))

    def activated(self, excitation: Float[Array, " size"]) -> Float[Array, " size"]:
        """σ of it."""
        sigma = self.activation
        return (ACTIVATIONS[sigma].function if isinstance(sigma, str) else sigma)(excitation)

    def _embed(self, u: Array) -> Array:
        return linalg.combine(self.input_rows, self.input_scale * u)

    def _excited(self, state: Array, embedded: Array) -> Array:
        return self.recurrent(state) + embedded + self.bias_scale * self.bias

    def _update(self, state: Array, embedded: Array) -> Array:
        return (1 - self.leak) * state + self.leak * self.activated(self._excited(state, embedded))

    def _scaled(self, x: Array) -> Array:
        return x if self.spectral_radius is None else self.spectral_radius * x


def _nonzero(measured: Any, name: str) -> Any:
    if is_concrete(measured) and measured == 0:
        raise DataError(
            f"The recurrent matrix has a {name} of zero, so it cannot be scaled to one."
        )
    return measured
