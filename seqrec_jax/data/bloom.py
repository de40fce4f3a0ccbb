"""Bloom codes: for each item, one row from each of a table's `hashes` equal parts.

Items that share a row pull on each other's vectors. Between random items that is noise,
so Serrà and Karatzoglou (2017) also steer collisions towards items that occur together.
Here that is done by MinHash, in time linear in the events.
"""

from __future__ import annotations

import hashlib

import numpy as np
import scipy

from seqrec_jax.data.sequences import Sequences

_REACH = 3  # Items this many steps apart still occur together.


def bloom_codes(ids: list[str], rows: int, hashes: int, seed: int) -> np.ndarray:
    """`hashes` distinct numbers below `rows` for each id, from it and `seed` alone."""
    key = seed.to_bytes(4, "little")
    digests = b"".join(
        hashlib.blake2b(each.encode(), digest_size=4 * hashes, key=key).digest()
        for each in ids
    )
    draws = np.frombuffer(digests, "<u4").reshape(-1, hashes)
    bounds = np.arange(hashes + 1) * rows // hashes
    return (bounds[:-1] + draws % np.diff(bounds)).astype(np.int32)


def shared_with_neighbours(
    codes_VxK: np.ndarray, sequences: Sequences, seed: int
) -> np.ndarray:
    """Codes in which items that occur together tend to share rows.

    A quarter of the rows stay the item's own, to tell it from its closest neighbours.
    """
    near, rng = _nearness(sequences, len(codes_VxK)), np.random.default_rng(seed)
    shared_VxK, hashes = codes_VxK.copy(), codes_VxK.shape[1]
    for part in range(-(-hashes // 4), hashes):
        shared_VxK[:, part] = codes_VxK[_anchors(near, rng), part]
    return shared_VxK


def _nearness(sequences: Sequences, items: int) -> scipy.sparse.csr_array:
    """How often two items are within reach, and each item to itself."""
    near, positions = scipy.sparse.eye_array(items, format="csr"), sequences.positions()
    for distance in range(1, _REACH + 1):
        later = np.flatnonzero(positions >= distance)
        pair = sequences.items[later], sequences.items[later - distance]
        counts = scipy.sparse.csr_array((np.ones(len(later)), pair), (items, items))
        near += counts + counts.T
    return near


def _anchors(near: scipy.sparse.csr_array, rng: np.random.Generator) -> np.ndarray:
    """A neighbour for each item, drawn by weight from one race that all of them watch.

    So the more two items' neighbours overlap, the likelier they draw the same one.
    """
    times = rng.exponential(size=near.shape[1])[near.indices] / near.data
    best = np.repeat(np.minimum.reduceat(times, near.indptr[:-1]), np.diff(near.indptr))
    return np.maximum.reduceat(
        np.where(times == best, near.indices, 0), near.indptr[:-1]
    )
