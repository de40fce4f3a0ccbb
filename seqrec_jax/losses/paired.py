"""Applies any loss where a score is no inner product, such as NCF's."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from seqrec_jax.losses.scores import Candidates, Loss, counting
from seqrec_jax.parallel.backend import backend


def paired_loss(
    loss: Loss,
    scores: Callable[[jax.Array, jax.Array], jax.Array],
    queries_QxD: jax.Array,
    targets: Candidates,
    negatives: Candidates,
    weights_Q: jax.Array,
) -> jax.Array:
    """As `blocked_loss`, where `scores(queries_QxD, vectors_NxD)` gives QxN scores."""
    shared = negatives.ids.ndim == 1

    def of_query(each: Any) -> jax.Array:
        query_1xD, target, own = each
        others = negatives if shared else own
        pos_1x1, neg_1xN = (
            scores(query_1xD, x.vectors) + (0 if x.bias is None else x.bias)
            for x in (target, others)
        )
        # The exact softmax has no mask, so padding must be silent by itself.
        neg_1xN = jnp.where(others.ids >= 0, neg_1xN, -1e30)
        return loss(pos_1x1[0], neg_1xN, where=counting(others.ids, target.ids))[0]

    one_each = jax.tree.map(lambda x: x[:, None], (queries_QxD, targets))
    each = *one_each, None if shared else negatives
    block = max(backend().paired_scores // negatives.ids.shape[-1], 1)
    if block >= len(weights_Q):
        return jax.vmap(of_query)(each) @ weights_Q
    return jax.lax.map(jax.checkpoint(of_query), each, batch_size=block) @ weights_Q
