"""Saying where a model's limits changed its outputs."""

import warnings

import numpy as np
from jaxtyping import Float

from ..data.channels import Names, channel_labels
from ..errors import GuardWarning
from .model import Model

# In standard deviations of the data.
_ROUNDING = 1e-6
_DIP = 0.25  # below a floor of zero, which an honest estimate of no rain may reach
_SHOWN = 4  # channels, and stretches of steps


def report_guard(
    model: Model,
    values: Float[np.ndarray, "*starts steps outputs"],
    corrections: Float[np.ndarray, "*starts steps outputs"],
    names: Names,
    stacklevel: int = 3,
) -> None:
    """Warn, with the steps and the channels, if the corrections are worth knowing of."""
    if not corrections.any():
        return
    spread = np.asarray(getattr(model, "spread", model.output_scaling.scale))
    least = np.where(values == 0, _DIP, _ROUNDING) * np.where(spread > 0, spread, np.inf)
    held = (np.abs(corrections) > least).reshape(-1, *values.shape[-2:])
    if not held.any():
        return
    channels = channel_labels(np.flatnonzero(held.any(axis=(0, 1))).tolist(), names)
    shown = ", ".join(map(repr, channels[:_SHOWN])) + (" and others" if channels[_SHOWN:] else "")
    starts = f", from {held.any(axis=(1, 2)).sum()} of {len(held)} starts" if len(held) > 1 else ""
    warnings.warn(
        f"The model's limits held channel {shown} in range at step "
        f"{_stretches(np.flatnonzero(held.any(axis=(0, 2))))}{starts}. The model itself is "
        "unreliable there.",
        GuardWarning,
        stacklevel=stacklevel,
    )


def _stretches(steps: np.ndarray) -> str:
    """Rising whole numbers in short, as in "3, 7 to 12"."""
    runs = np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)
    parts = [f"{run[0]} to {run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs[:_SHOWN]]
    later = sum(map(len, runs[_SHOWN:]))
    return ", ".join(parts) + (f" and {later} later ones" if later else "")
