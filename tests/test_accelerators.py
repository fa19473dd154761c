"""Programs are lowered for a GPU and a TPU, with the choices made for those, on any machine."""

import re

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxesn as jx
from jaxesn import capacity, fractal
from jaxesn._backend import devices
from jaxesn.analysis.along import _growth
from jaxesn.analysis.driven import _conditional
from jaxesn.analysis.equilibria import _jacobian, _search
from jaxesn.data import Dataset
from jaxesn.embedding import approximation, family, immersion
from jaxesn.models import RidgeRecipe, classification
from jaxesn.models.fitting import _fit
from jaxesn.search import descent, finetuning

KEY = jax.random.key(0)
SERIES = np.sin(np.arange(700)[:, None] * [0.1, 0.23]).astype(np.float32)


def network(inputs=2, **settings):
    return jx.ESN.random(20, inputs, key=KEY, **{"topology": "dense"} | settings)


def fitted(x, reservoir=None, **options):
    return jx.fit(reservoir or network(), x, **{"ridge": 0.1, "washout": 20} | options)


def forecast_loss(leak, x, solver):
    model, state = fitted(x, network(leak=leak), noise=1e-3, increment=True, solver=solver)
    return jx.nmse(jx.forecast(model, state, 9)[0], x[:9])


def recipe(**options):
    return RidgeRecipe.of(
        network(), ridge=jnp.array([1e-2, 1]), several=True, **options
    ).stackable()


def objective(*targets, **options):
    with jax.core.eval_context():
        return jx.objective(SERIES, *targets, **options)


def theory(x):
    model = fitted(x)[0]
    path = family._track(jx.systems.henon(), lambda point: point, 2, x)
    image = family.push(jx.embedding.Listener(model), path)
    return approximation.compare(model, path, image), immersion.judge(image)


def gradients(x):
    task, single = descent.Task(objective(folds=1)), RidgeRecipe.of(network(), increment=True)
    box = descent._Box(
        {"leak": jnp.array([0.1, 1])}, {"ridge": x[0, 0], "noise": x[0, 1]}, frozenset()
    )
    return (
        descent._tune_slope({"leak": x[0, 0]}, box, single, task._replace(exponent=x[0, 0])),
        finetuning._finetune_slope(finetuning._weights(network()), single, task, KEY),
    )


def intervals(x):
    model, state = fitted(x)
    parts = (jnp.ones(shape) for shape in ((5, 2), 2, (201, 5, 2), 2, 2))
    return jx.models.Ensemble((model, model), *parts).forecast(jnp.stack([state, state]), 9)


def pieces(x):
    """The first block of a stream and its last, padded as in an eager call."""
    block, single = Dataset.of(x).block(1024), RidgeRecipe.of(network(), noise=1e-3)
    return _fit(single, block, single.absorb(block))


def with_inputs(x):
    model, state = fitted(x, known=[1])
    return jx.lyapunov(model, state, 2, series=x).exponents, jx.refit(model.limited((-2, 2)), x)


def symbols(_):
    esn, source = fractal.paper_network(), fractal.IID()
    (run, *_), lanes = fractal.states.plan(esn, 10**5, KEY, 10)
    return (
        fractal.grids.tally(esn, source, run, lanes, (30, 50), "uint8"),
        fractal.states._blocks(esn, source, fractal.states.settle(esn, source, KEY, 4, 10), 2),
        fractal.lyapunov_dimension(network(1)),
        fractal.forgets(network(1)),
    )


def capacities(_):
    basis, polynomials = capacity._run(network(1), KEY, 600, 10, 2)
    factors = jnp.ones((4, 2, 2), jnp.int32)
    return capacity._project(basis, polynomials, factors), capacity._overlaps(
        polynomials, factors, 600
    )


STACK = [
    lambda: jx.NVAR.of(2),
    lambda: jx.Deep.random([10, 10], 2, key=KEY, topology="fixed_degree"),
    lambda: jx.Local(jx.Augmented(network(11), squares=True), 2, 5),
    lambda: jx.Local(network(3, topology="diagonals"), 2, 1, shared=True),
]
# A user's own jit round each public function, and then the programs that the others compile.
PROGRAMS = {
    "drive": lambda x: jx.drive(network(), x),
    "fit and forecast": lambda x: jx.forecast(*fitted(x), 9, known={0: x[:9, 0]}),
    "synchronize": lambda x: jx.synchronize(fitted(x)[0], [x[:50], x[:70]]),
    "gradient by QR": lambda x: jax.grad(forecast_loss)(x[0, 0], x, "qr"),
    "gradient by Cholesky": lambda x: jax.grad(forecast_loss)(x[0, 0], x, "normal"),
    "other reservoirs": lambda x: [jx.forecast(*fitted(x, make()), 9) for make in STACK],
    "filter": lambda x: jx.predict(jx.fit(network(), x, x)[0], x),
    "lyapunov of a model": lambda x: [jx.lyapunov(*fitted(x), k, 12_000).exponents for k in (3, 8)],
    "lyapunov of a flow": lambda x: jx.lyapunov(jx.systems.limit_cycle(), x[0], 2, 2000).exponents,
    "a flow of adaptive steps": lambda x: jx.lyapunov(
        jx.systems.Flow(lambda p: -p, 0.1), x[0], 1, 9
    ),
    "generators": lambda x: [
        jx.orbit(system, system.start * x[0, 0], 9)
        for system in (jx.systems.kuramoto_sivashinsky(), jx.systems.mackey_glass())
    ],
    "online": lambda x: (
        jx.online.rls(network(), 2, forgetting=0.99).learn(x, x),
        jx.online.lms(network(), 2).learn(x, x),
        jx.online.force(network(), x),
    ),
    "valid_time": lambda x: jx.valid_time(jx.forecast(*fitted(x), 9)[0], x[:9]),
    "intervals": intervals,
    "autofit": lambda _: objective(folds=2).evaluate(recipe()),
    "sweep": lambda _: objective(folds=1).scores(recipe(solver="normal")),
    "cross-validation": lambda _: objective(SERIES).scores(recipe()),
    "known inputs": with_inputs,
    "tune and finetune": gradients,
    "fit_pieces": pieces,
    "classifier": lambda x: classification._pool(
        network(), fitted(x)[0].scaling, x[:, None], jnp.array([9]), 3
    ),
    "equilibria": lambda x: (_search(fitted(x)[0], x[:3]), _jacobian(*fitted(x))),
    "trust": lambda x: (
        _growth(fitted(x)[0], x, 2),
        _conditional(network(), x, 1, 1.0),
    ),
    "embedding": theory,
    "fractal": symbols,
    "capacity": capacities,
}


@pytest.fixture(scope="module")
def _as_on_an_accelerator():
    jax.clear_caches()  # what was traced for the CPU holds its choices
    with pytest.MonkeyPatch.context() as patch, jax.enable_x64(False):
        patch.setattr(devices, "platform", lambda: "tpu")
        yield
    jax.clear_caches()


@pytest.mark.usefixtures("_as_on_an_accelerator")
def test_programs_stay_off_the_host_and_at_full_precision(subtests):
    for name, program in PROGRAMS.items():
        with subtests.test(name):
            traced = jax.jit(lambda x, f=program: eqx.filter(f(x), eqx.is_array)).trace(SERIES)
            text = traced.lower(lowering_platforms=("cuda", "tpu")).as_text()
            assert not re.findall(r"callback|stablehlo\.(?:send|recv|outfeed)", text)
            products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
            assert products
            assert [product for product in products if "HIGHEST, HIGHEST" not in product] == []


def test_a_tpu_refuses_float64(monkeypatch):
    monkeypatch.setattr(devices, "platform", lambda: "tpu")
    with jax.enable_x64(True), pytest.raises(jx.DataError, match="TPU has no float64"):
        network()
