"""Round lengths, so that series of many lengths share a few compiled programs.

Each program takes about a second to compile and holds over a hundred memory maps, of which a
process has only so many. Padding is added and removed on the host, where that compiles nothing.
"""

from typing import Any

import jax
import numpy as np

from . import devices
from .tracing import array_module, is_concrete


def padded_length(length: int, least: int = 1024) -> int:
    """A round length, for loops that stop where the padding begins.

    On a CPU the padding costs next to nothing, so a power of two will do, and no fewer than
    `least`. An accelerator computes the padding too, and gets little of it.
    """
    power = 1 << (length - 1).bit_length()
    if devices.on_cpu():
        return max(power, least)
    return _round_up(length, max(power // 16, 32))


def closely_padded_length(length: int) -> int:
    """A round length, for work whose cost includes the padding: at most an eighth more, if long."""
    power = 1 << (length - 1).bit_length()
    return _round_up(length, max(power, 256) if power <= 2048 else power // 16)


def _round_up(length: int, unit: int) -> int:
    return -(-length // unit) * unit


def pad(array: Any, length: int, value: float = 0, axis: int = 0) -> Any:
    """The array lengthened at its end."""
    if array.shape[axis] == length:
        return array
    extra = list(array.shape)
    extra[axis] = length - array.shape[axis]
    xp = array_module(array)
    return xp.concatenate([xp.asarray(array), xp.full(extra, value, array.dtype)], axis=axis)


def unpad(array: Any, length: int, axis: int = 0) -> jax.Array:
    """The first `length` entries along an axis."""
    if array.shape[axis] == length:
        return array
    kept = (slice(None),) * (axis % array.ndim) + (slice(length),)
    if is_concrete(array):
        return jax.device_put(np.asarray(array)[kept])
    return array[kept]
