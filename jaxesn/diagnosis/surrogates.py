"""Surrogates: random series with the spectrum and the distribution of the data."""

import numpy as np
from jaxtyping import Float

from ..data.gaps import bridged

_ROUNDS = 30


def surrogates(
    series: Float[np.ndarray, "time channels"], count: int, random: np.random.Generator
) -> Float[np.ndarray, "count time channels"]:
    """Series that linear Gaussian noise, seen through a fixed monotonic curve, could as well be.

    They are made by the iterated amplitude-adjusted Fourier transform (Schreiber and Schmitz,
    *Surrogate time series*). Each holds exactly the values of the series and has its gaps. The
    spectrum, and the phases between channels, are kept closely.
    """
    values = bridged(series).T
    length, ordered, spectrum = len(series), np.sort(values), np.fft.rfft(values)
    drawn = random.permuted(np.tile(values, (count, 1, 1)), axis=2)
    for _ in range(_ROUNDS):
        # All channels turn by the one phase that lies nearest to their present ones.
        turns = np.angle(np.sum(np.fft.rfft(drawn) * spectrum.conj(), axis=1, keepdims=True))
        ranks = np.fft.irfft(spectrum * np.exp(1j * turns), length).argsort()
        np.put_along_axis(drawn, ranks, ordered[None], axis=2)
    return np.where(np.isnan(series), np.nan, drawn.swapaxes(1, 2))
