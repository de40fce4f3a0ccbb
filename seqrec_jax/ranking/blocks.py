"""Runs a function of queries and masks on the mesh, a block of rows at a time."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from seqrec_jax.parallel.backend import backend
from seqrec_jax.parallel.mesh import (
    AXES,
    DATA_AXIS,
    MODEL_AXIS,
    replicated,
    split,
    to_devices,
)

_MASK_BITS = 2**28  # The most in a call, unless one block has more.


def blocks_for(histories: int, items: int, tiled: bool, mesh: Mesh) -> tuple[int, int]:
    """The rows of a block, and the blocks of a call.

    Unless its items are scored in tiles, a large catalogue gets fewer rows.
    """
    devices, suited = mesh.shape[DATA_AXIS], backend()
    if histories == 1:
        return devices, 1
    own = -(-items // mesh.shape[MODEL_AXIS])
    scores = 4 * suited.ranked_rows * suited.ranked_items
    most = max(_MASK_BITS // own, 64) if tiled else max(scores // own, 8)
    rows = devices * min(suited.ranked_rows, most)
    return rows, min(max(_MASK_BITS // (rows * items), 1), suited.ranked_blocks)


def on_blocks(
    function: Callable[..., Any],
    mesh: Mesh,
    arrays: Any,
    used: np.ndarray,
    queries: Any,
    masks: tuple[np.ndarray, ...],
) -> Any:
    """`function(arrays, queries, *masks)`, where a device sees its own part of each.

    The rows make a block for each flag in `used`, and the unused are skipped.
    """

    def sent(tree: Any, *axes: str) -> Any:
        blocks = jax.tree.map(lambda x: x.reshape(len(used), -1, *x.shape[1:]), tree)
        return to_devices(blocks, split(mesh, None, *axes))

    specs = tuple(
        x.sharding.spec if mesh.shape[MODEL_AXIS] > 1 else PartitionSpec()
        for x in jax.tree.leaves(arrays)
    )
    blocks = sent(queries, DATA_AXIS), *sent(masks, *AXES)
    return _on_blocks(function, mesh, specs, arrays, used, blocks)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _on_blocks(
    function: Callable[..., Any],
    mesh: Mesh,
    specs: tuple[PartitionSpec, ...],
    arrays: Any,
    used: jax.Array,
    blocks: Any,
) -> Any:
    rows, of_arrays = (
        PartitionSpec(DATA_AXIS),
        jax.tree.unflatten(jax.tree.structure(arrays), specs),
    )
    shared = jax.shard_map(
        function,
        mesh=mesh,
        in_specs=(of_arrays, rows, *[PartitionSpec(*AXES)] * len(blocks[1:])),
        out_specs=rows,
        check_vma=False,  # It cannot tell that all shards merge their lists alike.
    )
    on_block = jax.jit(functools.partial(shared, arrays))

    def skipped(*block: Any) -> Any:
        return jax.tree.map(jnp.zeros_like, on_block(*block))

    found = jax.lax.map(
        lambda each: jax.lax.cond(each[0], on_block, skipped, *each[1]), (used, blocks)
    )
    return replicated(jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), found), mesh)
