"""Pooled arrays, which have a leading axis with one entry on each device, and functions of them."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "pool"
"""The name of the devices' axis, under `jax.shard_map` or `jax.pmap`."""


def pool_mesh(devices: int) -> Mesh:
    """A mesh of that many devices, an equal share from each process."""
    from nearhop.pool.hosts import pool_devices

    return Mesh(np.array(pool_devices(devices)), (AXIS,))


def own_devices(mesh: Mesh) -> list[int]:
    """The numbers, within the pool, of this process's devices."""
    return [i for i, device in enumerate(mesh.devices) if device in mesh.local_devices]


def spread(mesh: Mesh, part: Callable[[int], Any]) -> Any:
    """The pooled pytree whose entry on device d is `part(d)`, which only d's process calls.

    All parts must have the same structure and shapes. An array that occurs twice is stored once.
    """
    placed = []
    for number in own_devices(mesh):
        leaves, tree = jax.tree.flatten(part(number))
        distinct = {id(leaf): np.asarray(leaf)[None] for leaf in leaves}
        copies = jax.device_put(distinct, mesh.devices[number])
        placed.append([copies[id(leaf)] for leaf in leaves])
    sharding, pooled = NamedSharding(mesh, PartitionSpec(AXIS)), {}
    keys = [tuple(map(id, parts)) for parts in zip(*placed, strict=True)]
    for key, *parts in zip(keys, *placed, strict=True):
        if key not in pooled:
            shape = (mesh.size, *parts[0].shape[1:])
            pooled[key] = jax.make_array_from_single_device_arrays(shape, sharding, parts)
    return jax.tree.unflatten(tree, [pooled[key] for key in keys])


def on_each(function: Callable[..., Any], mesh: Mesh, *, pooled: bool = True) -> Callable[..., Any]:
    """`function(entry, *common)` on each device, as a function of `(pooled pytree, *common)`.

    The result is pooled, or with `pooled=False` must be the same on every device.
    """

    def on_device(entries: Any, common: Any) -> Any:
        result = function(jax.tree.map(lambda array: array[0], entries), *common)
        return jax.tree.map(lambda array: array[None], result) if pooled else result

    split, whole = PartitionSpec(AXIS), PartitionSpec()
    out = split if pooled else whole
    mapped = jax.shard_map(
        on_device, mesh=mesh, in_specs=(split, whole), out_specs=out, check_vma=False
    )
    return lambda entries, *common: mapped(entries, common)
