"""A block of queries against shared candidates: its loss, and all its gradients."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from seqrec_jax.parallel import shards

Loss = Callable[..., jax.Array]
REPEATED = "repeated"  # The scope of work that a count of FLOPs must leave out.

_product = functools.partial(jnp.matmul, preferred_element_type=jnp.float32)


class Candidates(NamedTuple):
    """Items to score: `query . vectors + bias`. One with a negative id never counts."""

    ids: jax.Array
    vectors: jax.Array
    bias: jax.Array | None = None


class Queries(NamedTuple):
    """`positives` are the scores of the `targets`."""

    vectors: jax.Array
    positives: jax.Array
    targets: jax.Array
    weights: jax.Array


def counting(ids: jax.Array, targets_Q: jax.Array) -> jax.Array:
    """QxN: True for the negatives that are real, and not the query's own target."""
    return (ids != targets_Q[:, None]) & (ids >= 0)


def padded_to_multiple(every: Candidates, multiple: int) -> Candidates:
    """The exact softmax has no mask, so a bias silences the padding."""
    ids_N, vectors_NxD, bias_N = every
    more = 0, -len(ids_N) % multiple
    ids_N = jnp.pad(ids_N, more, constant_values=-1)
    bias_N = jnp.where(
        ids_N < 0, -1e30, 0.0 if bias_N is None else jnp.pad(bias_N, more)
    )
    return Candidates(ids_N, jnp.pad(vectors_NxD, (more, (0, 0))), bias_N)


def _scores(queries_QxD: jax.Array, some: Candidates) -> jax.Array:
    scores_QxN = jnp.einsum("qd,nd->qn", queries_QxD, some.vectors).astype(jnp.float32)
    return scores_QxN if some.bias is None else scores_QxN + some.bias


def _pulled_back(
    d_scores_QxN: jax.Array, queries_QxD: jax.Array, some: Candidates
) -> tuple[jax.Array, Any]:
    """The gradient of the queries; and those of the DxN vectors and of the bias."""
    narrow_QxN = d_scores_QxN.astype(queries_QxD.dtype)
    d_bias_N = None if some.bias is None else d_scores_QxN.sum(0)
    shared = _product(queries_QxD.T, narrow_QxN), d_bias_N
    return _product(narrow_QxN, some.vectors), shared


def all_at_once(loss: Loss, block: Queries, every: Candidates) -> tuple[Any, Any]:
    """The sums (loss, vectors' and bias's gradients), and each query's gradients."""
    losses_Q, pull_back = jax.vjp(
        functools.partial(loss, where=counting(every.ids, block.targets)),
        block.positives,
        _scores(block.vectors, every),
    )
    d_positives_Q, d_scores_QxN = pull_back(block.weights)
    d_queries_QxD, shared = _pulled_back(d_scores_QxN, block.vectors, every)
    return ((losses_Q * block.weights).sum(), *shared), (d_queries_QxD, d_positives_Q)


def softmax_in_tiles(block: Queries, tiles: Candidates) -> tuple[Any, Any]:
    """`all_at_once` of the exact softmax, for candidates whose first axis is tiles.

    Each tile is scored twice, which costs less than scores that outgrow the cache.
    """

    def top_and_total(tile: Candidates) -> tuple[jax.Array, jax.Array]:
        scores_QxN = _scores(block.vectors, tile)
        top_Q = scores_QxN.max(1)
        return top_Q, jnp.exp(scores_QxN - top_Q[:, None]).sum(1)

    tops_CxQ, totals_CxQ = jax.lax.map(top_and_total, tiles)
    top_Q = shards.highest(tops_CxQ.max(0))
    total_Q = shards.total((totals_CxQ * jnp.exp(tops_CxQ - top_Q)).sum(0))

    def pull_back(so_far_QxD: jax.Array, tile: Candidates) -> tuple[jax.Array, Any]:
        with jax.named_scope(REPEATED):
            exps_QxN = jnp.exp(_scores(block.vectors, tile) - top_Q[:, None])
        d_scores_QxN = exps_QxN * (block.weights / total_Q)[:, None]
        d_queries_QxD, shared = _pulled_back(d_scores_QxN, block.vectors, tile)
        return so_far_QxD + d_queries_QxD, shared

    zeros_QxD = varied_zeros(block.vectors, tops_CxQ)
    d_queries_QxD, shared = jax.lax.scan(pull_back, zeros_QxD, tiles)
    value = (top_Q + jnp.log(total_Q) - block.positives) @ block.weights
    return (value, *shared), (d_queries_QxD, -block.weights)


def varied_zeros(like: jax.Array, other: jax.Array) -> jax.Array:
    """Inside `shard_map`, a sum must start as varied as what is added to it."""
    return jnp.zeros_like(like, jnp.float32) + jnp.zeros_like(other, shape=())
