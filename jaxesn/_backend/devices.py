"""Every choice that depends on the device. None changes a result beyond rounding or sampling."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import jax

from . import allowance
from .tracing import is_concrete, pick


def platform() -> str:
    device = jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device)


def on_cpu() -> bool:
    return platform() == "cpu"


def has_float64() -> bool:
    return platform() != "tpu"


def for_stepping(system: Any, dimension: int) -> contextlib.AbstractContextManager:
    """Where to take the steps of one orbit, outside any transformation.

    A small map's step is over before an accelerator has launched it, so those go to the CPU.
    """
    leaves = jax.tree.leaves(system)
    small = dimension <= 1100 and sum(getattr(leaf, "size", 0) for leaf in leaves) <= 10**5
    return on_host() if small and is_concrete(leaves) else contextlib.nullcontext()


def on_host() -> contextlib.AbstractContextManager:
    """Make the CPU the default device, for work that comes in many tiny pieces."""
    if not on_cpu():
        with contextlib.suppress(RuntimeError):  # JAX may have been told to use no CPU
            return jax.default_device(jax.local_devices(backend="cpu")[0])
    return contextlib.nullcontext()


def unroll() -> int:
    """Steps in one loop iteration. An accelerator pays for each iteration's launch."""
    return 1 if on_cpu() else 4


def segments(length: int, width: int) -> int:
    """Pieces into which a driven rollout is cut, to run side by side."""
    pieces = min(length // 64, 2**20 // width)
    return 1 if on_cpu() or pieces < 8 else pieces


def most_rows(width: int, solver: str) -> int:
    """The most states that it pays to hold at once in a fit."""
    if not on_cpu():
        return max(2**27 // width, 2 * width)
    if solver == "qr":
        return max(4096, 5 * width)  # each chunk factorises the triangle again
    return 2048


def chunk_rows(length: int, width: int, solver: str) -> int:
    """The length of equal chunks, none larger than pays."""
    return math.ceil(length / math.ceil(length / most_rows(width, solver)))


def map_over(function: Callable[[Any], Any], items: Any) -> Any:
    """`vmap` on an accelerator, a loop on a CPU.

    The loop stays in the cache. It also avoids jaxlib's batched LAPACK calls, which wait on XLA's
    thread pool from inside it, and so deadlock when as many run at once as there are cores.
    """
    if len(jax.tree.leaves(items)[0]) == 1:
        return jax.tree.map(lambda leaf: leaf[None], function(pick(items, 0)))
    return jax.lax.map(function, items) if on_cpu() else jax.vmap(function)(items)


def orbit_pieces(steps: int) -> int:
    """Stretches of a long orbit along which tangents are pushed side by side, on a core each."""
    return 2 if on_cpu() and steps >= 10_000 else 1


def search_batch(length: int, width: int) -> int:
    """Settings that one `vmap` call evaluates."""
    return 1 if on_cpu() else max(1, min(128, 2**28 // (length * width)))


def sequences() -> int:
    """Those of a classifier that run side by side."""
    return 32 if on_cpu() else 512


def memory() -> float:
    """In bytes."""
    if not on_cpu():
        return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", math.inf)
    return allowance.memory()


def sharing() -> list[Any]:
    """The devices among which a sweep is shared: all of every host, unless one is the default."""
    return [] if jax.device_count() == 1 or jax.default_device.value else jax.devices()


def lanes(points: int, width: int) -> int:
    """Independent runs that make up a stream of states, side by side."""
    most = 2**12 if on_cpu() else 2**17
    return max(1, min(most // width, points // 1024))


def surface_batch() -> int:
    """Settings whose grids of marks one `vmap` call fills."""
    return 1 if on_cpu() else 8
