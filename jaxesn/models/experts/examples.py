"""Scaled series, laid out as pasts and the futures that followed them."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from ...data import Dataset, Scaling
from ...data.gaps import bridged


@dataclasses.dataclass(frozen=True)
class Examples:
    """What an expert learns from. An *origin* is the row of the first sample to be forecast.

    Attributes:
        dataset: The series in their own units.
        scaling: From those units to the ones here.
        values: The series end to end, with their gaps bridged. Each follows `memory` copies of its
            first sample, as a model's history does.
        measured: The same, with NaN for gaps and for those copies.
        position: Each row's place in its own series; negative for the copies.
        allowed: The rows that may be learned as futures.
        memory: The longest past that may be asked for.
    """

    dataset: Dataset
    scaling: Scaling
    values: Float[np.ndarray, "rows channels"]
    measured: Float[np.ndarray, "rows channels"]
    position: Int[np.ndarray, " rows"]
    allowed: Bool[np.ndarray, " rows"]
    memory: int

    @classmethod
    def of(cls, dataset: Dataset, scaling: Scaling, memory: int) -> "Examples":
        """All of a dataset, in float64."""
        center, scale = (np.asarray(part, float) for part in (scaling.center, scaling.scale))
        before = ((memory, 0), (0, 0))
        values = np.concatenate([np.pad(bridged(x), before, "edge") for x in dataset.series])
        measured = np.concatenate(
            [np.pad(item, before, constant_values=np.nan) for item in dataset.series]
        )
        position = np.concatenate([np.arange(-memory, len(item)) for item in dataset.series])
        values, measured = (values - center) / scale, (measured - center) / scale
        return cls(dataset, scaling, values, measured, position, position >= 0, memory)

    @property
    def channels(self) -> int:
        return self.values.shape[1]

    @property
    def series(self) -> list[np.ndarray]:
        """Each of the series in `values`, without the copies before it."""
        ends = self.ends
        return [
            self.values[end - len(item) : end]
            for end, item in zip(ends, self.dataset.series, strict=True)
        ]

    @property
    def ends(self) -> Int[np.ndarray, " series"]:
        """The row after the last of each series."""
        return np.cumsum([self.memory + len(item) for item in self.dataset.series])

    def without(self, held_out: Bool[np.ndarray, " rows"]) -> "Examples":
        """The same, but that these rows may only be seen as pasts."""
        return dataclasses.replace(self, allowed=self.allowed & ~held_out)

    def origins(self, reach: int, seen: int | None = None) -> Int[np.ndarray, " origins"]:
        """Those that follow `seen` samples, by default a washout, and whose next `reach` may be
        learned. The first of these must be no gap."""
        seen = max(int(self.dataset.washout), 1) if seen is None else seen
        barred = np.concatenate([[0], np.cumsum(~self.allowed)])
        rows = np.flatnonzero(barred[reach:] == barred[:-reach])
        return rows[(self.position[rows] >= seen) & np.isfinite(self.measured[rows]).any(axis=1)]

    def pasts(
        self, origins: Int[np.ndarray, " origins"], length: int
    ) -> Float[np.ndarray, "origins length channels"]:
        """The samples before each origin."""
        return self.values[origins[:, None] + np.arange(-length, 0)]

    def futures(
        self, origins: Int[np.ndarray, " origins"], leads: Int[np.ndarray, " leads"]
    ) -> Float[np.ndarray, "origins leads channels"]:
        """The samples from each origin on. Lead zero is the origin's own."""
        return self.values[origins[:, None] + leads]


class Fold(NamedTuple):
    """Forecasts to make in one stretch of the data, and the examples that leave it out.

    Attributes:
        truth: NaN in gaps, in known channels, and past the end of the stretch.
        coming: The values of the known channels, if there are any; NaN in the others.
    """

    examples: Examples
    past: Float[np.ndarray, "starts memory channels"]
    truth: Float[np.ndarray, "starts reach channels"]
    coming: Float[np.ndarray, "starts reach channels"] | None
