"""The rules that turn evidence into findings. Each rule's limits are stated in the finding."""

import dataclasses
import enum
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..analysis import diagram_distance, kaplan_yorke
from ..analysis.results import in_words
from ..data.statistics import autocorrelation, mean_period, recurrence
from ..embedding import Hyperbolicity, Verdict
from .evidence import Evidence, Reference

_FADING = 0.1  # the share of its amplitude that a cycle may lose in a period


class Status(enum.StrEnum):
    """How a check ended. `INFO` reports without judging."""

    PASS = "pass"
    FAIL = "FAIL"
    INFO = "info"
    NOT_APPLICABLE = "n/a"


@dataclasses.dataclass(frozen=True)
class Finding:
    """One row of a verification: what the model shows, against what, and what that means."""

    name: str
    status: Status
    model: str
    reference: str = ""
    note: str = ""


def _status(passed: object) -> Status:
    return Status.PASS if passed else Status.FAIL


def _not_applicable(name: str, why: str) -> Finding:
    return Finding(name, Status.NOT_APPLICABLE, "", note=f"Does not apply: {why}.")


def _without_attractor(evidence: Evidence) -> str:
    """Why the data have none, if so."""
    if evidence.runs.detrended:
        return "data with a trend have no attractor"
    if evidence.diagnosis is not None and evidence.diagnosis.kind == "stochastic":
        return "random data have no attractor"
    return ""


def _listed(values: Iterable[complex], digits: int = 4) -> str:
    texts = (
        f"{v.real:.{digits}g}" + (f" ± {abs(v.imag):.{digits + 1}g}i" if v.imag else "")
        for v in values
    )
    return ", ".join(texts)


def judge(evidence: Evidence) -> list[Finding]:
    rules = (
        _prediction,
        _synchronization,
        _bounded,
        _motion,
        _statistics,
        _exponents,
        _dimension,
        _equilibria,
        _homology,
    )
    findings = [finding for rule in rules for finding in rule(evidence)]
    if evidence.reference is not None:
        findings += _theorems(evidence, evidence.reference)
    return findings


def _prediction(evidence: Evidence) -> Iterator[Finding]:
    quality, errors = evidence.quality, evidence.one_step
    own, trivial = quality.network, min(errors.mean, errors.persistence)
    good = errors.model < min(0.8 * errors.mean, trivial)
    reason = "It predicts no better than the mean or the last value, so it has learned no dynamics."
    yield Finding(
        "Prediction", _status(good), f"one-step NMSE {errors.model:.2g}",
        f"{trivial:.2g} for the mean or last value", "" if good else reason,
    )  # fmt: skip
    yield Finding(
        "Valid time", Status.INFO,
        f"{'at least ' * (own.valid_time >= quality.horizon)}{own.valid_time:.3g}",
        f"{quality.autoregression.valid_time:.3g} for a linear model",
        f"Median of {quality.starts} starts in the data's last fifth; "
        "a test only if the model has not seen it.",
    )  # fmt: skip


def _synchronization(evidence: Evidence) -> Iterator[Finding]:
    found = evidence.synchronization
    factor = (
        f"C0 factor {found.contraction:.3g}"
        if found.bound is None
        else f"C¹ bound {found.bound:.3g}"
    )
    washout = f" It forgets its start in {found.washout} steps." if found.washout else ""
    yield Finding(
        "Synchronisation",
        _status(found.verdict != Verdict.DOES_NOT_SYNCHRONIZE),
        f"conditional exponent {found.conditional / evidence.dt:.3g}",
        factor,
        f"{found.verdict[0].upper()}{found.verdict[1:]}.{washout}",
    )


def _bounded(evidence: Evidence) -> Iterator[Finding]:
    runs = evidence.runs
    if runs.escape is not None:
        reason = "The model diverges: its run leaves the data's range, or is pinned at its limits."
        yield Finding("Bounded", Status.FAIL, f"leaves at step {runs.escape}", note=reason)
        return
    notes = []
    if runs.is_noisy:
        notes.append("The run has the model's noise put back.")
    if runs.detrended:
        notes.append("The trend is taken out of each fifth, in the run and in the data.")
    if evidence.pinned:
        notes.append(f"It lies on its own limits for {evidence.pinned:.2%} of the steps.")
    yield Finding("Bounded", Status.PASS, f"for {len(runs.judged):,} steps", note=" ".join(notes))


def _predicted(evidence: Evidence, values: np.ndarray) -> np.ndarray:
    """Known inputs are the data's own, and would only flatter a run."""
    return np.delete(values, evidence.known, axis=1)


def _motion(evidence: Evidence) -> Iterator[Finding]:
    """Whether the run without noise moves as the data would without theirs."""
    spectrum, free, diagnosis = evidence.spectrum, evidence.runs.free, evidence.diagnosis
    if why := _without_attractor(evidence):
        yield _not_applicable("Motion", why)
        return
    if evidence.known:
        yield _not_applicable("Motion", "the known inputs drive the run")
        return
    if spectrum is None or free is None:
        if evidence.escape is None:
            reason = "Without its noise the model diverges, or is pinned at its limits."
            yield Finding("Motion", Status.FAIL, "leaves the data's range", note=reason)
        return
    data, late = evidence.series, free[len(free) // 2 :]
    length = min(len(data), len(late))
    largest, error = float(spectrum.exponents[0]), float(np.nan_to_num(spectrum.errors[0]))
    if (late.std(axis=0) <= 0.01 * data.std(axis=0)).all():
        motion = "at rest"
    elif largest > error + 5 / float(spectrum.times[-1]):
        motion = "chaotic"
    else:
        motion = "on a limit cycle" if recurrence(late, length) > 0.98 else "regular"
    regular, status = recurrence(data, length) > 0.9, Status.FAIL
    if diagnosis is not None:  # noise hides how well the data repeat
        regular = diagnosis.kind == "periodic"
        status = Status.INFO if diagnosis.kind == "unclear" else status
    if not regular:
        agreed = motion == "chaotic"
    elif motion == "at rest":
        # Fitted through noise, a cycle may fade very slowly, and the noise then keeps it going.
        fading = -largest * evidence.dt * mean_period([data])
        agreed = evidence.runs.is_noisy and fading < _FADING
        motion = "on a slowly fading cycle" if agreed else motion
    else:  # weak chaos nearly repeats, so it is at odds with repeating data only if it does not
        agreed = recurrence(late, length) > 0.8
    seen = "repeats" if regular else "does not repeat"
    reason = f"The model is {'stuck ' * (motion != 'chaotic')}{motion}, while the series {seen}."
    status, note = (Status.PASS, "") if agreed else (status, reason)
    yield Finding("Motion", status, motion, f"the series {seen}", note)


def _statistics(evidence: Evidence) -> Iterator[Finding]:
    if evidence.escape is not None:
        return
    runs = evidence.runs
    data = _predicted(evidence, np.concatenate(runs.data))
    run = _predicted(evidence, runs.judged[0 if runs.detrended else len(runs.judged) // 10 :])
    spread, length = data.std(axis=0), min(len(data), len(run) // 2)
    lags = int(np.clip(2 * mean_period([data]), 5, length // 4))
    levels, unit = np.linspace(0.01, 0.99, 99), np.where(spread > 0, spread, 1)

    def distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        quantiles = (np.quantile(one, levels, axis=0) - np.quantile(other, levels, axis=0)) / unit
        correlations = autocorrelation(one, lags) - autocorrelation(other, lags)
        return np.array([np.abs(quantiles).mean(axis=0).max(), np.sqrt(np.mean(correlations**2))])

    # The data's own halves show how far two samples of one process lie apart.
    limits = np.maximum([0.25, 0.15], 1.5 * distances(*np.array_split(data, 2)))
    notes = (
        "Wasserstein distance of the worst channel, in standard deviations.",
        f"RMS difference over {lags} lags.",
    )
    for name, distance, limit, note in zip(
        ("Distribution", "Autocorrelation"), distances(data, run), limits, notes, strict=True
    ):
        yield Finding(
            name, _status(distance < limit), f"off by {distance:.2g}", f"limit {limit:.2g}", note
        )


def _exponents(evidence: Evidence) -> Iterator[Finding]:
    spectrum, reference, trust = evidence.spectrum, evidence.reference, evidence.trust
    if spectrum is None:
        if evidence.runs.detrended:
            yield _not_applicable("Exponents", _without_attractor(evidence))
            return
        note = "Along the data, since the free run does not keep to them."
        for k, pair in enumerate(zip(trust.exponents, trust.intervals, strict=True)):
            yield Finding(f"Exponent {k + 1}", Status.INFO, in_words(*pair), note=note)
        return
    count = int(evidence.trusted.sum())
    for k, (value, interval) in enumerate(zip(spectrum.exponents, trust.intervals, strict=True)):
        status, against = Status.INFO, f"{trust.exponents[k]:.4g} along the data"
        note = "Trusted: its interval is narrow." if k < count else ""
        if not np.isfinite(interval).all():
            note = "Not trusted: it may be the network's own."
        if reference is not None and k < len(true := reference.spectrum.exponents):
            noise = np.nan_to_num(np.hypot(spectrum.errors[k], reference.spectrum.errors[k]))
            room = 1.5 * noise + 0.05 * max(abs(true[k]), abs(true[0]))
            against = f"{true[k]:.4g} for the system"
            # The largest exponent must be right whether or not the data can vouch for it.
            status = _status(abs(value - true[k]) < room) if k < max(count, 1) else status
        yield Finding(f"Exponent {k + 1}", status, in_words(value, interval), against, note)
    if count and np.isfinite(dimension := float(kaplan_yorke(spectrum.exponents[:count]))):
        against = (
            "" if reference is None else f"{reference.spectrum.kaplan_yorke:.4g} for the system"
        )
        yield Finding("Kaplan–Yorke dimension", Status.INFO, f"{dimension:.4g}", against)


def _dimension(evidence: Evidence) -> Iterator[Finding]:
    if why := _without_attractor(evidence):
        yield _not_applicable("Correlation dimension", why)
        return
    data, own = evidence.dimensions["data"], evidence.dimensions.get("model")
    if own is None:
        return
    gap, room = own.dimension - data.dimension, own.error + data.error + 0.2
    status, note = Status.PASS if abs(gap) < room else Status.INFO, ""
    if data.flagged or own.flagged:
        status, note = Status.INFO, f"Not compared: {data.flag or own.flag}."
    elif gap > 2 * room:
        status, note = Status.FAIL, "The model's attractor is far thicker than the data's."
    elif gap < -room:
        note = "The data fill more dimensions: through noise, or through what the model misses."
    shown = [f"{x.dimension:.2f} ± {x.error:.2f}".replace("nan ± nan", "none") for x in (own, data)]
    yield Finding("Correlation dimension", status, shown[0], f"{shown[1]} for the data", note)


def _equilibria(evidence: Evidence) -> Iterator[Finding]:
    if evidence.runs.detrended:
        yield _not_applicable("Equilibria", _without_attractor(evidence))
        return
    reference, matches = evidence.reference, []
    if reference is not None:
        matches = [match for match in evidence.matches if not match.true.far]
        if not evidence.matches and any(not point.far for point in reference.equilibria):
            yield Finding("Equilibria", Status.FAIL, "none found", f"{len(reference.equilibria)}")
    for match in matches:
        size = np.linalg.norm(evidence.series.std(axis=0))
        good = match.distance < 0.1 * size and match.rate_distances[0] < 0.1 * abs(
            match.true.rates[0]
        )
        yield Finding(
            "Equilibrium", _status(good),
            f"({_place(match.found.observed, size)}), rate {_listed(match.rates[:1])}",
            f"{match.distance:.2g} away, rate {_listed(match.true.rates[:1])}",
            f"The model's next nearest is {match.runner_up:.3g} away.",
        )  # fmt: skip
    others = [point for point in evidence.equilibria if not any(point is m.found for m in matches)]
    for point in others[:6]:
        yield Finding(
            "Equilibrium", Status.INFO,
            f"({_place(point.observed, evidence.series.std())}), rate {_listed(point.rates[:1])}",
            note="Far from the data, so only an extrapolation." if point.far else "",
        )  # fmt: skip


def _place(point: np.ndarray, size: Any) -> str:
    return _listed(np.where(np.abs(point) < 1e-4 * size, 0, point)[:4]) + ", …" * (len(point) > 4)


def _homology(evidence: Evidence) -> Iterator[Finding]:
    if why := _without_attractor(evidence):
        yield _not_applicable("Homology", why)
        return
    diagrams = evidence.shapes.diagrams
    if (own := diagrams.get("autonomous")) is None:
        return
    others = {"driven": diagrams["driven"]}
    if evidence.reference is not None:
        others["system"] = evidence.reference.homology
    for name, other in others.items():
        same = own.betti[1] == other.betti[1]
        distance = diagram_distance(own, other, relative=True)
        # A hole near the threshold may fall on either side of it by chance.
        status = Status.PASS if same else Status.INFO if distance < 0.1 else Status.FAIL
        yield Finding(
            "Homology", status, f"b1 = {own.betti[1]}",
            f"b1 = {other.betti[1]} {'when driven' if name == 'driven' else 'for the system'}",
            f"The H1 diagrams differ by {distance:.1%} of the diameter.",
        )  # fmt: skip


def _theorems(evidence: Evidence, reference: Reference) -> Iterator[Finding]:
    found, conjugacy = reference.embedding, reference.conjugacy
    if found is None or conjugacy is None:
        return
    faults = ["Df loses rank."] * (not found.immersive) + ["Distinct points meet."] * (
        not found.injective
    )
    yield Finding(
        "Embedding", _status(found.passed),
        f"conditioning {found.conditioning:.2g}, {found.false_neighbors:.1%} false neighbours",
        note=" ".join(faults),
    )  # fmt: skip
    yield Finding(
        "Conjugacy", _status(conjugacy.residual < 0.05), f"residual {conjugacy.residual:.2g}",
        "limit 0.05", f"The readout's C¹ error is {conjugacy.c1_error:.2g}.",
    )  # fmt: skip
    tangent = reference.spectrum.exponents
    if evidence.spectrum is not None and len(evidence.spectrum.exponents) > len(tangent):
        rates = Hyperbolicity.of(evidence.spectrum.exponents, tangent)
        weak = "The attractor may be right, but the theorem does not promise that it persists."
        yield Finding(
            "Normal hyperbolicity", Status.PASS if rates.normally_hyperbolic else Status.INFO,
            f"transverse rate {rates.transverse:.4g}", f"lowest tangent rate {tangent.min():.4g}",
            "" if rates.normally_hyperbolic else weak,
        )  # fmt: skip
