"""Every penalty that a search adds to a held-out score.

All but that for blowing up are shares of that score's size.
"""

from typing import Any

BLOWING_UP = 1.0
"""Added to the score if every forecast blows up: as much as a factor e in the error."""

ESCAPING = 0.2
"""For a long free run that leaves the data's range, or comes to rest. Such a model still wins where
no other comes near: for noise, rest is the best forecast."""

NEEDING_LIMITS = 0.15
"""For a model that is held tightly to the data's range: a free one says more about the dynamics."""

EXTRA_FEATURES = 0.025
"""For a readout with more features than units, which must earn their cost."""

OUTPUT_FEEDBACK = 0.025
"""For a filter that is fed its own outputs, whose errors beyond its data are fed back too."""

MEMORY = 0.02
"""For a network that never forgets, and less for one that does. It breaks ties: a network shows the
system's exponents only if it forgets faster than they act."""

ESCAPING_PARENT = 0.15
"""In place of `ESCAPING` when parents are chosen, since an accurate setting that escapes is often
one step from the best."""


def complexity(memory: float, extra_features: bool) -> float:
    """The penalties that follow from a model's settings alone.

    Args:
        memory: The share of a change in the state that outlasts one step.
        extra_features: Whether the readout sees more than the units.
    """
    return MEMORY * memory + EXTRA_FEATURES * extra_features


def stability(escapes: bool, stalls: bool, *, limited: bool = False, parent: bool = False) -> float:
    """The penalty for how a long free run went.

    Args:
        escapes, stalls: Whether it left the data's range, and whether it came to rest.
        limited: Whether the model is to be returned with limits.
        parent: Whether this is to choose parents rather than a result.
    """
    if escapes and parent:
        return ESCAPING_PARENT
    if escapes or stalls:
        return ESCAPING
    return NEEDING_LIMITS if limited else 0.0


def blowing_up(share: Any) -> Any:
    """What is added to a score if this share of the forecasts had to be caught by a guard.

    One blow-up outweighs many good forecasts, so the root makes even a rare one count. It is no
    share of the score: a model of clean data is many orders better than its rivals, and is seldom
    asked to start anywhere new.
    """
    return BLOWING_UP * share**0.5


def penalized(score: float, share: float) -> float:
    """The score, made worse by this share of its size."""
    return score + abs(score) * share if share else score
