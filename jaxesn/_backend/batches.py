"""One computation over many settings, in batches that fit a device, or shared among all devices."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from . import devices
from .threads import in_threads
from .tracing import is_key


def in_batches(
    function: Callable[..., Any],
    items: Sequence[Any],
    *shared: Any,
    batch: int,
    width: int,
    among: Sequence[Any] = (),
) -> Iterator[Any]:
    """`function(item, *shared)` for each item in turn, compiled once, as NumPy arrays.

    A device takes `batch` items at a time. With several devices to share them `among`, every
    process that owns one must make the same call, and each gets all the results.
    """
    count = batch * max(len(among), 1)

    def run(group: Sequence[Any]) -> list[Any]:
        if count == 1 and not among:
            return [jax.device_get(_one(function, group[0], shared))]
        full = [*group, *[group[-1]] * (count - len(group))]  # one shape, so one compilation
        stacked = jax.tree.map(_stack, *full)
        if among:
            mesh = Mesh(np.array(among), "items")
            placed = _place(stacked, mesh, "items"), _place(shared, mesh)
            results = jax.device_get(_sharded(function, *placed, mesh))
        else:
            results = jax.device_get(_many(function, stacked, shared))
        return [jax.tree.map(lambda leaf, k=k: leaf[k], results) for k in range(len(group))]

    groups = [items[k : k + count] for k in range(0, len(items), count)]
    for results in map(run, groups) if among else in_threads(run, groups, width):
        yield from results


def _stack(*leaves: Any) -> Any:
    return jnp.stack(leaves) if is_key(leaves[0]) else np.stack(leaves)


@eqx.filter_jit
def _one(function: Callable[..., Any], item: Any, shared: tuple) -> Any:
    return function(item, *shared)


@eqx.filter_jit
def _many(function: Callable[..., Any], items: Any, shared: tuple) -> Any:
    return devices.map_over(lambda item: function(item, *shared), items)


def _place(tree: Any, mesh: Mesh, *axes: str) -> Any:
    def place(leaf: Any) -> Any:
        if not eqx.is_array(leaf):
            return leaf
        if is_key(leaf):
            data = place(jax.random.key_data(leaf))
            return jax.random.wrap_key_data(data, impl=jax.random.key_impl(leaf))
        sharding, values = NamedSharding(mesh, PartitionSpec(*axes)), np.asarray(leaf)
        return jax.make_array_from_callback(values.shape, sharding, values.__getitem__)

    return jax.tree.map(place, tree)


@eqx.filter_jit
def _sharded(function: Callable[..., Any], items: Any, shared: tuple, mesh: Mesh) -> Any:
    arrays, rest = eqx.partition(shared, eqx.is_array)

    def local(items: Any, arrays: tuple) -> Any:
        results = _many(function, items, eqx.combine(arrays, rest))
        return jax.lax.all_gather(results, "items", tiled=True)

    split, whole = PartitionSpec("items"), PartitionSpec()
    run = jax.shard_map(local, mesh=mesh, in_specs=(split, whole), out_specs=whole, check_vma=False)
    return run(items, arrays)
