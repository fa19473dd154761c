"""Pickling without losing digits."""

from typing import Any

import equinox as eqx
import jax
import numpy as np

from .tracing import is_concrete, is_key, to_device


class Unrounded:
    """An object whose arrays stay float64 when it is unpickled in a process without JAX's flag.

    JAX's own arrays would be rounded there without a word. These stay NumPy's instead, so that
    running them can be refused. Refusing while unpickling would hang a pool of workers.
    """

    def __getstate__(self) -> dict[str, Any]:
        def on_host(leaf: Any) -> Any:
            movable = isinstance(leaf, jax.Array) and is_concrete(leaf) and not is_key(leaf)
            return np.asarray(leaf) if movable else leaf

        return jax.tree.map(on_host, vars(self))

    def __setstate__(self, fields: dict[str, Any]) -> None:
        def moved(leaf: Any) -> Any:
            whole = (
                isinstance(leaf, np.ndarray)
                and jax.dtypes.canonicalize_dtype(leaf.dtype) == leaf.dtype
            )
            return to_device(leaf) if whole else leaf

        vars(self).update(jax.tree.map(moved, fields))


class Portable(eqx.Module, Unrounded):
    """A module that is `Unrounded`."""
