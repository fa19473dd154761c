"""Each library behind the same few calls, given our matrices wherever it accepts any."""

import importlib.util

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from scipy import sparse

import jaxesn as jx

WASHOUT, DEGREE = 200, 6


class Ours:
    intercept = True

    def __init__(self, esn, series):
        self.esn, self.series = esn, jnp.asarray(series)

    def drive(self):
        return jx.drive(self.esn, self.series)[0]

    def fit(self, ridge):
        self.model, self.state = jx.fit(self.esn, self.series, ridge=ridge, washout=WASHOUT)
        return self.model

    def forecast(self, steps):
        return jx.forecast(self.model, self.state, steps)[0]


class ReservoirPy:
    package, module, intercept = "reservoirpy", "reservoirpy.nodes", True

    def __init__(self, esn, series):
        self.nodes = importlib.import_module(self.module)
        recurrent, inputs, bias = map(np.asarray, esn.matrices())
        self.series = self.array(series)
        self.reservoir = self.nodes.Reservoir(
            esn.size,
            W=self.sparse(recurrent),
            Win=self.array(inputs),
            bias=self.array(bias),
            lr=float(esn.leak),
        )
        self.reservoir.initialize(self.series)

    array, sparse = staticmethod(np.asarray), staticmethod(sparse.csr_array)

    def drive(self):
        self.reservoir.reset()
        return self.reservoir.run(self.series)

    def fit(self, ridge):
        self.reservoir.reset()
        self.readout = self.nodes.Ridge(ridge, solver="normal" if ridge > 1e-12 else "qr")
        self.model = self.reservoir >> self.readout
        self.model.fit(self.series[:-1], self.series[1:], warmup=WASHOUT)
        self.state = self.reservoir.state
        return self.readout.Wout

    def forecast(self, steps):
        self.reservoir.state = self.state
        values = [self.series[-1]]
        for _ in range(steps):
            values.append(self.readout.step(self.reservoir.step(values[-1])))
        return np.array(values[1:])


class ReservoirPyJax(ReservoirPy):
    module, array = "reservoirpy.jax.nodes", staticmethod(jnp.asarray)

    @staticmethod
    def sparse(matrix):
        from jax.experimental.sparse import BCOO

        return BCOO.from_scipy_sparse(sparse.coo_array(matrix))


class Orc:
    package, module, intercept = "openreservoircomputing", "orc", False

    def __init__(self, esn, series):
        from jax.experimental.sparse import BCOO
        from orc.forecaster import ESNForecaster

        recurrent, inputs, bias = esn.matrices()
        model = ESNForecaster(esn.inputs, esn.size, float(esn.leak), Wr_density=DEGREE / esn.size)
        self.untrained = eqx.tree_at(
            lambda m: (m.driver.wr, m.embedding.win, m.driver.bias),
            model,
            (BCOO.fromdense(recurrent[None], n_batch=1), inputs[None], bias[None]),
        )
        self.series, self.zero = jnp.asarray(series), jnp.zeros((1, esn.size))

    def drive(self):
        return self.untrained.force(self.series, self.zero)

    def fit(self, ridge):
        from orc.forecaster import train_ESNForecaster

        self.model, states = train_ESNForecaster(
            self.untrained, self.series, spinup=WASHOUT, beta=ridge
        )
        self.state = states[-1]
        return self.model

    def forecast(self, steps):
        return self.model.forecast(steps, self.state)


class Rclib:
    """It takes no matrices, so it draws its own of the same size and degree."""

    package = module = "rclib"
    intercept = None

    def __init__(self, esn, series):
        import rclib

        self.series, self.model = np.asarray(series), rclib.ESN()
        self.model.add_reservoir(
            rclib.reservoirs.RandomSparse(
                esn.size, 0.9, DEGREE / esn.size, float(esn.leak), 0.1, include_bias=True
            )
        )
        self.model.set_readout(rclib.readouts.Ridge(1e-6, include_bias=True))
        self.fit(1e-6)

    def drive(self):
        return self.model.predict(self.series)  # its only rollout, which also applies the readout

    def fit(self, _ridge):
        self.model.fit(self.series[:-1], self.series[1:], WASHOUT)

    def forecast(self, steps):
        return self.model.predict_generative(self.series[-1:], steps)


PEERS = {"ReservoirPy": ReservoirPy, "ReservoirPy JAX": ReservoirPyJax, "ORC": Orc, "rclib": Rclib}


def installed(names=PEERS):
    return {
        name: PEERS[name]
        for name in names
        if importlib.util.find_spec(PEERS[name].module.split(".")[0])
    }
