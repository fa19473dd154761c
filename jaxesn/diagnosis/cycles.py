"""Two signs of a cycle: the data come back to themselves, or they swing with a steady amplitude."""

import dataclasses

import numpy as np
from jaxtyping import Float

from ..data.statistics import recurrence

_FEWEST_SWINGS = 8  # in the whole series
_RECURRING = 0.75  # of the variance that a linear model can predict
_LEAST_RECURRENCE, _CHANCE = 0.2, 5.0  # a correlation, and one in standard errors of white noise
_BAND = (0.6, 1.4)  # times the strongest frequency
_STEADY = 0.3  # the amplitude's relative spread; that of linear Gaussian noise is 0.52
_DOMINANT = 0.4  # of the variance that can be predicted, within the band
_FEWEST_FOR_AMPLITUDE = 15  # swings


@dataclasses.dataclass(frozen=True)
class Cycles:
    """How regular the data are.

    Attributes:
        period: That of the strongest oscillation.
        recurrence: Their highest correlation with themselves, a quarter to a half of the record
            later.
        unsteadiness: The spread of that oscillation's amplitude, as a share of its mean.
        repeats: Whether the recurrence is nearly all that noise allows, as on a cycle or a torus.
        steady: Whether one oscillation dominates and keeps its amplitude, as on a cycle whose
            phase wanders. Noise that rings has no such amplitude.
    """

    period: float
    recurrence: float
    unsteadiness: float
    repeats: bool
    steady: bool

    @classmethod
    def of(
        cls, values: Float[np.ndarray, "time channels"], predictable: float, dt: float
    ) -> "Cycles":
        """From standardised values without gaps, of whose variance this share is predictable."""
        length = len(values)
        spectrum = np.fft.rfft(values - values.mean(axis=0), axis=0)
        power = np.abs(spectrum) ** 2
        swings = max(int(np.convolve(power.sum(axis=1), [1, 2, 1], "same").argmax()), 1)
        counts = np.arange(len(power))
        in_band = (counts >= _BAND[0] * swings) & (counts <= _BAND[1] * swings)
        channel = power[in_band].sum(axis=0).argmax()
        amplitude = np.abs(np.fft.ifft(spectrum[:, channel] * in_band, length))
        unsteadiness = float(amplitude.std() / amplitude.mean())
        share = power[in_band, channel].sum() / power[:, channel].sum()
        again = recurrence(values, length)
        repeats = again > max(_RECURRING * predictable, _LEAST_RECURRENCE, _CHANCE / length**0.5)
        steady = unsteadiness < _STEADY and share > _DOMINANT * predictable
        return cls(
            period=length / swings * dt,
            recurrence=again,
            unsteadiness=unsteadiness,
            repeats=bool(repeats and swings >= _FEWEST_SWINGS),
            steady=bool(steady and swings >= _FEWEST_FOR_AMPLITUDE),
        )
