"""A sweep of settings × 8 ridges beside the peers' loops over the same fits and forecasts."""

import resource

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import jaxesn as jx
from jaxesn.data import Scaling
from jaxesn.evaluation import ForecastObjective

from . import peers
from .common import Report, lorenz, machine, once, parser, side_by_side

GRID = {"ridge": np.logspace(-6, 1, 8)}


@jax.jit
def score(forecasts, holdout):
    return ForecastObjective(holdout).score(forecasts)


def scaling_of(holdout):
    return Scaling(holdout.mean, holdout.spread)


@eqx.filter_jit
def orc_starts(model, recent):
    return jax.vmap(lambda one: model.force(one, jnp.zeros((1, model.res_dim)))[-1])(recent)


@eqx.filter_jit
def orc_forecasts(model, states, steps):
    return jax.vmap(lambda state: model.forecast(steps, state))(states)


def orc_scores(peer, holdout, ridges, reuse):
    recent, scaling = scaling_of(holdout).encode(holdout.recent), scaling_of(holdout)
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
            model = peer.fit(float(ridge))
            starts = orc_starts(model, recent)
        yield float(score(scaling.decode(orc_forecasts(model, starts, holdout.horizon)), holdout))


def rclib_scores(peer, holdout, ridges):
    import rclib

    scaling = scaling_of(holdout)
    for ridge in ridges:
        peer.model.set_readout(rclib.readouts.Ridge(ridge, include_bias=True))
        peer.fit(ridge)
        values = []
        for recent in np.asarray(scaling.encode(holdout.recent)):
            peer.model.reset_reservoirs()
            values.append(peer.model.predict_generative(recent, holdout.horizon))
        yield float(score(scaling.decode(np.stack(values)), holdout))


def orc_seconds(networks, series, holdout, reuse):
    """The loop's time. ORC has no intercept, so it is checked against our fit without one."""
    head = series[: len(holdout.values)]
    model, _ = jx.fit(networks[0], head, ridge=1e-2, washout=peers.WASHOUT, intercept=False)
    values = jx.forecast(model, jx.synchronize(model, holdout.recent), holdout.horizon)[0]
    expected = score(values, holdout)
    runners = [
        peers.Orc(network, scaling_of(holdout).encode(holdout.values)) for network in networks
    ]
    np.testing.assert_allclose(next(orc_scores(runners[0], holdout, [1e-2], reuse)), expected, 1e-3)
    list(orc_scores(runners[0], holdout, GRID["ridge"], reuse))  # each ridge compiles anew
    return once(lambda: [list(orc_scores(x, holdout, GRID["ridge"], reuse)) for x in runners])[0]


def main():
    options = parser(__doc__)
    options.add_argument("--settings", type=int, default=24, help="of the reservoir, for 8 ridges")
    options.add_argument("--peers", nargs="*", default=["ORC", "rclib"])
    options.add_argument("--many", type=int, default=10_000, help="settings in the memory test")
    arguments = options.parse_args()
    report, series = Report(arguments.out), lorenz(10_000)
    esn = jx.ESN.random(300, 3, key=jax.random.key(0))
    holdout = jx.objective(series, washout=peers.WASHOUT, folds=1).holdout
    report.say(machine(*(peers.PEERS[name].package for name in arguments.peers)))
    scales = np.geomspace(0.05, 0.5, 4 if arguments.settings % 4 == 0 else 5)
    radii = np.linspace(0.1, 1.1, arguments.settings // len(scales))
    grid = {"spectral_radius": radii, "input_scale": scales} | GRID

    def ours(values=grid):
        return jx.sweep(esn, series, values, washout=peers.WASHOUT, progress=False).scores

    first, warm, count = once(ours)[0], side_by_side({"": ours}, 2)[""], ours().size
    if arguments.many:
        leaks = np.linspace(0.1, 1, -(-arguments.many // count))
        seconds, many = once(lambda: ours({"leak": leaks} | grid))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        report.say(f"{many.size:,} settings take {seconds:.0f} s and peak at {peak:.2g} GB.")
    report.table(f"{count:,} fits of 300 units", "Seconds", "÷ jaxesn")
    report.row("jaxesn, first call", first, "")
    report.row("jaxesn", warm, "")
    networks = [esn.replace(spectral_radius=a, input_scale=b) for a in radii for b in scales]
    if jax.default_backend() != "cpu":
        apart = {"spectral_radius": radii, "input_scale": scales, "leak": np.linspace(0.3, 1, 8)}
        report.row(
            "jaxesn, each with its own reservoir",
            side_by_side({"": lambda: ours(apart)}, 1)[""],
            "",
        )
    # Every round of a peer's loop costs the same, so a long one is timed on a part.
    part, note = networks[:: len(networks) // 8][:8], " (scaled from 64 fits)"
    times = {}
    if "ORC" in arguments.peers:
        times["ORC, plain loop"] = orc_seconds(part, series, holdout, False)
        times["ORC, reusing states"] = orc_seconds(part, series, holdout, True)
    if "rclib" in arguments.peers:
        runners = [
            peers.Rclib(network, scaling_of(holdout).encode(holdout.values)) for network in part
        ]
        loop = once(lambda: [list(rclib_scores(x, holdout, GRID["ridge"])) for x in runners])
        times["rclib, plain loop"] = loop[0]
    for name, seconds in times.items():
        seconds *= len(networks) / len(part)
        report.row(name + note, seconds, seconds / warm)


if __name__ == "__main__":
    main()
