"""Holds every call into jaxesn to its jaxtyping annotations. `conftest.py` installs it.

A NumPy array passes for a JAX one, since data stay on the host until they reach compiled code.
Arguments annotated with `ArrayLike` are a caller's own, and the package checks those itself.
"""

import functools
import inspect
import types
import typing

import jax
import jaxtyping
import numpy as np

ARRAYS = (jax.Array, np.ndarray, np.generic)


def checked(function):
    signature = inspect.signature(function)
    arguments = {name: check_for(p.annotation) for name, p in signature.parameters.items()}
    arguments = {name: check for name, check in arguments.items() if check}
    result = check_for(signature.return_annotation)

    @functools.wraps(function)
    def wrapper(*positional, **named):
        given = signature.bind(*positional, **named).arguments if arguments else {}
        for name, check in arguments.items():
            if name in given:
                check(given[name])
        value = function(*positional, **named)
        if result:
            result(value)
        return value

    return wrapper


def check_for(annotation):
    """A function that raises if a value's arrays do not fit; None if nothing is promised."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        arrays = [part for part in parts if is_array_annotation(part)]
        return check_for(arrays[0]) if len(arrays) == 1 else None
    if origin is tuple and Ellipsis not in parts and any(checks := list(map(check_for, parts))):
        return lambda value: [check(x) for check, x in zip(checks, value, strict=True) if check]
    if not is_array_annotation(annotation):
        return None
    of_any_array = annotation.dtype[typing.Any, annotation.dim_str]

    def check(value):
        if isinstance(value, ARRAYS) and not isinstance(value, of_any_array):
            raise TypeError(f"{value.dtype}{value.shape} is not {annotation.__name__}")

    return check


def is_array_annotation(annotation):
    return isinstance(annotation, type) and issubclass(annotation, jaxtyping.AbstractArray)
