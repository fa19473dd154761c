"""Writing a file so that a failure leaves the old one whole."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` once the block has ended well."""
    if _is_stream(path):
        with open(path, "wb") as stream:  # a pipe or a device must not be renamed over
            yield stream
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with _draft(target.parent) as draft:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def require_writable(path: str | os.PathLike[str]) -> None:
    """Raise the `OSError` that `replacing` would, and leave nothing behind.

    Permissions alone do not tell, so a file is really made.
    """
    target = Path(path).resolve()
    with contextlib.suppress(FileNotFoundError):
        target.stat()  # fails for a name that is too long, or a file in the place of a folder
        if not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    if not _is_stream(path):
        with _draft(next(folder for folder in target.parents if folder.exists())):
            pass


def _is_stream(path: str | os.PathLike[str]) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


@contextlib.contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    """An empty file with the folder's usual permissions, which those of `tempfile` do not get."""
    draft = folder / f".jaxesn-{secrets.token_hex(8)}"
    draft.touch(exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)
