"""Spectra of matrices that may be traced: by SciPy where that is allowed, with JAX's derivative."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from ..host import call_host
from ..switch import is_pure
from ..tracing import array_module, is_concrete
from .products import matmul
from .spectrum import spectral_radius, two_norm


@dataclasses.dataclass(frozen=True)
class Measure:
    """A number that says how large a matrix is.

    Attributes:
        on_host: Finds it for a NumPy or SciPy matrix, quickly if that is sparse.
        in_jax: Finds it for a dense JAX matrix.
        smooth: The same, in a form whose derivatives are right.
    """

    on_host: Callable[[Any], float]
    in_jax: Callable[[Array], Array]
    smooth: Callable[[Array], Array]

    def __call__(
        self, stored: Any, for_scipy: Callable[[Any], Any], dense: Callable[[Any], Array]
    ) -> Any:
        """The measure of a matrix that is `stored` as a pytree, its entries being the first leaf.

        The two functions turn that tree into a matrix: one from NumPy leaves, one from JAX's.
        """
        dtype = jax.tree.leaves(stored)[0].dtype

        def on_host(stored: Any) -> np.ndarray:
            return np.asarray(self.on_host(for_scipy(jax.tree.map(np.asarray, stored))), dtype)

        @jax.custom_jvp
        def traced(stored: Any) -> Array:
            if is_pure():
                return self.in_jax(dense(stored))
            return call_host(on_host, dtype, stored)

        traced.defjvp(lambda at, change: jax.jvp(lambda x: self.smooth(dense(x)), at, change))
        return on_host(stored) if is_concrete(stored) else traced(stored)


def eigenvalues(matrix: Any) -> Any:
    """Those of a dense matrix, as complex numbers. A concrete one's are found on the host."""
    values = array_module(matrix).linalg.eigvals(matrix)
    return values.astype(np.promote_types(matrix.dtype, np.complex64))


def _radius(matrix: Float[Array, "n n"]) -> Float[Array, ""]:
    return jnp.abs(jnp.linalg.eigvals(matrix)).max()


def _smooth_radius(matrix: Float[Array, "n n"]) -> Float[Array, ""]:
    """Newton's method on the leading eigenpair, started at the answer.

    JAX's own rule inverts all the eigenvectors, which for a sparse matrix are often dependent.
    Two steps make the first three derivatives exact.
    """
    values, vectors = jnp.linalg.eig(lax.stop_gradient(matrix))
    leading = jnp.argmax(jnp.abs(values))
    value, vector = values[leading], vectors[:, leading]
    anchor = jnp.append(vector.conj(), 0)[None]  # a step may not change the vector's length
    for _ in range(2):
        shifted = matrix.astype(value.dtype) - value * jnp.eye(len(matrix), dtype=value.dtype)
        jacobian = jnp.concatenate([jnp.column_stack([shifted, -vector]), anchor])
        step = jnp.linalg.solve(jacobian, jnp.append(matmul(shifted, vector), 0))
        vector, value = vector - step[:-1], value - step[-1]
    return jnp.abs(value)


def _norm(matrix: Float[Array, "n n"]) -> Float[Array, ""]:
    return jnp.linalg.norm(matrix, 2)


RADIUS = Measure(spectral_radius, _radius, _smooth_radius)
NORM = Measure(two_norm, _norm, _norm)
