"""Applies any loss to queries and shared candidates, a block of queries at a time.

A block's scores stay in the cache, and its gradients are taken in the same pass, so no
score is stored. Memory grows with the block, not with the batch.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from seqrec_jax.losses.functions import full_softmax_loss
from seqrec_jax.losses.scores import (
    Candidates,
    Loss,
    Queries,
    all_at_once,
    counting,
    padded_to_multiple,
    softmax_in_tiles,
    varied_zeros,
)
from seqrec_jax.parallel import shards
from seqrec_jax.parallel.backend import CPU, backend
from seqrec_jax.parallel.mesh import MODEL_AXIS

_CPU_SKIPPING_ROWS = 128  # The last block in use is partly wasted.
_CPU_FEWEST_ROWS = 160  # Below this, the exact softmax is faster in tiles.
_TILED_ROWS, _TILE_SCORES = 2048, 2**20


def block_size(candidates: int) -> int:
    """How many queries to score at once on this backend."""
    return int(np.clip(backend().loss_scores // candidates, *backend().loss_rows))


def blocked_loss(
    loss: Loss,
    queries_QxD: jax.Array,
    targets: Candidates,
    negatives: Candidates,
    weights_Q: jax.Array,
    *,
    block: int | None = None,
    mesh: Mesh | None = None,
    dtype: Any = jnp.float32,
    skip_unweighted: bool = False,
) -> jax.Array:
    """The weighted sum of `loss` over the queries. Differentiable in reverse mode.

    Args:
      loss: One of `seqrec_jax.losses.functions`, or any with their signature.
      queries_QxD: Query vectors.
      targets: One candidate for each query.
      negatives: Candidates shared by all queries. A query's own target is masked
        among them, so passing the whole catalogue gives the exact softmax. With ids of
        `[Q, N]`, each query has its own.
      weights_Q: Constant weights; 0 for padding.
      block: The most queries scored at once.
      mesh: Splits the items of `full_softmax_loss` over its model axis.
      dtype: Of the products with shared negatives. The loss gets float32 scores.
      skip_unweighted: Score only the queries that have a weight. It pays if many lack
        one.
    """
    positives_Q = (queries_QxD * targets.vectors).sum(-1)
    if targets.bias is not None:
        positives_Q += targets.bias
    queries = Queries(queries_QxD, positives_Q, targets.ids, weights_Q)
    if negatives.ids.ndim == 2:
        return _with_own_negatives(loss, queries, negatives)
    pieces = 1
    if mesh is not None and loss is full_softmax_loss:
        pieces = mesh.shape.get(MODEL_AXIS, 1)
    if pieces > 1:
        negatives = padded_to_multiple(negatives, pieces)
    layout = _layout(
        loss, len(weights_Q), len(negatives.ids) // pieces, skip_unweighted
    )
    block, tile = (block, None) if block else layout
    kernel = functools.partial(
        _kernel, loss, block, tile, dtype, skip_unweighted, pieces > 1
    )
    if pieces > 1:
        kernel = _over_items(kernel, mesh)

    def forward(queries: Queries, negatives: Candidates) -> tuple[jax.Array, Any]:
        own, (value, *shared) = kernel(queries, negatives)
        return value, (own, shared)

    def backward(gradients: Any, scale: jax.Array) -> tuple[Any, Any]:
        own, shared = jax.tree.map(lambda gradient: gradient * scale, gradients)
        return Queries(*own, None, None), Candidates(None, *shared)  # type: ignore[arg-type,call-arg]

    total = jax.custom_vjp(lambda *arguments: forward(*arguments)[0])
    total.defvjp(forward, backward)
    return total(queries, negatives)


def _layout(
    loss: Loss, queries: int, candidates: int, skips: bool
) -> tuple[int, int | None]:
    """The queries in a block; and the candidates in a tile, if not all."""
    block = block_size(candidates)
    if backend() is not CPU:
        return block, None
    most = min(queries, _CPU_SKIPPING_ROWS if skips else _TILED_ROWS)
    outgrown = candidates * min(most, _CPU_FEWEST_ROWS) > backend().loss_scores
    if loss is full_softmax_loss and outgrown:
        return most, max(_TILE_SCORES // most, 1)
    return min(block, most), None


def _with_own_negatives(
    loss: Loss, queries: Queries, negatives: Candidates
) -> jax.Array:
    """These scores are smaller than the vectors behind them, and need no blocks."""
    scores_QxN = (queries.vectors[:, None] * negatives.vectors).sum(-1)
    if negatives.bias is not None:
        scores_QxN += negatives.bias
    where_QxN = counting(negatives.ids, queries.targets)
    return loss(queries.positives, scores_QxN, where=where_QxN) @ queries.weights


def _kernel(
    loss: Loss,
    block: int,
    tile: int | None,
    dtype: Any,
    skip_unweighted: bool,
    split: bool,
    queries: Queries,
    negatives: Candidates,
) -> Any:
    """The gradients for each query, and the sums: loss, vector and bias gradients."""
    size = len(queries.targets)
    blocks = -(-size // block)
    block = -(-size // blocks)
    (count, dim), has_bias = negatives.vectors.shape, negatives.bias is not None
    negatives = negatives._replace(vectors=negatives.vectors.astype(dtype))
    scored: Any = functools.partial(all_at_once, loss)
    if tile:
        scored, whole = softmax_in_tiles, padded_to_multiple(negatives, tile)
        negatives = jax.tree.map(lambda x: x.reshape(-1, tile, *x.shape[1:]), whole)

    def in_blocks(array: jax.Array) -> jax.Array:
        padding = [(0, blocks * block - size)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(blocks, block, *array.shape[1:])

    def one_block(sums: Any, each: Queries) -> tuple[Any, Any]:
        each = each._replace(vectors=each.vectors.astype(dtype))
        found, (d_own_QxD, d_positives_Q) = scored(each, negatives)
        own = shards.total(d_own_QxD) if split else d_own_QxD, d_positives_Q
        return jax.tree.map(jnp.add, sums, found), own

    zeros = jax.tree.map(
        lambda like: varied_zeros(like, queries.positives),
        (jnp.zeros(()), negatives.vectors.mT, negatives.bias),
    )
    if skip_unweighted:
        order_Q = jnp.argsort(queries.weights == 0)
        each = jax.tree.map(lambda array: in_blocks(array[order_Q]), queries)
        sums, own = _scan_weighted(one_block, zeros, each)
        back = jnp.zeros_like(order_Q).at[order_Q].set(jnp.arange(size))
    else:
        sums, own = jax.lax.scan(one_block, zeros, jax.tree.map(in_blocks, queries))
        back = np.s_[:size]  # type: ignore[assignment]
    own = jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:])[back], own)
    value, d_vectors_DxN, d_bias_N = sums
    d_vectors_NxD = d_vectors_DxN.mT.reshape(-1, dim)[:count]
    return own, (value, d_vectors_NxD, d_bias_N.ravel()[:count] if has_bias else None)


def _scan_weighted(one_block: Callable[..., Any], zeros: Any, blocks: Queries) -> Any:
    """`lax.scan` that stops at the first block without a weight."""

    def body(at: jax.Array, carried: Any) -> Any:
        sums, own = one_block(carried[0], jax.tree.map(lambda x: x[at], blocks))
        return sums, jax.tree.map(lambda x, new: x.at[at].set(new), carried[1], own)

    own = jnp.zeros_like(blocks.vectors), jnp.zeros_like(blocks.positives)
    return jax.lax.fori_loop(0, (blocks.weights[:, 0] != 0).sum(), body, (zeros, own))


def _over_items(kernel: Callable[..., Any], mesh: Mesh | None) -> Any:
    whole, items = PartitionSpec(), PartitionSpec(MODEL_AXIS)
    within_another = bool(jax.sharding.get_abstract_mesh().manual_axes)
    return jax.shard_map(
        kernel,
        mesh=None if within_another else mesh,
        axis_names={MODEL_AXIS},
        in_specs=(whole, items),
        out_specs=(whole, (whole, items, items)),
    )
