"""Values that exist now, and values that `jit`, `vmap` or `grad` are tracing."""

import contextlib
from types import ModuleType
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np


def is_concrete(*trees: Any) -> bool:
    """Whether every leaf has a value now, rather than being traced by `jit`, `vmap` or `grad`."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def array_module(*trees: Any) -> ModuleType:
    """NumPy for concrete values, so that a new shape compiles nothing, and else `jax.numpy`."""
    return np if is_concrete(trees) else jnp


def at_once(*trees: Any) -> contextlib.AbstractContextManager:
    """Compute on concrete values now, even inside `jit`, so that the results are concrete too."""
    return jax.core.eval_context() if is_concrete(trees) else contextlib.nullcontext()


def staged(value: np.ndarray | np.generic) -> jax.Array:
    """A NumPy array that is on its way into compiled code, typed as what it will be there.

    Moving it to the device beforehand would only add to the cost of a call.
    """
    return cast(jax.Array, value)


def to_device[Tree](tree: Tree) -> Tree:
    """The tree with its NumPy leaves as JAX arrays. Unlike `jnp.asarray`, this compiles nothing."""

    def move(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray | np.generic):
            return jax.device_put(np.array(leaf, order="C"))
        return leaf

    with jax.core.eval_context():
        return jax.tree.map(move, tree)


def in_precision[Tree](tree: Tree, dtype: np.dtype) -> Tree:
    """The tree on the host, with its real numbers in this precision."""

    def cast(leaf: Any) -> np.ndarray:
        leaf = np.asarray(leaf)
        return leaf.astype(dtype) if leaf.dtype.kind == "f" else leaf

    return jax.tree.map(cast, tree)


def is_key(leaf: Any) -> bool:
    """Whether it is a random key, which NumPy cannot hold."""
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def frozen[Tree](tree: Tree) -> Tree:
    """The tree with no derivative through its arrays. Other leaves stay as they are."""

    def freeze(leaf: Any) -> Any:
        return jax.lax.stop_gradient(leaf) if isinstance(leaf, jax.Array) else leaf

    return jax.tree.map(freeze, tree)


def pick[Tree](stack: Tree, *index: Any) -> Tree:
    """One member of a tree whose leaves are all stacked along their leading axes."""
    return jax.tree.map(lambda leaf: leaf[index], stack)
