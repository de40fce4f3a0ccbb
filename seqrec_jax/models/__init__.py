"""Pure Flax modules and counting scorers. No I/O and no optimiser."""

from seqrec_jax.models.attention import AttentionEncoder
from seqrec_jax.models.next_item import DotHead, Encoder, ItemTable, NextItemModel
from seqrec_jax.models.recurrent import RecurrentEncoder

__all__ = [
    "AttentionEncoder",
    "DotHead",
    "Encoder",
    "ItemTable",
    "NextItemModel",
    "RecurrentEncoder",
]
