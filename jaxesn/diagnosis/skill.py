"""What can be predicted of the data: beyond a linear model, and how far ahead."""

import dataclasses

import numpy as np
from jaxtyping import Float

from ..reservoirs import ESN
from . import networks
from .networks import Items
from .surrogates import surrogates

_SURROGATES = 39  # so that the least p-value is 0.025
_SIGNIFICANT = 0.05
_WORTHWHILE = 0.95  # of the linear model's error
_LOST, _SURELY_LOST = 0.5, 0.8  # the NMSE of the signal, and that with the noise


@dataclasses.dataclass(frozen=True)
class Nonlinearity:
    """A network's held-out error one step ahead, as a share of a linear model's.

    Attributes:
        ratio: That of the data.
        surrogates: That of each random series with their spectrum and distribution.
        linear_nmse: The linear model's own error on the data.
    """

    ratio: float
    surrogates: Float[np.ndarray, " count"] = dataclasses.field(repr=False)
    linear_nmse: float

    @property
    def p_value(self) -> float:
        """The chance of so low a ratio if the data were such a series."""
        return float((1 + np.sum(self.surrogates <= self.ratio)) / (1 + len(self.surrogates)))

    @property
    def significant(self) -> bool:
        """Whether the network gains 5% or more, and more than it does by chance."""
        return self.p_value <= _SIGNIFICANT and self.ratio < _WORTHWHILE

    @classmethod
    def of(cls, network: ESN, series: Items, random: np.random.Generator) -> "Nonlinearity":
        """The network must be another draw than that by which its settings were chosen."""
        drawn = [surrogates(item, _SURROGATES, random) for item in series]
        versions = [series, *map(list, zip(*drawn, strict=True))]
        own, linear = (
            networks.held_out_errors([(reservoir, version) for version in versions]).min(axis=1)
            for reservoir in (network, networks.linear(series))
        )
        ratios = own / linear
        return cls(float(ratios[0]), ratios[1:], float(linear[0]))


def leads_kept(errors: Float[np.ndarray, " leads"], noise: float) -> int:
    """How many come before half of the signal is lost, with this share of the variance noise."""
    from scipy.optimize import isotonic_regression

    rising = isotonic_regression(np.nan_to_num(errors, nan=1)).x  # one bad lead is not the end
    lost = rising > min(noise + _LOST * (1 - noise), _SURELY_LOST)
    return int(lost.argmax()) if lost.any() else len(errors)
