"""What is assumed of the machine, of JAX's settings and of other libraries."""

import os
import threading

import jax
import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose

import jaxesn as jx
from jaxesn._backend import allowance, threads
from jaxesn._backend.linalg import triangles
from jaxesn.atomic import replacing, require_writable

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("membership", "limited"),
    [
        ("0::/job/step", "job/memory.max"),
        ("0::/a/group/of/the/host", "memory.max"),
        ("5:cpu:/job\n4:memory:/job/step", "memory/job/step/memory.limit_in_bytes"),
    ],
)
def test_the_memory_guard_follows_a_container(tmp_path, monkeypatch, membership, limited):
    for name, text in [("own", membership), ("job/step/memory.max", "max"), (limited, 2**29)]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(allowance, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(allowance, "_GROUPS", tmp_path)
    with pytest.raises(jx.DataError, match=r"may use 0\.5\."):
        jx.ESN.random(10_000, key=KEY, topology="dense")


def test_memory_and_threads_follow_a_scheduler(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "300")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setattr(allowance, "cores", allowance.cores.__wrapped__)
    assert allowance.memory() == 300 * 2**20
    assert len(set(threads.in_threads(lambda _: threading.get_ident(), range(200), 1))) == 1
    with threadpoolctl.threadpool_limits(2, "blas"), threads.blas_threads(10**4):
        assert blas_counts() == {1}


def test_workers_keep_the_callers_settings():
    def draw(_):
        return jax.random.uniform(jax.random.key(1), (3,))

    usual = draw(None)
    for setting in (
        jax.enable_x64(False),
        jax.default_prng_impl("rbg"),
        jax.threefry_partitionable(False),
    ):
        with setting:
            expected, (found,) = draw(None), threads.in_threads(draw, [0], 1)
        assert np.array_equal(found, expected)
        assert not np.array_equal(found, usual)


def test_a_callback_keeps_float64_that_only_a_context_turned_on():
    def matrix(key):
        return jx.ESN.random(30, key=key).weights.values

    keys = jax.random.split(KEY, 64)
    expected = matrix(keys[-1])
    jax.config.update("jax_enable_x64", False)
    try:
        with jax.enable_x64(True):
            assert_allclose(jax.jit(jax.vmap(matrix))(keys)[-1], expected, rtol=1e-12)
    finally:
        jax.config.update("jax_enable_x64", True)


def blas_counts():
    return {library.num_threads for library in threads._libraries()}


def test_blas_threads_are_restored_after_calls_that_overlap():
    blas_counts()
    with threadpoolctl.threadpool_limits(2, "blas"):
        before, first, second = blas_counts(), threads.blas_threads(1), threads.blas_threads(1)
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert blas_counts() == {1}
        second.__exit__(None, None, None)
        assert blas_counts() == before != {1}


@pytest.mark.slow
def test_ctrl_c_inside_a_host_callback_keeps_the_best_model(monkeypatch):
    calls, wave = iter(range(10**6)), np.sin(0.3 * np.arange(505))

    def interrupted(*arguments, lapack=triangles._lapack):
        if next(calls) == 200:
            raise KeyboardInterrupt
        lapack(*arguments)

    monkeypatch.setattr(triangles, "_lapack", interrupted)
    found = jx.autofit(wave[:500], size=30, trials=500, progress=False)
    assert found.interrupted
    assert 0 < len(found.trials) < 100
    assert_allclose(jx.forecast(found.model, found.state, 5)[0][:, 0], wave[500:], atol=0.05)


def test_the_width_of_lapacks_integers_is_read_from_its_signature():
    assert triangles.integer_type("void (int *, int *, double *)") is np.intc
    assert triangles.integer_type("void (int64_t *, int64_t *, double *)") is np.int64
    with pytest.raises(RuntimeError, match="JAXESN_PURE_JAX"):
        triangles.integer_type("void (mystery *, double *)")


def test_a_new_file_is_made_as_any_other_in_its_folder_and_an_old_one_keeps_its_mode(tmp_path):
    (tmp_path / "plain").touch()
    (tmp_path / "old").touch(0o600)
    for name in ("new", "old"):
        with replacing(tmp_path / name) as file:
            assert os.path.dirname(file.name) == str(tmp_path.resolve())  # it inherits from there
    modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == {"plain": modes["plain"], "new": modes["plain"], "old": 0o600}


def test_an_unwritable_file_is_known_beforehand(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to(tmp_path / "file" / "model.npz")
    for name in ("file/model.npz", "link", "x" * 300):
        with pytest.raises(OSError, match=r"Not a directory|too long"):
            require_writable(tmp_path / name)
    require_writable(tmp_path / "new" / "model.npz")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "link"]
