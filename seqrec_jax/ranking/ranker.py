"""Scores, filters and orders all items, for `evaluate` and `recommend` alike."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from seqrec_jax.config.models import Reading
from seqrec_jax.data.sequences import ranges
from seqrec_jax.data.vocabulary import Vocabulary
from seqrec_jax.errors import NotANumberError
from seqrec_jax.parallel.mesh import DATA_AXIS, divisible, padded
from seqrec_jax.ranking.histories import Histories
from seqrec_jax.ranking.scorers import Scorer, Scores
from seqrec_jax.ranking.top_k import pack_mask, set_bits, top_k

NO_ITEM = -2  # Never equal to a target, not even an unknown one.
_HISTORIES_AT_ONCE = 8192


class Lists(NamedTuple):
    """A row of items for each history, best first. `NO_ITEM` ends a shorter list."""

    items: np.ndarray
    scores: np.ndarray


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _rank_block(
    scores: Scores, k: int, mesh: Mesh, arrays: Any, queries: Any, mask: Any
) -> tuple[jax.Array, jax.Array]:
    rows = PartitionSpec(DATA_AXIS)
    return jax.shard_map(
        lambda arrays, queries, mask: top_k(scores(arrays, queries), mask, k),
        mesh=mesh,
        in_specs=(PartitionSpec(), rows, rows),
        out_specs=rows,
    )(arrays, queries, mask)


def _most_popular(items_QxN: np.ndarray, k: int) -> np.ndarray:
    """Those have the lowest numbers. Unsigned, `NO_ITEM` sorts last."""
    return np.sort(items_QxN.astype(np.uint32))[:, :k].astype(np.int32)


@dataclass(frozen=True)
class Ranker:
    """Memory is set by a block of histories, however many there are."""

    scorer: Scorer
    vocabulary: Vocabulary
    exclude_seen: bool
    mesh: Mesh
    reading: Reading = "separate"

    def lists(
        self,
        histories: Histories,
        k: int,
        allowed_V: np.ndarray | None = None,
        among_QxN: np.ndarray | None = None,
    ) -> Iterator[tuple[slice, Lists]]:
        """The best `k` items after each history, for a run of histories at a time.

        Equal scores fall in the vocabulary's order. An empty history gets the most
        popular items, scored by their counts. In place of `allowed_V`, `among_QxN`
        gives each history the only items that it may get, and then `NO_ITEM`.
        """
        if allowed_V is None:
            allowed_V = np.ones(len(self.vocabulary), bool)
        k = min(k, len(self.vocabulary))
        popular = np.flatnonzero(allowed_V)[:k].astype(np.int32)
        mask_G = pack_mask(~allowed_V)
        at_once = min(_HISTORIES_AT_ONCE, max(2**22 // k, 2))
        for start in range(0, len(histories.starts), at_once):
            chunk = slice(start, start + at_once)
            some = histories.take(chunk)
            cold = some.starts == some.ends
            items = np.full((len(cold), k), NO_ITEM, np.int32)
            scores = np.full((len(cold), k), -np.inf, np.float32)
            among, best = None, popular
            if among_QxN is not None:
                among = among_QxN[chunk][~cold]
                best = _most_popular(among_QxN[chunk][cold], k)
            items[cold, : best.shape[-1]] = best
            counts = self.vocabulary.counts[np.maximum(best, 0)]
            scores[cold, : best.shape[-1]] = np.where(best < 0, -np.inf, counts)
            if not cold.all():
                scores[~cold], items[~cold] = self._rank(
                    some.take(~cold), k, mask_G, among
                )
            if np.isposinf(scores[:, 0]).any():
                raise NotANumberError("The model gave a score that is NaN or infinite")
            items[np.isneginf(scores)] = NO_ITEM
            yield chunk, Lists(items, scores)

    def _rank(
        self,
        histories: Histories,
        k: int,
        mask_G: np.ndarray,
        among_QxN: np.ndarray | None,
    ) -> list[np.ndarray]:
        queries = self.scorer.queries(histories)
        block = divisible(1 if len(queries) == 1 else self._block_size(), self.mesh)
        found = []
        for start in range(0, len(queries), block):
            rows = slice(start, start + block)
            mask_BxG = np.tile(mask_G, (block, 1))
            if among_QxN is not None:
                listed, mask_BxG = among_QxN[rows] != NO_ITEM, np.zeros_like(mask_BxG)
                set_bits(mask_BxG, listed.nonzero()[0], among_QxN[rows][listed])
                mask_BxG = ~mask_BxG
            if self.exclude_seen:
                items, starts, ends, *_ = histories.take(rows)
                owners = np.repeat(np.arange(len(starts)), ends - starts)
                set_bits(mask_BxG, owners, items[ranges(starts, ends - starts)])
            scorer, some = self.scorer, padded(queries[rows], block)
            found.append(
                _rank_block(scorer.scores, k, self.mesh, scorer.arrays, some, mask_BxG)
            )
            # One block runs while the next is prepared, but no more pile up.
            jax.block_until_ready(found[-2:-1])
        return [
            np.concatenate(parts)[: len(queries)] for parts in zip(*found, strict=True)
        ]

    def _block_size(self) -> int:
        scores = 3 * 2**20 if jax.default_backend() == "cpu" else 2**27
        return min(max(scores // len(self.vocabulary), 64), 1024)
