"""Season and trend, by exponential smoothing."""

import itertools
from collections.abc import Sequence
from typing import Self

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter

from ..._backend.tracing import array_module, staged
from .base import Candidate, Expert, Guess, fading, knots, mean_squares
from .examples import Examples, Fold

_LONGEST_SEASON, _FEWEST_CYCLES = 400, 4
_SURVEYED = 6000  # samples, in which a season is looked for
_JUDGED = 150  # starts, on which the settings are chosen
_UPDATE = 0.25  # the share by which each cycle moves the shape that is expected of the next
_SEASONAL = 0.9  # of the variance round the level, of which a season must leave less
_CYCLES, _LEAST_MEMORY, _MOST_MEMORY = 12, 64, 768

_SHAPE_TIMES = (1.5, 4.0, 1e3)  # in cycles
_LEVEL_TIMES = (1.0, 2.5, 6.0, 15.0, 40.0, 100.0)
_TREND_TIMES = (0.0, 3.0, 12.0, 48.0, 1e3)
_RETURN_TIMES = (0.1, 1.5, 5.0, 20.0)


def season_of(series: Sequence[np.ndarray]) -> int:
    """The length of the cycle whose earlier turns say most about the next; one if none does."""
    values = max(series, key=len)[-_SURVEYED:].astype(float)
    values = values[:, np.ptp(values, axis=0) > 0]
    best, least = 1, _SEASONAL
    longest = min(len(values) // _FEWEST_CYCLES, _LONGEST_SEASON) if values.size else 0
    for season in range(2, longest + 1):
        swings = values - uniform_filter1d(values, season, axis=0, mode="nearest")
        cycles = swings[len(swings) % season :].reshape(-1, season, values.shape[1])
        shapes = lfilter([_UPDATE], [1, _UPDATE - 1], cycles, axis=0)
        left = mean_squares(shapes[:-1], cycles[1:], (0, 1)) / mean_squares(
            cycles, np.zeros(1), (0, 1)
        )
        if left.min() < least:
            best, least = season, left.min()
    return best


def memory_for(season: int, samples: int) -> int:
    """The whole cycles that are smoothed over, in samples."""
    wanted = min(max(_CYCLES * season, _LEAST_MEMORY), _MOST_MEMORY, samples // 2)
    return season * max(wanted // season, 2)


class Seasons(Expert):
    """A level, a straight trend and the shape of a cycle, all taken from the recent past.

    Attributes:
        shape_time, level_time: Over which each is averaged, in cycles and in samples.
        trend_time: Over which the slope is averaged; zero for no trend.
        return_time: In which the last sample's departure from all that dies away.
        season, cycles: The samples in a cycle, and the cycles that it looks at.
    """

    shape_time: Float[Array, " channels"]
    level_time: Float[Array, " channels"]
    trend_time: Float[Array, " channels"]
    return_time: Float[Array, " channels"]
    season: int = eqx.field(static=True)
    cycles: int = eqx.field(static=True)

    @classmethod
    def candidates(cls, examples: Examples, folds: Sequence[Fold], season: int) -> list[Candidate]:
        """The one with each channel's best settings."""
        cycles = memory_for(season, int(examples.position.max())) // season
        past, truth = (np.concatenate([getattr(f, x) for f in folds]) for x in ("past", "truth"))
        shape_times = _SHAPE_TIMES if season > 1 else _SHAPE_TIMES[:1]
        options = np.array(
            list(itertools.product(shape_times, _LEVEL_TIMES, _TREND_TIMES, _RETURN_TIMES))
        )

        def made(settings: np.ndarray) -> "Seasons":
            shape, level, trend, back = map(staged, np.ascontiguousarray(settings.T))
            return cls(shape, level, trend, back, season, cycles)

        leads, errors = knots(truth.shape[1]), []
        past, truth = (part[:: -(-len(past) // _JUDGED)] for part in (past, truth))
        for option in options:
            values = made(np.tile(option, (examples.channels, 1)))._at(staged(past), leads)
            errors.append(np.log(mean_squares(np.asarray(values), truth[:, leads], 0)).mean(axis=0))
        return [Candidate.of(made(options[np.argmin(errors, axis=0)]), folds)]

    @property
    def name(self) -> str:
        return f"a season of {self.season} and a trend" if self.season > 1 else "level and trend"

    @property
    def memory(self) -> int:
        return self.season * self.cycles

    def fitted(self, examples: Examples) -> Self:
        return self

    def __call__(
        self,
        past: Float[Array, "starts length channels"],
        reach: int,
        coming: Float[Array, "starts reach channels"] | None = None,
    ) -> Guess:
        return Guess.sure(self._at(past, np.arange(reach)))

    def _at(self, past: Array, leads: np.ndarray) -> Array:
        xp, season, memory = array_module(self, past), self.season, self.memory
        recent = past[:, -memory:]
        rises = (recent[:, season:] - recent[:, :-season]) / season
        says = fading(memory - season, xp.maximum(self.trend_time, 1))
        slope = xp.einsum("tc,stc->sc", xp.where(self.trend_time[None] > 0, says, 0), rises)[
            :, None
        ]
        recent = recent - slope * np.arange(1 - memory, 1, dtype=past.dtype)[None, :, None]

        cycles = recent.reshape(len(past), self.cycles, season, -1)
        swings = cycles - cycles.mean(axis=2, keepdims=True)
        shape = xp.einsum("nc,snpc->spc", fading(self.cycles, self.shape_time), swings)
        levels = (cycles - shape[:, None]).reshape(recent.shape)
        level = xp.einsum("tc,stc->sc", fading(memory, self.level_time), levels)[:, None]

        ahead = (leads + 1).astype(past.dtype)[None, :, None]
        departure = (levels[:, -1:] - level) * xp.exp(-ahead / self.return_time[None, None])
        return level + slope * ahead + shape[:, leads % season] + departure
