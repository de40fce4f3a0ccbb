"""Pure Flax modules and counting scorers. No I/O and no optimiser."""

from seqrec_jax.models.autoencoder import Autoencoder
from seqrec_jax.models.bert4rec import ClozeHead
from seqrec_jax.models.blend import AttentivePooling
from seqrec_jax.models.core import ConsistentPooling, CosineHead, graft
from seqrec_jax.models.hrnn import HierarchicalEncoder
from seqrec_jax.models.next_item import DotHead, Encoder, NextItemModel
from seqrec_jax.models.parallel_rnn import ParallelEncoder, ParallelTable
from seqrec_jax.models.recurrent import RecurrentEncoder
from seqrec_jax.models.reranker import Reranker
from seqrec_jax.models.tables import (
    BloomTable,
    ItemTable,
    SummedTable,
    TermTable,
    VectorTable,
)
from seqrec_jax.models.transformer import AttentionEncoder, causal_mask

__all__ = [
    "AttentionEncoder",
    "AttentivePooling",
    "Autoencoder",
    "BloomTable",
    "ClozeHead",
    "ConsistentPooling",
    "CosineHead",
    "DotHead",
    "Encoder",
    "HierarchicalEncoder",
    "ItemTable",
    "NextItemModel",
    "ParallelEncoder",
    "ParallelTable",
    "RecurrentEncoder",
    "Reranker",
    "SummedTable",
    "TermTable",
    "VectorTable",
    "causal_mask",
    "graft",
]
