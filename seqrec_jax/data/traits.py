"""Fixed arrays with a row for each item: its features and its Bloom code."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy

from seqrec_jax.data.catalogue import Catalogue
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.data.terms import column_terms
from seqrec_jax.errors import UsageError


class Traits(NamedTuple):
    """What a model knows of the items without learning it. Any part may be None.

    Attributes:
      terms: VxL numbers of the categories, words and quantiles that each item has.
      term_weights: VxL weights of those; 0 for padding.
      vectors: VxF ready-made vectors.
      codes: VxK rows of a Bloom table.
    """

    terms: Any = None
    term_weights: Any = None
    vectors: Any = None
    codes: Any = None

    def take(self, items: Any) -> Traits:
        return Traits(*(None if array is None else array[items] for array in self))

    def present(self) -> dict[str, Any]:
        return {k: v for k, v in self._asdict().items() if v is not None}


NO_TRAITS = Traits()
MOST_ATTRIBUTES = 4096  # S3-Rec scores each of them at every position.


def item_features(
    catalogue: Catalogue,
    ids: list[str],
    known: int,
    max_terms: int,
    *,
    as_attributes: bool = False,
    min_items: int = 1,
) -> tuple[Traits, dict[str, str]]:
    """The features of `ids`, fitted to the first `known`; and each column's use.

    An item that the catalogue lacks has no terms, and the average vector.
    `as_attributes` gives terms that an item has or lacks, and no vectors. A term
    counts only if `min_items` known items have it.
    """
    uses: dict[str, str] = {}
    blocks = []
    for name, column in catalogue.columns.items():
        kind, weights = column_terms([column.get(item, []) for item in ids], known)
        if min_items > 1:
            weights = weights[:, (weights[:known] > 0).sum(0) >= min_items]
        uses[name] = kind if weights.nnz else "unused"
        blocks.append(weights)
    if as_attributes:
        blocks = _attributes(blocks, uses, known)
    dense = []
    for name, vectors in catalogue.vectors.items():
        listed = [] if as_attributes else [vectors.get(item) for item in ids]
        scaled = _standardised(listed, known)
        uses[name] = "unused" if scaled is None else "vectors"
        dense += [] if scaled is None else [scaled]
    if set(uses.values()) == {"unused"}:
        raise UsageError(
            f"The catalogue's columns {list(uses)} say nothing of the training items; "
            "add a column that does."
        )
    traits = Traits(vectors=np.hstack(dense) if dense else None)
    if any(block.nnz for block in blocks):
        terms, weights = _bags(
            scipy.sparse.hstack(blocks, format="csr"), known, max_terms
        )
        traits = traits._replace(terms=terms, term_weights=weights)
    return traits, uses


def _attributes(
    blocks: list[scipy.sparse.csr_array], uses: dict[str, str], known: int
) -> list[scipy.sparse.csr_array]:
    """The commonest terms, of weight 1. Words serve only if nothing else does."""
    if set(uses.values()) & {"categories", "numbers"}:
        uses |= {name: "unused" for name, use in uses.items() if use == "text"}
    used = [x for x, use in zip(blocks, uses.values(), strict=True) if use != "unused"]
    if not used:
        return []
    held = (scipy.sparse.hstack(used, format="csr") > 0).astype(np.float32)
    return [held[:, np.argsort(-held[:known].sum(0), kind="stable")[:MOST_ATTRIBUTES]]]


def _bags(
    weights: scipy.sparse.csr_array, known: int, max_terms: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's heaviest terms, renumbered to those that the known rows keep."""
    weights.eliminate_zeros()
    weights.sort_indices()
    rows = Sequences(weights.indices, weights.indptr)
    owners, places = rows.owners(), rows.positions()
    heaviest = np.lexsort((-weights.data, owners))
    terms, values = weights.indices[heaviest], weights.data[heaviest]
    weight_by_place = np.bincount(places[owners < known], values[owners < known])
    width = min(max_terms or _enough_terms(weight_by_place), len(weight_by_place))
    used = np.zeros(weights.shape[1], bool)
    used[terms[(owners < known) & (places < width)]] = True
    kept = used[terms] & (places < width)

    terms_VxL = np.zeros((len(rows), width), np.int32)
    weights_VxL = np.zeros((len(rows), width), np.float32)
    terms_VxL[owners[kept], places[kept]] = (np.cumsum(used) - 1)[terms[kept]]
    weights_VxL[owners[kept], places[kept]] = values[kept]
    return terms_VxL, weights_VxL


def _enough_terms(weight_by_place: np.ndarray) -> int:
    """Every item is padded to the longest bag, so a few long ones must not set it."""
    enough = np.searchsorted(weight_by_place.cumsum(), 0.9 * weight_by_place.sum()) + 1
    return int(np.clip(enough, 16, 64))


def _standardised(vectors: list[np.ndarray | None], known: int) -> np.ndarray | None:
    """Centred, and of about unit length. One with a NaN or an infinity is missing."""
    whole = {
        row: vector
        for row, vector in enumerate(vectors)
        if vector is not None and np.isfinite(vector).all()
    }
    fitted = sum(row < known for row in whole)
    if not fitted:
        return None
    stacked = np.array(list(whole.values()), np.float32)
    stacked -= stacked[:fitted].mean(0, dtype=np.float64)
    length = np.sqrt(np.einsum("vf,vf", *[stacked[:fitted]] * 2, dtype=float) / fitted)
    if not length:
        return None
    scaled = np.zeros((len(vectors), stacked.shape[1]), np.float32)
    scaled[list(whole)] = stacked / np.float32(length)
    return scaled
