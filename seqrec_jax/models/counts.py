"""What `blend` counts: each item's neighbours in the sequences, and facts about it."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import scipy

from seqrec_jax.data.sequences import Sequences, offsets_of, ranges

_REACH = 8  # Two events are near each other up to this many steps apart.
_STEPS = np.array([step for step in range(-_REACH, _REACH + 1) if step])
_NEAR = np.abs(_STEPS) ** -0.5
# What a pair adds, by its step: right after, right before, soon after, shortly before.
_KINDS = np.column_stack(
    [_STEPS == 1, _STEPS == -1, _NEAR * (_STEPS > 0), _NEAR * (_STEPS < 0)]
).astype(np.float32)
_STRENGTH = np.array([1, 0, 1, 0.5], np.float32)
_DOUBT = 4  # An item's shares count as if it had this many more, average, events.
_EVENTS_AT_ONCE = 2**17


class Counts(NamedTuple):
    """Arrays with a row for each item. N is the number of neighbours.

    Attributes:
      neighbours: VxN other items. Item 0, with nothing counted, fills the row.
      shares: VxN shares of all that was near the item.
      pairs: VxNx4 counts of each kind, over the root of the item's own count.
      facts: VxF logs: of its count, then of how it differs from the average item.
      repeat_share: Of the events after the first, those whose item came earlier.
    """

    neighbours: Any
    shares: Any
    pairs: Any
    facts: Any
    repeat_share: Any


def count(
    sequences: Sequences, arrival: np.ndarray, items: int, neighbours: int
) -> Counts:
    """`arrival` orders the events in time."""
    ages = 1 - arrival.argsort().argsort() / len(arrival)
    totals, repeats = np.bincount(sequences.items, minlength=items), sequences.repeats()
    targets = max(np.count_nonzero(sequences.positions()), 1)
    return Counts(
        *_neighbours(sequences, totals, min(neighbours, items)),
        _facts(sequences, totals, ages, repeats),
        np.array(repeats.sum() / targets, np.float32),
    )


def _facts(
    sequences: Sequences, totals: np.ndarray, ages: np.ndarray, repeats: np.ndarray
) -> np.ndarray:
    items, positions = sequences.items, sequences.positions()
    lengths = np.repeat(sequences.lengths, sequences.lengths)
    is_last = positions == lengths - 1

    def lift(values: np.ndarray) -> np.ndarray:
        usual = values.mean() + 1e-3
        own = np.bincount(items, values, len(totals)) / usual
        return (own + _DOUBT) / (totals + _DOUBT)

    of_events = (
        repeats,
        (items == np.roll(items, -1)) & ~is_last,
        np.exp(-ages / 0.02),
        np.exp(-ages / 0.1),
        ages,
        positions == 0,
        positions / lengths,
        is_last,
    )
    return np.log([totals.clip(1), *map(lift, of_events)], dtype=np.float32).T


def _neighbours(
    sequences: Sequences, totals: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A few items at a time, so that the pairs of a large log never pile up."""
    neighbours = np.zeros((len(totals), most), np.int32)
    shares = np.zeros(neighbours.shape, np.float16)
    pairs = np.zeros((*neighbours.shape, len(_STRENGTH)), np.float16)
    by_item, owners = sequences.items.argsort(kind="stable"), sequences.owners()
    ends = offsets_of(totals)
    firsts = np.unique(ends[:-1] // _EVENTS_AT_ONCE, return_index=True)[1]
    for start, end in itertools.pairwise(ends[np.append(firsts, -1)]):
        item, other, counted = _pairs(sequences.items, owners, by_item[start:end])
        strength = counted @ _STRENGTH
        share = strength / (np.bincount(item, strength)[item] + _DOUBT)
        # Of two that were near equally often, the rarer says more.
        order = (item - share / totals[other] ** 0.2).argsort(kind="stable")
        places = ranges(0, np.bincount(item))
        kept, places = order[places < most], places[places < most]
        at = item[kept], places
        neighbours[at], shares[at] = other[kept], share[kept]
        pairs[at] = counted[kept] / np.sqrt(totals[item[kept], None] + _DOUBT)
    return neighbours, shares, pairs


def _pairs(
    items: np.ndarray, owners: np.ndarray, events: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The events' items, the others near each, and their counts of each kind."""
    others = events[:, None] + _STEPS
    inside = others.clip(0, len(items) - 1)
    own, near = items[events, None].astype(np.int64), items[inside]
    valid = (
        (others == inside) & (owners[inside] == owners[events, None]) & (near != own)
    )
    # Sorting one number for each pair is many times faster than an argsort.
    keys = np.sort(((own << 28 | near) * len(_STEPS) + np.arange(len(_STEPS)))[valid])
    keys, steps = np.divmod(keys, len(_STEPS))
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    by_step = scipy.sparse.csr_array(
        (np.ones(len(keys), np.float32), steps, np.append(firsts, len(keys))),
        shape=(len(firsts), len(_STEPS)),
    )
    return keys[firsts] >> 28, keys[firsts] % 2**28, by_step @ _KINDS
