"""Operations on an axis of items that may be split over devices.

Inside a `shard_map` whose mesh has a model axis, an array holds one device's shard of
the items, and these functions exchange what they need. Anywhere else the array is
whole, and they are the plain operations.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from seqrec_jax.parallel.mesh import MODEL_AXIS

GROUP = 32  # Items whose mask bits share one word. A shard holds whole groups.
NOWHERE = 2**31 - 1  # A row that no table has, so that writing to it does nothing.


def table_rows(rows: int, mesh: Mesh) -> int:
    """How many rows a table has on the mesh, with the padding that evens its shards."""
    shards = mesh.shape[MODEL_AXIS]
    return rows if shards == 1 else rows + -rows % (GROUP * shards)


def is_split() -> bool:
    mesh = jax.sharding.get_abstract_mesh()
    return MODEL_AXIS in mesh.manual_axes and mesh.shape[MODEL_AXIS] > 1


def total(x: jax.Array) -> jax.Array:
    return jax.lax.psum(x, MODEL_AXIS) if is_split() else x


def highest(x: jax.Array) -> jax.Array:
    """It has no gradient."""
    x = jax.lax.stop_gradient(x)
    return jax.lax.pmax(x, MODEL_AXIS) if is_split() else x


def first(size: int) -> Any:
    """The number of this shard's first item."""
    return jax.lax.axis_index(MODEL_AXIS) * size if is_split() else 0


def local(ids: jax.Array, size: int) -> jax.Array:
    """The ids' places in a shard of `size` items; `NOWHERE` for those of others."""
    if not is_split():
        return ids
    places = ids - first(size)
    return jnp.where((places >= 0) & (places < size), places, NOWHERE)


def rows(table: jax.Array, ids: jax.Array) -> jax.Array:
    """`table[ids]`."""
    if not is_split():
        return table[ids]
    return total(table.at[local(ids, len(table))].get(mode="fill", fill_value=0))


def with_rows(table: jax.Array, ids: jax.Array, new: jax.Array) -> jax.Array:
    """`table.at[ids].set(new)`."""
    return table.at[local(ids, len(table))].set(new, mode="drop")


def softmax(scores: jax.Array) -> jax.Array:
    exps = jnp.exp(scores - highest(scores.max(-1, keepdims=True)))
    return exps / total(exps.sum(-1, keepdims=True))
