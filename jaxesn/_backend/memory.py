"""Refusing, before it starts, a job that the device has no room for."""

import numpy as np
from jax.typing import DTypeLike

from ..errors import DataError
from . import devices

_SURELY = 2**28  # bytes that any process with JAX in it has


def require_room(numbers: float, dtype: DTypeLike, job: str, cure: str) -> None:
    """Raise if so many `numbers` held at once exceed all that the process may use."""
    needed = float(numbers) * np.dtype(dtype).itemsize
    if needed > _SURELY and needed > (room := devices.memory()):
        raise DataError(
            f"{job} needs about {needed / 2**30:,.1f} GiB, and this process may use "
            f"{room / 2**30:,.1f}. {cure}."
        )
