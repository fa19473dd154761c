"""Reservoirs in a stack."""

import itertools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from .._backend.tracing import at_once
from ..checks import as_count
from ..errors import DataError
from .base import Reservoir, Resets, roll
from .esn import ESN


class Deep(Reservoir):
    """Each of the `layers` is driven by the new state of the one before. The readout sees them all.

    `replace` changes every layer alike, but `input_scale` only for the first.
    """

    layers: tuple[Reservoir, ...] = eqx.field(converter=tuple)

    def __check_init__(self) -> None:
        if not self.layers or not all(isinstance(layer, Reservoir) for layer in self.layers):
            raise DataError("A deep reservoir needs one or more reservoirs as its layers.")
        for k, (lower, upper) in enumerate(itertools.pairwise(self.layers)):
            if (upper.inputs, upper.dtype) != (lower.size, lower.dtype):
                raise DataError(
                    f"Layer {k + 1} takes {upper.inputs} {upper.dtype} inputs, but the layer "
                    f"before it has {lower.size} {lower.dtype} units."
                )

    @classmethod
    def random(
        cls,
        sizes: Sequence[int],
        inputs: int = 1,
        *,
        key: PRNGKeyArray,
        link_scale: ArrayLike = 1.0,
        **settings: Any,
    ) -> "Deep":
        """A stack of `ESN.random` networks with these `settings`.

        A layer above one of n units has an input scale of `link_scale` / √n.
        """
        sizes = [as_count(size, "Each size") for size in sizes]
        with at_once(key):
            keys, layers = [jax.random.fold_in(key, k) for k in range(len(sizes))], []
        for size, own in zip(sizes, keys, strict=True):
            layers.append(ESN.random(size, inputs, key=own, **settings))
            inputs, settings = size, settings | {"input_scale": link_scale / size**0.5}
        return cls(tuple(layers))

    @property
    def inputs(self) -> int:
        return self.layers[0].inputs

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def width(self) -> int:
        return sum(layer.width for layer in self.layers)

    @property
    def dtype(self) -> np.dtype:
        return self.layers[0].dtype

    @property
    def bounded(self) -> bool:
        return all(layer.bounded for layer in self.layers)

    @property
    def lipschitz(self) -> Any:
        # Row k bounds how far layer k moves, per unit that each layer's old state has moved.
        rows: list[Array] = []
        for unit, layer in zip(
            jnp.eye(len(self.layers), dtype=self.dtype), self.layers, strict=True
        ):
            rows.append(layer.lipschitz * unit + (layer.input_lipschitz * rows[-1] if rows else 0))
        bounds = jnp.stack(rows)
        return jnp.where(
            jnp.isfinite(bounds).all(), jnp.linalg.norm(jnp.nan_to_num(bounds), 2), np.inf
        )

    @property
    def hyperparameters(self) -> dict[str, Array]:
        return self.layers[0].hyperparameters

    @property
    def hyperparameter_bounds(self) -> dict[str, tuple[float, float]]:
        return self.layers[0].hyperparameter_bounds

    def replace(self, **changes: Any) -> "Deep":
        def change(layer: Reservoir) -> Reservoir:
            names = set(changes) & set(layer.hyperparameters) - {"input_scale"}
            return layer.replace(**{name: changes[name] for name in names})

        return Deep((self.layers[0].replace(**changes), *map(change, self.layers[1:])))

    def redraw(self, key: PRNGKeyArray) -> "Deep":
        keys = jax.random.split(key, len(self.layers))
        return Deep(tuple(layer.redraw(k) for layer, k in zip(self.layers, keys, strict=True)))

    def sibling(self, key: PRNGKeyArray, size: int, pace: float = 1.0, gain: float = 1.0) -> "Deep":
        """Only the top layer changes its size, since the others set the next one's inputs."""
        sizes = [layer.size for layer in self.layers]
        sizes[-1] = max(sizes[-1] + size - self.size, 1)
        parts = zip(self.layers, jax.random.split(key, len(sizes)), sizes, strict=True)
        gains = itertools.chain([gain], itertools.repeat(1.0))
        return Deep(tuple(layer.sibling(k, n, pace, next(gains)) for layer, k, n in parts))

    def initial_state(self) -> Float[Array, " size"]:
        return jnp.concatenate([layer.initial_state() for layer in self.layers])

    def features(self, state: Float[Array, " size"]) -> Float[Array, " width"]:
        return jnp.concatenate([layer.features(own) for layer, own in self._split(state)])

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        signals = [u]
        for layer, own in self._split(state):
            signals.append(layer.step(own, signals[-1]))
        return jnp.concatenate(signals[1:])

    def ahead(self, state: Array, inputs: Array, resets: Resets | None) -> Any:
        """The lower layers run to the end first, so that each link is one matrix product."""
        signals, parts = [inputs], self._split(state)
        fresh = parts if resets is None else self._split(resets.to)
        each = [resets and resets._replace(to=own) for _, own in fresh]
        for (layer, own), reset in zip(parts[:-1], each, strict=False):
            signals.append(roll(layer, own, signals[-1], reset)[1])
        return signals[1:], self.layers[-1].ahead(parts[-1][1], signals[-1], each[-1])

    def advance(self, state: Array, item: Any) -> Array:
        top, own = self._split(state)[-1]
        return jnp.concatenate([*item[0], top.advance(own, item[1])])

    def _split(self, state: Array) -> list[tuple[Reservoir, Array]]:
        ends = np.cumsum([layer.size for layer in self.layers[:-1]], dtype=int)
        return list(zip(self.layers, jnp.split(state, ends), strict=True))
