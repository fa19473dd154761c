"""Work done on the host from inside compiled code, mostly in place on a CPU's buffers."""

import ctypes
import math
import mmap
import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.buffer_callback import buffer_callback
from jaxtyping import Array, Integer

from .switch import is_pure

_POPULATE_WRITE = 23  # Linux's advice to map pages now. It leaves their contents alone.
_LARGE = 2**20  # numbers, below which a callback costs more than it saves


def with_cpu_kernel(
    portable: Callable[..., Array], kernel: Callable[..., None], *, batches: bool = True
) -> Callable:
    """`portable`, but computed on a CPU by `kernel`, which overwrites its first argument.

    Its derivatives are those of `portable`. Unless it `batches` well, `vmap` makes it a loop.
    """
    elsewhere = portable if batches else jax.custom_batching.sequential_vmap(portable)

    def callback(_context: Any, out: Any, _first: Any, *rest: Any) -> None:
        kernel(np.asarray(out), *map(np.asarray, rest))

    def on_cpu(first: Array, *rest: Array) -> Array:
        shape = jax.ShapeDtypeStruct(first.shape, first.dtype)
        call = buffer_callback(
            callback, shape, input_output_aliases={0: 0}, vmap_method="sequential"
        )
        return call(first, *rest)

    @jax.custom_jvp
    def function(*arrays: Array) -> Array:
        if is_pure():
            return elsewhere(*arrays)
        return lax.platform_dependent(*arrays, cpu=on_cpu, default=elsewhere)

    function.defjvp(lambda primals, tangents: jax.jvp(portable, primals, tangents))
    return function


def call_host(function: Callable[[Any], np.ndarray], dtype: np.dtype, tree: Any) -> Array:
    """One number that `function` finds from a tree of NumPy arrays, inside compiled code.

    A callback may run in a thread that does not see `with jax.enable_x64()`, where JAX would round
    what goes in and refuse what comes out. So numbers travel as 32-bit words.
    """
    leaves, structure = jax.tree.flatten(tree)
    layouts = [(leaf.dtype, leaf.shape) for leaf in leaves]

    def callback(*words: Any) -> np.ndarray:
        pairs = zip(words, layouts, strict=True)
        arrays = [np.array(own).ravel().view(kind).reshape(shape) for own, (kind, shape) in pairs]
        return (
            np.asarray(function(jax.tree.unflatten(structure, arrays)), dtype)
            .reshape(1)
            .view(np.uint32)
        )

    words = [jnp.ravel(leaf).view(jnp.uint32) for leaf in leaves]
    result = jax.ShapeDtypeStruct((dtype.itemsize // 4,), jnp.uint32)
    return jax.pure_callback(callback, result, *words, vmap_method="sequential").view(dtype)[0]


def is_interrupt(error: BaseException) -> bool:
    """Whether it is Ctrl-C. One that lands in a callback comes out as an error of JAX's."""
    if isinstance(error, jax.errors.JaxRuntimeError | ValueError):
        return "KeyboardInterrupt" in str(error)
    return isinstance(error, KeyboardInterrupt)


def empty(shape: tuple[int, ...], dtype: np.dtype, filled: Integer[Array, ""]) -> Array:
    """An array whose first `filled` rows the caller is about to write. The rest are zeros.

    XLA would clear it all first, in small pages, which on a CPU takes as long as a rollout itself.
    """

    def cleared(_filled: Array) -> Array:
        return jnp.zeros(shape, dtype)

    def prepare(_context: Any, out: Any, filled: Any) -> None:
        array = np.asarray(out)
        _ask_for_huge_pages(array)
        # Under `vmap` both have leading axes.
        array.reshape(-1, *shape)[:, np.asarray(filled).min() :] = 0

    if is_pure() or math.prod(shape) < _LARGE:
        return cleared(filled)
    result = jax.ShapeDtypeStruct(shape, dtype)
    prepared = buffer_callback(prepare, result, vmap_method="broadcast_all")
    return lax.platform_dependent(filled, cpu=prepared, default=cleared)


def _ask_for_huge_pages(array: np.ndarray) -> None:
    """The advice that NumPy gives Linux about its own large arrays.

    Another core fetches the later pages of a very large one, while the caller fills the first.
    """

    def advise(offset: int, advice: int) -> None:
        offset += -(address + offset) % mmap.PAGESIZE
        start, length = ctypes.c_void_p(address + offset), ctypes.c_size_t(size - offset)
        ctypes.CDLL(None).madvise(start, length, advice)

    address, size = array.ctypes.data, array.nbytes
    if huge := getattr(mmap, "MADV_HUGEPAGE", None):
        advise(0, huge)
        if size > 2**26:
            threading.Thread(target=advise, args=(size // 4, _POPULATE_WRITE)).start()
