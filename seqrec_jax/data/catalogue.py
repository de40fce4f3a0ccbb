"""What is known of the items apart from their events, as it was read."""

import hashlib
import json
from dataclasses import dataclass, field

import numpy as np

from seqrec_jax.data.columns import plain_name

_KINDS = ("", "item", "product", "prod", "movie", "track", "song", "article", "book")
_TITLES = [kind + word for word in ("title", "name") for kind in _KINDS]
# Each item's cells in one column. An item that has several rows has several.
Column = dict[str, list[str]]


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Columns by name, each keyed by item id.

    Attributes:
      columns: Categories, numbers and text, all still as text.
      vectors: Ready-made vectors, of one length in a column.
    """

    columns: dict[str, Column]
    vectors: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)

    def coverage(self, item_ids: list[str]) -> dict[str, int]:
        """How many of its items a log lacks, and how many of the log's it does."""
        listed = set().union(*self.columns.values(), *self.vectors.values())
        return {
            "catalogue_items_not_in_log": len(listed.difference(item_ids)),
            "items_not_in_catalogue": len(set(item_ids) - listed),
        }

    def titles(self) -> dict[str, str]:
        """By item, from the first column that is called a title or a name."""
        by_name = {plain_name(name): x for name, x in reversed(self.columns.items())}
        column = next((by_name[name] for name in _TITLES if name in by_name), {})
        return {item: cells[0] for item, cells in column.items() if cells[0]}

    def fingerprint(self, item_ids: list[str]) -> str:
        """A SHA-256 of what it says about the given items."""
        digest = hashlib.sha256()
        for column in self.columns.values():
            digest.update(json.dumps(list(map(column.get, item_ids))).encode())
        for vectors in self.vectors.values():
            for item in item_ids:
                digest.update(np.asarray(vectors.get(item, ()), "<f4").tobytes() + b"|")
        return digest.hexdigest()
