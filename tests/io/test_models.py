import json
import os
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxesn as jx


@pytest.fixture(scope="module")
def saved(tmp_path_factory, esn, lorenz):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    jx.save(path, *jx.fit(esn, lorenz[:500]), metadata={"names": ["é"]})
    return path


@pytest.mark.parametrize("topology", jx.weights.TOPOLOGIES)
@pytest.mark.parametrize(("dtype", "increment"), [(np.float64, True), (np.float32, False)])
def test_a_reloaded_model_forecasts_bit_for_bit(tmp_path, lorenz, topology, dtype, increment):
    esn = jx.ESN.random(25, 3, key=jax.random.key(0), topology=topology, dtype=dtype)
    fitted = jx.fit(esn, lorenz[:1000].astype(dtype), ridge=1e-2, increment=increment, dt=0.01)
    jx.save(tmp_path / "model", *fitted)
    loaded = jx.load(tmp_path / "model")
    assert jax.tree.structure(loaded) == jax.tree.structure(fitted)
    assert np.array_equal(jx.forecast(*loaded, 50)[0], jx.forecast(*fitted, 50)[0])


KEPT = sorted(Path(__file__).parent.glob("format-*/*.npz"))


@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
def test_kept_files_of_each_format_still_forecast_the_same(path):
    expected = jx.io.load_metadata(path)["forecast"]
    model, state = jx.load(path)
    if path.stem == "ensemble":
        values = model.forecast(state, 5)[0].upper
    elif path.stem == "filter":
        values = jx.predict(model, np.arange(5), state)[0]
    else:
        values = jx.forecast(model, state, 5)[0]
    np.testing.assert_allclose(values, expected, rtol=1e-9)


def test_a_stack_of_models_is_saved_whole(tmp_path, lorenz):
    def fitted(key):
        esn = jx.ESN.random(20, 3, key=key, topology="fixed_degree")
        return jx.fit(esn, lorenz[:500], ridge=1e-2, increment=True)

    stack = jax.vmap(fitted)(jax.random.split(jax.random.key(0), 3))
    jx.save(tmp_path / "stack.npz", *stack)
    loaded, run = jx.load(tmp_path / "stack.npz"), jax.vmap(lambda *one: jx.forecast(*one, 9)[0])
    assert np.array_equal(run(*loaded), run(*stack))
    with pytest.raises(jx.DataError, match=r"jax\.vmap"):
        jx.forecast(*loaded, 9)
    arrays = dict(np.load(tmp_path / "stack.npz"))
    arrays["model.reservoir.weights.columns"][1, 0, 0] = 20  # past the last unit
    np.savez(tmp_path / "stack.npz", **arrays)
    with pytest.raises(jx.ModelFileError, match="columns must be"):
        jx.load(tmp_path / "stack.npz")


def test_float64_is_not_narrowed(saved):
    with jax.enable_x64(False), pytest.raises(jx.ModelFileError, match="jax_enable_x64"):
        jx.load(saved)


@given(data=st.data())
def test_a_damaged_file_is_refused_or_unharmed(saved, data):
    content = bytearray(saved.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        del content[place:]
    else:
        content[place] ^= data.draw(st.integers(1, 255))
    (path := saved.with_name("damaged.npz")).write_bytes(content)
    try:
        loaded = jx.load(path)
    except jx.ModelFileError:
        return
    assert jax.tree.all(jax.tree.map(np.array_equal, loaded, jx.load(saved)))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_foreign_newer_and_pickled_files_are_refused(saved, tmp_path):
    arrays, path, trap = dict(np.load(saved)), tmp_path / "bad.npz", Trap(tmp_path / "ran")
    newer = json.dumps({**json.loads(arrays["manifest"].item()), "jaxesn": 99})
    for members, message in [
        ({"x": np.ones(3)}, "no manifest"),
        ({**arrays, "manifest": newer}, "format 99.*Upgrade"),
        ({**arrays, "state": np.array([trap])}, "damaged"),
        ({**arrays, "model.readout.weights": np.ones((3, 2))}, "shape"),
    ]:
        np.savez(path, **members)
        with pytest.raises(jx.ModelFileError, match=message):
            jx.load(path)
    path.write_bytes(pickle.dumps(trap))
    with pytest.raises(jx.ModelFileError, match="not a jaxesn model"):
        jx.load(path)
    assert not trap.path.exists()


def test_a_failed_save_leaves_the_old_file_whole(saved, monkeypatch):
    before, fitted = saved.read_bytes(), jx.load(saved)

    def full_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="No space"):
        jx.save(saved, *fitted)
    assert saved.read_bytes() == before
    assert not list(saved.parent.glob(".jaxesn*"))


def test_what_could_not_be_loaded_is_not_saved(tmp_path, lorenz):
    esn = jx.ESN.random(25, 3, key=jax.random.key(0), activation=jnp.arctan)
    with pytest.raises(jx.DataError, match="holds no code"):
        jx.save(tmp_path / "model.npz", *jx.fit(esn, lorenz[:500]))
    assert not list(tmp_path.iterdir())
