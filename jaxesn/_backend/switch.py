"""The switch between the tuned CPU kernels and pure JAX."""

import contextlib
import os

import jax

# A context of this kind is part of jit's cache key, so the two settings never share a program.
_pure = jax.make_user_context(os.environ.get("JAXESN_PURE_JAX", "0") not in ("", "0"))


def pure_jax(enabled: bool = True) -> contextlib.AbstractContextManager:
    """A context in which jaxesn computes with JAX alone: no host callback, ctypes or threads.

    On a CPU, jaxesn otherwise hands large products and factorisations to SciPy's BLAS and LAPACK,
    and runs small fits in threads. Pure JAX gives the same results to rounding, more slowly. Use
    it to export a fit with `jax.export`, or to rule those kernels out as the cause of a fault.
    Setting the environment variable `JAXESN_PURE_JAX=1` makes it the default.

    Args:
        enabled: False turns the kernels on again inside the context.

    Returns:
        A context manager. It acts on the thread that enters it.
    """
    return _pure(bool(enabled))


def is_pure() -> bool:
    return _pure.value
