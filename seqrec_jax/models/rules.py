"""Baselines that score from the last item alone, by its strongest neighbours.

Item-kNN is that of Hidasi et al. (2016). The rules are those of Ludewig and Jannach,
"Evaluation of Session-based Recommendation Algorithms" (2018). S counts sequences, E
events and N an item's neighbours.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import scipy

from seqrec_jax.data.sequences import Sequences, offsets_of, ranges, stable_order
from seqrec_jax.models.counting import Arrays, CountingModel, counts_of

# Some rows of a VxV matrix of strengths; and for each row, a bound on its work.
Strengths = tuple[Callable[[int, int], "scipy.sparse.csr_array"], np.ndarray]

_PAIRS_AT_ONCE = 2**20  # In each thread.
_THREADS = min(os.cpu_count() or 1, 8)
_STRONGEST = 2**31 - 1  # The bits of a float32 that is not negative order as it does.


@dataclass(frozen=True)
class Neighbourhood(CountingModel):
    """An item scores its strength beside the last one, if it is among the strongest."""

    neighbours: int = 20

    def strengths(self, sequences: Sequences) -> Strengths:
        raise NotImplementedError

    def fit(self, sequences: Sequences, arrival: np.ndarray) -> Arrays:
        """A few items at a time, so that a long sequence takes no quadratic memory."""
        rows_between, pairs_V = self.strengths(sequences)
        shape = self.items, min(self.neighbours, self.items)
        nearest, similarity = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        bits = self.items.bit_length()

        def keep_strongest(start: int, end: int) -> None:
            some = rows_between(start, end)
            sizes = np.diff(some.indptr)
            # Sorting one number for each pair is many times faster than a lexsort.
            keys = np.repeat(np.arange(end - start) << 31, sizes)
            keys |= _STRONGEST - some.data.astype(np.float32).view(np.int32)
            keys = np.sort(keys << bits | some.indices)
            sizes = np.minimum(sizes, shape[1])
            kept, others = np.divmod(keys[ranges(some.indptr[:-1], sizes)], 2**bits)
            at = start + (kept >> 31), ranges(0, sizes)
            nearest[at] = others
            similarity.view(np.int32)[at] = _STRONGEST - (kept & _STRONGEST)

        # A key has room for a strength, a column and only so many rows.
        runs = np.cumsum(pairs_V) // _PAIRS_AT_ONCE + (np.arange(shape[0]) >> 32 - bits)
        cuts = np.flatnonzero(np.diff(runs, prepend=-1, append=-1)).tolist()
        with ThreadPoolExecutor(_THREADS) as cores:
            list(cores.map(keep_strongest, cuts[:-1], cuts[1:]))
        return {"nearest": nearest, "similarity": similarity}

    def __call__(
        self, fitted: Arrays, recent_BxT: jax.Array, seen: Any = None
    ) -> jax.Array:
        last_B = recent_BxT[:, 0]
        return self._added_up(fitted["nearest"][last_B], fitted["similarity"][last_B])


def _products(held_SxV: scipy.sparse.csr_array) -> Strengths:
    """`held.T @ held`."""
    held_VxS, (_, items) = held_SxV.T.tocsr(), held_SxV.shape
    pairs_V = np.minimum(held_VxS.sign() @ np.diff(held_SxV.indptr), items)
    return lambda start, end: held_VxS[start:end] @ held_SxV, pairs_V


def _rows_of(some: scipy.sparse.csr_array, start: int) -> np.ndarray:
    return start + Sequences(some.indices, some.indptr).owners()


@dataclass(frozen=True)
class ItemKnn(Neighbourhood):
    """`shared(i, j) / sqrt((n_i + shrinkage) * (n_j + shrinkage))`, or 0 if i is j.

    `shared` counts the sequences that hold both items, and `n` an item's events.
    """

    neighbours: int = 100
    shrinkage: float = 20.0

    def strengths(self, sequences: Sequences) -> Strengths:
        counts_SxV = counts_of(sequences, self.items)
        scale_V = (counts_SxV.sum(0) + self.shrinkage) ** -0.5
        shared, pairs_V = _products(counts_SxV.sign())

        def rows(start: int, end: int) -> scipy.sparse.csr_array:
            some = shared(start, end)
            i, j = _rows_of(some, start), some.indices
            some.data = np.where(i == j, 0, some.data * scale_V[j] * scale_V[i])
            return some

        return rows, pairs_V


@dataclass(frozen=True)
class AssociationRules(Neighbourhood):
    """The number of times that i and j are at two places of one sequence."""

    def strengths(self, sequences: Sequences) -> Strengths:
        counts_SxV = counts_of(sequences, self.items)
        (together, pairs_V), events_V = _products(counts_SxV), counts_SxV.sum(0)

        def rows(start: int, end: int) -> scipy.sparse.csr_array:
            some = together(start, end)
            own = _rows_of(some, start) == some.indices
            some.data[own] -= events_V[some.indices[own]]  # No place pairs with itself.
            return some

        return rows, pairs_V


@dataclass(frozen=True)
class SequentialRules(Neighbourhood):
    """The sum of `1 / steps`, over the times that j comes up to `reach` steps after i.

    A `reach` of 1 is the first-order Markov chain.
    """

    reach: int = 10

    def strengths(self, sequences: Sequences) -> Strengths:
        items, by_item = sequences.items, stable_order(sequences.items)
        later_E = np.repeat(sequences.lengths, sequences.lengths) - 1
        later_E = np.minimum(later_E - sequences.positions(), self.reach)
        firsts_V = offsets_of(np.bincount(items, minlength=self.items))

        def rows(start: int, end: int) -> scipy.sparse.csr_array:
            events = by_item[firsts_V[start] : firsts_V[end]]
            steps, sizes = ranges(1, later_E[events]), later_E[events]
            followers = items[np.repeat(events, sizes) + steps]
            ends = offsets_of(sizes)[firsts_V[start : end + 1] - firsts_V[start]]
            each = scipy.sparse.csr_array(
                (1 / steps, followers, ends), (end - start, self.items)
            )
            # A product adds up each row's repeated columns, and need not sort them.
            return scipy.sparse.eye_array(end - start, format="csr") @ each

        return rows, np.bincount(items, later_E, self.items)
