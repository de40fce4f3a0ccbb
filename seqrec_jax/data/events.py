"""An event log, grouped into sequences, with its ids as text."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqrec_jax.data.sequences import Sequences, first_seen, offsets_of


@dataclass(frozen=True, eq=False)
class Events:
    """Sequences in the order of their first events.

    Attributes:
      sequences: Items, as indices into `item_ids`.
      item_ids: Each item's id, as typed.
      sequence_ids: Each sequence's id, as typed.
      times: Each event's time in the source's own unit, if it has times.
      arrival: Each event's place in the whole log: by time, then by file order.
    """

    sequences: Sequences
    item_ids: list[str]
    sequence_ids: list[str]
    times: np.ndarray | None
    arrival: np.ndarray

    @classmethod
    def from_rows(
        cls,
        owners: np.ndarray,
        items: np.ndarray,
        times: np.ndarray | None = None,
        *,
        sequence_ids: Sequence[str] | None = None,
        item_ids: Sequence[str] | None = None,
    ) -> "Events":
        """Groups rows of integers: indices into the id lists, or ids themselves."""
        rows = np.arange(len(items)) if times is None else times.argsort(kind="stable")
        distinct_owners, owners = first_seen(owners[rows])
        arrival = owners.argsort(kind="stable")
        rows = rows[arrival]
        distinct_items, items = first_seen(items[rows])
        return cls(
            Sequences(items, offsets_of(np.bincount(owners))),
            _as_text(distinct_items, item_ids),
            _as_text(distinct_owners, sequence_ids),
            None if times is None else times[rows],
            arrival,
        )

    def keep(self, where: np.ndarray) -> "Events":
        """The chosen events, without the items and sequences that are left unused."""
        if where.all():
            return self
        rows = np.flatnonzero(where)
        rows = rows[self.arrival[rows].argsort()]
        return Events.from_rows(
            self.sequences.owners()[rows],
            self.sequences.items[rows],
            None if self.times is None else self.times[rows],
            sequence_ids=self.sequence_ids,
            item_ids=self.item_ids,
        )

    def filtered(self, min_item_count: int, min_length: int) -> "Events":
        """Drops rare items, then short sequences."""
        items, owners = self.sequences.items, self.sequences.owners()
        common = np.bincount(items)[items] >= min_item_count
        return self.keep(common & (np.bincount(owners, common)[owners] >= min_length))

    def followed_by(self, later: "Events") -> "Events":
        """Both logs as one. Their sequences stay apart, even where ids are equal."""
        index = {item: number for number, item in enumerate(self.item_ids)}
        renumbered = [index.setdefault(item, len(index)) for item in later.item_ids]
        own, other, size = self.sequences, later.sequences, len(self.arrival)
        times = None
        if self.times is not None and later.times is not None:
            times = np.concatenate([self.times, later.times])
        return Events(
            Sequences(
                np.append(own.items, np.array(renumbered, np.int32)[other.items]),
                np.append(own.offsets, other.offsets[1:] + size),
            ),
            list(index),
            self.sequence_ids + later.sequence_ids,
            times,
            np.append(self.arrival, later.arrival + size),
        )

    def fingerprint(self) -> str:
        """A SHA-256 of all that a run can depend on: the items and their order."""
        digest = hashlib.sha256(json.dumps(self.item_ids).encode())
        for array in (self.sequences.items, self.sequences.offsets, self.arrival):
            digest.update(array.astype("<i8").data)
        return digest.hexdigest()


def _as_text(numbers: np.ndarray, ids: Sequence[str] | None) -> list[str]:
    return list(map(str if ids is None else ids.__getitem__, numbers.tolist()))
