"""What the results of the analyses share."""

import dataclasses
from typing import Any

import equinox as eqx
import numpy as np

_MOST_SHOWN = 24  # numbers of one array


class Result(eqx.Module):
    """A pytree that prints its values, where a plain module would print their shapes."""

    def __repr__(self) -> str:
        with np.printoptions(formatter={"float_kind": "{:.5g}".format}, threshold=_MOST_SHOWN):
            return eqx.tree_pformat(self, short_arrays=False)


def in_words(value: Any, interval: Any) -> str:
    """An estimate with its interval, in as many digits as that can tell apart."""
    value, (lower, upper) = float(value), map(float, interval)
    width = upper - lower
    digits = 3
    if 0 < width < np.inf and np.isfinite(value):
        digits = int(np.clip(np.log10(max(abs(value), width) / width) + 2, 2, 6))
    shown, low, high = (f"{x:.{digits}g}" for x in (value, lower, upper))
    if not np.isfinite(upper):
        return f"{shown}, with no known bound"
    if not np.isfinite(lower):
        return f"{shown}, and at most {high}"
    return f"{shown}, between {low} and {high}"


def counted(amount: float, unit: str) -> str:
    """Such as "1 day" or "2.5 days"."""
    return f"{amount:.4g} {unit}{'s' * bool(amount != 1)}"


def plain(value: Any) -> Any:
    """A result in the types of JSON. What is not finite becomes None."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, complex):
        value = [value.real, value.imag]
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
