"""The arithmetic coder, as a reservoir."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._backend.tracing import staged, to_device
from ..checks import (
    as_count,
    as_float,
    as_probabilities,
    default_float,
    require_finite,
    require_shape,
)
from ..errors import DataError
from .base import Reservoir


class ArithmeticCoder(Reservoir):
    """x ← p(u) x + g(u), where g sums the probabilities of the symbols before u (Mayer and Obst).

    With several `units` it is their vector coder: the units form a queue, and the one that leaves
    takes the new symbol and joins again. Each so codes every m-th symbol, and the states fill a
    cube of dimension m. An input counts as the nearest symbol of the `alphabet`.

    Build one with `of`.
    """

    edges: Float[Array, " edges"]
    alphabet: Float[Array, " symbols"]
    units: int = eqx.field(static=True)

    def __check_init__(self) -> None:
        require_shape(self.edges, "edges", (self.alphabet.shape[0] + 1,))
        as_count(self.units, "units")

    @classmethod
    def of(
        cls,
        probabilities: Float[ArrayLike, " symbols"],
        alphabet: Float[ArrayLike, " symbols"] | None = None,
        *,
        units: int = 1,
    ) -> "ArithmeticCoder":
        """A coder that expects these `probabilities`. Its symbols are 0, 1, … by default."""
        shares, dtype = as_probabilities(probabilities, "probabilities"), default_float()
        if shares.ndim != 1 or len(shares) < 2:
            raise DataError(f"Give one probability for each of two or more symbols, not {shares}.")
        symbols: Any = np.arange(len(shares)) if alphabet is None else alphabet
        symbols = as_float(symbols, "alphabet", dtype)
        require_shape(symbols, "alphabet", shares.shape)
        require_finite(symbols, "alphabet")
        if len(np.unique(symbols)) < len(symbols):
            raise DataError(f"The alphabet repeats a symbol: {alphabet}.")
        # On this grid the intervals' widths are exact, so that they neither overlap nor leave gaps.
        eps = float(np.finfo(dtype).eps)
        edges = np.concatenate([[0], np.round(np.cumsum(shares[:-1]) / eps) * eps, [1]])
        if np.diff(edges).min() <= 0:
            raise DataError(f"Every probability must exceed {eps:.1g}, not {shares.min():g}.")
        return to_device(cls(staged(edges.astype(dtype)), symbols, as_count(units, "units")))

    @property
    def probabilities(self) -> Float[Array, " symbols"]:
        return self.edges[1:] - self.edges[:-1]

    @property
    def size(self) -> int:
        return self.units

    @property
    def inputs(self) -> int:
        return 1

    @property
    def dtype(self) -> np.dtype:
        return self.edges.dtype

    @property
    def lipschitz(self) -> Float[Array, ""] | float:
        return self.probabilities.max() if self.units == 1 else 1.0

    def initial_state(self) -> Float[Array, " size"]:
        """The middle, so that a word's state lies in the middle of its interval."""
        return jnp.full(self.units, 0.5, self.dtype)

    def step(self, state: Float[Array, " size"], u: Float[Array, " 1"]) -> Float[Array, " size"]:
        symbol = jnp.argmin(jnp.abs(self.alphabet - u[0]))
        coded = self.probabilities[symbol] * state[-1:] + self.edges[symbol]
        return jnp.concatenate([coded, state[:-1]])
