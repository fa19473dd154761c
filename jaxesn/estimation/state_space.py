"""The state-space model: learned equations, and the filter that finds their state."""

import dataclasses
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from ..data.channels import Names
from ..data.ranges import Guard
from ..errors import DataError
from ..models import Forecaster
from ..models.forecaster import Posterior, given_or
from ..models.model import State
from ..reservoirs import Reservoir
from .fields import Equations
from .record import CLEAN
from .recursions import Belief
from .rungs import CHAOS
from .tracker import Tracker

if TYPE_CHECKING:
    from .recipes import StateSpaceRecipe

_CHANCE = 4.0  # standard errors, within which the largest of some autocorrelations is chance
_NEGLIGIBLE = 0.05  # an autocorrelation that changes no forecast


def are_white(correlations: np.ndarray, samples: int) -> bool:
    """Whether the largest autocorrelations of so many innovations are chance, or negligible."""
    return bool(correlations.max() < max(_CHANCE / np.sqrt(samples), _NEGLIGIBLE))


def noise_in_words(noise: np.ndarray, spread: np.ndarray, names: Names, white: bool) -> str:
    """Two sentences on the measurement noise and the innovations."""
    labels = [f" in {name}" for name in names] if names else [""] * len(noise)
    levels = [
        f"{size:.3g}{label} ({100 * size / own:.3g}%)"
        for size, own, label in zip(noise, spread, labels, strict=True)
    ]
    verdict = (
        "white." if white else "not white: the noise is coloured, or the model misses something."
    )
    return f"Noise found: {', '.join(levels)}. The innovations are {verdict}"


class StateSpace(Forecaster):
    """A forecaster that keeps the true state apart from its noisy measurements.

    A few coordinates, of which the first are the channels and any others hidden, follow a learned
    flow. Its `reservoir` is that flow's Kalman filter, and its state the filter's mean and
    covariance. `autofit` makes one.

    Attributes:
        prior: The precision of each of the field's parameters.
        evenness: The precision with which the prior holds the field's divergence to be constant.
        draws: A stack of equations from the posterior; None while a search judges the model.
        correlations: The largest autocorrelation of each channel's innovations in training.
        absorbed: The share of the noise's variance that the parameters took for signal.
        contraction_error: The standard error of the field's mean divergence, per radian.
        exact: Whether the equations are taken to need no process noise.
    """

    reservoir: Tracker
    prior: Float[Array, " parameters"] = eqx.field(kw_only=True)
    evenness: Float[Array, ""] = eqx.field(kw_only=True)
    draws: Equations | None = eqx.field(kw_only=True)
    correlations: Float[Array, " channels"] = eqx.field(kw_only=True)
    absorbed: Float[Array, ""] = eqx.field(kw_only=True)
    contraction_error: Float[Array, ""] = eqx.field(kw_only=True)
    exact: Bool[Array, ""] = eqx.field(kw_only=True)

    @property
    def dynamics(self) -> Equations:
        """The learned flow alone, in scaled units."""
        return dataclasses.replace(self.reservoir.equations, dt=self.dt)

    @property
    def noise(self) -> Float[Array, " channels"]:
        """The standard deviation of each channel's measurement noise, in the data's units."""
        return jnp.sqrt(self.reservoir.noise) * self.scaling.scale

    @property
    def process_noise(self) -> Float[Array, " coordinates"]:
        """The standard deviation that each coordinate gains from one sample to the next, by chance
        or through the model's error. The channels' are in the data's units."""
        equations = self.reservoir.equations
        own = jnp.sqrt(self.reservoir.process * equations.angle * equations.substeps)
        return own.at[: self.channels].multiply(self.scaling.scale)

    @property
    def white(self) -> bool:
        """Whether the innovations of training were uncorrelated, as those of a right model are."""
        return are_white(np.asarray(self.correlations), int(self.fitting.samples))

    @property
    def leaves_only_noise(self) -> bool:
        return bool(self.exact) or self.white

    def findings(self) -> str:
        """The noise and the innovations, in words."""
        return noise_in_words(
            np.asarray(self.noise), np.asarray(self.spread), self.names, self.white
        )

    @property
    def posterior(self) -> Posterior | None:
        if self.draws is None:
            return None
        dynamics = self.dynamics
        draws = jax.vmap(lambda draw: dataclasses.replace(draw, dt=self.dt))(self.draws)
        per_time = dynamics.angle * dynamics.substeps / self.dt
        is_pinned = self.exact & (self.reservoir.noise.max() < CLEAN**2)
        return Posterior(
            draws=draws,
            spare=max(dynamics.dimension - max(self.channels, CHAOS), 0),
            hidden=(dynamics.dimension > self.channels) & ~is_pinned,
            misfit=jnp.sqrt(self.reservoir.process.sum()) * per_time,
            sum_error=self.contraction_error * per_time,
        )

    def history_after(
        self, state: State, sample: Float[Array, " channels"]
    ) -> Float[Array, " history"] | None:
        """Its prediction stands in for a gap."""
        return super().history_after(state, given_or(sample, self.output(state)))

    def advance(
        self, state: State, given: Float[Array, " channels"] | None = None
    ) -> tuple[State, Float[Array, " channels"]]:
        """Its own prediction tells the filter nothing, so that counts as a gap."""
        seen = jnp.full(self.channels, jnp.nan, self.dtype) if given is None else given
        return self.update(state, seen), given_or(given, self.output(state))

    def step_with(
        self, x: Float[Array, " dim"], given: Float[Array, " channels"] | None
    ) -> Float[Array, " dim"]:
        """The covariance is no part of the dynamics: it has no slope, and without data it waits."""
        tracker, state = self.reservoir, self.split(x)
        mean, covariance = tracker.belief_of(state.units)
        belief = Belief(mean, lax.stop_gradient(covariance))
        if given is None:
            belief = belief._replace(mean=tracker.equations.step(mean))
        else:
            belief = tracker.belief_of(tracker.step(tracker.state_of(belief), given))
        units = tracker.state_of(Belief(belief.mean, lax.stop_gradient(belief.covariance)))
        history = self.history_after(state, given_or(given, self.output(state)))
        return self.join(state._replace(units=units, history=history))

    def teacher_force_gaps(
        self, state: State | None, samples: Float[Array, "time channels"], count: Int[Array, ""]
    ) -> State:
        """The filter runs through a gap by itself."""
        return self.teacher_force(state or self.initial_state(), samples, count)

    def recipe(self, reservoir: Reservoir | None = None, **changes: Any) -> "StateSpaceRecipe":
        from .recipes import StateSpaceRecipe

        changes.pop("key", None)  # its fit draws nothing that a key could change
        if refused := [*changes, *([] if reservoir is None else ["reservoir"])]:
            raise DataError(
                f"A state-space model is fitted without {', '.join(refused)}. For a network, give "
                "autofit families=['esn']."
            )
        return StateSpaceRecipe(
            tracker=self.reservoir,
            scaling=self.scaling,
            prior=self.prior,
            evenness=float(self.evenness),
            exact=bool(self.exact),
            guard=Guard(),
            draws=self.draws,
        )
