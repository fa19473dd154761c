"""Several forecasts, weighted by lead time, and the history that they are made from."""

import dataclasses
import itertools
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..checks import require_shape
from .experts.base import Expert, Guess
from .experts.examples import Examples
from .experts.linear import Autoregression

FREE_RUN = "the free run"


class History(NamedTuple):
    """The part of a model's state that its blend needs.

    Attributes:
        samples: The last ones, scaled, oldest first. The first that was seen fills the rest.
        age: Zero before any sample. Then one, plus the number of the last that are forecasts.
    """

    samples: Float[Array, "length channels"]
    age: Float[Array, ""]

    def after(self, sample: Float[Array, " channels"], age: Any = 1) -> "History":
        """The history with one more sample."""
        shifted = jnp.concatenate([self.samples[1:], sample[None]])
        samples = jnp.where(self.age > 0, shifted, sample[None])
        return History(samples, jnp.asarray(age, sample.dtype))

    def joined(self) -> Float[Array, " size"]:
        """As one array."""
        return jnp.append(self.samples.ravel(), self.age)


class Blend(eqx.Module):
    """What a model forecasts by, where its free run alone is not the best estimate.

    Attributes:
        linear: The first expert.
        others: The rest.
        onward: What goes on from the blended values, past the `reach`.
        weights: At each lead, those of the free run and then of each expert. They sum to one.
        residual: The root mean square of its held-out one-step errors, in scaled units.
    """

    linear: Autoregression
    others: tuple[Expert, ...]
    onward: Autoregression
    weights: Float[Array, "parts reach channels"]
    residual: Float[Array, " channels"]

    def __check_init__(self) -> None:
        shape = (1 + len(self.experts), self.reach, len(self.linear.intercept))
        require_shape(self.weights, "The blend's weights", shape)

    @property
    def experts(self) -> tuple[Expert, ...]:
        """All of them, in the order of their weights."""
        return (self.linear, *self.others)

    @property
    def reach(self) -> int:
        """The number of leads that have weights."""
        return self.weights.shape[-2]

    @property
    def memory(self) -> int:
        """The number of past samples that it looks at."""
        return max(expert.memory for expert in (*self.experts, self.onward))

    @property
    def size(self) -> int:
        """The length of its part of a state. A forecast goes on from the history before its start,
        so there is room for the reach too."""
        return (self.memory + self.reach) * self.weights.shape[-1] + 1

    def history(self, state: Float[Array, " dim"]) -> History:
        """That part, with which a state ends."""
        return History(state[-self.size : -1].reshape(self.memory + self.reach, -1), state[-1])

    def shares(self, horizon: int | None = None) -> dict[str, float]:
        """The mean weight of each kind of forecast up to the horizon, largest first."""
        means = np.asarray(self.weights)[:, :horizon].mean(axis=(1, 2))
        names = [FREE_RUN, *(expert.name for expert in self.experts)]
        shares = {name: float(means[np.equal(names, name)].sum()) for name in names}
        return dict(sorted(shares.items(), key=lambda pair: -pair[1]))

    def fitted(self, examples: Examples) -> Self:
        """The blend with the same weights and settings, and its experts fitted to other data. If
        those are too few for one, the linear model takes its weight."""
        blend = jax.device_get(self)
        kept = np.array([True, *(expert.can_learn(examples) for expert in blend.experts)])
        weights = np.array(blend.weights)[kept]
        weights[1] += np.asarray(blend.weights)[~kept].sum(axis=0)
        linear, *others = (x.fitted(examples) for x in itertools.compress(blend.experts, kept[1:]))
        onward = blend.onward.fitted(examples)
        return dataclasses.replace(
            blend, linear=linear, others=tuple(others), onward=onward, weights=weights
        )


def mixed(weights: Any, values: Any, spreads: Any) -> Guess:
    """The weighted mean of forecasts along the first axis, and the spread of all their outcomes."""
    mean = (weights * values).sum(axis=0)
    return Guess(mean, (weights * (spreads + abs(values - mean[None]))).sum(axis=0))
