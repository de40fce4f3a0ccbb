"""SR-GNN and three successors. `graphs.py` has its gated step and its readout.

SR-GNN: Wu et al., "Session-based Recommendation with Graph Neural Networks" (2019).
NISER+: Gupta et al., "NISER: Normalized Item and Session Representations to Handle
Popularity Bias" (2019).
GC-SAN: Xu et al., "Graph Contextualized Self-Attention Network for Session-based
Recommendation" (2019).
SGNN-HN: Pan et al., "Star Graph Neural Networks for Session-based Recommendation"
(2020).

NISER+ and SGNN-HN get their scaled cosines from `core.graft`.
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.data.packing import Batch
from seqrec_jax.models.core import unit_length
from seqrec_jax.models.graphs import GatedStep, Graph, GraphEncoder, softmax_over
from seqrec_jax.models.next_item import DotHead, NextItemModel
from seqrec_jax.models.readout import mean_over
from seqrec_jax.models.tables import ItemTable
from seqrec_jax.models.transformer import Block, Dense, causal_mask


class NormalisedEncoder(GraphEncoder):
    """NISER+: items of unit length go in, and positions are added for the readout."""

    gain = 0.25  # A cosine needs no long query, and large weights would barely move.

    @nn.nowrap
    def inputs(self, vectors_BxTxD: jax.Array) -> jax.Array:
        return unit_length(vectors_BxTxD)

    @nn.nowrap
    def encoded(
        self, x_BxTxD: jax.Array, graph: Graph, batch: Batch, train: bool
    ) -> jax.Array:
        g_BxTxD = self.with_positions(self.propagated(x_BxTxD, graph), batch)
        return self.read_out(g_BxTxD, graph, train)


class ContextualisedEncoder(GraphEncoder):
    """GC-SAN: `share * attention(g) + (1 - share) * g`. `layers` counts the blocks."""

    heads: int = 1
    inner_dim: int = 256
    attention_dropout: float = 0.0
    share: float = 0.6

    @nn.nowrap
    def encoded(
        self, x_BxTxD: jax.Array, graph: Graph, batch: Batch, train: bool
    ) -> jax.Array:
        g_BxTxD = e_BxTxD = GatedStep(name="step")(graph, x_BxTxD.shape[-1])(x_BxTxD)
        for _ in range(self.layers):
            block = Block(
                self.heads, self.inner_dim, self.dropout, self.attention_dropout
            )
            e_BxTxD = block(e_BxTxD, causal_mask(batch.positions), train)
        return self.share * e_BxTxD + (1 - self.share) * g_BxTxD


class StarEncoder(NormalisedEncoder):
    """SGNN-HN: a star node `s` hears all nodes, and speaks to them after each step.

    A highway gate then mixes each node's first vector back in.
    """

    @nn.nowrap
    def encoded(
        self, x_BxTxD: jax.Array, graph: Graph, batch: Batch, train: bool
    ) -> jax.Array:
        dim, first_BxTxD = x_BxTxD.shape[-1], x_BxTxD
        step, s_BxTxD = (
            GatedStep(name="step")(graph, dim),
            mean_over(graph.nodes, x_BxTxD),
        )
        for _ in range(self.layers):
            x_BxTxD = step(x_BxTxD)
            a_BxTx1 = nn.sigmoid((x_BxTxD * s_BxTxD).sum(-1, keepdims=True) / dim**0.5)
            x_BxTxD = (1 - a_BxTx1) * x_BxTxD + a_BxTx1 * s_BxTxD
            likeness_Bx1xT = (x_BxTxD * s_BxTxD).sum(-1)[:, None]
            s_BxTxD = softmax_over(graph.nodes, likeness_Bx1xT, x_BxTxD)
        highway = Dense(dim, use_bias=False, name="highway")
        gate = nn.sigmoid(highway(jnp.concatenate([first_BxTxD, x_BxTxD], axis=-1)))
        g_BxTxD = self.with_positions(gate * first_BxTxD + (1 - gate) * x_BxTxD, batch)
        star_BxTxD = Dense(dim, use_bias=False, name="star")(s_BxTxD)
        return self.read_out(g_BxTxD, graph, train, also=star_BxTxD)


def _model(
    encoder: type[GraphEncoder], items: int, dim: int, **options: Any
) -> NextItemModel:
    return NextItemModel(ItemTable(items, dim), encoder(**options), DotHead(items))


sr_gnn = functools.partial(_model, GraphEncoder)
niser = functools.partial(_model, NormalisedEncoder)
gc_san = functools.partial(_model, ContextualisedEncoder)
sgnn_hn = functools.partial(_model, StarEncoder)
