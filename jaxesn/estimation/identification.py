"""Finding the simplest state-space model that explains some series.

The models form a ladder, from a quadratic field in few coordinates to more coordinates and more
features. The climb ends at the first that needs no process noise.
"""

import functools
from collections.abc import Iterator

import numpy as np

from . import rungs
from .descent import Fit
from .guesses import repeats
from .record import Record
from .rungs import CHAOS, Features, is_exact, is_near, most_probable, side_by_side

MOST_CHANNELS = 6
"""The cost of a step grows with the fifth power of the coordinates."""

_SPARE = 2  # more coordinates, with which a search escapes most local minima
_TRIES = 2  # choices of units, of which the better is kept
_STARTS, _WIDE_STARTS = 12, 8

# What is added to a quadratic field: a little and a lot, each within about 300 parameters.
_FEW, _MANY = Features(3, 4, 2), Features(3, 18, 2)
_FEW_IF_WIDE, _MANY_IF_WIDE = Features(2, 4, 2), Features(2, 12, 1)


def climb(record: Record, random: np.random.Generator) -> Iterator[Fit]:
    """The most probable fit so far, after each rung. The caller may stop at any."""
    channels = record.channels
    least = max(channels, CHAOS)
    best = rungs.quadratic(record, least, _STARTS, random)
    # Bent hidden coordinates can pass for exact, but seldom shrink volumes evenly.
    is_settled = is_exact(record, best) and (record.is_clean or best.evenness > 0)
    if least > channels and is_near(record, best) and not is_settled:
        best = most_probable([best, rungs.recast(record, best, least, random)])
    yield (simplest := best)

    def with_features(*jobs: tuple[Fit, Features]) -> list[Fit]:
        seeds = random.integers(2**31, size=len(jobs)).tolist()
        return side_by_side(
            lambda k: rungs.enriched(record, jobs[k][0], jobs[k][1], seeds[k]), range(len(jobs))
        )

    few, many = (_FEW, _MANY) if least == CHAOS else (_FEW_IF_WIDE, _MANY_IF_WIDE)
    if channels < CHAOS and repeats(record.smooth):
        planar = rungs.quadratic(record, CHAOS - 1, _STARTS, random)
        yield (best := most_probable([best, planar, *with_features((planar, few))]))
    if record.is_clean and least > channels:  # its few samples would not pin a wider model down
        yield most_probable([best, *with_features((simplest, few))])
        return
    if is_exact(record, best):
        return
    if channels == least:
        best = most_probable([best, *with_features(*[(best, few)] * _TRIES)])
        if not is_exact(record, best):
            best = most_probable([best, *with_features(*[(simplest, many)] * _TRIES)])
        yield best
        return

    wide = rungs.quadratic(record, least + _SPARE, _WIDE_STARTS, random)
    if is_near(record, wide):
        simplest = most_probable([simplest, rungs.recast(record, wide, least, random)])
    yield (best := most_probable([best, simplest, wide]))
    if is_exact(record, best) and best is not wide:
        return
    if is_exact(record, wide):  # one coordinate fewer may do, or two with more features
        jobs = [
            functools.partial(rungs.recast, record, wide, least + 1, random),
            functools.partial(rungs.enriched, record, simplest, few, 0),
        ]
        yield most_probable([best, *side_by_side(lambda job: job(), jobs)])
    else:
        yield most_probable([best, *with_features((simplest, few), (wide, _MANY_IF_WIDE))])
