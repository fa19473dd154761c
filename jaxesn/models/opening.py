"""Starting a filter for a caller who keeps no state."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float

from .filters import Filter, predict


class Opening(NamedTuple):
    """Of the training data: how they ended, their largest step, and the targets' range.

    From a wrong state, a precise readout's first outputs are far off, and would spoil any score.
    """

    state: Float[np.ndarray, " dim"] | None
    last: Float[np.ndarray, " channels"]
    step: Float[np.ndarray, " channels"]
    low: Float[np.ndarray, " outputs"]
    high: Float[np.ndarray, " outputs"]

    @classmethod
    def of(cls, inputs: list[np.ndarray], targets: list[np.ndarray], state: Array) -> "Opening":
        step = np.fmax.reduce(np.abs(np.diff(inputs[-1], axis=0)), initial=0)
        values, end = np.concatenate(targets), np.asarray(state) if len(inputs) == 1 else None
        return cls(end, inputs[-1][-1].copy(), step, np.fmin.reduce(values), np.fmax.reduce(values))

    def predict(self, model: Filter, inputs: np.ndarray) -> np.ndarray:
        """Go on from the training data if the inputs can follow them. If not, start as though the
        first input had always held, and keep the washout's outputs in the targets' range."""
        if self.state is not None and not np.any(np.abs(inputs[0] - self.last) > 1.5 * self.step):
            return np.array(predict(model, inputs, self.state)[0])
        washout = 0 if model.fitting is None else int(model.fitting.washout)
        led = np.pad(inputs, ((washout, 0), (0, 0)), mode="edge")
        outputs = np.array(predict(model, led)[0])[washout:]
        outputs[:washout] = outputs[:washout].clip(self.low, self.high)
        return outputs
