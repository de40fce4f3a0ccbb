"""A next-item model is an item table, an encoder and a head.

Arrays with one row for each item live in the `tables` collection, apart from `params`.
Nothing here relies on their number of rows, so a training step can hand `apply` just
the rows that a batch uses, with the ids renumbered, and get a gradient of that size.
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.data.packing import Batch

TABLES = "tables"


def _rows(table: jax.Array, ids: jax.Array | None) -> jax.Array:
    return table if ids is None else jnp.asarray(table)[ids]


class ItemTable(nn.Module):
    """One learned vector for each item."""

    items: int
    dim: int
    initializer: Callable[..., jax.Array] = nn.initializers.normal(0.02)

    @nn.compact
    def __call__(self, ids: jax.Array | None = None) -> jax.Array:
        """The vectors of `ids`, or of all items."""
        table = self.variable(
            TABLES,
            "vectors",
            lambda: self.initializer(self.make_rng("params"), (self.items, self.dim)),
        )
        return _rows(table.value, ids)


class Encoder(nn.Module):
    """Turns packed rows of vectors into one state for each position.

    A state may depend only on its own position and the earlier ones of its sequence.
    """

    @nn.nowrap
    def initial_carry(self, rows: int) -> Any:
        """What is carried from one batch to the next, with rows as the first axis."""
        return ()

    def __call__(
        self, vectors_BxTxD: jax.Array, batch: Batch, carry: Any, train: bool
    ) -> tuple[jax.Array, Any]:
        raise NotImplementedError


class DotHead(nn.Module):
    """Scores an item as `state . vector`, plus a learned bias if asked for."""

    items: int
    use_bias: bool = False

    def queries(self, states_BxTxD: jax.Array) -> jax.Array:
        return states_BxTxD

    @nn.compact
    def candidates(
        self, vectors: jax.Array, ids: jax.Array | None
    ) -> tuple[jax.Array, jax.Array | None]:
        if not self.use_bias:
            return vectors, None
        bias = self.variable(TABLES, "bias", jnp.zeros, self.items)
        return vectors, _rows(bias.value, ids)


class NextItemModel(nn.Module):
    """The three parts together. Inputs and candidates share the one table."""

    table: ItemTable
    encoder: Encoder
    head: DotHead

    def __call__(
        self, batch: Batch, carry: Any = None, train: bool = False
    ) -> tuple[jax.Array, Any]:
        """A query vector for each position, and the carry for the next batch."""
        if carry is None:
            carry = self.encoder.initial_carry(len(batch.items))
        if self.is_initializing():
            self.candidates()
        states, carry = self.encoder(self.table(batch.items), batch, carry, train)
        return self.head.queries(states), carry

    def candidates(
        self, ids: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array | None]:
        """The vectors and biases that queries are scored against; all by default."""
        return self.head.candidates(self.table(ids), ids)
