import json
import os
import socket
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jaxesn as jx

GRID = {"ridge": [1e-2, 1e-9, 1e-5], "seed": [3, 4], "input_scale": [[0.1] * 3, [0.2, 0.1, 0.4]]}


def loop(score, series, **options):
    scores = np.zeros((3, 2, 2))
    for i, j, k in np.ndindex(scores.shape):
        key, scale = jax.random.key(GRID["seed"][j]), GRID["input_scale"][k]
        esn = jx.ESN.random(40, 3, key=key, input_scale=scale, topology="erdos_renyi", leak=0.6)
        scores[i, j, k] = score(*jx.fit(esn, series, ridge=GRID["ridge"][i], **options))
    return scores


@pytest.fixture(scope="module")
def sparse():
    return jx.ESN.random(40, 3, key=jax.random.key(0), topology="erdos_renyi", leak=0.6)


def test_a_sweep_equals_a_loop(sparse, lorenz):
    series, holdout = (
        lorenz[:2000],
        jx.objective(lorenz[:2000], washout=100, horizon=50, folds=1).holdout,
    )

    def score(model, _):
        values = jx.forecast(model, jx.synchronize(model, holdout.recent), 50)[0]
        squares = (((values - holdout.truth) / series[:1600].std(0)) ** 2).mean(axis=2)
        level = np.log(np.cumsum(squares, axis=1) / np.arange(1, 51))
        return np.where(level < 0, level, 0.05 * level).mean()

    found = jx.sweep(sparse, series, GRID, washout=100, horizon=50, progress=False)
    expected = loop(score, series[:1600], washout=100)
    assert_allclose(found.scores, expected, rtol=1e-3)
    assert found.best == found.setting(np.unravel_index(expected.argmin(), expected.shape))
    assert found.table().iloc[0].to_dict() == found.best | {
        "score": found.scores.min(),
        "failed": False,
    }
    drawn = jx.plot.heatmap(found, ax=Figure().subplots()).images[0].get_array()
    assert_allclose(drawn, found.scores.max(axis=1))


def test_an_objective_of_ones_own(sparse, lorenz):
    def score(model, state):
        return jx.nmse(jx.forecast(model, state, 30)[0], lorenz[2000:2030]) * model.dt

    options = {"dt": 0.01, "noise": 1e-4, "increment": True}
    found = jx.sweep(sparse, lorenz[:2000], GRID, objective=score, progress=False, **options)
    assert_allclose(found.scores, loop(score, lorenz[:2000], **options), rtol=1e-3)


def test_failed_settings_are_reported_and_the_rest_go_on(lorenz):
    linear = jx.ESN.random(20, 3, key=jax.random.key(0), activation="identity")
    points = {"spectral_radius": [0.5, 50, 0.5, 0.2], "leak": [1, 1, 7, 0.5]}
    found = jx.sweep(linear, lorenz[:1000], points, grid=False, ridge=10, progress=False)
    assert found.failed.tolist() == [False, True, True, False]
    assert "leak must lie in" in found.errors[(2,)]
    with pytest.raises(jx.DataError, match="'radius'"):
        jx.sweep(linear, lorenz[:1000], {"radius": [1]})


def test_the_checkpoint_of_another_sweep_is_refused_and_kept(esn, lorenz, tmp_path):
    target = np.ones(3)

    def score(model, _):
        return jax.jit(lambda level: jnp.sum(level * target))(model.readout.level)

    def run(checkpoint=tmp_path / "kept", length=500):
        options = {"objective": score, "checkpoint": checkpoint, "progress": False}
        return jx.sweep(esn, lorenz[:length], {"leak": [0.5, 1]}, **options).scores

    first = run()
    with pytest.raises(jx.DataError, match="not the checkpoint of this sweep"):
        run(length=499)
    target = 2 * target
    assert_allclose(run(None), 2 * first)
    with pytest.raises(jx.DataError, match="not the checkpoint of this sweep"):
        run()
    target = target / 2
    assert np.array_equal(run(), first)


PROGRAM = """
import functools, json, sys, time, jax, numpy as np, jaxesn as jx
jax.config.update("jax_enable_x64", True)
{setup}
esn, series = jx.ESN.random(20, key=jax.random.key(0)), np.sin(np.arange(600) ** 1.1 / 9)
values = dict(leak=np.linspace(0.1, 1, 11), ridge=[1e-1, 1e-3])  # well conditioned
found = jx.sweep(esn, series, values, horizon=20, progress=False, checkpoint="kept.npz")
print(json.dumps([jax.device_count(), found.scores.tolist()]))
"""
HOSTS = """
from jaxlib import _jax
make, address = _jax.make_gloo_tcp_collectives, "127.0.0.1:{port}"
_jax.make_gloo_tcp_collectives = functools.partial(make, hostname="127.0.0.1")
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(address, 2, {rank}, coordinator_bind_address=address)
"""
SLOWLY = """
from jaxesn.search.checkpoint import Checkpoint
Checkpoint.add = lambda self, row, add=Checkpoint.add: (add(self, row), time.sleep(1))
"""


def start(folder, setup=""):
    local = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    command = [sys.executable, "-c", PROGRAM.format(setup=setup)]
    return subprocess.Popen(command, cwd=folder, stdout=-1, env=local | {"JAX_PLATFORMS": "cpu"})


def result(process):
    try:
        return json.loads(process.communicate(timeout=180)[0].splitlines()[-1])
    finally:
        process.kill()


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return result(start(tmp_path_factory.mktemp("alone")))[1]


@pytest.mark.slow
def test_four_devices_give_the_same_scores(alone, tmp_path):
    devices, scores = result(start(tmp_path, 'jax.config.update("jax_num_cpu_devices", 4)'))
    assert devices == 4
    assert_allclose(scores, alone, rtol=1e-6)


@pytest.mark.slow
def test_two_hosts_give_the_same_scores(alone, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    hosts = [start(tmp_path, HOSTS.format(port=port, rank=rank)) for rank in range(2)]
    for devices, scores in list(map(result, hosts)):
        assert devices == 4
        assert_allclose(scores, alone, rtol=1e-6)


@pytest.mark.slow
def test_a_killed_sweep_resumes(alone, tmp_path):
    process, path = start(tmp_path, SLOWLY), tmp_path / "kept.npz"
    while process.poll() is None and not (path.exists() and np.load(path)["done"] > 1):
        time.sleep(0.1)
    process.kill()
    process.communicate()
    saved = dict(np.load(path))
    assert 1 < saved["done"] < 11
    saved["results"][1, 0] = 123.0  # shows that finished settings are not run again
    np.savez(path, **saved)
    assert result(start(tmp_path))[1] == [alone[0], [123.0, alone[1][1]], *alone[2:]]
