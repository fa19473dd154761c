"""A long computation's results so far, kept in a file from which it can go on."""

import hashlib
import os
import time
import zipfile
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from .._backend.tracing import is_key
from ..atomic import replacing
from ..errors import DataError

_EVERY = 2.0  # seconds between writes


def _fingerprint(tree: Any) -> str:
    """A digest of the arrays in a tree."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        array = np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


class Checkpoint:
    """Rows of `results` that are filled in order. Among several hosts, the first keeps the file."""

    def __init__(
        self, path: str | os.PathLike[str] | None, inputs: Any, results: np.ndarray
    ) -> None:
        self.path, self.results = path, results
        self.done, self.written = 0, -np.inf
        if path is None:
            return
        self.identity = _fingerprint(inputs)
        foreign = jax.process_index() == 0 and not self._read(path)
        if jax.process_count() > 1:
            shared = multihost_utils.broadcast_one_to_all((foreign, self.done, self.results))
            foreign, self.done, self.results = shared[0], int(shared[1]), np.array(shared[2])
        self._refuse_if(foreign)
        self.write()  # a place that cannot be written shows now

    def confirm(self, compute: Callable[[int], np.ndarray]) -> None:
        """Compute one kept row again. No digest could see all that a caller's function uses."""
        if self.done:
            index = int(np.isfinite(self.results[: self.done]).sum(axis=1).argmax())
            same = np.allclose(compute(index), self.results[index], 1e-4, 0, equal_nan=True)
            self._refuse_if(not same)

    def _refuse_if(self, foreign: bool) -> None:
        if foreign:
            raise DataError(
                f"{self.path} is not the checkpoint of this sweep: the data, a setting or the "
                "objective differ. Name another file, or delete it."
            )

    def _read(self, path: str | os.PathLike[str]) -> bool:
        if not os.path.exists(path) or os.path.getsize(path) == 0:
            return True
        if not zipfile.is_zipfile(path):
            return False
        with np.load(path, allow_pickle=False) as saved:
            if str(saved.get("identity")) != self.identity:
                return False
            self.done, self.results = int(saved["done"]), saved["results"]
        return True

    def add(self, row: np.ndarray) -> None:
        self.results[self.done] = row
        self.done += 1
        if time.monotonic() - self.written > _EVERY:
            self.write()

    def write(self) -> None:
        if self.path is not None and jax.process_index() == 0:
            with replacing(self.path) as file:
                np.savez(file, identity=self.identity, done=self.done, results=self.results)
        self.written = time.monotonic()
