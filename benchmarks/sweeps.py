"""A sweep of 24 settings × 8 ridges beside the peers' loops over the same fits and forecasts."""

import itertools
import resource

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jaxesn as jx
from jaxesn.search import Holdout
from jaxesn.search.evaluation import closed_loop_score

from . import peers
from .common import Report, lorenz, machine, once, parser

GRID = {
    "spectral_radius": np.linspace(0.1, 1.1, 6),
    "input_scale": [0.05, 0.1, 0.2, 0.5],
    "ridge": np.logspace(-6, 1, 8),
}
score = jax.jit(closed_loop_score)


@eqx.filter_jit
def orc_starts(model, recent):
    return jax.vmap(lambda one: model.force(one, jnp.zeros((1, model.res_dim)))[-1])(recent)


@eqx.filter_jit
def orc_forecasts(model, states, steps):
    return jax.vmap(lambda state: model.forecast(steps, state))(states)


def orc_scores(peer, holdout, ridges, reuse):
    recent, scaling = holdout.samples.scaling.encode(holdout.recent), holdout.samples.scaling
    if reuse:
        states = peer.drive()[peers.WASHOUT : -1, 0]
        gram, moments = states.T @ states, states.T @ peer.series[peers.WASHOUT + 1 :]
        starts = orc_starts(peer.untrained, recent)
    for ridge in ridges:
        if reuse:
            weights = jax.scipy.linalg.solve(
                gram + ridge * jnp.eye(len(gram)), moments, assume_a="pos"
            )
            model = eqx.tree_at(lambda m: m.readout.wout, peer.untrained, weights.T[None])
        else:
            model = peer.fit(jnp.asarray(ridge))
            starts = orc_starts(model, recent)
        yield float(score(scaling.decode(orc_forecasts(model, starts, holdout.horizon)), holdout))


def rclib_scores(peer, holdout, ridges):
    import rclib

    scaling = holdout.samples.scaling
    for ridge in ridges:
        peer.model.set_readout(rclib.readouts.Ridge(ridge, include_bias=True))
        peer.fit(ridge)
        values = []
        for recent in np.asarray(scaling.encode(holdout.recent)):
            peer.model.reset_reservoirs()
            values.append(peer.model.predict_generative(recent, holdout.horizon))
        yield float(score(scaling.decode(np.stack(values)), holdout))


def main():
    options = parser(__doc__)
    options.add_argument("--many", type=int, default=10_000, help="settings in the memory test")
    arguments = options.parse_args()
    report, series = Report(arguments.out), lorenz(10_000)
    esn, holdout = jx.ESN.random(300, 3, key=jax.random.key(0)), Holdout.of([series], peers.WASHOUT)
    report.say(machine("openreservoircomputing", "rclib"))

    def ours(grid=GRID):
        return jx.sweep(esn, series, grid, washout=peers.WASHOUT, progress=False).scores

    first, (warm, scores) = once(ours)[0], once(ours)
    if arguments.many:
        leaks = np.linspace(0.1, 1, -(-arguments.many // scores.size))
        seconds, many = once(lambda: ours({"leak": leaks} | GRID))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        report.say(f"{many.size:,} settings take {seconds:.0f} s and peak at {peak:.2g} GB.")
    report.table("192 fits of 300 units", "Seconds", "÷ jaxesn")
    report.row("jaxesn, first call", first, "")
    report.row("jaxesn", warm, "")
    pairs = itertools.product(GRID["spectral_radius"], GRID["input_scale"])
    networks = [esn.replace(spectral_radius=a, input_scale=b) for a, b in pairs]
    runners = [peers.Orc(network, holdout.samples.inputs) for network in networks]

    # ORC has no intercept, so it is checked against our fit without one.
    head = series[: len(holdout.samples.inputs)]
    model, _ = jx.fit(networks[0], head, ridge=1e-2, washout=peers.WASHOUT, intercept=False)
    expected = score(
        jx.forecast(model, jx.synchronize(model, holdout.recent), holdout.horizon)[0], holdout
    )
    for name, reuse in (("ORC, plain loop", False), ("ORC, reusing states", True)):
        np.testing.assert_allclose(
            next(orc_scores(runners[0], holdout, [1e-2], reuse)), expected, 1e-3
        )
        seconds = sum(
            once(lambda: list(orc_scores(peer, holdout, GRID["ridge"], reuse)))[0]  # noqa: B023
            for peer in runners
        )
        report.row(name, seconds, seconds / warm)
    runners = [peers.Rclib(network, holdout.samples.inputs) for network in networks]
    seconds = once(lambda: [list(rclib_scores(peer, holdout, GRID["ridge"])) for peer in runners])[
        0
    ]
    report.row("rclib, plain loop", seconds, seconds / warm)


if __name__ == "__main__":
    main()
