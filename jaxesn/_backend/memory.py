"""Refusing, before it starts, a job that the device has no room for."""

import numpy as np
from jax.typing import DTypeLike

from ..errors import DataError
from . import devices

_SURELY = 2**29  # bytes that any device has


def require_room(numbers: float, dtype: DTypeLike, job: str, cure: str) -> None:
    """Raise if so many `numbers` held at once exceed the device's whole memory."""
    needed = float(numbers) * np.dtype(dtype).itemsize
    if needed > _SURELY and needed > (room := devices.memory()):
        raise DataError(
            f"{job} needs about {needed / 2**30:,.1f} GiB, and this device has "
            f"{room / 2**30:,.1f}. {cure}."
        )
