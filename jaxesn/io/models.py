"""Model files: one `.npz` of plain arrays, with a JSON manifest that says how they fit together."""

import contextlib
import dataclasses
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from ..atomic import replacing
from ..checks import (
    ENABLE_X64,
    DataError,
    ModelFileError,
    default_float,
    require_finite,
    require_shape,
    to_device,
)
from ..readouts import Linear, Tiled
from ..reservoirs import ESN, NVAR, ArithmeticCoder, Augmented, Deep, Differenced, Local
from ..search import Ensemble
from ..training import Filter
from ..training.forecaster import Fitting, Forecaster, Scaling
from ..weights import Dense, Diagonals, SparseRows

FORMAT = 1
_LARGEST = 2**34  # bytes that a file may unpack to: a dense network of 46,000 units

# The only classes that a file can name. Their names and fields are part of the format.
_CLASSES = {
    cls.__name__: cls
    for cls in (
        Ensemble, Forecaster, Filter, Fitting, Scaling, Linear, Tiled, ESN, NVAR, Deep, Local,
        Augmented, Differenced, ArithmeticCoder, Dense, Diagonals, SparseRows,
    )
}  # fmt: skip


def save(
    path: str | os.PathLike[str],
    model: Forecaster | Filter | Ensemble,
    state: Float[Array, "*starts dim"],
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """Write a model, its state and any JSON `metadata`. A failure leaves an old file whole."""
    if not isinstance(model, Forecaster | Filter | Ensemble):
        raise DataError(f"save takes a path, a fitted model and its state, not a {type(model)}.")
    arrays = {"state": np.asarray(state)}
    description = _describe(model, "model", arrays)
    _assemble(description, arrays)  # what is written must open again
    manifest = {"jaxesn": FORMAT, "model": description, "metadata": dict(metadata or {})}
    members: dict[str, Any] = {"manifest": np.array(json.dumps(manifest)), **arrays}
    with replacing(path) as file:
        np.savez(file, **members)


def load(path: str | os.PathLike[str]) -> tuple[Any, Float[Array, "*starts dim"]]:
    """The model (or ensemble) and state that `save` wrote. Nothing in the file is run."""
    with _opened(path) as (manifest, archive):
        arrays = dict(archive)
        if arrays["state"].dtype.itemsize > default_float().itemsize:
            raise ModelFileError(
                f"{path} holds a float64 model, which float32 would spoil. Call {ENABLE_X64} first."
            )
        return to_device(_assemble(manifest["model"], arrays))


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
            if manifest["jaxesn"] != FORMAT:
                raise ModelFileError(
                    f"{path} has format {manifest['jaxesn']}, and this jaxesn reads {FORMAT}. "
                    "Upgrade jaxesn."
                )
            yield manifest, archive
        except ModelFileError:
            raise
        except Exception as error:  # damage surfaces as any error of zipfile, NumPy or json
            raise ModelFileError(f"{path} is damaged, or not a jaxesn model: {error}") from error


def _describe(node: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, jax.Array | np.ndarray):
        arrays[name] = np.asarray(node)
        return {"array": name}
    if node is None or isinstance(node, str | int):
        return node
    if isinstance(node, tuple):
        return [_describe(item, f"{name}.{k}", arrays) for k, item in enumerate(node)]
    if _CLASSES.get(type(node).__name__) is not type(node):
        raise DataError(
            f"{name} is {node!r}, and a model file holds no code: only built-in parts can be saved."
        )
    fields = {
        field.name: _describe(getattr(node, field.name), f"{name}.{field.name}", arrays)
        for field in dataclasses.fields(node)
    }
    return {"class": type(node).__name__, "fields": fields}


def _assemble(description: Any, arrays: dict[str, np.ndarray]) -> tuple[Forecaster, Any]:
    """The model and state, checked for the right shapes, one precision and finite values."""
    state = arrays["state"]

    def build(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(build, node))
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return arrays[node["array"]]
        return _CLASSES[node["class"]](**{k: build(v) for k, v in node["fields"].items()})

    model = build(description)
    require_shape(state, "state", (*state.shape[:-1], model.dimension))
    types = {leaf.dtype.name for leaf in jax.tree.leaves((model, state))} - {"int32"}
    if types not in ({"float32"}, {"float64"}) or state.dtype.kind != "f":
        raise DataError(f"The model and its state must share one precision, not {sorted(types)}.")
    require_finite((model, state), "The model and its state")
    return model, state
