"""What a user could write in a few lines, or download: the rivals on measured records.

Each takes a `Task`, and gives its forecasts and the ends of its intervals, or None for those.
"""

import importlib.util
import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from scipy.stats import norm

from .protocols import Task

LEVEL = 0.9
MOST_ORDER = 200
WINDOWS, COUNTS = (2, 4, 8, 16, 32, 64), (1, 3, 10, 30)
CHRONOS, CHRONOS_CONTEXT = "amazon/chronos-bolt-small", 2048


def autoregression(task):
    """By least squares, with the order of least AIC, and Gaussian intervals."""
    training = task.training

    def fitted(order, first):
        rows = sliding_window_view(training, order + 1)[first - order :]
        design = np.c_[rows[:, :-1], np.ones(len(rows))]
        weights = np.linalg.solve(design.T @ design, design.T @ rows[:, -1])
        return weights, np.mean((design @ weights - rows[:, -1]) ** 2)

    most = min(MOST_ORDER, len(training) // 5)
    rows = len(training) - most
    order = min(range(1, most + 1), key=lambda k: rows * np.log(fitted(k, most)[1]) + 2 * k)
    weights, variance = fitted(order, order)
    runs = np.stack([past[-order:] for past in task.pasts])
    for _ in range(task.horizon):
        runs = np.c_[runs, runs[:, -order:] @ weights[:-1] + weights[-1]]
    response = lfilter([1], np.r_[1, -weights[-2::-1]], np.eye(1, task.horizon)[0])
    width = norm.ppf((1 + LEVEL) / 2) * np.sqrt(variance * np.cumsum(response**2))
    values = runs[:, order:]
    return values, values - width, values + width


def neighbours(task):
    """The mean of what followed the nearest windows, set up on the training data's last fifth."""
    inner = Task(task.training, task.horizon)
    windows = [size for size in WINDOWS if size + task.horizon < len(inner.training) / 2]
    choices = []
    for window, levelled in itertools.product(windows, (False, True)):
        futures = _futures(inner, window, levelled)
        choices += [(inner.error(futures[:, :k].mean(axis=1)), window, levelled, k) for k in COUNTS]
    _, window, levelled, count = min(choices)
    return _futures(task, window, levelled)[:, :count].mean(axis=1), None, None


def _futures(task, window, levelled):
    """For each origin, what followed the nearest windows of the training data, nearest first."""
    library = sliding_window_view(task.training, window + task.horizon)
    recent = np.stack([past[-window:] for past in task.pasts])
    levels = levelled * recent[:, -1:]
    library = library - levelled * library[:, window - 1 : window]
    nearest = cdist(recent - levels, library[:, :window]).argsort(axis=1)[:, : max(COUNTS)]
    return library[nearest, window:] + levels[:, None]


def has_chronos():
    return importlib.util.find_spec("chronos") is not None


def chronos(task):
    """Chronos-Bolt's median. It gives no quantile beyond 10% and 90%, so its 80% interval is
    stretched as a Gaussian's would be."""
    import torch
    from chronos import BaseChronosPipeline

    pipeline = BaseChronosPipeline.from_pretrained(CHRONOS, device_map="cpu")
    contexts = [torch.tensor(past[-CHRONOS_CONTEXT:], dtype=torch.float32) for past in task.pasts]
    quantiles = pipeline.predict_quantiles(contexts, task.horizon, [0.1, 0.5, 0.9])[0]
    low, median, high = np.moveaxis(quantiles.numpy().astype(float), -1, 0)
    stretch = norm.ppf((1 + LEVEL) / 2) / norm.ppf(0.9)
    return median, median + stretch * (low - median), median + stretch * (high - median)
