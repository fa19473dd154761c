"""What a family of models is."""

import abc
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jaxtyping import Bool, PRNGKeyArray

from ...data import Dataset
from ...maps import Map
from ...models import Recipe
from ...reservoirs import Reservoir
from ..space import Settings, Space

if TYPE_CHECKING:
    from ..trials import Trial


@dataclasses.dataclass(frozen=True)
class Problem:
    """What a family may look at, to say whether it applies and to lay out its space.

    Attributes:
        dataset: All the data.
        aim: `"forecast"` or `"exponents"`, which close the loop; or `"targets"`.
        period: The data's time scale, in samples.
        trending: The channels that are forecast and have a steady trend.
        size: The number of units that was asked for.
        reservoir: The caller's own, if one was given.
        draw_key, noise_key: For random weights, and for the noise of training.
        physics: Equations that every network is to correct, if any.
        has_parameter: Whether the last channel is a control parameter.
    """

    dataset: Dataset
    aim: str
    period: float
    trending: Bool[np.ndarray, " channels"]
    size: int
    reservoir: Reservoir | None
    draw_key: PRNGKeyArray
    noise_key: PRNGKeyArray
    physics: Map | None = None
    has_parameter: bool = False

    @property
    def closes_loop(self) -> bool:
        """Whether the model will be fed its own output."""
        return self.aim != "targets"


class Family(abc.ABC):
    """A named space of settings, and the recipe for the model at each point of it.

    A subclass sets `name` and `space`, and gives `recipe`. Pass it to `autofit` in `families`.

    Attributes:
        name: How trials and summaries refer to it.
        space: What the search may vary.
        ladder: The name of a `Range` of which `recipe` takes several values at once, since they
            share most of the work. Each is one of the recipe's variants.
        sizes: The units of its models. If there are two, most trials run at the first, and the
            best settings carry over to the second. Zero is for a family without units.
        parent: A family with the same space. This one then joins the search late, starting from
            that one's best settings, which suits a variant that costs more.
        learns: Whether it finds its own settings, by `candidates`, rather than be searched.
        is_slow: Whether it costs too much for a search of few trials, unless it is named.
        verdict: For a family that learns, a sentence for the summary on how far it got.
        follows_trend: Whether its forecasts are as good at a level that it has never seen.
    """

    name: str
    space: Space
    ladder: str | None = None
    sizes: tuple[int, ...] = (0,)
    parent: "Family | None" = None
    follows_trend: bool = False
    learns: bool = False
    is_slow: bool = False
    verdict: str = ""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @classmethod
    def offered(cls, problem: Problem, earlier: Sequence["Family"]) -> list[Self]:
        """The families of this kind to search, given the `earlier` ones: by default one.

        The list is empty where the kind does not apply.
        """
        return [cls(problem)]

    @abc.abstractmethod
    def recipe(self, settings: Settings, size: int) -> Recipe:
        """How to fit the model with these settings and so many units.

        The value for `ladder` is a vector during the search, and one number for the final fit.

        Raises:
            DataError: If the settings cannot be used. The trial then fails, and the search goes on.
        """

    def opening(self, shares: Mapping[str, float]) -> tuple[dict[str, Any], float]:
        """Settings to try at the start, from a share in (0, 1) for each name; and how many decades
        the ladder is to reach on either side."""
        return {name: self.space[name].opening(shares[name]) for name in self.space}, 2.5

    def candidates(
        self, objective: Any, rivals: Sequence["Trial"], time_left: Callable[[], float]
    ) -> Iterator[Settings]:
        """For a family that `learns`, the settings that are worth a trial.

        Args:
            objective: What will judge them. Nothing may be learned from the data that it holds out.
            rivals: The trials so far, best first. There may be none.
            time_left: The seconds that the search still has.
        """
        raise NotImplementedError(f"{self.name} does not learn its settings.")

    def enlarged(self, size: int) -> "Family":
        """The family whose networks have so many units; or this one, if it has no such choice."""
        others = self.offered(dataclasses.replace(self.problem, size=size), ())
        return next((other for other in others if other.name == self.name), self)

    def settles(self, own: float, rival: float) -> bool:
        """For a family that `learns` and leads with this rank, whether the search may end."""
        return False

    def complexity(self, settings: Settings) -> float:
        """The share of its score that a model forfeits for its settings alone."""
        return 0.0

    @property
    def fixed(self) -> dict[str, Any]:
        """Settings that all its trials have, and that the space does not hold."""
        return {}

    @property
    def note(self) -> str:
        """A sentence for the summary, if this family wins."""
        return ""

    @property
    def root(self) -> "Family":
        """The family that this one stems from, or else itself."""
        return self if self.parent is None else self.parent.root
