"""Scaled series, with the time scale and the noise that decide how they are filtered."""

import functools
import math

import numpy as np
from jaxtyping import Float

from . import guesses
from .segments import Segments, View

_WIDEST_ANGLE = 0.29  # radians of a Runge–Kutta step, which is then good to about 1e-4
_CLEAN = 3e-4  # noise, as a share of the spread, that no longer hides the error of such a step
_CLEAN_SUBSTEPS = 3  # times as many steps, for such data
_SKETCHED_ROWS = 128  # of each stretch: about five periods


class Record:
    """Standardised series, and the views of them that fits take.

    Attributes:
        segments: The series, cut for filtering.
        noise: A first guess at each channel's variance.
        period: Their time scale, in samples.
    """

    def __init__(self, series: list[Float[np.ndarray, "time channels"]], washout: int) -> None:
        self.segments = Segments.of(series, washout)
        self.noise = guesses.noise_variance(self.segments.values)
        self.period = guesses.period_of(self.segments.values, self.noise)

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
        return bool(self.noise.max() < _CLEAN**2)

    @functools.cached_property
    def whole(self) -> View:
        """Every sample, in steps whose error the noise hides."""
        substeps = math.ceil(self.angle / _WIDEST_ANGLE)
        return self.segments.view(1, substeps * (_CLEAN_SUBSTEPS if self.is_clean else 1))

    @functools.cached_property
    def sketch(self) -> View:
        """A few samples in long steps, on which many starts can be tried."""
        stride, substeps = int(_WIDEST_ANGLE / self.angle), math.ceil(self.angle / _WIDEST_ANGLE)
        return self.segments.view(max(stride, 1), substeps, _SKETCHED_ROWS)

    @functools.cached_property
    def smooth(self) -> Float[np.ndarray, "time channels"]:
        """The values without gaps, and with less noise."""
        return guesses.smoothed_lightly(self.segments.values, self.period)
