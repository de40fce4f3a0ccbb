"""The best k items of a block of scores, with some items masked."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from seqrec_jax.parallel import shards
from seqrec_jax.parallel.mesh import MODEL_AXIS
from seqrec_jax.parallel.shards import GROUP

Best = tuple[jax.Array, jax.Array]  # BxK scores, and their items.


def pack_mask(masked_V: np.ndarray, shards: int = 1) -> np.ndarray:
    """One bit for each item, in words of `GROUP`. Bits past the last item are set."""
    padding = -len(masked_V) % (GROUP * shards)
    whole = np.pad(masked_V, (0, padding), constant_values=True)
    return np.packbits(whole, bitorder="little").view("<u4")


def packed(masked_V: jax.Array) -> jax.Array:
    """`pack_mask` within a compiled function, as a block of one row."""
    whole = jnp.pad(masked_V, (0, -len(masked_V) % GROUP), constant_values=True)
    bits = whole.reshape(1, -1, GROUP) << jnp.arange(GROUP, dtype=jnp.uint32)
    return bits.sum(-1, jnp.uint32)


def set_bits(mask_BxG: np.ndarray, rows: np.ndarray, items: np.ndarray) -> None:
    bits = np.uint32(1) << (items % GROUP).astype(np.uint32)
    np.bitwise_or.at(mask_BxG, (rows, items // GROUP), bits)


def unpacked(mask_BxG: jax.Array) -> jax.Array:
    """True for each masked item, and for the bits past the last."""
    bits = (mask_BxG[..., None] >> jnp.arange(GROUP, dtype=jnp.uint32)) & 1
    return bits.reshape(len(bits), -1) > 0


def top_k(scores_BxV: jax.Array, mask_BxG: jax.Array, k: int) -> Best:
    """The highest scores and their items; equal scores by rising item number.

    A masked item scores -inf. NaN scores +inf, so that the caller cannot miss it. The
    items may be split over the mesh's model axis.
    """
    return _of_all_shards(_top_k(scores_BxV, mask_BxG, k), scores_BxV.shape[1], k)


def top_k_in_tiles(
    scores_of: Callable[[Any, int], jax.Array],
    items: int,
    tile: int,
    mask_BxG: jax.Array,
    k: int,
) -> Best:
    """`top_k`, where `scores_of(first, size)` scores a tile of the items at a time."""

    def of_tile(first: Any, size: int) -> Best:
        words = -(-size // GROUP)
        own_BxG = jax.lax.dynamic_slice_in_dim(mask_BxG, first // GROUP, words, axis=1)
        scores_BxK, places_BxK = _top_k(scores_of(first, size), own_BxG, k)
        return scores_BxK, first + places_BxK

    tiles, rest = divmod(items, tile)
    found = [of_tile(items - rest, rest)] if rest else []
    if tiles:
        each = jax.lax.map(lambda at: of_tile(at * tile, tile), jnp.arange(tiles))
        whole = jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(x.shape[1], -1), each)
        found = [_best_of(jax.tree.map(lambda *x: jnp.hstack(x), whole, *found), k)]
    return _of_all_shards(found[0], items, k)


def _of_all_shards(own: Best, items: int, k: int) -> Best:
    if not shards.is_split():
        return own
    own = own[0], own[1] + shards.first(items)
    return _best_of(jax.lax.all_gather(own, MODEL_AXIS, axis=1, tiled=True), k)


def _best_of(found: Best, k: int) -> Best:
    scores_BxK, places_BxK = _highest(found[0], min(k, found[0].shape[1]))
    return scores_BxK, jnp.take_along_axis(found[1], places_BxK, axis=1)


def _top_k(scores_BxV: jax.Array, mask_BxG: jax.Array, k: int) -> Best:
    """The best k items lie in the k groups with the highest maxima. Maxima are much
    cheaper than `lax.top_k`, which then sees only those groups."""
    (rows, items), groups = scores_BxV.shape, mask_BxG.shape[1]

    def maxima(first: int, end: int, size: int) -> jax.Array:
        some = scores_BxV[:, first * GROUP : end * GROUP]
        grouped = some.reshape(rows, end - first, size)
        return _maxima(_masked(grouped, mask_BxG[:, first:end]))

    # The last group may be short. Padding the scores would copy them all.
    last = maxima(groups - 1, groups, items - (groups - 1) * GROUP)
    maxima_BxG = jnp.hstack([maxima(0, groups - 1, GROUP), last])
    best_BxK = jnp.sort(_highest(maxima_BxG, min(k, groups))[1], stable=False)

    near_BxN = (best_BxK[..., None] * GROUP + jnp.arange(GROUP)).reshape(rows, -1)
    close = jnp.take_along_axis(scores_BxV, near_BxN, axis=1, mode="clip")
    words_BxK = jnp.take_along_axis(mask_BxG, best_BxK, axis=1)
    close = _masked(close.reshape(rows, -1, GROUP), words_BxK)
    return _best_of((close.reshape(rows, -1), near_BxN), k)


def _masked(scores_BxGxI: jax.Array, mask_BxG: jax.Array) -> jax.Array:
    places_I = jnp.arange(scores_BxGxI.shape[-1], dtype=jnp.uint32)
    scores_BxGxI = jnp.where(jnp.isnan(scores_BxGxI), jnp.inf, scores_BxGxI)
    return jnp.where((mask_BxG[..., None] >> places_I) & 1, -jnp.inf, scores_BxGxI)


def _maxima(scores: jax.Array) -> jax.Array:
    """By way of integers in the same order, which a CPU compares faster."""

    def flipped(bits: jax.Array) -> jax.Array:
        return bits ^ ((bits >> 31) & 0x7FFFFFFF)

    highest = flipped(scores.astype(jnp.float32).view(jnp.int32)).max(-1)
    return flipped(highest).view(jnp.float32)


def _highest(scores: jax.Array, k: int) -> tuple[jax.Array, jax.Array]:
    # `lax.top_k` would put 0.0 before -0.0.
    return jax.lax.top_k(jnp.where(scores == 0, 0.0, scores), k)
