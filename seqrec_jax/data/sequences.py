"""Sequences of item numbers, as one flat array with offsets."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each of several runs laid end to end starts, then where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, concatenated."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def first_seen(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order of appearance, and each value's place among them."""
    distinct, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return distinct[order], np.argsort(order).astype(np.int32)[inverse]


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequence `s` is `items[offsets[s]:offsets[s + 1]]`, oldest event first."""

    items: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> "Sequences":
        items = np.fromiter(itertools.chain.from_iterable(lists), np.int32)
        return cls(items, offsets_of(np.fromiter(map(len, lists), np.int64)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def owners(self) -> np.ndarray:
        """For each event, the number of its sequence."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    def positions(self) -> np.ndarray:
        """For each event, how many come before it in its sequence."""
        return ranges(0, self.lengths)

    def repeats(self) -> np.ndarray:
        """For each event, whether its item came earlier in its sequence."""
        width = int(self.items.max(initial=0)) + 1
        pairs = self.owners().astype(np.int64) * width + self.items
        repeated = np.ones(len(pairs), bool)
        repeated[np.unique(pairs, return_index=True)[1]] = False
        return repeated

    def times_seen(self) -> np.ndarray:
        """For each event, how often its item came earlier in its sequence."""
        order = np.lexsort((self.items, self.owners()))
        firsts = np.flatnonzero(~self.repeats()[order])
        counts = np.empty(len(order), np.int64)
        counts[order] = ranges(0, np.diff(firsts, append=len(order)))
        return counts

    def keep(self, where: np.ndarray) -> "Sequences":
        """The chosen events. Sequences keep their numbers, so some may be empty."""
        return Sequences(self.items[where], offsets_of(where)[self.offsets])
