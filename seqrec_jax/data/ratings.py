"""Ratings as a sparse matrix, on a scale where no rating is 0."""

from __future__ import annotations

import logging
from typing import Any, NamedTuple

import numpy as np
import scipy

from seqrec_jax.data.events import Events
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.data.splits import Part, Split
from seqrec_jax.data.vocabulary import Vocabulary
from seqrec_jax.errors import UsageError

_log = logging.getLogger(__name__)

LOWEST, HIGHEST = 1.0, 5.0


class Scale(NamedTuple):
    """Maps the range of the training ratings onto the papers' 1 to 5, and back.

    A model takes 0 for "unrated", so a user's own 0 must not reach it as that.
    """

    low: Any
    high: Any

    def inward(self, ratings: np.ndarray) -> np.ndarray:
        return np.interp(ratings, self, (LOWEST, HIGHEST)).astype(np.float32)

    def outward(self, values: Any) -> Any:
        share = (values.clip(LOWEST, HIGHEST) - LOWEST) / (HIGHEST - LOWEST)
        return self.low + share * (self.high - self.low)


class RatingMatrix(NamedTuple):
    """The ratings up to a part, with a row for each user and a column for each item."""

    users: Vocabulary
    items: Vocabulary
    scale: Scale
    matrix: scipy.sparse.csr_array

    @classmethod
    def learned(cls, split: Split, last: Part) -> RatingMatrix:
        events, known = split.events, split.parts <= last
        assert events.ratings is not None
        trained = events.ratings[split.parts == Part.TRAIN]
        if not len(trained) or trained.min() == trained.max():
            raise UsageError(
                "The training ratings do not differ, so there is nothing to predict; "
                "check --data.rating_column, or use a next-item model."
            )
        scale = Scale(trained.min(), trained.max())
        items, sequences = split.learned(last)
        owners = sequences.owners()
        users = Vocabulary.count(owners, events.sequence_ids)
        places = users.encode(events.sequence_ids)[owners], sequences.items
        matrix = scipy.sparse.csr_array((scale.inward(events.ratings[known]), places))
        return cls(users, items, scale, matrix)


def latest_ratings(events: Events) -> Events:
    """Of a user's ratings of one item, only the last. A split must not part them."""
    return events.keep(_is_latest(events))


def _is_latest(events: Events) -> np.ndarray:
    items, offsets = events.sequences.items, events.sequences.offsets
    outdated = Sequences(items[::-1], len(items) - offsets[::-1]).repeats()[::-1]
    if outdated.any():
        _log.warning("Skipped %d ratings that a later one replaces.", outdated.sum())
    return ~outdated


def merged(train: Events, test: Events) -> tuple[Events, np.ndarray]:
    """Two files of the same users' ratings as one log, and which are the second's."""
    both = train.followed_by(test)
    assert both.ratings is not None
    ids, users = np.unique(np.array(both.sequence_ids, object), return_inverse=True)
    rows = both.arrival.argsort()
    events = Events.from_rows(
        users[both.sequences.owners()[rows]],
        both.sequences.items[rows],
        sequence_ids=ids.tolist(),
        item_ids=both.item_ids,
        ratings=both.ratings[rows],
    )
    latest = _is_latest(events)
    first_test = (events.arrival[latest] < len(train.arrival)).sum()
    events = events.keep(latest)
    return events, events.arrival >= first_test
