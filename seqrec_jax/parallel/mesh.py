"""The device mesh. One device is a mesh of one."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from seqrec_jax.config.schema import MeshConfig
from seqrec_jax.errors import UsageError

DATA_AXIS = "data"


def make_mesh(config: MeshConfig) -> Mesh:
    devices = jax.local_devices()
    if config.data > len(devices):
        raise UsageError(
            f"--mesh.data={config.data} needs more devices than the {len(devices)} "
            "here; lower it, or leave it out to use them all."
        )
    chosen = np.array(devices[: config.data or len(devices)])
    return Mesh(chosen.reshape(-1, config.model), (DATA_AXIS, "model"))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_rows(mesh: Mesh, axis: int = 0) -> NamedSharding:
    """Splits one axis over the devices along the batch."""
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, DATA_AXIS))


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
