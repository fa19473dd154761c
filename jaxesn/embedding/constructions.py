"""The reservoirs that the proofs construct."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from ..checks import as_count, as_setting, default_float
from ..errors import DataError
from ..reservoirs import ESN
from ..weights import SparseRows


def contracting(esn: ESN, inverse_norm: float, margin: float = 0.05) -> ESN:
    """The network with A scaled to meet the bound of Theorem 2.2.2, for this sup ‖Dφ⁻¹‖.

    A is made smaller than the largest that would do by the share `margin`.
    """
    as_setting(margin, "margin", float, high=1, above=True)
    allowed, leak = 1 / max(1.0, float(inverse_norm)), float(esn.leak)
    if 1 - leak >= allowed:
        raise DataError(
            f"No A meets the bound with a leak of {leak:g}: it must exceed {1 - allowed:.3g}."
        )
    if esn.slope == np.inf:
        raise DataError("The bound needs the activation's greatest slope, so use a built-in one.")
    return esn.replace(norm=(1 - margin) * (allowed - 1 + leak) / (leak * esn.slope))


def shift_reservoir(size: int, weight: float = 0.5, input_scale: float = 1.0) -> ESN:
    """The delay line of Lemma 2.3.6: the first unit hears the input, and each other the one before.

    Its Echo State Map is Takens' delay map, squeezed coordinate by coordinate.
    """
    size, dtype = as_count(size, "size"), default_float()
    recurrent, first = np.eye(size, k=-1, dtype=dtype), np.eye(size, 1, dtype=dtype)
    return ESN.from_matrices(weight * recurrent, input_scale * first)


def block_reservoir(core: ESN, extra: int, *, key: PRNGKeyArray, scale: ArrayLike = 1.0) -> ESN:
    """The network of Theorem 2.4.13: Ã = [[A, 0], [X, 0]] and W̃_in = [W_in; Y].

    The `extra` units hear the core and the input and feed nothing back, so the core's embedding is
    kept while the readout gains features. X, Y and their biases are Gaussian times `scale`.
    """
    recurrent, inputs, bias = core.matrices()
    n, extra = core.size, as_count(extra, "extra", 0)
    drawn = scale * jax.random.normal(key, (extra, n + core.inputs + 1), core.dtype)
    rows = jnp.concatenate([recurrent, drawn[:, :n]])
    columns = jnp.broadcast_to(jnp.arange(n, dtype=jnp.int32)[:, None], rows.T.shape)
    return ESN.from_matrices(
        SparseRows(rows.T, columns),
        jnp.concatenate([inputs, drawn[:, n:-1]]),
        jnp.concatenate([bias, drawn[:, -1]]),
        core.leak,
        activation=core.activation,
    )


def draws_needed(probabilities: Sequence[float], confidence: float) -> int:
    """Lemma 2.4.4's N: independent draws among which, with probability above `confidence`, each of
    some events of these `probabilities` has a draw of its own."""
    if len(probabilities) == 0 or not all(0 < p < 1 for p in (*probabilities, confidence)):
        raise DataError(
            "Give at least one probability; all, and the confidence, must lie in (0, 1)."
        )
    miss = math.log(-math.expm1(math.log(confidence) / len(probabilities)))
    return sum(math.ceil(miss / math.log1p(-p)) + 1 for p in probabilities)
