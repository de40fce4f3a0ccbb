"""The default model's network: wide item vectors, pooled by a narrow transformer.

`counts.py`, `evidence.py` and `reranker.py` hold the rest of the model. Width pays in
the item vectors, and costs most in the layers, so only the vectors are wide.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.data.packing import Batch
from seqrec_jax.data.traits import NO_TRAITS, Traits
from seqrec_jax.models.core import CosineHead, unit_length
from seqrec_jax.models.next_item import Encoder, NextItemModel, Pooling
from seqrec_jax.models.tables import (
    ItemTable,
    SummedTable,
    Table,
    TermTable,
    VectorTable,
)
from seqrec_jax.models.transformer import (
    AttentionEncoder,
    Dense,
    DistanceBias,
    causal_mask,
)

_KEY_DIM, _TERM_DIM = 32, 64


class WidenedTable(Table):
    """A linear map of a narrower table."""

    inner: Table
    dim: int

    @nn.compact
    def __call__(
        self, ids: jax.Array | None = None, traits: Traits = NO_TRAITS
    ) -> jax.Array:
        return nn.Dense(self.dim, False, name="widen")(self.inner(ids, traits))


class NarrowedEncoder(Encoder):
    """Gives its inner encoder vectors of that one's own width."""

    inner: Encoder
    dim: int

    @nn.compact
    def __call__(
        self, vectors_BxTxD: jax.Array, batch: Batch, carry: Any, train: bool
    ) -> tuple[jax.Array, Any]:
        if vectors_BxTxD.shape[-1] != self.dim:
            narrow = nn.Dense(self.dim, False, vectors_BxTxD.dtype, name="narrow")
            vectors_BxTxD = narrow(vectors_BxTxD)
        return self.inner(vectors_BxTxD, batch, carry, train)


class AttentivePooling(Pooling):
    """A weighted mean of the history's unit vectors, plus a linear map of the state.

    The weights are an attention over the states. Under Adam the linear map would soon
    swamp the mean, so `state_weight` scales it down.
    """

    state_weight: float = 0.04

    @nn.nowrap
    def initial_carry(self, rows: int, dim: int) -> Any:
        return ()

    @nn.compact
    def __call__(
        self, vectors_BxTxD: jax.Array, states: jax.Array, batch: Batch, carry: Any
    ) -> tuple[jax.Array, Any]:
        length, dim = vectors_BxTxD.shape[1:]
        q, k = jnp.split(Dense(2 * _KEY_DIM, name="qk")(states), 2, axis=-1)
        logits_BxTxT = q @ k.mT * _KEY_DIM**-0.5 + DistanceBias(1, name="near")(length)
        logits_BxTxT = jnp.where(causal_mask(batch.positions), logits_BxTxT, -1e30)
        means_BxTxD = nn.softmax(logits_BxTxT) @ unit_length(vectors_BxTxD)
        small = nn.initializers.normal(0.1 / dim)
        own_BxTxD = nn.Dense(dim, False, kernel_init=small, name="widen")(states)
        # A weight then means the same at any widths as it does at 256 by 256.
        scale = self.state_weight * 256 * (dim * states.shape[-1]) ** -0.5
        return means_BxTxD + scale * own_BxTxD, carry


def blend(
    items: int,
    traits: Traits = NO_TRAITS,
    dim: int = 256,
    encoder_dim: int = 64,
    term_weight: float = 1.2,
    state_weight: float = 0.04,
    session_dropout: float = 0.3,
    temperature: float = 0.062,
    candidate_dropout: float = 0.6,
    **options: Any,
) -> NextItemModel:
    """The network for `items` items; other options are those of `AttentionEncoder`."""
    parts: list[Table] = [ItemTable(items, dim)]
    if traits.terms is not None and term_weight:
        terms = TermTable(int(traits.terms.max()) + 1, _TERM_DIM, scale=term_weight)
        parts.append(WidenedTable(terms, dim))
    if traits.vectors is not None:
        parts.append(VectorTable(dim))
    encoder = AttentionEncoder(positions=False, distances=True, **options)
    return NextItemModel(
        SummedTable(tuple(parts)),
        NarrowedEncoder(encoder, encoder_dim),
        CosineHead(items, True, temperature=temperature, dropout=candidate_dropout),
        pooling=AttentivePooling(session_dropout, state_weight),
    )
