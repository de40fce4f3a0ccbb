"""SASRec: Kang and McAuley, "Self-Attentive Sequential Recommendation" (2018).

The default block is the post-LN one of BERT, as in most later comparisons with SASRec.
SASRecF is the baseline with attributes of Zhou et al. (2020).
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.config.schema import BlockName
from seqrec_jax.data.packing import Batch
from seqrec_jax.data.traits import NO_TRAITS, Traits
from seqrec_jax.models.dropout import Dropout
from seqrec_jax.models.next_item import DotHead, NextItemModel
from seqrec_jax.models.tables import (
    NO_BLOOM,
    SMALL_NORMAL,
    Bloom,
    ItemTable,
    Table,
    TermTable,
    id_table,
)
from seqrec_jax.models.transformer import (
    Attention,
    AttentionEncoder,
    Dense,
    causal_mask,
    identity,
    layer_norm,
)


class OriginalEncoder(AttentionEncoder):
    """As the authors' code has it: only queries are normalised, and carried on."""

    @nn.compact
    def __call__(
        self, vectors_BxTxD: jax.Array, batch: Batch, carry: Any, train: bool
    ) -> tuple[jax.Array, Any]:
        dim, visible_BxTxT = vectors_BxTxD.shape[-1], causal_mask(batch.positions)
        drop = Dropout(self.dropout, train)
        x = dim**0.5 * vectors_BxTxD + self._position_vectors(batch, dim)
        x = x.astype(vectors_BxTxD.dtype)
        x = Dropout(self.input_dropout, train)(x)
        for _ in range(self.layers):
            q = layer_norm(x)
            attend = Attention(self.heads, self.attention_dropout, project=False)
            y = layer_norm(q + attend(x, visible_BxTxT, train, q))
            inner = drop(nn.relu(Dense(self.inner_dim)(y)))
            x = y + drop(Dense(dim)(inner))
        return layer_norm(x), carry


class AttributedTable(Table):
    """Inputs are `Linear([id; sum of attributes])`; candidates are the ids alone."""

    ids: Table
    attributes: Table

    @nn.compact
    def __call__(
        self, ids: jax.Array | None = None, traits: Traits = NO_TRAITS
    ) -> jax.Array:
        own = self.ids(ids, traits)
        both = jnp.concatenate([own, self.attributes(ids, traits)], axis=-1)
        return nn.Dense(own.shape[-1], kernel_init=identity, name="mix")(both)

    def candidates(
        self, ids: jax.Array | None = None, traits: Traits = NO_TRAITS
    ) -> jax.Array:
        return self.ids(ids, traits)


def sasrec(
    items: int,
    dim: int,
    bloom: Bloom = NO_BLOOM,
    block: BlockName = "post-ln",
    **options: Any,
) -> NextItemModel:
    """SASRec for `items` items; other options are those of `AttentionEncoder`."""
    encoder = (OriginalEncoder if block == "original" else AttentionEncoder)(**options)
    inputs, outputs = (
        id_table(items, dim, SMALL_NORMAL, rows)
        for rows in (bloom.inputs, bloom.outputs)
    )
    shared = bloom.inputs == bloom.outputs
    return NextItemModel(inputs, encoder, DotHead(items), None if shared else outputs)


def sasrec_f(items: int, traits: Traits, dim: int, **options: Any) -> NextItemModel:
    attributes = TermTable(int(traits.terms.max()) + 1, dim)
    table = AttributedTable(ItemTable(items, dim), attributes)
    return sasrec(items, dim, **options).clone(table=table)
