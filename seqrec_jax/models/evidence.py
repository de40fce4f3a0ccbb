"""What `blend` knows of each item on a shortlist, beside the network's opinion.

A history is T items, newest first and then -1. R counts its most recent ones, K the
shortlist and N an item's neighbours.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from seqrec_jax.data.traits import Traits
from seqrec_jax.models.counts import Counts
from seqrec_jax.parallel import shards

_RECENT = 12
_FADING = 0.6  # An item's neighbours count this much less with each later event.
_COUNTS_SHARE = 0.3
_TINY = 1e-9


class Query(NamedTuple):
    """The network's query vector, the history, and how much of it is this session."""

    vector: Any
    history: Any
    session_length: Any


class Shortlist(NamedTuple):
    """BxK items, with their probabilities by the network and by the mixture."""

    items: Any
    network: Any
    mixed: Any


def mixture(
    network_BxV: jax.Array, history_BxT: jax.Array, counts: Counts
) -> jax.Array:
    """The network's probabilities, with shares for neighbours and for repeats."""
    rows_Bx1, recent_BxR = _rows(history_BxT), history_BxT[:, :_RECENT]
    fading_BxR = _shares(recent_BxR, _FADING ** _distances(recent_BxR))
    near_BxRxN = fading_BxR[..., None] * counts.shares[recent_BxR]
    again_BxT = _shares(history_BxT, 1 / (1 + _distances(history_BxT)))
    new, items = 1 - counts.repeat_share, network_BxV.shape[1]
    return (
        (new * (1 - _COUNTS_SHARE) * network_BxV)
        .at[rows_Bx1[..., None], shards.local(counts.neighbours[recent_BxR], items)]
        .add(new * _COUNTS_SHARE * near_BxRxN)
        .at[rows_Bx1, shards.local(history_BxT, items)]
        .add(counts.repeat_share * again_BxT)
    )


def evidence(
    query: Query,
    listed: Shortlist,
    counts: Counts,
    vectors_VxD: jax.Array,
    traits: Traits,
) -> dict[str, jax.Array]:
    """BxKxF features of each kind. Stored rerankers rely on their values and order."""
    history_BxT, items_BxK = query.history, listed.items
    recent_BxR = history_BxT[:, :_RECENT]
    kinds = {
        "opinions": _opinions(query, listed),
        "neighbours": _neighbours(recent_BxR, items_BxK, counts),
        "facts": [counts.facts[items_BxK], counts.facts[history_BxT[:, :1], :3]],
        "cosines": _cosines(recent_BxR, items_BxK, vectors_VxD),
        "repeats": _repeats(query, items_BxK),
    }
    if traits.terms is not None:
        kinds["terms"] = _shared_terms(history_BxT[:, :3], items_BxK, traits)

    def columns(feature: jax.Array) -> jax.Array:
        feature = jnp.atleast_3d(feature).astype(jnp.float32)
        return jnp.broadcast_to(feature, (*items_BxK.shape, feature.shape[-1]))

    return {k: jnp.concatenate([*map(columns, v)], -1) for k, v in kinds.items()}


def _opinions(query: Query, listed: Shortlist) -> list[jax.Array]:
    network_BxK = jnp.log(listed.network + _TINY)
    return [
        network_BxK,
        jnp.log(listed.mixed + _TINY),
        jnp.log1p(_distances(listed.items))[None],
        network_BxK.max(1, keepdims=True),
        jnp.log(_lengths(query.history)),
        jnp.log1p(query.session_length[:, None]),
    ]


def _neighbours(
    recent_BxR: jax.Array, items_BxK: jax.Array, counts: Counts
) -> list[jax.Array]:
    """How often it was near the last item, and near those before."""
    (rows, size), rows_Bx1x1 = items_BxK.shape, _rows(items_BxK)[..., None]
    place_BxV = jnp.full((rows, len(counts.facts)), size, jnp.int16)
    place_BxV = place_BxV.at[_rows(items_BxK), items_BxK].set(
        jnp.arange(size, dtype=jnp.int16)
    )
    place_BxRxN = place_BxV[rows_Bx1x1, counts.neighbours[recent_BxR]]
    distances_R = _distances(recent_BxR)
    fading_BxR = (recent_BxR >= 0) * _FADING ** jnp.maximum(distances_R - 1, 0)
    pairs_BxRxNx4 = fading_BxR[..., None, None] * counts.pairs[recent_BxR]
    earlier_Rx1 = jnp.minimum(distances_R, 1)[:, None]
    sums = jnp.zeros((rows, size, 2, pairs_BxRxNx4.shape[-1]))
    sums = sums.at[rows_Bx1x1, place_BxRxN, earlier_Rx1].add(pairs_BxRxNx4, mode="drop")
    return [jnp.log1p(8 * sums.reshape(rows, size, -1))]


def _cosines(
    recent_BxR: jax.Array, items_BxK: jax.Array, vectors_VxD: jax.Array
) -> list[jax.Array]:
    """How like the recent items it is, and how like each other they are."""
    recent_BxRxD = shards.rows(vectors_VxD, recent_BxR) * (recent_BxR >= 0)[..., None]
    cosines_BxKxR = shards.rows(vectors_VxD, items_BxK) @ recent_BxRxD.mT
    cosines_BxKxR *= items_BxK[..., None] != recent_BxR[:, None]
    with_last_BxR = (recent_BxRxD * recent_BxRxD[:, :1]).sum(-1)
    return [
        cosines_BxKxR[..., :3],
        cosines_BxKxR.max(-1),
        (cosines_BxKxR * 0.85 ** _distances(recent_BxR)).max(-1),
        cosines_BxKxR.sum(-1) / _lengths(recent_BxR),
        with_last_BxR[:, None, 1:2],
        with_last_BxR[:, 1:].sum(1, keepdims=True) / _lengths(recent_BxR),
    ]


def _repeats(query: Query, items_BxK: jax.Array) -> list[jax.Array]:
    """Where it is in the history, and how much that history repeats itself."""
    history_BxT, distances_T = query.history, _distances(query.history)
    found_BxKxT = items_BxK[..., None] == history_BxT[:, None]
    same_BxTxT = history_BxT[..., None] == history_BxT[:, None]
    again_BxT = jnp.triu(same_BxTxT, 1).any(-1) & (history_BxT >= 0)
    like_last_BxT = same_BxTxT[:, 0] & (distances_T > 0)
    stayed_BxT = (jnp.diff(history_BxT) == 0) & (history_BxT[:, 1:] >= 0)
    in_session_BxT = distances_T < query.session_length[:, None]
    return [
        found_BxKxT[..., :3],
        found_BxKxT.any(-1),
        (found_BxKxT & in_session_BxT[:, None]).any(-1),
        jnp.log1p(found_BxKxT.sum(-1)),
        (found_BxKxT * (1 + distances_T) ** -0.5).max(-1),
        (found_BxKxT * 0.8**distances_T).sum(-1),
        jnp.log1p((found_BxKxT[..., :-1] & like_last_BxT[:, None, 1:]).sum(-1)),
        jnp.log1p(like_last_BxT.sum(1, keepdims=True)),
        again_BxT.sum(1, keepdims=True) / _lengths(history_BxT),
        stayed_BxT.sum(1, keepdims=True) / _lengths(history_BxT),
    ]


def _shared_terms(
    recent_BxR: jax.Array, items_BxK: jax.Array, traits: Traits
) -> list[jax.Array]:
    """The weight of its L catalogue terms that the last item has, and those before."""
    held_BxRxL = (traits.term_weights[recent_BxR] > 0) & (recent_BxR >= 0)[..., None]
    theirs_BxRxL = jnp.where(held_BxRxL, traits.terms[recent_BxR], -1)
    own_BxKxL, weights_BxKxL = traits.terms[items_BxK], traits.term_weights[items_BxK]
    equal = own_BxKxL[:, :, None, :, None] == theirs_BxRxL[:, None, :, None]
    shared_BxKxR = (equal.any(-1) * weights_BxKxL[:, :, None] ** 2).sum(-1)
    return [shared_BxKxR[..., 0], shared_BxKxR[..., 1:].sum(-1)]


def _rows(array: jax.Array) -> jax.Array:
    return jnp.arange(len(array))[:, None]


def _distances(history: jax.Array) -> jax.Array:
    return jnp.arange(history.shape[1])


def _lengths(history: jax.Array) -> jax.Array:
    return (history >= 0).sum(1, keepdims=True)


def _shares(history: jax.Array, weights: jax.Array) -> jax.Array:
    weights = jnp.where(history >= 0, weights, 0)
    return weights / weights.sum(1, keepdims=True)
