"""Sharing a CPU's cores among small jobs."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import threadpoolctl

from . import allowance, devices
from .switch import is_pure, pure_jax

_WIDEST_JOB = 2000  # features; a wider fit keeps all the cores busy by itself
_MOST_THREADS = 8
_SMALL_MATRIX = 300  # rows, below which BLAS gains nothing from a second thread


def in_threads(function: Callable[[Any], Any], items: Iterable[Any], width: int) -> Iterator[Any]:
    """`map` over fits of this width. On a CPU small ones do best with a core each."""
    if is_pure() or not devices.on_cpu() or width > _WIDEST_JOB:
        yield from map(function, items)
        return
    settings = _settings()

    def work(item: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for setting, value in settings:
                if setting.value != value:
                    stack.enter_context(setting(value))
            stack.enter_context(pure_jax(False))
            return function(item)

    with blas_threads(0):
        pool = ThreadPoolExecutor(min(allowance.cores(), _MOST_THREADS))
        try:
            yield from pool.map(work, items)
        finally:
            pool.shutdown(cancel_futures=True)


def _settings() -> list[tuple[Any, Any]]:
    """Each of JAX's `with` settings and its value here. They are local to a thread."""
    public = [x for x in vars(jax).values() if isinstance(x, type(jax.enable_x64))]
    return [(setting, setting.value) for setting in public]


def blas_threads(size: int) -> contextlib.AbstractContextManager:
    """One thread for small matrices, since the others would only spin and slow whatever runs next.
    For large ones, no more than the process has cores."""
    if is_pure():
        return contextlib.nullcontext()
    return _BLAS.at_most(1 if size < _SMALL_MATRIX else allowance.cores())


class _BlasLimit:
    """BLAS's thread count belongs to the whole process, so calls that overlap share one record.

    If each restored what it found, the last to leave could restore another's limit for good.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wishes: list[int] = []
        self._original: list[int] = []

    @contextlib.contextmanager
    def at_most(self, threads: int) -> Iterator[None]:
        with self._lock:
            if not self._wishes:
                self._original = [library.num_threads for library in _libraries()]
            self._wishes.append(threads)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                self._wishes.remove(threads)
                self._apply()

    def _apply(self) -> None:
        for library, original in zip(_libraries(), self._original, strict=True):
            if (wanted := min([original, *self._wishes])) != library.num_threads:
                library.set_num_threads(wanted)


_BLAS = _BlasLimit()


@functools.cache
def _libraries() -> list[Any]:
    importlib.import_module("scipy.linalg")  # its BLAS must be loaded before it can be limited
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
