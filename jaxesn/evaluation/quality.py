"""How good a model's held-out forecasts are, beside simple rivals."""

import dataclasses

import jax
import numpy as np
from jaxtyping import Array
from numpy.lib.stride_tricks import sliding_window_view

from ..data import Dataset, Scaling
from ..data.gaps import bridged
from .holdout import PARTS, Holdout
from .metrics import squared_error, valid_time

_RIVALS = {"autoregression": "the autoregression", "persistence": "persistence", "mean": "the mean"}
_ROW = "{:14}{:>19}{:>11}{:>12}{:>15}"
_MOST_TAPS, _MOST_TERMS = 64, 256  # of a linear rival


@dataclasses.dataclass(frozen=True)
class Skill:
    """One method's forecasts from the held-out starts. No error is capped.

    Attributes:
        valid_time: The median, in the units of dt. It cannot exceed the horizon.
        nmse: The mean over starts and lead times, against the variance of the training data.
        one_step_nmse: The same for the first step alone.
        worst_nmse: That of the worst start.
    """

    valid_time: float
    nmse: float
    one_step_nmse: float
    worst_nmse: float

    @classmethod
    def of(cls, forecasts: np.ndarray, holdout: Holdout, dt: float) -> "Skill":
        error, steps = map(np.asarray, _errors(forecasts, holdout))
        return cls(
            float(np.median(steps)) * dt,
            float(np.nanmean(error)),
            float(np.mean(error[:, 0])),
            float(np.max(np.nanmean(error, axis=1))),
        )


@jax.jit
def _errors(forecasts: Array, holdout: Holdout) -> tuple[Array, Array]:
    truth, spread = holdout.truth, holdout.spread
    return squared_error(forecasts, truth, spread), valid_time(forecasts, truth, scale=spread)


@dataclasses.dataclass(frozen=True)
class Quality:
    """Forecasts of a held-out fifth of the data by models fitted to the rest.

    The search chose its settings on the same forecasts, so the network's figures are optimistic.

    Attributes:
        network: That of the model's free run.
        blend: That of its blend, if it has one. Its weights were chosen on these forecasts too.
    """

    network: Skill
    autoregression: Skill
    persistence: Skill
    mean: Skill
    starts: int
    horizon: float
    blend: Skill | None = None

    @classmethod
    def of(
        cls, forecasts: np.ndarray, holdout: Holdout, dt: float, blended: np.ndarray | None = None
    ) -> "Quality":
        last = np.asarray(holdout.recent)[:, -1:]
        held, mean = (np.broadcast_to(x, forecasts.shape) for x in (last, holdout.mean))
        skills = (
            Skill.of(x, holdout, dt) for x in (forecasts, _autoregression(holdout), held, mean)
        )
        network, autoregression, persistence, average = skills
        blend = None if blended is None else Skill.of(blended, holdout, dt)
        horizon = holdout.horizon * dt
        return cls(network, autoregression, persistence, average, len(last), horizon, blend)

    @property
    def forecast(self) -> Skill:
        """That of what `forecast` gives: the blend if there is one, and else the free run."""
        return self.blend or self.network

    @property
    def predictable(self) -> bool:
        """Whether anything beats the mean clearly, even one step ahead."""
        skills = (self.forecast, self.autoregression, self.persistence)
        return min(skill.one_step_nmse for skill in skills) < 0.8 * self.mean.one_step_nmse

    @property
    def better_rival(self) -> str | None:
        """The simple rival with the least mean error, if that is less than the `forecast`'s."""
        best = min(_RIVALS, key=lambda name: getattr(self, name).nmse)
        return best if getattr(self, best).nmse < self.forecast.nmse else None

    def __str__(self) -> str:
        heads = ("median valid time", "mean NMSE", "worst NMSE", "one-step NMSE")
        lines = [
            f"Held-out forecasts: {self.starts} starts, each {self.horizon:.4g} time units long",
            _ROW.format("", *heads),
        ]
        own = ("network",) if self.blend is None else ("blend", "network")
        for name in (*own, *_RIVALS):
            skill = getattr(self, name)
            time = f"{'>= ' * (skill.valid_time >= self.horizon)}{skill.valid_time:.4g}"
            errors = (skill.nmse, skill.worst_nmse, skill.one_step_nmse)
            lines.append(_ROW.format(name, time, *(f"{error:.3g}" for error in errors)))
        if (rival := self.better_rival) is not None:
            lines.append(
                f"A simple rival is better over this horizon: {_RIVALS[rival]} has a mean NMSE of "
                f"{getattr(self, rival).nmse:.3g}, and the {own[0]} {self.forecast.nmse:.3g}."
            )
        if not self.predictable:
            lines.append(
                "Nothing is predictable here: no forecast does clearly better than the mean."
            )
        return "\n".join(lines)


def _autoregression(holdout: Holdout) -> np.ndarray:
    """Forecasts by a least-squares linear model of the most recent samples, fitted fold by fold."""
    data, masks = np.asarray(holdout.values), np.asarray(holdout.masks)
    center, spread = np.asarray(holdout.mean), np.asarray(holdout.spread)
    scale = np.where(spread > 0, spread, 1)
    inputs = (data.astype(float) - center) / scale
    channels = inputs.shape[1]
    order = max(
        1,
        min(holdout.washout, _MOST_TAPS, _MOST_TERMS // channels, masks[0].sum() // (8 * channels)),
    )
    recent = (np.asarray(holdout.recent)[:, -order:] - center) / scale

    def fold(mask: np.ndarray, recent: np.ndarray, given: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(mask)
        past = sliding_window_view(inputs, (order, channels))[rows - order + 1]
        design = np.c_[past.reshape(len(rows), order * channels), np.ones(len(rows))]
        weights = np.linalg.lstsq(design, inputs[rows + 1], rcond=1e-6)[0]
        window, values = recent.reshape(len(recent), -1), []
        for told in given.swapaxes(0, 1):
            guess = np.clip(window @ weights[:-1] + weights[-1], -1e6, 1e6)
            values.append(np.where(np.isnan(told), guess, told))
            window = np.c_[window[:, channels:], values[-1]]
        return np.stack(values, axis=1)

    given = np.full(holdout.truth.shape, np.nan) if holdout.given is None else holdout.given
    parts = (np.split(x, len(masks)) for x in (recent, (np.asarray(given) - center) / scale))
    values = np.concatenate(list(map(fold, masks, *parts, strict=True)))
    return (values * scale + center).astype(data.dtype)


def linear_filter_nmse(dataset: Dataset) -> float:
    """That of a least-squares filter of the last inputs, on each fifth by a fit to the rest."""
    assert dataset.targets is not None
    washout, channels = dataset.washout, dataset.channels
    taps = max(1, min(washout + 1, _MOST_TAPS, _MOST_TERMS // channels))
    scaling = Scaling.over(dataset.series)
    scaled = [(bridged(item) - scaling.center) / scaling.scale for item in dataset.series]
    past = [sliding_window_view(item, taps, axis=0)[washout + 1 - taps :] for item in scaled]
    design = np.concatenate(past).reshape(-1, taps * channels)
    design = np.c_[design, np.ones(len(design))]
    errors = []
    for target in np.concatenate([item[washout:] for item in dataset.targets]).astype(float).T:
        rows, wanted = design[~np.isnan(target)], target[~np.isnan(target)]
        if len(wanted) == 0:
            continue
        wanted = (wanted - wanted.mean()) / (wanted.std() or 1)
        gram, moments, squares = rows.T @ rows, rows.T @ wanted, 0.0
        for part, own in zip(*(np.array_split(x, PARTS) for x in (rows, wanted)), strict=True):
            weights = np.linalg.lstsq(gram - part.T @ part, moments - part.T @ own, rcond=1e-12)[0]
            squares += np.sum((part @ weights - own) ** 2)
        errors.append(squares / len(wanted))
    return float(np.mean(errors)) if errors else np.nan
