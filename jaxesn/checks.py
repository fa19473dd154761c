"""Checks of arguments, which look at a value only where it is concrete."""

import functools
import math
import numbers
import warnings
from collections.abc import Collection
from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike

from ._backend import devices
from ._backend.tracing import array_module, is_concrete
from .errors import DataError, PrecisionWarning

ENABLE_X64 = 'jax.config.update("jax_enable_x64", True)'


def default_float() -> np.dtype:
    """float64 if JAX's flag allows it, else float32."""
    dtype = np.dtype(jax.dtypes.canonicalize_dtype(float))
    if dtype.itemsize == 8 and not devices.has_float64():
        raise DataError(
            "A TPU has no float64. Leave jax_enable_x64 off, or work on the CPU with "
            'jax.config.update("jax_default_device", "cpu").'
        )
    return dtype


def as_dtype(dtype: DTypeLike | None) -> np.dtype:
    """A precision that JAX's flag allows; by default the highest."""
    chosen = np.dtype(dtype or default_float())
    if chosen != np.float32 and chosen != default_float():
        raise DataError(
            f"The precision must be float32, or float64 after {ENABLE_X64}; not {chosen}."
        )
    return chosen


def require_precision(dtype: np.dtype) -> None:
    """Refuse to run a float64 model where JAX would round it, as in a worker without the flag."""
    if dtype == np.float64 and not jax.enable_x64.value:
        raise DataError(
            f"This model is float64, which float32 would spoil. Call {ENABLE_X64} first, in each "
            "process that runs it."
        )


@functools.cache
def _warn_narrowed() -> None:
    warnings.warn(
        f"float64 data were rounded to float32, which shortens forecasts. Call {ENABLE_X64} "
        "before building the model, or pass float32 data.",
        PrecisionWarning,
        stacklevel=2,
    )


def as_array(value: Any, name: str) -> Any:
    """A real JAX or NumPy array. Host data stay on the host, where checks compile nothing."""
    if np.ma.isMaskedArray(value):
        value = np.ma.filled(value.astype(float), np.nan)
    if not is_concrete(value):
        value = jax.numpy.asarray(value)
    elif not isinstance(value, jax.Array):
        try:
            source, value = value, np.asarray(value)
            if value.dtype.kind == "O" and hasattr(source, "isna"):  # pandas has its own NaN
                value = source.to_numpy(object, na_value=np.nan)
            if value.dtype.kind in "OSU":
                value = value.astype(float)
        except (TypeError, ValueError) as error:
            raise DataError(f"{name} must be a rectangular array of numbers: {error}") from None
    if value.dtype.kind in "cmM":
        raise DataError(f"{name} must hold real numbers, not {value.dtype}.")
    return value


def as_float(value: Any, name: str, dtype: DTypeLike | None = None) -> Any:
    """`as_array` in the type of the computation, with one warning if that loses digits."""
    value, dtype = as_array(value, name), np.dtype(dtype or default_float())
    if value.dtype.kind == "f" and value.dtype.itemsize > dtype.itemsize and dtype.itemsize < 8:
        _warn_narrowed()
    return value if value.dtype == dtype else value.astype(dtype)


def as_setting(
    value: Any,
    name: str,
    dtype: DTypeLike,
    *,
    low: float = 0.0,
    high: float = math.inf,
    above: bool = False,
    shape: tuple[int, ...] = (),
) -> Any:
    """A hyperparameter as an array of one fixed type, so that a new value compiles nothing.

    It lies in `[low, high]`, or strictly `above` the lower end. One number fills `shape`. A
    traced value cannot be refused, so one outside that interval becomes NaN.
    """
    array = as_array(value, name)
    if array.shape not in ((), shape):
        allowed = f"one number or have shape {shape}" if shape else "one number"
        raise DataError(f"{name} must be {allowed}, not of shape {array.shape}.")
    xp = array_module(array)
    array = xp.asarray(array, float if xp is np else dtype)
    valid = xp.isfinite(array) & (array > low if above else array >= low) & (array <= high)
    if xp is not np:
        # A product, unlike a choice, makes the gradient NaN as well.
        return xp.broadcast_to(array * xp.where(valid, 1, xp.nan).astype(dtype), shape)
    if not valid.all():
        interval = f"{'(' if above else '['}{low:g}, {high:g}{']' if high < math.inf else ')'}"
        raise DataError(f"{name} must lie in {interval}, not be {value}.")
    return np.broadcast_to(array, shape).astype(dtype)


def as_count(value: Any, name: str, least: int = 1) -> int:
    """A whole number that sets a shape or a loop's length."""
    if not is_concrete(value):
        raise DataError(f"{name} sets a shape, so it cannot be traced: make it a static argument.")
    number = value.item() if getattr(value, "shape", None) == () else value
    whole = isinstance(number, numbers.Real) and float(number).is_integer()
    if not whole or number < least:
        raise DataError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(number)


def as_probabilities(value: Any, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Concrete shares that sum to one along the last axis, in float64."""
    shares = np.atleast_1d(np.asarray(as_array(value, name), float))
    require_shape(shares, name, shape or shares.shape)
    totals = shares.sum(axis=-1, keepdims=True)
    if not (np.all(shares >= 0) and np.all(np.abs(totals - 1) < 1e-5)):
        raise DataError(f"{name} must not be negative and must sum to one, not be {value}.")
    return shares / totals


def require_choice(value: Any, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise DataError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_shape(value: Any, name: str, shape: tuple[int, ...]) -> None:
    if value.shape != shape:
        raise DataError(f"{name} must have shape {shape}, not {value.shape}.")


def has_nonfinite(*trees: Any) -> bool:
    """Whether concrete arrays hold NaN or infinity. Traced ones are not looked at."""
    leaves = jax.tree.leaves(trees)
    return is_concrete(leaves) and not all(np.isfinite(np.asarray(x)).all() for x in leaves)


def require_finite(value: Any, name: str) -> None:
    if has_nonfinite(value):
        raise DataError(f"{name} must be finite, but holds NaN or infinity.")
