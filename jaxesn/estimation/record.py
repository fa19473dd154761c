"""Scaled series, with the time scale and the noise that decide how they are filtered."""

import functools
import math

import numpy as np
from jaxtyping import Float

from .._backend.padding import pad
from . import guesses
from .segments import Segments, View

CLEAN = 1e-4  # noise, as a share of the spread, that no longer hides the error of a long step


def is_clean(noise: Float[np.ndarray, " channels"]) -> bool:
    """Whether channels with these variances are all but free of noise."""
    return bool(noise.max() < CLEAN**2)


class Record:
    """Standardised series, and the views of them that fits take.

    Attributes:
        segments: The series, cut for filtering.
        noise: A first guess at each channel's variance.
        period: Their time scale, in samples.
    """

    def __init__(
        self,
        series: list[Float[np.ndarray, "time channels"]],
        washout: int,
        most_noise: float = math.inf,
    ) -> None:
        """Clean data that turn sharply seem noisy, unless `most_noise` bounds the variance."""
        values = np.concatenate(series)
        apart = [pad(item, len(item) + 1, np.nan) for item in series]
        self.noise = np.minimum(guesses.noise_variance(np.concatenate(apart)), most_noise)
        self.period = guesses.period_of(values, self.noise)
        self.segments = Segments.of(series, washout, self.period)

    @property
    def channels(self) -> int:
        return self.segments.channels

    @property
    def angle(self) -> float:
        """The radians from one sample to the next."""
        return 2 * math.pi / self.period

    @property
    def is_clean(self) -> bool:
        """Whether every channel is all but free of noise."""
        return is_clean(self.noise)

    @functools.cached_property
    def whole(self) -> View:
        return self.segments.whole(self.angle, self.is_clean, brief=True)

    @functools.cached_property
    def sketch(self) -> View:
        return self.segments.sketch(self.angle)

    @functools.cached_property
    def draft(self) -> View:
        return self.segments.draft(self.angle)

    @functools.cached_property
    def smooth(self) -> Float[np.ndarray, "time channels"]:
        """The values without gaps, and with less noise."""
        return guesses.smoothed_lightly(self.segments.values, self.period)
