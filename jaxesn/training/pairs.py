"""Training data for a filter: inputs lined up against targets that may be missing."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from ..checks import DataError, is_concrete
from ..series import (
    as_series_list,
    center_and_spread,
    may_have_gaps,
    padded_length,
)
from .design import Rows
from .forecaster import Scaling
from .samples import Samples, join, prepare


class Pairs(eqx.Module):
    """Inputs lined up against scaled targets. `known` marks the targets to fit.

    `alike` promises that those are at the same times in every channel.
    """

    samples: Samples
    targets: Float[Array, "time outputs"]
    known: Bool[Array, "time outputs"]
    scaling: Scaling
    alike: bool = eqx.field(static=True)

    @classmethod
    def of(
        cls, inputs: list[Any], targets: list[Any], washout: int, standardize: bool = True
    ) -> "Pairs":
        """From checked series, of which those that are concrete are padded to a round length."""
        values, position = join(inputs, washout, ahead=0)
        wanted = (np if is_concrete(targets) else jnp).concatenate(targets)
        xp = np if (concrete := is_concrete(values, wanted)) else jnp
        count = xp.int32(xp.isnan(values).sum() + xp.isnan(wanted).sum())
        if concrete:
            front = (padded_length(len(values)) - len(values), 0)
            alike = bool(np.all((missing := np.isnan(wanted)) == missing[:, :1]))
            values, wanted = (
                np.pad(x, (front, (0, 0)), constant_values=np.nan) for x in (values, wanted)
            )
            position = np.pad(position, front)
        else:
            alike = wanted.shape[1] == 1 or not may_have_gaps(wanted)
        gaps = any(map(may_have_gaps, inputs))
        pairs = _pairs(values, wanted, position, np.int32(washout), standardize, alike, gaps)
        if is_concrete(pairs) and not (enough := np.asarray(pairs.known).any(axis=0)).all():
            raise DataError(
                f"Target {enough.argmin()} has no value after the washout where the inputs are "
                "known too, so there is nothing to fit."
            )
        return eqx.tree_at(
            lambda p: p.samples.gaps, pairs, np.asarray(count) if concrete else count
        )

    def rows(self, weight: Bool[Array, " time"]) -> Rows:
        samples = self.samples
        return Rows(samples.inputs, self.targets, samples.ends, weight.astype(self.targets.dtype))

    def by_channel(self, function: Callable[[Array], tuple[Any, Any]]) -> tuple[Any, Any]:
        """`function(mask)` gives a tree with a row for each target, and one that masks leave alone.

        Each target's row comes from its own mask. Neighbours with the same mask share a call.
        """
        if self.alike:
            return function(self.known[:, 0])

        def advance(loop: tuple, item: tuple[Array, Array]) -> tuple[tuple, Any]:
            (before, result), (k, mask) = loop, item
            same = (k > 0) & (mask == before).all()
            result = lax.cond(same, lambda: result, lambda: function(mask))
            return (mask, result), jax.tree.map(lambda leaf: leaf[k], result[0])

        masks = self.known.T
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, masks[0]))
        (_, last), rows = lax.scan(advance, (masks[0], blank), (jnp.arange(len(masks)), masks))
        return rows, last[1]


@functools.partial(jax.jit, static_argnums=(4, 5, 6))
def _pairs(
    values: Array, targets: Array, position: Array, washout: Array, standardize: bool, alike: bool,
    gaps: bool,
) -> Pairs:  # fmt: skip
    samples = prepare(values, position, washout, standardize=standardize, gaps=gaps, ahead=0)
    samples = eqx.tree_at(lambda s: s.inputs, samples, replace_fn=jnp.nan_to_num)  # the padding
    scaling = Scaling.of(*center_and_spread(targets), standardize)
    known = samples.usable[:, None] & ~jnp.isnan(targets)
    scaled = scaling.encode(jnp.where(known, targets, scaling.center[None]))
    return Pairs(samples, scaled, known, scaling, alike)


def as_targets(targets: Any, inputs: list[Any]) -> list[Any]:
    """The targets of checked inputs: as many series, each of the same length."""
    if not hasattr(targets, "__len__") or getattr(targets, "ndim", 1) == 0:
        raise DataError(f"targets must be a series, not {targets!r}. Give other options by name.")
    listed = isinstance(targets, list | tuple) or getattr(targets, "ndim", 0) == 3
    several = (
        len(targets) == len(inputs)
        and (listed or len(inputs) > 1)
        and np.ndim(next(iter(targets))) > 0
    )
    items = as_series_list(
        list(targets) if several else [targets], "targets", dtype=inputs[0].dtype, several=True
    )
    lengths = [list(map(len, side)) for side in (inputs, items)]
    if lengths[0] != lengths[1]:
        shown = [str(side[:6])[1:-1] + ", …" * (len(side) > 6) for side in lengths]
        raise DataError(
            f"Each input needs a target, but the inputs have length {shown[0]} and the targets "
            f"{shown[1]}. Time runs down the rows; write NaN for a target that is missing."
        )
    return items


def require_missing_together(targets: Any) -> Any:
    """For fits that keep one summary of the rows for all targets."""
    if is_concrete(targets) and ((missing := np.isnan(targets)) != missing[:, :1]).any():
        row = (missing != missing[:, :1]).any(axis=1).argmax()
        raise DataError(
            f"Row {row} lacks only some of its targets. Learn those apart, or use fit, which masks "
            "each target by itself."
        )
    return targets
