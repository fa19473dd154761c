"""A readout that depends on a control parameter."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from .._backend.tracing import to_device
from ..checks import as_setting, require_shape
from .base import Reservoir, Resets
from .wrapper import Wrapper


class Modulated(Wrapper):
    """Its last input is a parameter, which the reservoir inside never sees.

    The features are the inner ones, and the same with a one appended, times each power of
    `coupling` times the parameter, up to a `degree`. So the readout is a polynomial in the
    parameter, which goes beyond the data far better than a unit's tanh would.
    """

    reservoir: Reservoir
    coupling: Float[Array, ""]
    degree: int = eqx.field(static=True)

    def __check_init__(self) -> None:
        require_shape(self.coupling, "coupling", ())

    @property
    def inputs(self) -> int:
        return self.reservoir.inputs + 1

    @property
    def size(self) -> int:
        return self.reservoir.size + 1

    @property
    def width(self) -> int:
        return (self.reservoir.width + 1) * (self.degree + 1) - 1

    @property
    def bounded(self) -> bool:
        return False

    @property
    def site_layout(self) -> None:
        return None

    @property
    def hyperparameters(self) -> dict[str, Array]:
        return self.reservoir.hyperparameters | {"coupling": self.coupling}

    @property
    def hyperparameter_bounds(self) -> dict[str, tuple[float, float]]:
        return self.reservoir.hyperparameter_bounds | {"coupling": (1e-3, 1.0)}

    def replace(self, **changes: Any) -> Self:
        coupling = as_setting(changes.pop("coupling", self.coupling), "coupling", self.dtype)
        inner = self.reservoir.replace(**changes)
        return dataclasses.replace(self, reservoir=inner, coupling=to_device(coupling))

    def powers(self, parameter: Float[Array, ""]) -> Float[Array, " powers"]:
        """The factor of each group of features, from one up."""
        return jnp.stack([(self.coupling * parameter) ** k for k in range(self.degree + 1)])

    def modulated(
        self, inner: Float[Array, " inner"], parameter: Float[Array, ""]
    ) -> Float[Array, " width"]:
        """The features, from those of the reservoir inside."""
        terms = jnp.outer(self.powers(parameter), jnp.pad(inner, (1, 0), constant_values=1))
        return terms.ravel()[1:]  # the readout has a constant of its own

    def initial_state(self) -> Float[Array, " size"]:
        return jnp.pad(self.reservoir.initial_state(), (0, 1))

    def features(self, state: Float[Array, " size"]) -> Float[Array, " width"]:
        return self.modulated(self.reservoir.features(state[:-1]), state[-1])

    def step(
        self, state: Float[Array, " size"], u: Float[Array, " inputs"]
    ) -> Float[Array, " size"]:
        return jnp.append(self.reservoir.step(state[:-1], u[:-1]), u[-1])

    def ahead(self, state: Array, inputs: Array, resets: Resets | None) -> Any:
        inner = resets and resets._replace(to=resets.to[:-1])
        return self.reservoir.ahead(state[:-1], inputs[:, :-1], inner), inputs[:, -1]

    def advance(self, state: Array, item: Any) -> Array:
        return jnp.append(self.reservoir.advance(state[:-1], item[0]), item[1])
