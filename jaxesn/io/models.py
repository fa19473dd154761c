"""Model files: one `.npz` of plain arrays, with a JSON manifest that says how they fit together."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from .._backend.tracing import to_device
from ..atomic import replacing
from ..checks import ENABLE_X64, default_float
from ..errors import DataError, ModelFileError
from ..maps import Map
from ..models import Ensemble, Model
from .manifest import assemble, describe
from .migrations import FORMAT, migrate
from .physics import with_physics, without_physics

_LARGEST = 2**34  # bytes that a file may unpack to: a dense network of 46,000 units


def save(
    path: str | os.PathLike[str],
    model: Model | Ensemble,
    state: Float[Array, "*starts dim"],
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """Write a model to one `.npz` file. A failure leaves an old file whole.

    Args:
        path: The file.
        model: A forecaster, a filter or an ensemble; or a stack of them, such as `vmap` makes.
        state: Its state, or a stack of states.
        metadata: Anything that JSON can hold, for `jaxesn.io.load_metadata`.

    Raises:
        DataError: If the model holds a function or a class that is not registered, if the state
            does not suit it, or if either is not finite.
    """
    if not isinstance(model, Model | Ensemble):
        raise DataError(f"save takes a path, a fitted model and its state, not a {type(model)}.")
    arrays = {"state": np.asarray(state)}
    manifest: dict[str, Any] = {
        "jaxesn": FORMAT,
        "model": describe(without_physics(model), "model", arrays),
        "stack": model.stack_shape,
        "metadata": dict(metadata or {}),
    }
    assemble(manifest["model"], arrays, model.stack_shape)  # what is written must open again
    members: dict[str, Any] = {"manifest": np.array(json.dumps(manifest)), **arrays}
    with replacing(path) as file:
        np.savez(file, **members)


def load(
    path: str | os.PathLike[str], *, physics: Map | None = None
) -> tuple[Any, Float[Array, "*starts dim"]]:
    """Read a file that `save` wrote, in this version or an earlier one. Nothing in it is run.

    Args:
        path: The file.
        physics: For a model that corrects some, the same equations again. Their constants and
            their step are taken from the file.

    Returns:
        The model or ensemble, and its state.

    Raises:
        ModelFileError: If the file is damaged or of a newer format, if it holds a class that is not
            registered, if it is float64 and JAX's flag is off, or if it needs other physics.
    """
    with _opened(path) as (manifest, archive):
        arrays = {name: archive[name] for name in archive if name != "manifest"}
        if arrays["state"].dtype.itemsize > default_float().itemsize:
            raise ModelFileError(
                f"{path} holds a float64 model, which float32 would spoil. Call {ENABLE_X64} first."
            )
        model, state = to_device(assemble(manifest["model"], arrays, tuple(manifest["stack"])))
    return with_physics(model, physics, path), state


def load_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The `metadata` that was given to `save`."""
    with _opened(path) as (manifest, _):
        return dict(manifest["metadata"])


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[tuple[dict[str, Any], Any]]:
    with open(path, "rb") as file:
        if not zipfile.is_zipfile(file):
            raise ModelFileError(f"{path} is not a jaxesn model file, or it was cut short.")
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            if unpacked > _LARGEST:
                raise ModelFileError(
                    f"{path} unpacks to {unpacked / 2**30:.0f} GiB; the limit is {_LARGEST >> 30}."
                )
            if "manifest" not in archive:
                raise ModelFileError(f"{path} is not a jaxesn model file: it has no manifest.")
            manifest = json.loads(archive["manifest"].item())
            if manifest["jaxesn"] not in range(1, FORMAT + 1):
                raise ModelFileError(
                    f"{path} has format {manifest['jaxesn']}, and this jaxesn reads up to "
                    f"{FORMAT}. Upgrade jaxesn."
                )
            yield migrate(manifest), archive
        except ModelFileError:
            raise
        except Exception as error:  # damage surfaces as any error of zipfile, NumPy or json
            raise ModelFileError(f"{path} is damaged, or not a jaxesn model: {error}") from error
