"""A dimension as the slope of a log-log curve, with the reasons there may be to doubt it."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Real

TOO_FEW_POINTS = "too few points for the scales"
NO_SCALING_RANGE = "no scaling range"


@dataclasses.dataclass(frozen=True)
class Scaling:
    """A power law between `scales` and `counts`.

    Attributes:
        dimension: The slope. NaN if fewer than three scales could be fitted.
        error: Twice the slope's standard error, plus half the gap between the slopes of the
            coarser and finer halves of the range.
        flag: Why the number should not be relied on; None if it can be.
        scales, counts: The whole curve, coarsest first, and `fitted` the part that gave the slope.
    """

    dimension: float
    error: float
    flag: str | None
    scales: Real[np.ndarray, " scales"] = dataclasses.field(repr=False)
    counts: Real[np.ndarray, " scales"] = dataclasses.field(repr=False)
    fitted: Bool[np.ndarray, " scales"] = dataclasses.field(repr=False)

    @property
    def flagged(self) -> bool:
        return self.flag is not None

    @property
    def fitted_range(self) -> tuple[float, float]:
        """The coarsest and finest of the fitted scales."""
        used = self.scales[self.fitted]
        return (float(used[0]), float(used[-1])) if len(used) else (np.nan, np.nan)

    @classmethod
    def of(
        cls, scales: np.ndarray, counts: np.ndarray, fitted: np.ndarray, starved: bool = False
    ) -> "Scaling":
        """Fit the marked scales. `starved` says that the caller found too few points for them."""
        x, y = np.log(scales[fitted]), np.log(counts[fitted])
        if len(x) < 3:
            return cls(np.nan, np.nan, TOO_FEW_POINTS, scales, counts, fitted)
        line = np.polyfit(x, y, 1)
        misses = y - np.polyval(line, x)
        variance = float(misses @ misses) / (len(x) - 2)
        noise = (variance / float(x.var()) / len(x)) ** 0.5
        half = len(x) // 2 + 1
        bend = abs(np.polyfit(x[:half], y[:half], 1)[0] - np.polyfit(x[-half:], y[-half:], 1)[0])
        straight = bend < 0.1 + 0.1 * line[0] and np.ptp(x) > np.log(3)
        flag = TOO_FEW_POINTS if starved else None if straight else NO_SCALING_RANGE
        return cls(float(line[0]), float(2 * noise + bend / 2), flag, scales, counts, fitted)
