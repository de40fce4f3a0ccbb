"""The histories that lists are made for."""

from typing import NamedTuple

import numpy as np

from seqrec_jax.data.packing import Windows
from seqrec_jax.data.sequences import Sequences, offsets_of
from seqrec_jax.data.vocabulary import UNKNOWN


class Histories(NamedTuple):
    """History `q` is `items[starts[q]:ends[q]]`. Unknown items are left out."""

    items: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def before(cls, sequences: Sequences, events: np.ndarray) -> "Histories":
        """What came before each of the given events in its sequence."""
        owners = np.searchsorted(sequences.offsets, events, side="right") - 1
        return cls._known(sequences.items, sequences.offsets[owners], events)

    @classmethod
    def whole(cls, sequences: Sequences) -> "Histories":
        return cls._known(
            sequences.items, sequences.offsets[:-1], sequences.offsets[1:]
        )

    @classmethod
    def _known(
        cls, items: np.ndarray, starts: np.ndarray, ends: np.ndarray
    ) -> "Histories":
        known = items != UNKNOWN
        moved_to = offsets_of(known)
        return cls(items[known], moved_to[starts], moved_to[ends])

    def take(self, index: np.ndarray | slice) -> "Histories":
        return Histories(self.items, self.starts[index], self.ends[index])

    def windows(self, max_length: int) -> tuple[Windows, np.ndarray, np.ndarray]:
        """Windows over the recent items; and each history's window and last position.

        Histories that begin at the same event share a window, so that a causal model
        encodes them all in one pass.
        """
        recent = np.maximum(self.starts, self.ends - max_length)
        starts, window = np.unique(recent, return_inverse=True)
        lengths = np.zeros_like(starts)
        np.maximum.at(lengths, window, self.ends - recent)
        return Windows(starts, lengths, 0 * lengths), window, self.ends - recent - 1
