"""The device mesh, and arrays on their way to and from it. One device is a mesh."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding

from seqrec_jax.config.schema import MeshConfig
from seqrec_jax.errors import UsageError

AXES = DATA_AXIS, MODEL_AXIS = "data", "model"


def make_mesh(config: MeshConfig, *, local: bool = False) -> Mesh:
    """Over the devices of all processes, or of the `local` one."""
    mesh = first_devices(config, local=local)
    if not local and jax.process_count() > 1 and mesh.size < jax.device_count():
        raise UsageError(
            f"{_flags(config)} uses {mesh.size} devices, but several processes must "
            f"use all their {jax.device_count()}; change it, or leave it out."
        )
    return mesh


def first_devices(config: MeshConfig, *, local: bool = False) -> Mesh:
    """As `make_mesh`, but some processes may be left without a device."""
    devices = jax.local_devices() if local else jax.devices()
    data = config.data or max(len(devices) // config.model, 1)
    if data * config.model > len(devices):
        raise UsageError(
            f"{_flags(config)} needs more devices than the {len(devices)} here; lower "
            "it, or leave it out to use them all."
        )
    return Mesh(np.reshape(devices[: data * config.model], (data, -1)), AXES)


def _flags(config: MeshConfig) -> str:
    data, model = f"--mesh.data={config.data}", f"--mesh.model={config.model}"
    return " ".join([data] * (config.data > 0) + [model] * (config.model > 1))


def along_data(mesh: Mesh) -> Mesh:
    """The same devices, for work that has no table to split."""
    return Mesh(mesh.devices.reshape(-1, 1), AXES)


def split(mesh: Mesh, *axes: str | None) -> NamedSharding:
    """Splits an array's leading axes over these of the mesh; None splits nothing."""
    return NamedSharding(mesh, PartitionSpec(*axes))


def replicated(tree: Any, mesh: Mesh) -> Any:
    """Within a compiled function, gives every device the whole of each array."""
    return jax.lax.with_sharding_constraint(tree, split(mesh))


def divisible(rows: int, mesh: Mesh) -> int:
    """The fewest rows, from `rows` up, that every device has an equal share of."""
    return rows + -rows % mesh.shape[DATA_AXIS]


def padded(tree: Any, *sizes: int) -> Any:
    """Adds zeros at the end of each array's leading axes, up to the given sizes."""

    def pad(array: np.ndarray) -> np.ndarray:
        if array.shape[: len(sizes)] == sizes:
            return array
        out = np.zeros(sizes + array.shape[len(sizes) :], array.dtype)
        out[tuple(map(slice, array.shape))] = array
        return out

    return jax.tree.map(pad, tree)


def to_devices(tree: Any, sharding: Sharding, rows: int | None = None) -> Any:
    """Arrays that every process has, padded to `rows`. Each sends only its own part."""

    def put(array: Any) -> jax.Array:
        array = np.asarray(array)
        if rows is None or rows == len(array):
            return jax.make_array_from_callback(
                array.shape, sharding, array.__getitem__
            )
        shape = rows, *array.shape[1:]
        own = sharding.shard_shape(shape)[0]
        return jax.make_array_from_callback(
            shape, sharding, lambda index: padded(array[index], own)
        )

    return jax.tree.map(put, tree)


def to_host(array: Any) -> np.ndarray:
    """The whole array, in every process; all must ask. On one CPU, it is a view."""
    if not isinstance(array, jax.Array) or array.is_fully_addressable:
        return np.asarray(array)
    if array.is_fully_replicated:
        return np.asarray(array.addressable_data(0))
    assert isinstance(array.sharding, NamedSharding)
    # A part at a time, since the whole may fit no device.
    mesh, axis = array.sharding.mesh, array.sharding.spec[0]
    whole = np.empty(array.shape, array.dtype)
    for number, part in enumerate(np.split(whole, mesh.shape[axis])):
        part[:] = _part(mesh, axis, array, number).addressable_data(0)
    return whole


@functools.partial(jax.jit, static_argnums=(0, 1))
def _part(mesh: Mesh, axis: str, array: jax.Array, number: Any) -> jax.Array:
    def shared(own: jax.Array, number: jax.Array) -> jax.Array:
        return jax.lax.psum(jnp.where(jax.lax.axis_index(axis) == number, own, 0), axis)

    whole = PartitionSpec()
    specs = PartitionSpec(axis), whole
    return jax.shard_map(shared, mesh=mesh, in_specs=specs, out_specs=whole)(
        array, number
    )
