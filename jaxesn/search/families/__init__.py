"""The kinds of model among which `autofit` searches. Each is one file here."""

from collections.abc import Sequence

from ...checks import require_choice
from ...errors import DataError
from .base import Family, Problem
from .changes import Changes
from .echo_state import EchoState
from .feedback import OutputFeedback
from .given import Given
from .parameters import Parameters
from .polynomial import Polynomial
from .ridge import RidgeFamily
from .squares import Squares
from .state_space import StateSpaces

FAMILIES: tuple[type[Family], ...] = (
    Given,
    EchoState,
    Changes,
    Squares,
    OutputFeedback,
    StateSpaces,
)
"""Those that `autofit` tries by default. One that builds on others comes after them."""

ON_REQUEST: tuple[type[Family], ...] = (Polynomial,)
"""Those that it tries only when they are named."""

_BY_NAME = {kind.name: kind for kind in FAMILIES + ON_REQUEST}

__all__ = [
    "FAMILIES",
    "Changes",
    "EchoState",
    "Family",
    "Given",
    "OutputFeedback",
    "Parameters",
    "Polynomial",
    "Problem",
    "RidgeFamily",
    "Squares",
    "StateSpaces",
]


def families_for(problem: Problem, kinds: Sequence[type[Family] | str] | None) -> list[Family]:
    """What these kinds, by default `FAMILIES`, offer for a problem."""
    chosen = FAMILIES if kinds is None else [kinds] if isinstance(kinds, str) else kinds
    if problem.has_parameter:
        if kinds is not None:
            raise DataError("Give parameters or families, not both.")
        chosen = [Parameters]
    elif problem.reservoir is not None and not {Given, Given.name} & set(chosen):
        chosen = [Given, *chosen]  # the caller's own reservoir always takes part
    families: list[Family] = []
    for kind in chosen:
        if not (isinstance(kind, type) and issubclass(kind, Family)):
            require_choice(kind, "A family that is no subclass of Family", _BY_NAME)
            kind = _BY_NAME[kind]
        families += kind.offered(problem, tuple(families))
    for family in families:
        if not (family.space or family.learns):
            raise DataError(f"The family {family.name} has an empty space. Give it one Choice.")
    if not families:
        raise DataError(f"None of the families {kinds} applies to these data and options.")
    return families
