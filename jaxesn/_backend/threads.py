"""Sharing a CPU's cores among small jobs."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import threadpoolctl

from . import devices
from .switch import is_pure, pure_jax

_WIDEST_JOB = 2000  # features; a wider fit keeps all the cores busy by itself
_MOST_THREADS = 8
_SMALL_MATRIX = 300  # rows, below which BLAS gains nothing from a second thread


def in_threads(function: Callable[[Any], Any], items: Iterable[Any], width: int) -> Iterator[Any]:
    """`map` over fits of this width. On a CPU small ones do best with a core each."""
    if is_pure() or not devices.on_cpu() or width > _WIDEST_JOB:
        yield from map(function, items)
        return
    # JAX's `with` settings are local to a thread, and the workers need the caller's.
    x64, device = jax.enable_x64.value, jax.default_device.value

    def work(item: Any) -> Any:
        with jax.enable_x64(x64), jax.default_device(device), pure_jax(False):
            return function(item)

    with blas_threads(0):
        pool = ThreadPoolExecutor(min(_cores(), _MOST_THREADS))
        try:
            yield from pool.map(work, items)
        finally:
            pool.shutdown(cancel_futures=True)


def blas_threads(size: int) -> contextlib.AbstractContextManager:
    """One thread for small matrices. The others would only spin, and slow whatever runs next."""
    if is_pure() or size >= _SMALL_MATRIX:
        return contextlib.nullcontext()
    return _libraries().limit(limits=1, user_api="blas")


@functools.cache
def _cores() -> int:
    """Those that this process may use, which on a cluster are fewer than the machine has."""
    import joblib

    return joblib.cpu_count()


@functools.cache
def _libraries() -> threadpoolctl.ThreadpoolController:
    importlib.import_module("scipy.linalg")  # its BLAS must be loaded before it can be limited
    return threadpoolctl.ThreadpoolController()
