"""What the results of the analyses share."""

import equinox as eqx
import numpy as np

_MOST_SHOWN = 24  # numbers of one array


class Result(eqx.Module):
    """A pytree that prints its values, where a plain module would print their shapes."""

    def __repr__(self) -> str:
        with np.printoptions(formatter={"float_kind": "{:.5g}".format}, threshold=_MOST_SHOWN):
            return eqx.tree_pformat(self, short_arrays=False)
