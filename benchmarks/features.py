"""Each further feature beside the peers that have it, small and large, warm.

ReservoirPy gets our matrices, and its results are checked equal where it computes the same thing.
rclib and ORC's local model draw their own, of the same size and degree.
"""

import functools
import importlib

import jax
import jax.numpy as jnp
import numpy as np
import rclib
import reservoirpy
from numpy.testing import assert_allclose
from reservoirpy import datasets, nodes, observables

import jaxesn as jx
from jaxesn.sklearn import ESNClassifier, ESNRegressor

from . import peers
from .common import Report, lorenz, machine, parser, side_by_side

KEY, WASHOUT = jax.random.key(0), peers.WASHOUT
SERIES = (lambda x: (x - x.mean(0)) / x.std(0))(lorenz(10_000))
TARGETS = np.roll(SERIES, 5, axis=0)[:, :1]
BACKENDS = {"ReservoirPy": peers.ReservoirPy, "ReservoirPy JAX": peers.ReservoirPyJax}


def network(size, inputs=3, **settings):
    return jx.ESN.random(size, inputs, key=KEY, **settings)


def in_reservoirpy(esn, run):
    """A call of `run(nodes, reservoir, array)` from a fresh state, for both of its back ends."""

    def call(peer):
        peer.reservoir.reset()
        return run(peer.nodes, peer.reservoir, peer.array)

    blank = np.zeros((2, esn.inputs))
    return {name: functools.partial(call, kind(esn, blank)) for name, kind in BACKENDS.items()}


def in_rclib(readout, *layers):
    model = rclib.ESN()
    for layer in layers:
        if isinstance(layer, int):
            how = 0.9, peers.DEGREE / layer, 1.0, 0.1
            layer = rclib.reservoirs.RandomSparse(layer, *how, include_bias=True)
        model.add_reservoir(layer)
    model.set_readout(readout)
    return model


def rclib_filter(*layers):
    model = in_rclib(rclib.readouts.Ridge(1e-4, include_bias=True), *layers)
    return lambda: (model.fit(SERIES, TARGETS, WASHOUT), model.predict(SERIES))[1]


def our_filter(reservoir):
    return lambda: jx.predict(jx.fit(reservoir, SERIES, TARGETS, ridge=1e-4)[0], SERIES)[0]


def fit_and_run(nodes, reservoir, array):
    model = (reservoir >> nodes.Ridge(1e-4)).fit(array(SERIES), array(TARGETS), warmup=WASHOUT)
    model.reset()
    return model.run(array(SERIES))


def filters(size):
    esn = network(size)
    return our_filter(esn), in_reservoirpy(esn, fit_and_run), {"rclib": rclib_filter(size)}


def regressor(size):
    def drawn():
        reservoir = nodes.Reservoir(size, sr=0.9, rc_connectivity=peers.DEGREE / size, seed=0)
        return fit_and_run(nodes, reservoir, np.asarray)

    def ours():
        return ESNRegressor(size=size, ridge=1e-4).fit(SERIES, TARGETS).predict(SERIES)

    return ours, {}, {"ReservoirPy": drawn, "rclib": lambda: rclib_filter(size)()}


def classifier(size):
    random = np.random.default_rng(0)
    sequences = [random.normal(size=(n, 12)) for n in random.integers(20, 100, 400)]
    labels = random.integers(0, 9, len(sequences))

    def drawn():
        reservoir = nodes.Reservoir(size, sr=0.9, rc_connectivity=peers.DEGREE / size, seed=0)

        def pooled():
            return np.stack([states.mean(axis=0) for states in reservoir.run(sequences)])

        return nodes.Ridge(1e-2).fit(pooled(), np.eye(9)[labels]).run(pooled())

    def ours():
        return ESNClassifier(size=size).fit(sequences, labels).predict(sequences)

    return ours, {}, {"ReservoirPy": drawn}


def pieces(size):
    esn, parts = network(size), np.split(np.tile(SERIES, (4, 1)), 8)

    def summed(nodes, reservoir, array):
        readout = nodes.Ridge(1e-4)
        readout.initialize(np.zeros((1, size)), SERIES)
        readout.master(readout.worker(reservoir.run(x[:-1]), x[1:]) for x in parts)

    others = {"ReservoirPy": in_reservoirpy(esn, summed)["ReservoirPy"]}
    return lambda: jx.fit_pieces(esn, parts, ridge=1e-4), {}, others


def online(learner, esn, rule, readout, rows):
    x, y = SERIES[:rows], TARGETS[:rows]

    def learn(nodes, reservoir, array):
        return rule(nodes).partial_fit(reservoir.run(array(x)), array(y))

    model = in_rclib(readout, esn.size)
    others = in_reservoirpy(esn, learn) | {"rclib": lambda: model.partial_fit(x, y)}
    return lambda: learner.learn(x, y)[0], {}, others


def rls(size):
    esn, theirs = network(size), rclib.readouts.Rls(1.0, 1e-2, include_bias=True)
    return online(jx.online.rls(esn, ridge=1e-2), esn, lambda n: n.RLS(1e-2), theirs, 1000)


def lms(size):
    esn, theirs = network(size), rclib.readouts.Lms(1e-4, include_bias=True)
    learner = jx.online.lms(esn, rate=1e-4, normalize=False)
    return online(learner, esn, lambda n: n.LMS(1e-4), theirs, 10_000)


def force(size):
    esn, sine = network(size, 1), np.sin(np.arange(1000) / 20)[:, None]
    reservoir = peers.ReservoirPy(esn, sine).reservoir
    model = in_rclib(rclib.readouts.Rls(1.0, 1.0, include_bias=True), size)
    model.partial_fit(sine[:1], sine[:1])

    def looped():
        readout, output = nodes.RLS(1.0), sine[0]
        for target in sine:
            output = readout.partial_fit(reservoir.step(output)[None], target[None])[0]

    def compiled():
        output = sine[:1]
        for target in sine:
            output = model.predict_online(output)
            model.partial_fit(None, target[None])

    return (
        lambda: jx.online.force(esn, sine, washout=0),
        {},
        {"ReservoirPy": looped, "rclib": compiled},
    )


def nvar(taps):
    def run(kind):
        module = importlib.import_module(kind.module)
        return fit_and_run(module, module.NVAR(taps, 2), kind.array)

    same = {name: functools.partial(run, kind) for name, kind in BACKENDS.items()}
    return (
        our_filter(jx.NVAR.of(3, taps=taps)),
        same,
        {"rclib": rclib_filter(rclib.reservoirs.Nvar(taps, 2))},
    )


def deep(size):
    stack = jx.Deep.random([size] * 2, 3, key=KEY)

    def run(kind):
        layers = [kind(x, np.zeros((2, x.inputs))).reservoir for x in stack.layers]

        def call():
            states = [kind.array(SERIES)]
            for layer in layers:
                layer.reset()
                states.append(layer.run(states[-1]))
            return np.concatenate(states[1:], axis=1)

        return call

    same = {name: run(kind) for name, kind in BACKENDS.items()}
    return lambda: jx.drive(stack, SERIES)[0], same, {}


@functools.cache
def field(groups):
    system = jx.systems.kuramoto_sivashinsky(length=3 * groups, points=8 * groups)
    return jx.orbit(system, system.start, 5000, discard=500)[0]


def local(groups):
    import orc

    reservoir, series = jx.Local(network(300, 20), groups, 6), field(groups)
    model = orc.forecaster.ESNForecaster(
        8 * groups, 300, Wr_density=0.02, chunks=groups, locality=6
    )

    def theirs():
        fitted, states = orc.forecaster.train_ESNForecaster(
            model, series, spinup=WASHOUT, beta=1e-4
        )
        return fitted.forecast(1000, states[-1])

    def ours():
        return jx.models.forecasting.closed_loop(*jx.fit(reservoir, series, ridge=1e-4), 1000)

    return ours, {}, {"ORC": theirs}


def kuramoto_sivashinsky(points):
    import orc

    length = points * 22 / 64
    system = jx.systems.kuramoto_sivashinsky(length=length, points=points, substeps=1)
    start = jnp.append(system.start, system.start[0])

    def fresh():  # ReservoirPy would read a run that it has made before from the disk
        return np.asarray(system.start) * np.random.default_rng().uniform(0.9, 1)

    others = {
        "ORC": lambda: orc.data.KS_1D(1250, start, domain=(0, length), Nx=points + 1),
        "ReservoirPy": lambda: datasets.kuramoto_sivashinsky(5000, N=points, x0=fresh()),
    }
    return lambda: jx.orbit(system, system.start, 5000), {}, others


def mackey_glass(steps):
    system = jx.systems.mackey_glass()
    random = np.random.default_rng()  # a new start each time, as above
    others = {"ReservoirPy": lambda: datasets.mackey_glass(steps, x0=random.uniform(1, 1.3))}
    return lambda: jx.orbit(system, system.start, steps), {}, others


def narma(steps):
    others = {"ReservoirPy": lambda: datasets.narma(steps, order=10, seed=0)}
    return lambda: jx.systems.narma(steps, key=KEY), {}, others


def memory(size):
    esn, series = network(size, 1), np.random.default_rng(0).uniform(-1, 1, (20_000, 1))
    model = peers.ReservoirPy(esn, series).reservoir >> nodes.Ridge(1e-8)
    others = {"ReservoirPy": lambda: observables.memory_capacity(model, size, series=series)}
    return lambda: jx.capacity.memory(esn, size, samples=20_000).capacities, {}, others


# Each gives our call, the peers' calls that must give the same result, and those that cannot.
FEATURES = {
    filters: ("Filter: fit and predict", "units", 100, 1000),
    regressor: ("`ESNRegressor`: fit and predict", "units", 100, 1000),
    classifier: ("`ESNClassifier`: fit and predict", "units", 100, 1000),
    pieces: ("`fit_pieces`", "units", 100, 1000),
    rls: ("RLS", "units", 100, 1000),
    lms: ("LMS", "units", 100, 1000),
    force: ("FORCE", "units", 100, 600),
    nvar: ("NVAR: fit and predict", "taps", 2, 10),
    deep: ("Deep: drive", "units a layer", 100, 600),
    local: ("Local: fit and forecast", "groups", 4, 16),
    kuramoto_sivashinsky: ("Kuramoto–Sivashinsky", "points", 64, 512),
    mackey_glass: ("Mackey–Glass", "steps", 2000, 50_000),
    narma: ("NARMA-10", "steps", 2000, 20_000),
    memory: ("Memory capacity", "units", 50, 400),
}


def main():
    options, names = parser(__doc__), {feature.__name__: feature for feature in FEATURES}
    options.add_argument("--features", nargs="*", choices=names, default=list(names))
    options.add_argument("--rounds", type=int, default=3)
    arguments = options.parse_args()
    report = Report(arguments.out)
    report.say(machine(reservoirpy.__name__, "openreservoircomputing", "rclib"))
    report.table("Feature", "Size", "jaxesn, s", "Fastest peer", "Its s", "Ratio")
    for feature in map(names.get, arguments.features):
        label, unit, *sizes = FEATURES[feature]
        for size in sizes:
            ours, same, others = feature(size)
            for name, call in same.items():
                assert_allclose(call()[WASHOUT:], ours()[WASHOUT:], atol=1e-4, err_msg=name)
            times = side_by_side({"jaxesn": ours} | same | others, arguments.rounds)
            own, best = times.pop("jaxesn"), min(times, key=times.get)
            report.row(label, f"{size:,} {unit}", own, best, times[best], times[best] / own)


if __name__ == "__main__":
    main()
