"""Reads and writes only the rows of tables that a step uses."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec

from seqrec_jax.data.traits import Traits
from seqrec_jax.models.placement import map_tables
from seqrec_jax.models.tables import TABLES, TABLES_BY_TRAIT, USER_TABLES
from seqrec_jax.parallel import shards
from seqrec_jax.parallel.mesh import MODEL_AXIS

_SPLIT, _WHOLE = PartitionSpec(MODEL_AXIS), PartitionSpec()


def _on_shards(
    function: Callable[..., jax.Array], mesh: Mesh, out: PartitionSpec, *arguments: Any
) -> jax.Array:
    """The first argument is a table. Only the rows in use travel between devices."""
    if mesh.shape[MODEL_AXIS] > 1:
        specs = _SPLIT, *[_WHOLE] * len(arguments[1:])
        function = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=out)
    return function(*arguments)


class Rows(NamedTuple):
    """A small table with one row for each id that a step mentions.

    Attributes:
      ids: The id in each row.
      write_to: The same, but out of range for an id's second and later rows. No id is
        renumbered to those, so the first row collects the whole gradient.
    """

    ids: jax.Array
    write_to: jax.Array

    @classmethod
    def select(cls, ids: Any, size: int) -> tuple["Rows", Any]:
        """The rows for a tree of ids below `size`, and that tree as row numbers."""
        leaves = jax.tree.leaves(ids)
        flat = jnp.concatenate([leaf.ravel() for leaf in leaves])
        if len(flat) >= size:  # The table itself is the smaller one.
            rows, used = jnp.arange(size), jnp.zeros(size, bool).at[flat].set(True)
            return cls(
                jnp.where(used, rows, 0), jnp.where(used, rows, shards.NOWHERE)
            ), ids
        # A CPU copies an odd number of rows up to four times as slowly.
        flat = jnp.pad(flat, (0, -len(flat) % 16), mode="edge")
        rows = jnp.arange(len(flat))
        # One integer for each item is far cheaper than the sort in `jnp.unique`.
        first_row_V = jnp.full(size, len(flat)).at[flat].min(rows)
        write_to = jnp.where(first_row_V[flat] == rows, flat, shards.NOWHERE)
        return cls(flat, write_to), jax.tree.map(lambda leaf: first_row_V[leaf], ids)

    def read(self, tree: Any, mesh: Mesh, kind: str = TABLES) -> Any:
        def rows(table: jax.Array) -> jax.Array:
            return _on_shards(shards.rows, mesh, _WHOLE, table, self.ids)

        return map_tables(rows, tree, kinds=(kind,))

    def write(self, tree: Any, updated: Any, mesh: Mesh, kind: str = TABLES) -> Any:
        """`updated`, which came from `read(tree)`, put back into the whole tables."""

        def put(table: jax.Array, rows: jax.Array) -> jax.Array:
            return _on_shards(
                shards.with_rows, mesh, _SPLIT, table, self.write_to, rows
            )

        return map_tables(put, tree, updated, kinds=(kind,))


class Selection(NamedTuple):
    """The rows that a step uses in each kind of table: items, and what they name.

    Attributes:
      rows: By the kind of table.
      traits: The chosen items' own, with their codes and terms as row numbers.
    """

    rows: dict[str, Rows]
    traits: Traits

    @classmethod
    def of(
        cls, ids: Any, items: int, traits: Traits, weights: Any
    ) -> tuple["Selection", Any]:
        """The selection for a tree of item ids, and that tree as row numbers."""
        # Padding reads item 0, so that row always counts as used: the same on any mesh.
        mentioned = jax.tree.map(lambda each: jnp.maximum(each, 0), (ids, 0))
        used, (renumbered, _) = Rows.select(mentioned, items)
        rows, traits = {TABLES: used}, traits.take(used.ids)
        for trait, kind in TABLES_BY_TRAIT.items():
            if kind in weights:
                size = len(jax.tree.leaves(weights[kind])[0])
                rows[kind], numbers = Rows.select(getattr(traits, trait), size)
                traits = traits._replace(**{trait: numbers})
        return cls(rows, traits), renumbered

    def with_users(self, users: jax.Array, weights: Any) -> tuple["Selection", Any]:
        """With these users' rows too; and them as row numbers, or -1 for strangers."""
        size = len(jax.tree.leaves(weights[USER_TABLES])[0])
        used, (numbers, _) = Rows.select((jnp.maximum(users, 0), jnp.array(0)), size)
        both = self._replace(rows=self.rows | {USER_TABLES: used})
        return both, jnp.where(users < 0, -1, numbers)

    def read(self, tree: Any, mesh: Mesh) -> Any:
        for kind, rows in self.rows.items():
            tree = rows.read(tree, mesh, kind)
        return tree

    def write(self, tree: Any, updated: Any, mesh: Mesh) -> Any:
        for kind, rows in self.rows.items():
            updated = rows.write(tree, updated, mesh, kind)
        return updated
