"""The result of `bifurcations`, and how it reads."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float, Int

from ..results import in_words
from .branches import Branch, Event
from .tipping import Tipping

_NAMES = {"hopf": "Hopf point", "fold": "fold", "flip": "period doubling"}


@dataclasses.dataclass(frozen=True, repr=False)
class Bifurcations:
    """A model's dynamics along its parameter. Print it, or draw it with `plot.bifurcations`.

    Attributes:
        values: Those of the parameter, rising.
        diagram: Late maxima of the `channel` at each, or for a map late values; the rest is NaN.
        periods: After how many of those they repeat, up to 16; zero if they do not.
        exponents: The leading Lyapunov exponents, per unit time.
        lost: Where the model's own runs leave the data's part of the state space. Its diagram and
            its exponents are NaN there.
        tipping: Where independent models first do so, below the data and above them.
        branches: The equilibria.
        trained: The least and the greatest value in the training data.
        too_far: Where the independent models disagree on the next step, or the value lies over
            three times the trained range outside it. The diagram may be quite wrong there.
    """

    values: Float[np.ndarray, " values"]
    diagram: Float[np.ndarray, "values points"]
    channel: int
    periods: Int[np.ndarray, " values"]
    exponents: Float[np.ndarray, "values k"]
    lost: Bool[np.ndarray, " values"]
    tipping: list[Tipping]
    branches: list[Branch]
    trained: tuple[float, float]
    too_far: Bool[np.ndarray, " values"]

    @property
    def events(self) -> list[Event]:
        """Those of all the branches, by rising value."""
        return sorted((x for own in self.branches for x in own.events), key=lambda x: x.value)

    def __repr__(self) -> str:
        lines = [
            f"{len(self.values)} values from {self.values[0]:g} to {self.values[-1]:g}; the data "
            f"have {self.trained[0]:g} to {self.trained[1]:g}."
        ]
        lines += [f"The attractor is lost at {in_words(*x[:2])}." for x in self.tipping]
        if not self.tipping:
            lines.append("Most models keep their attractor throughout.")
        for event in self.events:
            place = ", ".join(f"{x:.3g}" for x in event.observed[:4])
            lines.append(
                f"The equilibrium at ({place}) has a {_NAMES[event.kind]} at {event.value:.5g}."
            )
        edges = np.flatnonzero(np.diff(self.too_far, prepend=False, append=False)).reshape(-1, 2)
        lines += [
            f"From {self.values[first]:g} to {self.values[end - 1]:g} it extrapolates too far."
            for first, end in edges
        ]
        return "\n".join(lines)
