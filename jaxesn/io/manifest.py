"""A model as JSON and plain arrays, and the classes that such a description may name."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import numpy as np

from .._backend.tracing import is_key
from ..checks import require_finite, require_shape
from ..data import Scaling
from ..errors import DataError, ModelFileError
from ..estimation import Equations, Field, StateSpace, Tracker, Units
from ..estimation.plants import Plant, Plants
from ..models import Blend, Calibration, Corridor, Ensemble, Filter, Fitting, Forecaster, LastValue
from ..models.experts.analogues import Analogues
from ..models.experts.linear import Autoregression
from ..models.experts.readouts import Readouts
from ..models.experts.runs import Runs
from ..models.experts.seasons import Seasons
from ..models.feedback import Feedback
from ..models.parametric import Variation
from ..readouts import Linear, Tiled
from ..reservoirs import ESN, NVAR, ArithmeticCoder, Augmented, Deep, Differenced, Local, Modulated
from ..reservoirs.cells import ES2N, Euler, Legendre, Oscillators, Plastic, Timescales
from ..weights import Dense, Diagonals, SparseRows
from .physics import AbsentPhysics

# Their names and fields are part of the format.
_BUILT_IN: dict[str, type[eqx.Module]] = {
    kind.__name__: kind
    for kinds in (
        (Ensemble, Forecaster, Filter, Fitting, Scaling, LastValue, Corridor, Linear, Tiled),
        (ESN, NVAR, Deep, Local, Augmented, Differenced, ArithmeticCoder),
        (ES2N, Euler, Legendre, Oscillators, Plastic, Timescales, Modulated, Variation),
        (StateSpace, Tracker, Equations, Field, Units, Plant, Plants, Feedback),
        (Blend, Calibration, Analogues, Autoregression, Readouts, Runs, Seasons),
        (Dense, Diagonals, SparseRows, AbsentPhysics),
    )
    for kind in kinds
}
_classes = dict(_BUILT_IN)


def register[Kind: type[eqx.Module]](kind: Kind, name: str | None = None) -> Kind:
    """Let `save` and `load` handle a class of your own, such as a reservoir.

    A file holds only the class's name and the values of its fields, so it still runs no code: the
    program that loads it must register the class too. The fields may hold arrays other than
    random keys, numbers, strings, dtypes, None, registered classes, and tuples, lists and dicts of
    those.

    Args:
        kind: An Equinox module, as every `Reservoir` is. Registering a name again replaces it.
        name: What files call it; by default its own name.

    Returns:
        The class, so that this can be a decorator.

    Raises:
        DataError: If it is no Equinox module, or the name is that of a built-in class.
    """
    if not (isinstance(kind, type) and issubclass(kind, eqx.Module)):
        raise DataError(f"register takes a subclass of Reservoir or equinox.Module, not {kind!r}.")
    name = name or kind.__name__
    if _BUILT_IN.get(name, kind) is not kind:
        raise DataError(f"{name} is a built-in class. Give yours another, as in name='My{name}'.")
    _classes[name] = kind
    return kind


def describe(node: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    """The node as JSON. Its arrays go into `arrays`, named by their `path`."""
    if is_key(node):
        raise DataError(f"{path} is a random key, which a file cannot hold. Keep its key_data.")
    if isinstance(node, jax.Array | np.ndarray | np.generic):
        arrays[path] = np.asarray(node)
        return {"array": path}
    if node is None or isinstance(node, str | int | float):
        return node
    if isinstance(node, np.dtype):
        return {"dtype": node.name}
    if type(node) in (tuple, list):
        items = [describe(item, f"{path}.{index}", arrays) for index, item in enumerate(node)]
        return items if type(node) is tuple else {"list": items}
    if type(node) is dict and all(isinstance(key, str) for key in node):
        return {"dict": {key: describe(node[key], f"{path}.{key}", arrays) for key in node}}
    name = next((name for name, kind in _classes.items() if kind is type(node)), None)
    if name is None and isinstance(node, eqx.Module):
        own = type(node).__name__
        raise DataError(f"{path} is a {own}, which is not built in. Call jaxesn.register({own}).")
    if name is None:
        raise DataError(f"{path} is {node!r}, and a model file holds no code, only plain values.")
    fields = {
        field.name: describe(getattr(node, field.name), f"{path}.{field.name}", arrays)
        for field in dataclasses.fields(node)
    }
    return {"class": name, "fields": fields}


def assemble(
    description: Any, arrays: dict[str, np.ndarray], stack: tuple[int, ...]
) -> tuple[Any, Any]:
    """The model and state, checked for the right shapes, one precision and finite values.

    A `stack` of models is checked one by one.
    """
    state = arrays["state"]
    for path, array in arrays.items():
        require_shape(array, path, (*stack, *array.shape[len(stack) :]))
    for index in np.ndindex(stack):
        own = {path: array[(*index, ...)] for path, array in arrays.items() if path != "state"}
        single = _build(description, own, checked=True)
    model = _build(description, arrays, checked=False) if stack else single
    require_shape(state, "state", (*stack, *state.shape[len(stack) : -1], single.dimension))
    used = [leaf for leaf in jax.tree.leaves((model, state)) if isinstance(leaf, np.ndarray)]
    types = {np.finfo(array.dtype).dtype.name for array in used if array.dtype.kind not in "biu"}
    if types not in ({"float32"}, {"float64"}) or state.dtype.kind != "f":
        raise DataError(f"The model and its state must share one precision, not {sorted(types)}.")
    require_finite(used, "The model and its state")
    return model, state


def _build(node: Any, arrays: dict[str, np.ndarray], checked: bool) -> Any:
    if isinstance(node, list):
        return tuple(_build(item, arrays, checked) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    if "dtype" in node:
        return np.dtype(node["dtype"])
    if "list" in node:
        return list(_build(node["list"], arrays, checked))
    if "dict" in node:
        return {key: _build(item, arrays, checked) for key, item in node["dict"].items()}
    if node["class"] not in _classes:
        raise ModelFileError(
            f"The file holds a {node['class']}, which is not built in. Define that class and pass "
            "it to jaxesn.register before loading."
        )
    fields = {name: _build(item, arrays, checked) for name, item in node["fields"].items()}
    return _instance(_classes[node["class"]], fields, checked)


def _instance(kind: type[eqx.Module], values: dict[str, Any], checked: bool) -> eqx.Module:
    """The fields are set as JAX sets those of a pytree, since an `__init__` may take anything."""
    fields = {field.name: field.default for field in dataclasses.fields(kind)}
    filled = fields | values
    wrong = [name for name in filled if name not in fields or filled[name] is dataclasses.MISSING]
    if wrong:
        raise DataError(f"The file and the class {kind.__name__} disagree on the field {wrong[0]}.")
    instance = object.__new__(kind)
    for name, value in filled.items():
        object.__setattr__(instance, name, value)
    for ancestor in kind.__mro__ if checked else ():
        if "__check_init__" in vars(ancestor):
            vars(ancestor)["__check_init__"](instance)
    return instance
