"""The dimension of a reservoir's states, and the information that they hold."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from .._backend.tracing import is_concrete
from ..analysis import Scaling, count_boxes, growth_rates, kaplan_yorke
from ..analysis.boxes import as_scales, fit_all
from ..checks import as_count
from ..errors import DataError
from ..reservoirs import Reservoir
from . import grids
from .states import WASHOUT, plan, state_chunks
from .symbols import Source, source_for


def box_dimension(
    subject: Any,
    *,
    points: int | None = None,
    key: PRNGKeyArray | None = None,
    source: Source | None = None,
    scales: Any = None,
    bounds: Any = None,
    washout: int = WASHOUT,
) -> Scaling:
    """The slope of log(occupied boxes) against log(boxes a side): d_f in Mayer and Obst.

    Args:
        subject: A reservoir, whose states are counted as they are made and never stored; a cloud
            of shape `(points, dim)`; or an iterator over chunks of one.
        points: States to count: by default 10⁸ for two bounded units, and else 10⁶.
        source: What drives the reservoir: by default iid ±1, or for a coder what it expects.
        scales: Boxes a side. By default the paper's eleven grids for two bounded units. Otherwise
            they come from the data, and the fit keeps to those that the points fill.
        bounds: (low, high) of the grids: by default [−1, 1] for two bounded units, and else the
            smallest cube round the points.
    """
    if not isinstance(subject, Reservoir):
        if points is not None or source is not None:
            raise DataError("points and source describe how to drive a reservoir, not a cloud.")
        return count_boxes(subject, scales, bounds).box_dimension()
    source = source_for(subject, source)
    if grids.fits_square(subject) and bounds is None:
        points, bounds = 10**8 if points is None else points, (-1, 1)
        scales = as_scales(grids.PAPER_SCALES if scales is None else scales)
        if scales.sum() <= grids.MOST_EDGES:
            sides, runs = tuple(map(int, scales)), plan(subject, points, key, washout)
            marks = grids.shard_cells(subject, source, *runs, sides, "uint8")
            return fit_all(scales, grids.occupied(marks, sides, subject.dtype), points)
    points = 10**6 if points is None else points
    chunks = state_chunks(subject, points, key=key, source=source, washout=washout)
    return count_boxes(chunks, scales, bounds).box_dimension()


def lyapunov_dimension(
    reservoir: Reservoir,
    *,
    key: PRNGKeyArray | None = None,
    source: Source | None = None,
    steps: int | None = None,
    k: int | None = None,
) -> Float[Array, ""]:
    """The number of directions whose contraction uses up the input's entropy h.

    With conditional exponents λ₁ ≥ λ₂ ≥ …, it is j + (h + λ₁ + … + λⱼ) / (−λⱼ₊₁) for the largest j
    that keeps the sum positive, and at most the number of units. It estimates the information
    dimension, and bounds it from above where states overlap. It passes through `grad` and `vmap`.

    By default `steps` is 20,000 up to 20 units and 2,000 beyond. Only `k` exponents are computed,
    and the result is NaN if they are too few; by default as many as it takes, or all if traced.
    """
    source, size = source_for(reservoir, source), reservoir.size
    steps = as_count((20_000 if size <= 20 else 2000) if steps is None else steps, "steps", 10)
    key = jax.random.key(0) if key is None else key
    if k is not None or not is_concrete(reservoir, source, key):
        return _lyapunov(reservoir, source, key, steps, min(as_count(k or size, "k"), size))
    k = min(16, size)
    while jnp.isnan(found := _lyapunov(reservoir, source, key, steps, k)) and k < size:
        k = min(4 * k, size)
    return found


@eqx.filter_jit
def _lyapunov(reservoir: Reservoir, source: Source, key: Array, steps: int, k: int) -> Array:
    settling = min(steps // 4, WASHOUT)
    inputs = source.stream(settling + steps, key=key).astype(reservoir.dtype)
    rates = growth_rates(reservoir.step, reservoir.initial_state(), inputs, k)[settling:].mean(0)
    # The input acts as one more direction, which expands at the rate of its entropy.
    found = kaplan_yorke(jnp.append(rates, source.entropy.astype(rates.dtype))) - 1
    return jnp.where(rates.sum() + source.entropy >= 0, k, found) if k == reservoir.size else found


@dataclasses.dataclass(frozen=True)
class Information:
    """What a reservoir's state can hold about its past inputs, in bits.

    Attributes:
        precision: m_b, the bits in one unit: those of the dtype's mantissa, and its sign.
        maximum: m · m_b for m units.
        fractal: d_f · m_b, for the `box` dimension d_f.
        entropies: Measured, of the occupancy of the boxes at each of `dimension.scales`.
        dimension: The information dimension: their slope against log₂(boxes a side).
    """

    precision: int
    maximum: int
    fractal: float
    box: Scaling
    dimension: Scaling
    entropies: Float[np.ndarray, " scales"] = dataclasses.field(repr=False)


def information(
    reservoir: Reservoir,
    *,
    points: int | None = None,
    key: PRNGKeyArray | None = None,
    source: Source | None = None,
    washout: int = WASHOUT,
) -> Information:
    """The paper's bounds on the information in a state, beside the entropy that is measured.

    Entropies are taken on at most 10⁷ of the `points`, at scales chosen from the data.
    """
    how: dict[str, Any] = {"key": key, "source": source, "washout": washout}
    boxes = count_boxes(state_chunks(reservoir, min(points or 10**6, 10**7), **how))
    square = grids.fits_square(reservoir)
    box = box_dimension(reservoir, points=points, **how) if square else boxes.box_dimension()
    bits = np.finfo(reservoir.dtype).nmant + 1
    return Information(
        bits,
        reservoir.size * bits,
        box.dimension * bits,
        box,
        boxes.information_dimension(),
        boxes.entropies / np.log(2),
    )
