"""From the evidence to a kind of series, with the reasons in words."""

import numpy as np

from .cycles import Cycles
from .divergence import Divergence
from .preparation import Prepared
from .result import Kind
from .skill import Nonlinearity

_LEAST_GROWTH = 0.002  # in a step of the networks: a doubling in about 30 periods
_FEWEST_SAMPLES = 300  # after averaging; with fewer, even clear chaos often fails the tests


def judged(
    nonlinearity: Nonlinearity, divergence: Divergence, cycles: Cycles, data: Prepared, unit: str
) -> tuple[Kind, list[str]]:
    """The exponents are for each step of the networks."""
    lower, upper = divergence.bounds
    growing = int(np.sum(divergence.stretches > 0))
    diverges = lower > _LEAST_GROWTH and growing >= len(divergence.stretches) - 1
    skill = _skill_in_words(nonlinearity)
    if nonlinearity.significant and diverges:
        spread = (
            "Nearby states move apart: the largest exponent is positive for "
            f"{np.sum(divergence.along > 0)} of {len(divergence.along)} independent networks, "
            f"and in {growing} of {len(divergence.stretches)} stretches of the data."
        )
        if not divergence.learned:
            spread += " Its size is rough, since most networks do not keep to the attractor alone."
        return "chaotic", [skill, spread]

    undecided = "The largest exponent may be positive, but the evidence is not enough to say so."
    may_diverge = upper > _LEAST_GROWTH and nonlinearity.significant
    if may_diverge and np.median(divergence.along) > 2 * _LEAST_GROWTH:
        return "unclear", [skill, undecided]
    no_chaos = "There is no clear sign that nearby states move apart."
    if diverges:
        no_chaos = "The networks' positive exponent is no evidence, since they gain too little."
    if cycles.repeats or cycles.steady:
        return "periodic", [_cycle_in_words(cycles, unit), no_chaos]
    no_cycle = "It neither repeats nor swings with a steady amplitude."
    if (samples := sum(map(len, data.series))) < _FEWEST_SAMPLES:
        return "unclear", [skill, no_cycle, f"{samples} samples are too few to rule chaos out."]
    if may_diverge or diverges:
        return "unclear", [skill, undecided, no_cycle]
    if nonlinearity.significant:
        no_chaos = "But nearby states do not move apart, so what is not predicted is chance."
    return "stochastic", [skill, no_chaos, no_cycle]


def _skill_in_words(found: Nonlinearity) -> str:
    alike = f"{len(found.surrogates)} random series with the same spectrum and distribution"
    own = f"On unseen data a network has {found.ratio:.0%} of a linear model's error"
    if found.ratio < 0.01:
        own = "On unseen data a network has under 1% of a linear model's error"
    if found.significant:
        return (
            f"{own}. On {alike} it has {found.surrogates.min():.0%} at the least "
            f"(p = {found.p_value:.2g}), so the dynamics are nonlinear."
        )
    return f"{own}. Set beside {alike}, that is no sign of nonlinear dynamics."


def _cycle_in_words(cycles: Cycles, unit: str) -> str:
    period = f"Its strongest period is {cycles.period:.4g} {unit}s."
    if cycles.repeats:
        return (
            f"It comes back to itself a quarter of the record or more later, with a correlation "
            f"of {min(cycles.recurrence, 1):.2f}. {period}"
        )
    return (
        f"Its phase wanders, but its amplitude varies by only {cycles.unsteadiness:.0%}, where "
        f"that of ringing noise would vary by 52%. {period}"
    )


def caveats(data: Prepared) -> list[str]:
    """What was done to the data, and what the check for drift found."""
    sentences = []
    if data.detrended.any():
        sentences.append("The series has a trend. All of this is about what is left without it.")
    if data.unsettled.any():
        sentences.append(
            "Its level or its spread differs between parts of the record, so it may be drifting."
        )
    if data.reduced:
        count = data.series[0].shape[1]
        sentences.append(f"Only its {count} leading principal components were examined.")
    return sentences or ["Its level and its spread do not drift."]
