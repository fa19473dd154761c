"""A control parameter, as the last channel of a dataset."""

import dataclasses
from typing import Any

import numpy as np

from ..checks import as_float
from ..errors import DataError
from .channels import as_channels
from .dataset import Dataset

NAME = "parameter"


def with_parameter(dataset: Dataset, parameters: Any) -> Dataset:
    """The data with the parameter as their last channel, which is known.

    Args:
        dataset: Without targets.
        parameters: A number for each series, or for each of their samples; or the name of the
            channel that holds it.

    Raises:
        DataError: If they do not match the series, have a gap, or never vary.
    """
    names, series, known = dataset.names, dataset.series, dataset.known
    if dataset.targets is not None:
        raise DataError("parameters are for a forecaster, and cannot go with targets.")
    if isinstance(parameters, str):
        (place,) = as_channels([parameters], dataset.channels, names)
        order = [*range(place), *range(place + 1, dataset.channels), place]
        series, names = [x[:, order] for x in series], names and tuple(names[k] for k in order)
        known = tuple(order.index(k) for k in known if k != place)
    else:
        columns = _columns(parameters, series, dataset.dtype)
        series = [np.column_stack(pair) for pair in zip(series, columns, strict=True)]
        names = names and (*names, NAME + "_" * (NAME in names))
    values, last = np.concatenate([x[:, -1] for x in series]), series[0].shape[1] - 1
    if not np.isfinite(values).all():
        raise DataError("The parameter must have a finite value at every sample.")
    if np.ptp(values) == 0:
        raise DataError(f"The parameter is always {values[0]:g}. Give data at two values or more.")
    if len(known) == last:
        raise DataError("Every channel is known in advance, so there is nothing to forecast.")
    return dataclasses.replace(dataset, series=series, names=names, known=(*known, last))


def _columns(parameters: Any, series: list[np.ndarray], dtype: np.dtype) -> list[np.ndarray]:
    given = list(parameters) if np.iterable(parameters) else [parameters]
    if len(series) == 1 and len(given) > 1:
        given = [given]
    columns = [np.ravel(as_float(own, "parameters", dtype)) for own in given]
    lengths = list(map(len, series))
    if len(columns) != len(series) or any(
        len(own) not in (1, length) for own, length in zip(columns, lengths, strict=True)
    ):
        raise DataError(
            f"Give parameters one number for each of the {len(series)} series, or one for each of "
            f"their samples, which number {lengths}."
        )
    return [np.broadcast_to(own, n) for own, n in zip(columns, lengths, strict=True)]
