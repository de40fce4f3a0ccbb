"""Reads and writes only the rows of item tables that a step uses."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from seqrec_jax.models.next_item import TABLES


def map_tables(function: Any, tree: Any, *others: Any) -> Any:
    """Maps the leaves with a row for each item, in weights or in an optimiser's state.

    Every other leaf is taken from the last of the trees.
    """

    def visit(path: Any, *leaves: Any) -> Any:
        in_table = any(getattr(step, "key", None) == TABLES for step in path)
        return function(*leaves) if in_table else leaves[-1]

    return jax.tree.map_with_path(visit, tree, *others)


class Rows(NamedTuple):
    """A small table with one row for each id that a step mentions.

    Attributes:
      ids: The item in each row.
      write_to: The same, but out of range for an item's second and later rows. No id
        is renumbered to those, so the first row collects the item's whole gradient.
    """

    ids: jax.Array
    write_to: jax.Array

    @classmethod
    def select(cls, ids: Any, items: int) -> tuple["Rows", Any]:
        """The rows for a tree of id arrays, and that tree with ids as row numbers."""
        leaves = jax.tree.leaves(ids)
        flat = jnp.concatenate([leaf.ravel() for leaf in leaves])
        rows = jnp.arange(len(flat))
        # One integer for each item is far cheaper than the sort in `jnp.unique`.
        first_row_V = jnp.full(items, len(flat)).at[flat].min(rows)
        write_to = jnp.where(first_row_V[flat] == rows, flat, items)
        return cls(flat, write_to), jax.tree.map(lambda leaf: first_row_V[leaf], ids)

    def read(self, tree: Any) -> Any:
        return map_tables(lambda table: table[self.ids], tree)

    def write(self, tree: Any, updated: Any) -> Any:
        """`updated`, which came from `read(tree)`, put back into the whole tables."""
        return map_tables(
            lambda table, rows: table.at[self.write_to].set(rows, mode="drop"),
            tree,
            updated,
        )
