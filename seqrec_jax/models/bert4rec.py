"""BERT4Rec: Sun et al., "BERT4Rec: Sequential Recommendation with Bidirectional Encoder
Representations from Transformer" (2019).

The head has the layer norm of the authors' code, which the paper leaves out. Positions
start as waves and the head as an identity, not as noise, to learn in fewer epochs.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.models.next_item import DotHead, NextItemModel
from seqrec_jax.models.tables import ItemTable
from seqrec_jax.models.transformer import AttentionEncoder, identity, layer_norm


class ClozeHead(DotHead):
    """Scores an item as `LN(GELU(W state + b)) . vector + bias`."""

    use_bias: bool = True

    @nn.compact
    def queries(self, states_BxTxD: jax.Array) -> jax.Array:
        dense = nn.Dense(states_BxTxD.shape[-1], kernel_init=identity, name="dense")
        return layer_norm(nn.gelu(dense(states_BxTxD)), "norm")


def waves(key: jax.Array, shape: tuple[int, int], dtype: Any) -> jax.Array:
    """Sines and cosines of the position, from a few positions long to the whole row."""
    length, dim = shape
    columns_D = jnp.arange(dim)
    rates_D = 1.5 * length ** -(columns_D // 2 * 2 / dim)
    angles_TxD = jnp.arange(length)[:, None] * rates_D + columns_D % 2 * jnp.pi / 2
    return 0.04 * jnp.sin(angles_TxD).astype(dtype)


def bert4rec(items: int, dim: int, **options: Any) -> NextItemModel:
    """BERT4Rec for `items` items; other options are those of `AttentionEncoder`."""
    encoder = AttentionEncoder(causal=False, position_initializer=waves, **options)
    return NextItemModel(ItemTable(items, dim), encoder, ClozeHead(items))
