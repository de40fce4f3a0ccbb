"""Carries an earlier model's weights, items, traits and counts over to later events."""

from __future__ import annotations

import functools
import operator
from typing import Any, NamedTuple

import numpy as np
import scipy
from flax import traverse_util

from seqrec_jax.data.traits import Traits
from seqrec_jax.data.vocabulary import UNKNOWN, Vocabulary
from seqrec_jax.errors import UsageError
from seqrec_jax.models.counts import Counts
from seqrec_jax.models.placement import map_tables
from seqrec_jax.models.tables import TABLES, USER_TABLES


def overlaid(fresh: Any, given: Any) -> Any:
    """`fresh` weights, but those that `given` has under the same name."""
    own, given = map(traverse_util.flatten_dict, (fresh, given))
    return traverse_util.unflatten_dict({k: given.get(k, v) for k, v in own.items()})


class Owners(NamedTuple):
    """Whose rows a model's tables have."""

    items: Vocabulary
    users: Vocabulary | None

    def rows_of(self, later: Owners) -> dict[str, np.ndarray]:
        """For each kind of table, the row that each of the later owners has here."""
        kinds = zip((TABLES, USER_TABLES), self, later, strict=True)
        return {kind: own.encode(new.ids) for kind, own, new in kinds if own and new}


def new_rows(fresh: Any, old_rows: dict[str, np.ndarray]) -> Any:
    """`fresh`, with only the table rows of those that have no old one."""
    for kind, rows in old_rows.items():
        fresh = map_tables(operator.itemgetter(rows == UNKNOWN), fresh, kinds=(kind,))
    return fresh


def renumbered(kept: Any, added: Any, old_rows: dict[str, np.ndarray]) -> Any:
    """`kept` for other owners, of whom the further ones get the `added` rows."""

    def merged(rows: np.ndarray, added_rows: np.ndarray, kept_table: Any) -> np.ndarray:
        table = kept_table[rows]
        table[rows == UNKNOWN] = added_rows
        return table

    for kind, rows in old_rows.items():
        kept = map_tables(functools.partial(merged, rows), added, kept, kinds=(kind,))
    return kept


def joined_vocabulary(
    earlier: Vocabulary, own: Vocabulary, added: np.ndarray
) -> Vocabulary:
    """The items of both. `added` counts, for `own`, the events that are surely new."""
    rows = earlier.encode(own.ids)
    new = np.flatnonzero(rows == UNKNOWN)
    rows[new] = len(earlier) + np.arange(len(new))
    ids = earlier.ids + [own.ids[item] for item in new.tolist()]
    counts = np.pad(earlier.counts, (0, len(new)))
    counts[rows] = np.maximum(counts[rows] + added, own.counts)
    order = np.argsort(-counts, kind="stable")
    return Vocabulary([ids[item] for item in order.tolist()], counts[order])


def joined_traits(
    earlier: Traits, own: Traits, earlier_rows: np.ndarray, own_rows: np.ndarray
) -> Traits:
    """Earlier items keep their traits, and new ones get theirs in the same terms.

    The rows say where each item of the joined vocabulary is in either set of traits.
    """
    widths = [None if x.vectors is None else x.vectors.shape[1] for x in (earlier, own)]
    if earlier.present().keys() != own.present().keys() or widths[0] != widths[1]:
        raise UsageError(
            "The catalogue has other kinds of columns than that of --warm_start; "
            "pass one like it, or train afresh."
        )
    is_new = earlier_rows == UNKNOWN
    both = ~is_new & (own_rows != UNKNOWN)
    then, now = earlier.take(earlier_rows[both]), own.take(own_rows[both])
    new = own.take(own_rows[is_new])
    if new.terms is not None:
        new = _in_earlier_terms(new, then, now, int(own.terms.max()) + 1)
    if new.vectors is not None and both.any():  # Each log has its own centre and scale.
        spreads = then.vectors.std(0), np.maximum(now.vectors.std(0), 1e-12)
        moved = (new.vectors - now.vectors.mean(0)) * spreads[0] / spreads[1]
        listed = new.vectors.any(1, keepdims=True)
        new = new._replace(vectors=listed * (moved + then.vectors.mean(0)))
    joined = earlier.take(earlier_rows)
    for name, values in joined.present().items():
        values[is_new] = getattr(new, name)
    return joined


def _in_earlier_terms(new: Traits, then: Traits, now: Traits, terms: int) -> Traits:
    """Terms are stored without names, so each is known by the items that have it."""

    def holders(traits: Traits, size: int) -> scipy.sparse.csr_array:
        items, places = np.nonzero(traits.term_weights)
        entries = np.ones(len(items)), (traits.terms[items, places], items)
        held = scipy.sparse.csr_array(entries, (size, len(traits.terms)))
        return scipy.sparse.diags_array(np.maximum(held.sum(1), 1) ** -0.5) @ held

    size, width = int(then.terms.max(initial=0)) + 1, then.terms.shape[1]
    cosines = scipy.sparse.csr_array(holders(now, terms) @ holders(then, size).T)
    same, found = cosines.argmax(1).ravel(), cosines.max(1).toarray().ravel() > 0.5
    padding = (0, 0), (0, max(width - new.terms.shape[1], 0))
    weights = new.term_weights * found[new.terms]
    return new._replace(
        terms=np.pad(same[new.terms] * (weights > 0), padding)[:, :width],
        term_weights=np.pad(weights, padding)[:, :width],
    )


def joined_counts(
    earlier: Counts, own: Counts, earlier_rows: np.ndarray, kept: np.ndarray
) -> Counts:
    """`own`, but the earlier rows for the `kept` items, of which the log has little."""
    renumbered = np.argsort(earlier_rows)[-len(earlier.facts) :]
    earlier = earlier._replace(neighbours=renumbered[earlier.neighbours])
    for rows, older in zip(own[:-1], earlier[:-1], strict=True):
        rows[kept, : older.shape[1]] = older[earlier_rows[kept]]
    return own
