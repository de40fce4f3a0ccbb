"""The histories that lists are made for."""

from typing import NamedTuple

import numpy as np

from seqrec_jax.config.models import Reading
from seqrec_jax.data.context import NO_CONTEXT, Context
from seqrec_jax.data.events import Events
from seqrec_jax.data.packing import Windows
from seqrec_jax.data.sequences import Sequences, offsets_of, ranges
from seqrec_jax.data.timelines import Pasts, timelines_of
from seqrec_jax.data.vocabulary import UNKNOWN
from seqrec_jax.models.next_item import NextItemModel

CHEAP_POSITIONS = 500_000  # So few are always worth encoding.
_STRIDES_A_WINDOW = 4


class Histories(NamedTuple):
    """History `q` is `items[starts[q]:ends[q]]`. Unknown items are left out.

    Attributes:
      pasts: What a model reads before each history, if it reads a user's earlier
        sessions. Its `starts` and `ends` are by history.
      ratings: Those of `items`, for a rating model, if they are known.
      users: Each history's user, for a rating model that has weights for each.
      context: That of `items`.
      stride: Histories whose ends lie within this many events share a window, at the
        cost of their oldest items. Lists for users and for `metrics.json` have 1.
    """

    items: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    pasts: Pasts | None = None
    ratings: np.ndarray | None = None
    users: np.ndarray | None = None
    context: Context = NO_CONTEXT
    stride: int = 1

    @classmethod
    def of(
        cls,
        log: Events,
        items: np.ndarray,
        owners: np.ndarray,
        ends: np.ndarray,
        reading: Reading = "separate",
        context: Context = NO_CONTEXT,
    ) -> "Histories":
        """Sequences of a log, each up to an event; `items` are in a model's numbers."""
        sequences = Sequences(items, log.sequences.offsets)
        found = cls.within(sequences, owners, ends)
        if reading == "separate":
            return found._replace(context=context.keep(items != UNKNOWN))
        pasts = Pasts.of(sequences.keep(items != UNKNOWN), timelines_of(log), reading)
        return found._replace(pasts=pasts.take(owners))

    @classmethod
    def within(
        cls, sequences: Sequences, owners: np.ndarray, ends: np.ndarray
    ) -> "Histories":
        known = sequences.items != UNKNOWN
        moved_to = offsets_of(known)
        starts = sequences.offsets[owners]
        return cls(sequences.items[known], moved_to[starts], moved_to[ends])

    @classmethod
    def rated(
        cls, sequences: Sequences, ratings: np.ndarray | None, users: np.ndarray | None
    ) -> "Histories":
        """Whole sequences, in which no item comes twice."""
        whole = cls.within(sequences, np.arange(len(sequences)), sequences.offsets[1:])
        if ratings is not None:
            ratings = ratings[sequences.items != UNKNOWN]
        return whole._replace(ratings=ratings, users=users)

    def take(self, index: np.ndarray | slice) -> "Histories":
        return self._replace(
            starts=self.starts[index],
            ends=self.ends[index],
            pasts=self.pasts and self.pasts.take(index),
            users=None if self.users is None else self.users[index],
        )

    def after_pasts(self, max_length: int) -> tuple["Histories", np.ndarray]:
        """Each history with the end of its past in front; and where sessions open."""
        assert self.pasts
        events, opens, past_starts, past_ends = self.pasts
        starts, first, session = np.unique(
            self.starts, return_index=True, return_inverse=True
        )
        own = np.zeros_like(starts)
        np.maximum.at(own, session, self.ends - self.starts)
        before = np.minimum(past_ends - past_starts, max_length)[first]
        offsets = offsets_of(before + own)[:-1]

        read = ranges(past_ends[first] - before, before)
        items = np.empty(len(read) + own.sum(), np.int32)
        opening = np.zeros(len(items), bool)
        items[ranges(offsets, before)] = self.items[events[read]]
        items[ranges(offsets + before, own)] = self.items[ranges(starts, own)]
        opening[ranges(offsets, before)] = opens[read]
        opening[offsets + before] = True
        ends = (offsets + before)[session] + self.ends - self.starts
        return Histories(items, offsets[session], ends, stride=self.stride), opening

    def recent(self, length: int) -> np.ndarray:
        """Each history's `length` newest items, newest first and then -1."""
        events_QxT = self.ends[:, None] - 1 - np.arange(length)
        read_QxT = events_QxT >= self.starts[:, None]
        return np.where(read_QxT, self.items[events_QxT * read_QxT], -1)

    def positions(self, max_length: int, model: NextItemModel) -> int:
        """How many positions it takes to encode them all."""
        whole = self if self.pasts is None else self.after_pasts(max_length)[0]
        return int(whole.windows(max_length, model)[0].lengths.sum())

    def cheapened(
        self, max_length: int, model: NextItemModel, budget: int
    ) -> "Histories":
        """With a stride, if they would take more positions than the budget."""
        if self.positions(max_length, model) <= budget:
            return self
        return self._replace(stride=max(max_length // _STRIDES_A_WINDOW, 1))

    def windows(
        self, max_length: int, model: NextItemModel
    ) -> tuple[Windows, np.ndarray, np.ndarray]:
        """Windows over the recent items; and each history's window and last position.

        Histories that begin at the same event share a window, if the model encodes
        them all in one pass. For one that is not causal, each ends in a hidden item.
        """
        if not model.one_pass:
            masks = int(not model.causal)
            shown = np.minimum(self.ends - self.starts, max_length - masks)
            own = Windows(self.ends - shown, shown + masks, np.ones_like(shown))
            return own, np.arange(len(shown)), shown + masks - 1
        recent = self._window_starts(max_length)
        starts, window = np.unique(recent, return_inverse=True)
        lengths = np.zeros_like(starts)
        np.maximum.at(lengths, window, self.ends - recent)
        return Windows(starts, lengths, 0 * lengths), window, self.ends - recent - 1

    def _window_starts(self, max_length: int) -> np.ndarray:
        """Strides count back from a sequence's last history, which loses nothing."""
        needed = np.maximum(self.starts, self.ends - max_length)
        firsts, sequence = np.unique(self.starts, return_inverse=True)
        latest = np.zeros(len(firsts), needed.dtype)
        np.maximum.at(latest, sequence, needed)
        shared = needed + (latest[sequence] - needed) % self.stride
        return np.where(needed > self.starts, shared, needed)
