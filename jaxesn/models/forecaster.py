"""A model that is fed its own output, and so is a map."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from .._backend import rollouts
from .._backend.tracing import array_module
from ..checks import require_shape
from ..data import Scaling
from ..data.gaps import bridge
from ..errors import DataError
from ..maps import Map
from ..reservoirs import Reservoir
from .blend import Blend
from .calibration import Calibration
from .model import Fitting, Model, State
from .parametric import Variation, at_value
from .physics import Physics

if TYPE_CHECKING:
    from .recipes import Recipe

_ON_LIMIT = 1e-4  # standard deviations from a limit, within which a value lies on it


class Posterior(NamedTuple):
    """What the data leave open about a model's dynamics.

    Attributes:
        draws: A stack of maps that suit the data about as well.
        spare: How many of its coordinates the system may not have.
        hidden: Whether any of them was not measured, and the data leave it some freedom.
        misfit: The error of its rates of change, as a share of the spread per unit time.
        sum_error: The standard error of the sum of its exponents, by the likelihood's curvature.
    """

    draws: Map
    spare: int
    hidden: Bool[Array, ""]
    misfit: Float[Array, ""]
    sum_error: Float[Array, ""]


class Forecaster(Model, Map):
    """A `Model` whose output is the next sample. `fit`, `autofit` and `load` make one.

    Its state is the reservoir's, followed by the last scaled input if it has a `baseline`, by the
    anchor of its `corridor` if it has one, and by the last samples if it has a `blend`.

    Attributes:
        mean, spread: The mean and standard deviation of each channel of the training data.
        dt: The time between samples.
        fitting: How it was fitted.
        known: The channels that are inputs, such as a control signal. A forecast is given their
            coming values.
        blend: What `forecast` weighs against the free run, if anything. As a map, and to every
            analysis, the model is its closed loop alone.
        calibration: The errors of its held-out forecasts, from which `intervals` come.
        variation: For a model with a control parameter, what `bifurcations` needs.
    """

    mean: Float[Array, " channels"]
    spread: Float[Array, " channels"]
    dt: Float[Array, ""]
    fitting: Fitting
    known: tuple[int, ...] = eqx.field(static=True, default=(), kw_only=True)
    blend: Blend | None = eqx.field(default=None, kw_only=True)
    calibration: Calibration | None = eqx.field(default=None, kw_only=True)
    variation: Variation | None = eqx.field(default=None, kw_only=True)

    def __check_init__(self) -> None:
        for statistic in (self.mean, self.spread):
            require_shape(statistic, "A statistic of the channels", (self.channels,))
        require_shape(self.dt, "dt", ())
        if not set(self.known) < set(range(self.channels)):
            raise DataError(f"Of {self.channels} channels, {self.known} cannot be the known ones.")

    @property
    def output_scaling(self) -> Scaling:
        """The outputs are scaled as the inputs are."""
        return self.scaling

    @property
    def is_known(self) -> Bool[np.ndarray, " channels"]:
        """For each channel, whether it is among the `known`."""
        return np.isin(np.arange(self.channels), self.known)

    @property
    def relative_residual(self) -> Float[np.ndarray, " channels"]:
        """Its one-step errors in training, as shares of the spread; zero for known channels."""
        spread = np.asarray(self.spread)
        residual = np.asarray(self.fitting.residual) * np.asarray(self.scaling.scale)
        return np.where(self.is_known, 0, residual / np.where(spread > 0, spread, np.inf))

    @property
    def physics(self) -> Map | None:
        """The equations that it corrects, if any. `models.constants` lists their constants."""
        return self.baseline.system if isinstance(self.baseline, Physics) else None

    @property
    def dynamics(self) -> Map:
        """The map whose exponents and equilibria are the model's: by default the closed loop."""
        return self.without_blend()

    def at(self, value: ArrayLike) -> "Forecaster":
        """The ordinary model at one value of its control parameter, which is then no channel.

        It has no guard, so that a collapse shows, and no intervals. Take its state from
        `synchronize`. It passes through `jit`, `vmap` and `grad`.

        Raises:
            DataError: If the model was fitted without `parameters`, or the value is not finite.
        """
        return at_value(self, value)

    def point_of(self, state: Float[Array, "... dim"]) -> Float[Array, "... coordinates"]:
        """Where a state lies in the space of the `dynamics`."""
        return state[..., : self.dynamics.dimension]

    def state_at(self, point: Float[Array, "... coordinates"]) -> Float[Array, "... dim"]:
        """The state for a point of the `dynamics`. It has no history, and no doubt."""
        rest = [(0, 0)] * (point.ndim - 1) + [(0, self.dimension - point.shape[-1])]
        return array_module(point).pad(point, rest)

    def without_blend(self) -> Self:
        """The model whose forecast is its free run. Its states are the first part of this one's."""
        if self.blend is None:
            return self
        return dataclasses.replace(self, blend=None, calibration=None)

    @property
    def dimension(self) -> int:
        return super().dimension + (0 if self.blend is None else self.blend.size)

    def split(self, x: Float[Array, " dim"]) -> State:
        state = super().split(x)
        return state if self.blend is None else state._replace(history=x[-self.blend.size :])

    def state_of(self, units: Float[Array, " size"], sample: Float[Array, " channels"]) -> State:
        empty = None if self.blend is None else jnp.zeros(self.blend.size, self.dtype)
        return super().state_of(units, sample)._replace(history=empty)

    def update(self, state: State, sample: Float[Array, " channels"]) -> State:
        return super().update(state, sample)._replace(history=self.history_after(state, sample))

    def history_after(
        self, state: State, sample: Float[Array, " channels"]
    ) -> Float[Array, " history"] | None:
        """The history with one more sample, if the model keeps one."""
        if self.blend is None or state.history is None:
            return None
        return self.blend.history(state.history).after(sample).joined()

    @property
    def posterior(self) -> Posterior | None:
        """None, unless its fit gave one."""
        return None

    @property
    def leaves_only_noise(self) -> bool:
        """Whether its fit showed that all which it misses is the sensor's noise."""
        return False

    def recipe(self, reservoir: Reservoir | None = None, **changes: Any) -> "Recipe | None":
        """How `refit` is to fit it again; None for the ridge regression that `fitting` records."""
        return None

    def unguarded(self) -> Self:
        return self.limited(None)

    def advance(
        self, state: State, given: Float[Array, " channels"] | None = None
    ) -> tuple[State, Float[Array, " channels"]]:
        """One step of the closed loop. Every forecast and analysis goes through here.

        Args:
            state: Where the model is.
            given: Scaled values to feed it in place of its own predictions; NaN where none.

        Returns:
            The next state, and the scaled sample that led to it.
        """
        sample = given_or(given, self.output(state))
        anchor = self.anchor_after(state, sample, given)
        return self.update(state, sample)._replace(anchor=anchor), sample

    def anchor_after(
        self, state: State, sample: Float[Array, " channels"], given: Array | None
    ) -> Float[Array, " channels"] | None:
        """That of the corridor, if any. It follows a prediction no faster than the pace."""
        if self.corridor is None or state.anchor is None:
            return None
        enlargement = self.corridor.enlargement(self.scaling.decode(state.anchor))
        pace = self.corridor.pace * enlargement / self.scaling.scale
        followed = jnp.clip(sample, state.anchor - pace, state.anchor + pace)
        return lax.stop_gradient(given_or(given, followed))

    def step(self, x: Float[Array, " dim"]) -> Float[Array, " dim"]:
        """The closed loop as a map. Any `known` inputs are held at their training mean."""
        return self.step_with(x, self.inputs_among(self.scaling.encode(self.mean)))

    def step_with(
        self, x: Float[Array, " dim"], given: Float[Array, " channels"] | None
    ) -> Float[Array, " dim"]:
        """`advance` for a joined state, as the analyses see it.

        It goes where a forecast goes, but its Jacobian is that of the network alone. The slope of
        a limit is zero, and says nothing about the dynamics.
        """
        state = self.split(x)
        guarded = self.join(self.advance(state, given)[0])
        if not self.is_guarded:
            return guarded
        free = self.join(self.update(state, given_or(given, self.estimate(state))))
        return lax.stop_gradient(guarded) + (free - lax.stop_gradient(free))

    def inputs_among(self, samples: Float[Array, "... channels"]) -> Any:
        """The samples with NaN in all but the `known` channels; None if there are none."""
        if not self.known:
            return None
        return jnp.where(np.broadcast_to(self.is_known, samples.shape), samples, jnp.nan)

    def teacher_force_gaps(
        self, state: State | None, samples: Float[Array, "time channels"], count: Int[Array, ""]
    ) -> State:
        """A gap is filled with the model's own prediction once that beats persistence, and with a
        straight line before. A known input is never predicted."""

        def step(loop: tuple[State, Array, Array], item: tuple[Array, Array]) -> tuple[Any, None]:
            (state, previous, trusted), (seen, line) = loop, item
            missing, guess = jnp.isnan(seen), self.output(state)
            predicted = missing & trusted & ~self.is_known
            state, sample = self.advance(state, jnp.where(predicted, jnp.nan, line))
            judged = ~missing & ~self.is_known
            gain = jnp.sum(jnp.where(judged, (line - previous) ** 2 - (line - guess) ** 2, 0))
            return (state, sample, jnp.where(judged.any(), gain > 0, trusted)), None

        lines, trusted = bridge(samples), jnp.array(state is not None)
        if state is None:
            state = self.state_of(self.reservoir.initial_state(), lines[0])
        return rollouts.run(step, (state, lines[0], trusted), (samples, lines), count=count)[0][0]

    def pinned(self, values: Float[Array, "*rows channels"]) -> Bool[Array, "*rows"]:
        """Which rows of a forecast have a prediction that lies on the limits.

        A floor of zero does not count, since the data themselves lie on it.
        """
        if self.limits is None:
            return jnp.zeros(values.shape[:-1], bool)
        wide = functools.partial(jnp.broadcast_to, shape=values.shape)
        low, high = self.limits
        low = jnp.where(low == 0, -jnp.inf, low)
        distance = jnp.minimum(values - wide(low), wide(high) - values)
        predicted = (self.spread > 0) & ~self.is_known
        return jnp.any((distance < _ON_LIMIT * wide(self.spread)) & wide(predicted), axis=-1)

    def stalled(self, run: Float[np.ndarray, "time channels"]) -> bool:
        """Whether a run ends at rest against the limits, a floor of zero included."""
        if self.limits is None:
            return False
        spread = np.asarray(self.spread)
        predicted, near = (spread > 0) & ~self.is_known, _ON_LIMIT * spread
        end = run[-max(len(run) // 10, 2) :]
        touches = (np.abs(end[-1] - np.asarray(self.limits)) <= near).any(axis=0)
        return bool((np.ptp(end, axis=0) <= near)[predicted].all() and touches[predicted].any())


def given_or(given: Array | None, own: Array) -> Array:
    """The values that are given, and the model's own where those are NaN."""
    return own if given is None else jnp.where(jnp.isnan(given), own, given)


def require_forecaster(model: Any) -> None:
    if not isinstance(model, Forecaster):
        raise DataError(
            f"This needs a Forecaster, not a {type(model).__name__}. Run a Filter with predict, "
            "and an Ensemble by its own methods."
        )
