"""One run of autofit at its defaults on a flow, and of the tuned peer on the same data.

Each result is a file in a folder, so a stopped run goes on where it was. Empty the folder to
measure other code.
"""

import contextlib
import itertools
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from scipy.signal import savgol_filter

import jaxesn as jx

from . import flows
from .common import kept, once

CHANNELS = {"xyz": [0, 1, 2], "x": [0]}
STARTS = 128
LEAST_PEER_SECONDS = 30
PROCESS_NOISES = (1e-5, 1e-3, 1e-1)  # as shares of the sensor's


class Case(NamedTuple):
    flow: str
    seen: str
    noise: float
    key: int = 0

    def task(self):
        return flows.Task.of(
            *flows.flow(self.flow), CHANNELS[self.seen], self.noise, self.key, STARTS
        )


class Results:
    """The folder. It plays what it does not hold."""

    def __init__(self, folder):
        self.folder = folder

    def ours(self, case):
        return self._kept(case, "ours", lambda: _ours(case))

    def peer(self, case):
        """It gets as long as autofit took."""
        seconds = max(self.ours(case)["seconds"], LEAST_PEER_SECONDS)
        return self._kept(case, "peer", lambda: _peer(case, seconds))

    def yardsticks(self, case):
        return self._kept(case, "yardsticks", lambda: _yardsticks(case))

    def _kept(self, case, side, play):
        return kept(self.folder / f"{' '.join(map(str, case))} {side}.json", play)


def add_option(options):
    options.add_argument(
        "--results",
        type=lambda name: Results(Path(name)),
        default="benchmark-results/cases",
        help="the folder that keeps each case's result",
    )


def limit(system, task):
    """The valid time of the true equations. Their filter starts within the noise of the truth, and
    assumes the process noise that serves it best."""
    noise, steps = task.noise, task.truth.shape[1]
    options = {"start": task.origins, "spread": noise.max(), "noise": noise, "smooth": False}
    run = jax.jit(jax.vmap(lambda point: jx.orbit(system, point, steps)[0][:, : len(noise)]))
    times = []
    for share in PROCESS_NOISES:
        with contextlib.suppress(jx.NumericalError):
            found = jx.kalman(system, task.recent, process_noise=share * noise.min(), **options)
            times.append(task.valid_time(run(found.states[:, -1])))
    return max(times)


def noise_left(values, task):
    """The root mean square error of a cleaned series, as a share of the noise."""
    return float(np.sqrt(np.mean(((values - task.clean) / task.noise) ** 2)))


def best_savitzky_golay(task):
    """The noise that is left by the best window and order, chosen by looking at the truth."""
    choices = itertools.product(np.unique(np.geomspace(3, 50, 16).astype(int)), (2, 4, 6))
    filtered = (savgol_filter(task.training, 2 * n + 1, order, axis=0) for n, order in choices)
    return min(noise_left(values, task) for values in filtered)


def _ours(case):
    task = case.task()
    jax.clear_caches()  # a user's first call compiles too
    options = {"dt": task.dt, "key": jax.random.key(case.key), "progress": False}
    seconds, found = once(lambda: jx.autofit(task.training, **options))
    model = found.model
    result = {"family": found.best.family, "seconds": seconds, "valid": task.test(model)}
    spectrum = jx.lyapunov(model, found.state, 3)
    result |= {
        "true": flows.flow(case.flow)[1].tolist(),
        "exponents": spectrum.exponents.tolist(),
        "errors": spectrum.errors.tolist(),
        "trusted": spectrum.trusted.tolist(),
    }
    if case.noise:
        noise = np.asarray(getattr(model, "noise", np.nan)) / task.noise
        result |= {
            "noise": float(np.abs(noise - 1).max()),
            "left": noise_left(jx.denoise(model, task.training).values, task),
        }
    return result


def _yardsticks(case):
    system, task = flows.flow(case.flow)[0], case.task()
    return {"limit": limit(system, task), "savitzky": best_savitzky_golay(task)}


def _peer(case, seconds):
    from . import tuned_peer

    task = case.task()
    study = tuned_peer.tune(task.training, seconds, case.key)
    fails_early = not case.noise and study.best_value > -12
    steps = task.truth.shape[1] // (3 if fails_early else 1)
    values = tuned_peer.forecasts(study.best_params, case.key, task.training, task.recent, steps)
    return {"valid": task.valid_time(values), "seconds": seconds}
