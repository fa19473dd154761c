"""How good a model's held-out forecasts are, beside simple rivals."""

import dataclasses

import jax
import numpy as np
from jaxtyping import Array
from numpy.lib.stride_tricks import sliding_window_view

from .holdout import Holdout
from .metrics import squared_error, valid_time


@dataclasses.dataclass(frozen=True)
class Skill:
    """Medians over the held-out starts.

    Attributes:
        valid_time: In the units of dt. It cannot exceed the horizon.
        nmse: Over the whole horizon, against the variance of the training data.
        one_step_nmse: The same for the first step alone; a mean over the starts.
    """

    valid_time: float
    nmse: float
    one_step_nmse: float

    @classmethod
    def of(cls, forecasts: np.ndarray, holdout: Holdout, dt: float) -> "Skill":
        error, steps = map(np.asarray, _errors(forecasts, holdout))
        return cls(
            float(np.median(steps)) * dt,
            float(np.median(np.nanmean(error, axis=1))),
            float(np.mean(error[:, 0])),
        )


@jax.jit
def _errors(forecasts: Array, holdout: Holdout) -> tuple[Array, Array]:
    truth, spread = holdout.truth, holdout.spread
    return squared_error(forecasts, truth, spread), valid_time(forecasts, truth, scale=spread)


@dataclasses.dataclass(frozen=True)
class Quality:
    """Forecasts of a held-out fifth of the data by models fitted to the rest.

    The search chose its settings on the same forecasts, so the network's figures are optimistic.
    """

    network: Skill
    autoregression: Skill
    persistence: Skill
    mean: Skill
    starts: int
    horizon: float

    @classmethod
    def of(cls, forecasts: np.ndarray, holdout: Holdout, dt: float) -> "Quality":
        last = np.asarray(holdout.recent)[:, -1:]
        held, mean = (np.broadcast_to(x, forecasts.shape) for x in (last, holdout.mean))
        skills = (
            Skill.of(x, holdout, dt) for x in (forecasts, _autoregression(holdout), held, mean)
        )
        network, autoregression, persistence, average = skills
        return cls(network, autoregression, persistence, average, len(last), holdout.horizon * dt)

    @property
    def predictable(self) -> bool:
        """Whether anything beats the mean clearly, even one step ahead."""
        skills = (self.network, self.autoregression, self.persistence)
        return min(skill.one_step_nmse for skill in skills) < 0.8 * self.mean.one_step_nmse

    def __str__(self) -> str:
        lines = [
            f"Held-out forecasts: {self.starts} starts, each {self.horizon:.4g} time units long",
            f"{'':16}{'valid time':>12}{'NMSE':>11}{'one-step NMSE':>15}",
        ]
        for name in ("network", "autoregression", "persistence", "mean"):
            skill = getattr(self, name)
            time = f"{'>= ' * (skill.valid_time >= self.horizon)}{skill.valid_time:.4g}"
            lines.append(f"{name:16}{time:>12}{skill.nmse:>11.3g}{skill.one_step_nmse:>15.3g}")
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
    order = max(1, min(holdout.washout, 64, 256 // channels, masks[0].sum() // (8 * channels)))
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
    values = np.concatenate(list(map(fold, masks, *parts)))
    return (values * scale + center).astype(data.dtype)
