"""Fitting a state-space model of a known shape to data, from a near one."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from .._backend import devices
from .._backend.threads import blas_threads
from .._backend.tracing import in_precision, is_concrete, staged, to_device
from ..data import Block, Scaling
from ..data.ranges import Guard
from ..errors import DataError, NumericalError
from ..models import Recipe
from ..models.model import Fitting
from ..readouts import Linear
from .descent import Fit, Innovations, descend, innovations_of, with_starts
from .fields import Equations
from .priors import divergence_error
from .record import is_clean
from .rungs import box_round, side_by_side
from .segments import DRAFT_ANGLE, Segments, View
from .state_space import StateSpace
from .tracker import Tracker

_DRAWS = 10
_ROUNDS = 25
_SURVEYED = 512  # states, over which the divergence is averaged
_DRAW_ROUNDS, _CHEAP_DRAW_ROUNDS, _CHEAP = 6, 20, 100  # the latter for up to so many parameters
_TOLERANCE = 5.0  # of the deviance: a fraction of what the parameters take from the noise
_MEMORY = 200  # radians, over which the error of fitted parameters builds up in a filter


@contextlib.contextmanager
def on_host_in_float64() -> Iterator[None]:
    """Where fits run. Their steps are too small for an accelerator, and their Gauss–Newton matrices
    too ill-conditioned for float32."""
    with devices.on_host(), jax.enable_x64(True), blas_threads(0):
        yield


def scaled_series(block: Block, scaling: Scaling) -> list[np.ndarray]:
    """The series of a block in scaled units, without the rows that its fold holds out."""
    block = jax.device_get(block)
    center, scale = (np.asarray(part, float) for part in (scaling.center, scaling.scale))
    values = (np.asarray(block.inputs, float)[: block.length] - center) / scale
    firsts = np.flatnonzero(block.position == 0)[1:]
    if block.mask is None:
        return np.split(values, firsts)
    fitted = np.asarray(block.mask)[: block.length]
    held_out = np.asarray(_usable(block))[: block.length] & ~fitted
    pieces = []
    parts = (np.split(x, firsts) for x in (values, fitted, held_out))
    for series, own_fitted, own_held_out in zip(*parts, strict=True):
        rows = np.flatnonzero(own_held_out)
        if len(rows) == 0:
            pieces.append(series)
            continue
        # Rows next to the held-out ones that no fit could use may belong to them.
        usable = np.flatnonzero(own_fitted)
        pieces.append(series[: usable[usable < rows[0]].max(initial=-2) + 2])
        pieces.append(series[usable[usable > rows[-1]].min(initial=len(series)) + 1 :])
    return [piece for piece in pieces if len(piece)]


@jax.jit
def _usable(block: Block) -> Bool[Array, " time"]:
    return dataclasses.replace(block, mask=None).usable(block.statistics())


class StateSpaceRecipe(Recipe):
    """A state-space model, to be moved to the nearest optimum for other data.

    Attributes:
        tracker, scaling, prior, evenness, exact: Those of the model to start from.
        key: If given, the result is a draw from the posterior rather than its peak.
        draws: The `draws` that such a model is to have.
    """

    traceable: ClassVar[bool] = False

    tracker: Tracker
    scaling: Scaling
    prior: Float[Array, " parameters"]
    evenness: float
    exact: bool
    guard: Guard
    key: PRNGKeyArray | None = None
    draws: Equations | None = None

    @classmethod
    def of(cls, fit: Fit, substeps: int, scaling: Scaling, exact: bool) -> "StateSpaceRecipe":
        """From a fit to data that this scaling standardised."""
        tracker, prior = fit.tracker(1 / substeps, substeps), staged(fit.prior)
        return cls(
            tracker=tracker,
            scaling=scaling,
            prior=prior,
            evenness=fit.evenness,
            exact=exact,
            guard=Guard(),
        )

    @property
    def width(self) -> int:
        return self.tracker.width

    def drawn(self, keys: PRNGKeyArray) -> list[Self]:
        return [self, *(dataclasses.replace(self, key=key) for key in keys[1:])]

    def fit(self, block: Block, earlier: Any = None) -> tuple[StateSpace, Float[Array, " dim"]]:
        model = self._model(block, with_draws=True)
        return _stacked([model]), model.reservoir.initial_state()

    def fit_folds(self, block: Block, masks: Bool[Array, "folds time"]) -> StateSpace:
        folds = [dataclasses.replace(block, mask=mask) for mask in np.asarray(masks)]
        return _stacked([_stacked([self._model(fold, with_draws=False)]) for fold in folds])

    def _model(self, block: Block, with_draws: bool) -> StateSpace:
        if not is_concrete(self, block):
            raise DataError("A state-space fit decides as it goes, so it cannot be traced.")
        if block.known:
            raise DataError("A state-space model takes no known inputs.")
        series, washout = scaled_series(block, self.scaling), max(int(block.washout), 1)
        seed = [0] if self.key is None else np.asarray(jax.random.key_data(self.key)).tolist()
        random = np.random.default_rng(seed)
        with on_host_in_float64():
            start = self._start()
            segments = Segments.of(series, washout, 2 * np.pi / start.angle)
            view = segments.whole(start.angle, is_clean(start.noise))
            weights = None if self.key is None else _bootstrap(view, random)
            fit = with_starts(start, segments.lead_in(start.angle))
            fit = descend(
                fit, view, _ROUNDS, tolerance=_TOLERANCE, hold_process=self.exact, weights=weights
            )
            innovations = None if fit.states is None else innovations_of(fit, view)
            # A draw may lose a stretch that it gave little weight. Most must beat the mean.
            if innovations is None or not innovations.usual_size.max() < 1:
                raise NumericalError(
                    "The state-space model cannot follow these data. If they are in other units, "
                    "or of another system, give them to autofit."
                )
            fit = fit.changed(box=box_round(fit.states[view.filled], segments.values))
            draws = self.draws if with_draws else None
            if with_draws and self.key is None:
                draws = _draws(fit, view, random)
            doubt = _contraction_error(fit, view) if with_draws else np.inf
        model = self._assembled(block, fit, view, innovations, draws, doubt)
        return in_precision(model, block.inputs.dtype)

    def _assembled(
        self, block: Block, fit: Fit, view: View, innovations: Innovations, draws: Any, doubt: float
    ) -> StateSpace:
        # The noise that the parameters have absorbed is an error of the field on any other data.
        absorbed = fit.parameters / view.measured
        fit = fit.changed(process=fit.process + absorbed * fit.noise.min() / _MEMORY)
        tracker, statistics = fit.tracker(view.step, view.substeps), _statistics(block)
        channels, width, zero = tracker.inputs, tracker.width, staged(np.zeros(()))
        fitting = Fitting(
            ridge=zero,
            noise=zero,
            washout=block.washout,
            samples=statistics.samples,
            residual=staged(innovations.size),
            standardize=True,
            intercept=True,
            gaps=statistics.gaps,
            extent=statistics.extent,
        )
        first_coordinates = np.eye(channels, width), np.zeros(width), np.zeros(channels)
        return StateSpace(
            reservoir=tracker,
            readout=Linear(*map(staged, first_coordinates)),
            scaling=self.scaling,
            mean=statistics.mean,
            spread=statistics.spread,
            dt=block.dt,
            fitting=fitting,
            limits=self.guard.limits,
            prior=staged(fit.prior),
            evenness=staged(np.array(fit.evenness)),
            draws=draws,
            correlations=staged(innovations.correlations),
            absorbed=staged(np.array(absorbed)),
            contraction_error=staged(np.array(doubt)),
            exact=staged(np.array(self.exact)),
        )

    def _start(self) -> Fit:
        on_host: Any = in_precision((self.tracker, self.prior), np.dtype(float))
        tracker, prior = on_host
        equations = tracker.equations
        angle = float(equations.angle) * equations.substeps
        starts = np.zeros((tracker.width, 0))
        fit = Fit(
            equations.field, equations.box, angle, tracker.noise, tracker.process, starts, prior
        )
        fit = fit.changed(evenness=self.evenness)
        return fit.without_process_noise() if self.exact else fit


_statistics = jax.jit(Block.statistics)


def _contraction_error(fit: Fit, view: View) -> float:
    points = fit.states[view.filled]
    some = points[np.linspace(0, len(points) - 1, _SURVEYED).astype(int)]
    return divergence_error(fit.field, some, fit.curvature + fit.precision)


def _bootstrap(view: View, random: np.random.Generator) -> Float[np.ndarray, " lanes"]:
    """Random weights on the stretches, whose mean is one."""
    lanes = view.places.shape[1]
    return lanes * random.dirichlet(np.ones(lanes))


def _draws(fit: Fit, view: View, random: np.random.Generator) -> Any:
    """Equations from the posterior: each is fitted with random weights on the stretches.

    A Gaussian round the peak will not do: hidden coordinates can be mixed at no cost, so the
    posterior is a thin curved sheet. These draws also stay right under coloured noise.
    """

    rounds = _CHEAP_DRAW_ROUNDS if len(fit.prior) <= _CHEAP else _DRAW_ROUNDS

    def draw(weights: np.ndarray) -> Fit:
        options: Any = {"hold_noise": True, "hold_process": True, "weights": weights}
        return descend(fit, view, rounds, tolerance=0.2, damping=1e-7, **options)

    fits = side_by_side(draw, [_bootstrap(view, random) for _ in range(_DRAWS)])
    # Only their scatter is of use, so they need not take the tiny steps of a fit to clean data.
    substeps = min(view.substeps, math.ceil(fit.angle / DRAFT_ANGLE))
    equations = [own.tracker(1 / substeps, substeps).equations for own in fits]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *equations)


def _stacked(models: list[StateSpace]) -> StateSpace:
    return to_device(jax.tree.map(lambda *leaves: np.stack(leaves), *models))
