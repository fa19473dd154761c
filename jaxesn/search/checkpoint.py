"""A long computation's results so far, kept in a file from which it can go on."""

import hashlib
import os
import time
import zipfile
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from ..atomic import replacing
from ..checks import DataError

_EVERY = 2.0  # seconds between writes


def fingerprint(tree: Any) -> str:
    """A digest of the arrays and text in a tree."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        array = np.asarray(leaf)
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


class Checkpoint:
    """Rows of `results` that are filled in order. Among several hosts, the first keeps the file."""

    def __init__(
        self, path: str | os.PathLike[str] | None, identity: str, results: np.ndarray
    ) -> None:
        self.path, self.identity, self.results = path, identity, results
        self.done, self.written = 0, -np.inf
        if path is None:
            return
        foreign = jax.process_index() == 0 and not self._read(path)
        if jax.process_count() > 1:
            shared = multihost_utils.broadcast_one_to_all((foreign, self.done, self.results))
            foreign, self.done, self.results = shared[0], int(shared[1]), np.array(shared[2])
        if foreign:
            raise DataError(
                f"{path} is not the checkpoint of this sweep: the data or a setting differ. "
                "Name another file, or delete it."
            )
        self.write()  # a place that cannot be written shows now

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
