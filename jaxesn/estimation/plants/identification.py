"""Finding the shape of plant that simulates some data best."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._backend.threads import in_threads
from .descent import Experiment, descend, simulated
from .plant import Plant, Shape
from .realization import linear_part

MOST_CHANNELS = 6
"""Of the inputs, and of the outputs."""

_DIMENSIONS = (2, 4, 6)
_MOST_PARAMETERS, _VALUES_PER_PARAMETER = 300, 5
_STRETCHES, _HELD_OUT = 20, 5  # one in so many judges the shapes
_SCREENED = 10_000  # rows
_SCREENING_ROUNDS, _ROUNDS = 70, 120
_STARTS = 2  # for each shape with curves, whose mixtures are drawn at random; twice if short
_MEMBERS, _FEW_ROWS = 9, 5000  # more rows pin a plant down, so that one will do
_PARSIMONY = 0.3  # the power of the parameters by which an error is multiplied
_WORTH_EXTENDING = 0.95  # of the error
_STUCK = 4.0  # times the best error, for a plant that ended in a poor local minimum
_NO_RESPONSE = 0.9  # the NMSE of a linear model from which nothing can be built
_HOPELESS = 3.0  # times the rival's error


class Attempt(NamedTuple):
    """A plant, and its mean squared error on the data that were held out.

    Attributes:
        parameters: Those that count against it: all but those of a linear extension.
    """

    plant: Plant
    error: float
    parameters: int

    @property
    def rank(self) -> float:
        """Of two that do about as well, the smaller is the likelier to hold beyond the data."""
        return self.error * self.parameters**_PARSIMONY


def identify(
    data: Experiment,
    rival: float,
    random: np.random.Generator,
    has_time: Callable[[], bool],
) -> list[Plant]:
    """The best plants that were found, best first; none if that is far worse than the `rival`."""
    stretches = range(_HELD_OUT - 1, _STRETCHES, _HELD_OUT)
    held_out = np.any([data.fold(index, _STRETCHES) for index in stretches], axis=0)
    screened = data.without(held_out).last(_SCREENED)
    is_short = len(data.inputs) < _FEW_ROWS
    most = min(_MOST_PARAMETERS, screened.fitted.sum() / _VALUES_PER_PARAMETER)

    def judged(plant: Plant) -> Attempt:
        squares = data.squares(simulated(plant, data)[1], held_out)
        error = float(np.mean(squares / np.maximum(held_out.sum(axis=0), 1)))
        return Attempt(plant, error, plant.parameters)

    def attempts(starts: Sequence[Plant], rounds: int) -> list[Attempt]:
        def attempt(plant: Plant) -> Attempt:
            return judged(descend(plant, screened, rounds if has_time() else 0))

        return sorted(_side_by_side(attempt, starts), key=lambda own: own.rank)

    linear = dict(
        zip(
            _DIMENSIONS, _side_by_side(lambda n: linear_part(screened, n), _DIMENSIONS), strict=True
        )
    )
    plain = [judged(Plant.of(part, Shape(n, 1, 0), random)) for n, part in linear.items()]
    if not min(own.error for own in plain) < _NO_RESPONSE:
        return []
    shapes = [Shape(n, degree, 0) for n in _DIMENSIONS for degree in (2, 3)]
    shapes += (
        [Shape(n, 1, curves) for n in _DIMENSIONS for curves in (1, 2)] * _STARTS * (1 + is_short)
    )
    starts = [Plant.of(linear[shape.dimension], shape, random) for shape in shapes]
    found = attempts([plant for plant in starts if plant.parameters <= most], _SCREENING_ROUNDS)
    # More coordinates bring far more monomials, so the best polynomial also gets some without any.
    polynomial = next((own for own in found if own.plant.degree > 1), None)
    if polynomial is not None and polynomial.error < _STUCK * found[0].error:
        (longer,) = attempts([polynomial.plant.extended(random)], _SCREENING_ROUNDS)
        if longer.error < _WORTH_EXTENDING * polynomial.error:
            found.append(longer._replace(parameters=polynomial.parameters))
    best = min(plain + found, key=lambda own: own.rank)
    if not best.error < _HOPELESS * rival:
        return []

    if not (is_short and best.plant.shape.curves):
        return [attempts([best.plant], _ROUNDS)[0].plant]
    # Few data tell shapes and starts apart only roughly, so all that do well get a vote.
    found = [own for own in found if own.plant.shape.curves]
    shapes = list(dict.fromkeys(own.plant.shape for own in found))[:2] * _MEMBERS
    starts = [Plant.of(linear[shape.dimension], shape, random) for shape in shapes]
    found = attempts([*(own.plant for own in found[:_MEMBERS]), *starts], _ROUNDS)[:_MEMBERS]
    return [own.plant for own in found if own.error <= _STUCK * found[0].error]


def _side_by_side(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return list(in_threads(function, items, width=1))
