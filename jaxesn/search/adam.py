"""The loop of a gradient descent."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .._backend.host import is_interrupt
from ..checks import as_count, as_setting
from ..errors import NumericalError
from ..progress import bar


@functools.cache
def _adam() -> tuple[Any, Callable[..., tuple[Any, Any]]]:
    """The optimiser and its step, made once so that a second descent compiles nothing."""
    import optax

    clipping = optax.zero_nans(), optax.clip(1e6), optax.clip_by_global_norm(3)
    optimizer = optax.chain(*clipping, optax.scale_by_adam(0.7, 0.95))

    def move(point: Any, gradient: Any, memory: Any, rate: float) -> tuple[Any, Any]:
        change, memory = optimizer.update(gradient, memory)
        return jax.tree.map(lambda x, dx: x - rate * dx, point, change), memory

    return optimizer, jax.jit(move)


def descend(
    slope: Callable[[Any, int], tuple[Any, Any]], start: Any, steps: int, rate: float, show: bool
) -> tuple[Any, float, np.ndarray]:
    """Adam, with `slope(point, step)` giving a gradient and both scores. Ctrl-C keeps the best."""
    import optax

    rate = float(as_setting(rate, "learning_rate", float, above=True))
    steps = as_count(steps, "steps")
    schedule, (optimizer, move) = optax.cosine_decay_schedule(rate, steps, 0.1), _adam()
    point, memory, losses, best = start, optimizer.init(start), [], (np.inf, np.nan, start)
    try:
        with bar("Descending", steps + 1, show) as advance:
            for step in range(steps + 1):
                gradient, (score, total) = slope(point, step)
                losses.append(float(np.exp(score)))
                best = min(best, (float(total), losses[-1], point), key=lambda entry: entry[0])
                point, memory = move(point, gradient, memory, float(schedule(step)))
                advance(f"loss {best[1]:.3g}")
    except BaseException as error:
        if not (is_interrupt(error) and losses):
            raise
    if not np.isfinite(best[0]):
        raise NumericalError("The loss was never finite. Start from a larger ridge.")
    return best[2], best[1], np.array(losses)
