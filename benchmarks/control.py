"""Holding the Lorenz system at one wing and moving it to the other, beside ORC's controller."""

import itertools
import time

import jax
import numpy as np

import jaxesn as jx

from .common import Report, machine, parser

DT, SAMPLES, NOISE, HORIZON, STEPS, SETTLED = 0.02, 10_000, 0.01, 25, 200, 50
FORCE, HELD = 30.0, 3  # the largest input, and the samples for which a random one is held
FORCED = {"x, y and z": [0, 1, 2], "y alone": [1]}
WING = np.array([72**0.5, 72**0.5, 27])
PATH = np.repeat([WING, WING * [-1, -1, 1]], STEPS // 2, axis=0)
ORC_MODELS = list(itertools.product((0.3, 0.6, 1.0), (0.1, 0.8), (0.1, 0.3), (1e-7, 1e-3)))
# Those of the misses, the inputs and their changes. The first are ORC's defaults.
ORC_WEIGHTS = ((100, 1, 5), (100, 0.1, 0), (100, 1, 0), (100, 10, 0), (100, 50, 5))


class Plant:
    """The true system, and its noisy sensor."""

    def __init__(self, forced, seed):
        self.forced, self.random, self.point = forced, np.random.default_rng(seed), np.ones(3)
        drawn = self.random.uniform(-FORCE, FORCE, (SAMPLES // HELD + 200, len(forced)))
        self.inputs, points = np.repeat(drawn, HELD, axis=0)[: SAMPLES + 500], []
        for u in self.inputs:
            points.append(self.point)
            self.point = self.moved(self.point, u)
        self.inputs, points = self.inputs[500:], np.array(points[500:])
        self.mean, self.spread = points.mean(axis=0), points.std(axis=0)
        self.outputs = points + NOISE * self.spread * self.random.normal(size=points.shape)

    def moved(self, point, u):
        force, h = np.zeros(3), DT / 4
        force[self.forced] = u

        def rate(p):
            x, y, z = p
            return force + np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

        for _ in range(4):
            a = rate(point)
            b = rate(point + h / 2 * a)
            c = rate(point + h / 2 * b)
            point = point + h / 6 * (a + 2 * b + 2 * c + rate(point + h * c))
        return point

    def steered(self, controller):
        """The RMS error at each wing once it has settled, that of the whole run, and the median
        milliseconds of a step. The controller yields inputs, and is sent measurements."""
        point, points, seconds, random = self.point, [], [], np.random.default_rng(0)
        u = next(controller)
        for _ in range(STEPS):
            points.append(point)
            point = self.moved(point, np.clip(u, -FORCE, FORCE))
            measured = point + NOISE * self.spread * random.normal(size=3)
            began = time.perf_counter()
            u = controller.send(measured)
            seconds.append(time.perf_counter() - began)
        squares = np.sum((points - PATH) ** 2, axis=1).reshape(2, -1)
        held = squares[:, SETTLED:-HORIZON]  # before a controller sets out for the next wing
        return held.mean() ** 0.5, squares.mean() ** 0.5, 1e3 * np.median(seconds)


def ours(plant, seed):
    known = range(3, 3 + len(plant.forced))
    series = np.c_[plant.outputs, plant.inputs]
    found = jx.autofit(series, known=known, dt=DT, key=jax.random.key(seed), progress=False)
    plan = jx.control(found.model, found.state, PATH, horizon=HORIZON)
    while True:
        plan = plan.after((yield np.asarray(plan.inputs)[0]))


def orc_model(plant, seed):
    """That of its settings with the least error on the last fifth, fitted to all."""
    from orc.control import ESNController, train_ESNController

    x, u = (plant.outputs - plant.mean) / plant.spread, plant.inputs / plant.inputs.std(axis=0)

    def fitted(settings, end):
        leak, radius, scale, ridge = settings
        options = {"leak_rate": leak, "Wr_spectral_radius": radius, "embedding_scaling": scale}
        model = ESNController(3, u.shape[1], 300, seed=seed, **options)
        return train_ESNController(model, x[:end], u[:end], spinup=200, beta=ridge)

    def error(settings):
        model, states = fitted(settings, SAMPLES * 4 // 5)
        states = model.force(x, u, 0 * states[0])
        starts = np.arange(SAMPLES * 4 // 5, SAMPLES - HORIZON - 1, 20)
        rows = starts[:, None] + np.arange(HORIZON)
        values = jax.vmap(model.apply_control)(u[rows], states[starts - 1])
        return np.nan_to_num(np.mean((values - x[rows + 1]) ** 2), nan=np.inf)

    model, states = fitted(min(ORC_MODELS, key=error), SAMPLES)
    return model, states[-1]


def theirs(plant, model, state, weights):
    import equinox as eqx

    model = eqx.tree_at(lambda m: (m.alpha_1, m.alpha_2, m.alpha_3), model, weights)
    path, unit = (PATH - plant.mean) / plant.spread, plant.inputs.std(axis=0)
    inputs, row = np.zeros((HORIZON, len(unit))), model.readout(state)
    for now in itertools.count(1):
        wanted = path[np.minimum(now + np.arange(HORIZON), STEPS - 1)]
        inputs = np.nan_to_num(model.compute_control(inputs, state, wanted))
        applied = np.clip(inputs[0] * unit, -FORCE, FORCE)
        measured = yield applied
        state = model.force(row[None], applied[None] / unit, state)[-1]
        inputs, row = np.r_[inputs[1:], inputs[-1:]], (measured - plant.mean) / plant.spread


def main():
    options = parser(__doc__)
    options.add_argument("--keys", type=int, default=2)
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine("openreservoircomputing"))
    report.table("Forced", "Key", "Controller", "Error when held", "Of the whole run", "ms a step")
    for (name, forced), seed in itertools.product(FORCED.items(), range(arguments.keys)):
        plant = Plant(forced, seed)
        report.row(name, seed, "jaxesn", *plant.steered(ours(plant, seed)))
        fitted = orc_model(plant, seed)
        runs = [plant.steered(theirs(plant, *fitted, weights)) for weights in ORC_WEIGHTS]
        report.row(name, seed, "ORC", *np.min(runs, axis=0))


if __name__ == "__main__":
    main()
