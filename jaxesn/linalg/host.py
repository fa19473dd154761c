"""BLAS and LAPACK routines that JAX does not expose, called in place on a CPU's buffers."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.experimental.buffer_callback import buffer_callback
from jaxtyping import Array


def with_cpu_kernel(portable: Callable[..., Array], kernel: Callable[..., None]) -> Callable:
    """`portable`, but computed on a CPU by `kernel`, which overwrites its first argument.

    Programs for other devices hold no callback, and derivatives are those of `portable`.
    """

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
        return lax.platform_dependent(*arrays, cpu=on_cpu, default=portable)

    function.defjvp(lambda primals, tangents: jax.jvp(portable, primals, tangents))
    return function
