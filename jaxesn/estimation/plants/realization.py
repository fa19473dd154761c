"""The linear model from which a plant's fit starts."""

import numpy as np
import scipy.linalg
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from .descent import Experiment, descend, simulated
from .plant import Plant, Shape

_MOST_LAGS, _ROWS_PER_TERM = 24, 20
_RESPONSE = 150  # samples of the impulse response, in each direction of its Hankel matrix
_SLOWEST = 0.999  # a pole
_RIDGE = 1e-8  # for each row
_ROUNDS = 15


def linear_part(data: Experiment, dimension: int) -> Float[np.ndarray, "rows terms"]:
    """A plant's `linear` weights, in coordinates that are uncorrelated and of unit size.

    A long autoregression gives the impulse response, and the method of Ho and Kalman realises it.
    """
    random, shape = np.random.default_rng(0), Shape(dimension, degree=1, curves=0)
    plant = descend(Plant.of(_realized(_response(data), dimension), shape, random), data, _ROUNDS)
    states = simulated(plant, data)[0]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(states.T)))
    basis = axes * np.maximum(variances, _RIDGE * variances[-1] + np.finfo(float).tiny) ** 0.5
    inputs, outputs = (np.eye(part.shape[1]) for part in (data.inputs, data.outputs))
    left = scipy.linalg.block_diag(np.linalg.inv(basis), outputs)
    return left @ np.asarray(plant.linear) @ scipy.linalg.block_diag(1, basis, inputs)


def _response(data: Experiment) -> Float[np.ndarray, "time outputs inputs"]:
    inputs, outputs = data.inputs.shape[1], data.outputs.shape[1]
    lags = int(np.clip(len(data.inputs) // (_ROWS_PER_TERM * (inputs + outputs)), 1, _MOST_LAGS))
    complete = sliding_window_view(data.fitted.all(axis=1), lags + 1).all(axis=1)
    u, y = (
        sliding_window_view(part, lags + 1, axis=0)[complete].swapaxes(1, 2)[:, ::-1]
        for part in (data.inputs, data.outputs)
    )
    rows = len(u)
    design = np.c_[
        y[:, 1:].reshape(rows, lags * outputs), u.reshape(rows, (lags + 1) * inputs), np.ones(rows)
    ]
    gram = design.T @ design + _RIDGE * max(rows, 1) * np.eye(design.shape[1])
    on_outputs, on_inputs = np.split(
        np.linalg.solve(gram, design.T @ y[:, 0])[:-1], [lags * outputs]
    )

    response = np.zeros((lags + 2 * _RESPONSE + 1, outputs, inputs))
    response[lags : 2 * lags + 1] = on_inputs.reshape(lags + 1, inputs, outputs).swapaxes(1, 2)
    for time in range(lags, len(response)):
        response[time] += on_outputs.T @ response[time - lags : time][::-1].reshape(-1, inputs)
    return response[lags:]


def _realized(response: np.ndarray, dimension: int) -> Float[np.ndarray, "rows terms"]:
    _, outputs, inputs = response.shape
    times = np.add.outer(np.arange(_RESPONSE), np.arange(_RESPONSE))
    now, later = (
        response[times + k].swapaxes(1, 2).reshape(_RESPONSE * outputs, -1) for k in (1, 2)
    )
    left, sizes, right = np.linalg.svd(now, full_matrices=False)
    roots = np.maximum(sizes[:dimension], _RIDGE) ** 0.5
    left, right = left[:, :dimension], right[:dimension]
    transition = (left / roots).T @ later @ right.T / roots
    transition /= max(np.abs(np.linalg.eigvals(transition)).max() / _SLOWEST, 1)
    system = np.block(
        [[transition, roots[:, None] * right[:, :inputs]], [left[:outputs] * roots, response[0]]]
    )
    return np.c_[np.zeros(len(system)), system]
