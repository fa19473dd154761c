"""`shape_checks.py` is in force while the tests run."""

import jax.numpy as jnp
import pytest
from jaxtyping import TypeCheckError

from jaxesn.evaluation.metrics import squared_error


def test_a_call_that_breaks_its_shape_annotations_fails():
    with pytest.raises(TypeCheckError, match="truth"):
        squared_error(jnp.ones((5, 2)), jnp.ones((1, 2)), jnp.ones(2))
