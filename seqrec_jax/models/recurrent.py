"""GRU4Rec: Hidasi et al. (2016), and the tuned form of Hidasi and Karatzoglou (2018).

Unlike the official code, dropout masks a layer's output but not the state that it
carries on, gradients flow through all the steps of a batch, and the initial weights
pass a constrained embedding on to the state.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.config.schema import CellName, Embedding
from seqrec_jax.data.packing import Batch
from seqrec_jax.models.cells import CELLS, Cell, Projection
from seqrec_jax.models.dropout import Dropout
from seqrec_jax.models.next_item import DotHead, Encoder, NextItemModel
from seqrec_jax.models.tables import NO_BLOOM, Bloom, id_table

TABLE_INITIALIZER = nn.initializers.glorot_uniform()


class RecurrentEncoder(Encoder):
    """Stacked cells, whose states carry a sequence on into the next batch.

    `dense_layers` tanh layers follow them.
    """

    dim: int
    layers: int = 1
    dropout: float = 0.0
    input_dropout: float = 0.0
    cell: CellName = "gru"
    embedding: Embedding = "constrained"
    dense_layers: int = 0

    @nn.nowrap
    def input_width(self, separate: int | None = None) -> int:
        """The width of its input vectors; `separate` is that of their own table."""
        if self.embedding == "one-hot":
            return CELLS[self.cell].gates * self.dim
        return separate or self.dim

    @nn.nowrap
    def initial_carry(self, rows: int) -> list[Any]:
        cell = CELLS[self.cell](self.dim, parent=None)
        return [cell.initial_state(rows) for _ in range(self.layers)]

    @nn.compact
    def __call__(
        self, vectors_BxTxD: jax.Array, batch: Batch, carry: Any, train: bool
    ) -> tuple[jax.Array, Any]:
        def drop(x: jax.Array, rate: float = self.dropout) -> jax.Array:
            return Dropout(rate, train)(x)

        x_BxTxD, states = drop(vectors_BxTxD, self.input_dropout), []
        for layer, state in enumerate(carry):
            state, x_BxTxD = self._layer(layer, train)(state, x_BxTxD, batch.resets)
            x_BxTxD = drop(x_BxTxD)
            states.append(state)
        for layer in range(self.dense_layers):
            identity = float(self.embedding == "constrained")
            dense = Projection(self.dim, identity=identity, name=f"dense_{layer}")
            x_BxTxD = drop(jnp.tanh(dense(self.dim)(x_BxTxD)))
        return x_BxTxD, states

    def _layer(self, layer: int, train: bool) -> Cell | nn.Module:
        stacked = layer > 0 and self.embedding == "one-hot"
        embedding: Embedding = "separate" if stacked else self.embedding
        return CELLS[self.cell](self.dim, embedding, name=f"{self.cell}_{layer}")


def gru4rec(
    items: int,
    dim: int,
    max_length: int = 0,
    embedding_dim: int | None = None,
    bloom: Bloom = NO_BLOOM,
    encoder_class: type[RecurrentEncoder] = RecurrentEncoder,
    **options: Any,
) -> NextItemModel:
    """GRU4Rec for `items` items; other options are those of `encoder_class`."""
    del max_length  # It bounds the windows that are fed in; no weight depends on it.
    encoder = encoder_class(dim, **options)
    shared = encoder.embedding == "constrained" and bloom.inputs == bloom.outputs
    width = encoder.input_width(embedding_dim)
    return NextItemModel(
        id_table(items, width, TABLE_INITIALIZER, bloom.inputs),
        encoder,
        DotHead(items, use_bias=True, bloom_rows=bloom.outputs),
        None if shared else id_table(items, dim, TABLE_INITIALIZER, bloom.outputs),
    )
