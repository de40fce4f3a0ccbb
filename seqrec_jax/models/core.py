"""CORE: Hou et al., "CORE: Simple and Effective Session-based Recommendation within
Consistent Representation Space" (2022).

Its two ideas are separate parts, which `graft` adds to any next-item model. All the
prefixes of a session are encoded in one pass, so they share their dropout masks.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.config.schema import Decoder, Encoding
from seqrec_jax.data.packing import Batch
from seqrec_jax.data.traits import NO_TRAITS, Traits
from seqrec_jax.models.knobs import is_on
from seqrec_jax.models.next_item import DotHead, Encoder, NextItemModel, Pooling
from seqrec_jax.models.tables import ItemTable
from seqrec_jax.models.transformer import Dense, identity


class ConsistentPooling(Pooling):
    """The session so far, as a weighted mean of its items' own candidate vectors.

    The weights are a softmax of `w . state`, or all equal unless `weighted`. The
    `mixture` and `concatenation` encodings, which bring the state back in, are not in
    the paper.
    """

    weighted: bool = True
    encoding: Encoding = "consistent"
    mixture: float = 0.5

    @nn.nowrap
    def initial_carry(self, rows: int, dim: int) -> Any:
        """The mean so far, and the log of the sum of its weights."""
        return jnp.zeros((rows, dim)), jnp.zeros(rows)

    @nn.compact
    def __call__(
        self, vectors_BxTxD: jax.Array, states: jax.Array, batch: Batch, carry: Any
    ) -> tuple[jax.Array, Any]:
        logits_BxT = jnp.zeros(batch.items.shape)
        if self.weighted:
            logits_BxT = Dense(1, use_bias=False, name="weigh")(states)[..., 0]
        # What a row carries over is one more item in front of it: S is 1 + T.
        vectors_BxSxD = jnp.concatenate([carry[0][:, None], vectors_BxTxD], axis=1)
        logits_BxS = jnp.concatenate([carry[1][:, None], logits_BxT], axis=1)
        session_BxS = jnp.pad(batch.resets > 0, ((0, 0), (1, 0))).cumsum(1)
        visible_BxTxS = jnp.tril(session_BxS[:, 1:, None] == session_BxS[:, None], 1)
        logits_BxTxS = jnp.where(visible_BxTxS, logits_BxS[:, None], -1e30)
        means_BxTxD = nn.softmax(logits_BxTxS) @ vectors_BxSxD
        carry = means_BxTxD[:, -1], nn.logsumexp(logits_BxTxS[:, -1], axis=-1)
        if self.encoding == "mixture":
            return self.mixture * states + (1 - self.mixture) * means_BxTxD, carry
        if self.encoding == "concatenation":
            both = jnp.concatenate([states, means_BxTxD], axis=-1)
            return nn.Dense(states.shape[-1], kernel_init=identity, name="mix")(
                both
            ), carry
        return means_BxTxD, carry


class CosineHead(DotHead):
    """Scores an item as `cos(query, dropout(vector)) / temperature`.

    `inner` is the head that it replaces, which still makes the queries.
    """

    inner: DotHead | None = None
    temperature: float = 0.07
    dropout: float = 0.2

    def queries(self, states_BxTxD: jax.Array) -> jax.Array:
        if self.inner is not None:
            states_BxTxD = self.inner.queries(states_BxTxD)
        return unit_length(states_BxTxD) / self.temperature

    def candidates(
        self,
        vectors: jax.Array,
        ids: jax.Array | None,
        traits: Traits = NO_TRAITS,
        keys: jax.Array | None = None,
    ) -> tuple[jax.Array, jax.Array | None]:
        if keys is not None and is_on(self.dropout):
            draw = jax.vmap(lambda key: jax.random.uniform(key, vectors.shape[-1:]))
            kept = draw(keys).reshape(vectors.shape) >= self.dropout
            vectors = jnp.where(kept, vectors, 0.0)
        return super().candidates(unit_length(vectors), ids, traits)


def unit_length(vectors: jax.Array) -> jax.Array:
    return vectors * jax.lax.rsqrt((vectors * vectors).sum(-1, keepdims=True) + 1e-12)


class NoEncoder(Encoder):
    def __call__(
        self, vectors_BxTxD: jax.Array, batch: Batch, carry: Any, train: bool
    ) -> tuple[jax.Array, Any]:
        return vectors_BxTxD, carry


def graft(
    model: NextItemModel,
    encoding: Encoding = "consistent",
    decoder: Decoder = "cosine",
    session_dropout: float = 0.2,
    mixture: float = 0.5,
    temperature: float = 0.07,
    candidate_dropout: float = 0.2,
) -> NextItemModel:
    """`model` with CORE's consistent encoding, its cosine decoder, or both."""
    if encoding != "state":
        weighted = not isinstance(model.encoder, NoEncoder)
        pooling = ConsistentPooling(session_dropout, weighted, encoding, mixture)
        model = model.clone(pooling=pooling)
    if decoder == "cosine":
        inner = model.head.clone(use_bias=False)
        head = CosineHead(
            inner.items, inner=inner, temperature=temperature, dropout=candidate_dropout
        )
        model = model.clone(head=head)
    return model


def bare_table(items: int, dim: int, max_length: int = 0) -> NextItemModel:
    """What CORE-ave is grafted onto. CORE-trm is grafted onto SASRec."""
    del max_length  # It bounds the windows that are fed in; no weight depends on it.
    return NextItemModel(ItemTable(items, dim), NoEncoder(), DotHead(items))
