"""The graph of each prefix in a packed row, and the layers that graph models share.

A node is a distinct item of a prefix. Every position holds its item's node, so a
repeated item has equal copies, and only the first of them sends messages or is counted.
Later clicks change the graph, so each prefix lies in the row by itself.
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.data.packing import Batch
from seqrec_jax.models.cells import GRU
from seqrec_jax.models.dropout import Dropout
from seqrec_jax.models.next_item import Encoder
from seqrec_jax.models.readout import (
    GAIN,
    AdditiveScores,
    mean_over,
    passing_on,
    sum_over,
)
from seqrec_jax.models.transformer import Dense, same_sequence


class Graph(NamedTuple):
    """Each BxTxT mask says which columns belong to a position.

    Attributes:
      prefix: The positions of its prefix.
      nodes: The first copies of that prefix's nodes.
      copies: The copies of its own node.
      incoming: The nodes that have an edge to its own.
      outgoing: The nodes that its own has an edge to.
    """

    prefix: jax.Array
    nodes: jax.Array
    copies: jax.Array
    incoming: jax.Array
    outgoing: jax.Array

    @classmethod
    def of(cls, batch: Batch) -> "Graph":
        prefix = same_sequence(batch.positions)
        copies = prefix & (batch.items[..., None] == batch.items[:, None])
        nodes = prefix & ~jnp.tril(copies, -1).any(-1)[:, None]
        # Whether a position's node comes just before a column; then, before its node.
        before = jnp.roll(copies, 1, axis=-1) & (batch.positions > 0)[:, None]
        edges = before.astype(float) @ copies.astype(float) > 0
        return cls(prefix, nodes, copies, edges.mT & nodes, edges & nodes)

    def as_nodes(self, x_BxTxD: jax.Array) -> jax.Array:
        """The first copy's vector for all copies, which dropout has set apart."""
        return sum_over(self.copies & self.nodes, x_BxTxD)

    def at_last(self, x_BxTxD: jax.Array) -> jax.Array:
        """For each position, the vector at the end of its prefix."""
        last_BxT = ~jnp.triu(self.prefix, 1).any(-1)
        return sum_over(self.prefix & last_BxT[:, None], x_BxTxD)


def softmax_over(chosen_BxTxS: jax.Array, logits: jax.Array, x_BxSxD: jax.Array) -> Any:
    """The mean of the chosen positions, weighted by the softmax of their logits."""
    weights = nn.softmax(jnp.where(chosen_BxTxS, logits.astype(float), -1e30))
    return weights.astype(x_BxSxD.dtype) @ x_BxSxD


class GatedStep(nn.Module):
    """`X' = GRU([A_in Linear(X); A_out Linear(X)], X)`, as a function to repeat.

    The rows of each binary adjacency matrix `A` are normalised.
    """

    @nn.compact
    def __call__(self, graph: Graph, dim: int) -> Callable[[jax.Array], jax.Array]:
        project, advance = GRU(dim, "separate", name="gru").functions(2 * dim)
        into, out_of = Dense(dim, name="incoming"), Dense(dim, name="outgoing")

        def step(x_BxTxD: jax.Array) -> jax.Array:
            heard = mean_over(graph.incoming, into(x_BxTxD))
            both = jnp.concatenate(
                [heard, mean_over(graph.outgoing, out_of(x_BxTxD))], -1
            )
            new = advance(x_BxTxD.reshape(-1, dim), project(both.reshape(-1, 2 * dim)))
            return new.reshape(x_BxTxD.shape).astype(x_BxTxD.dtype)

        return step


class GraphEncoder(Encoder):
    """`layers` gated steps, and SR-GNN's readout. Other models change some parts."""

    max_length: int
    layers: int = 1
    dropout: float = 0.0
    input_dropout: float = 0.0
    gain: ClassVar[float] = GAIN  # Of the readout's first weights.
    one_pass = False

    @nn.compact
    def __call__(
        self, vectors_BxTxD: jax.Array, batch: Batch, carry: Any, train: bool
    ) -> tuple[jax.Array, Any]:
        graph, x_BxTxD = Graph.of(batch), self.inputs(vectors_BxTxD)
        if train:
            x_BxTxD = graph.as_nodes(Dropout(self.input_dropout)(x_BxTxD))
        return self.encoded(x_BxTxD, graph, batch, train), carry

    @nn.nowrap
    def inputs(self, vectors_BxTxD: jax.Array) -> jax.Array:
        return vectors_BxTxD

    @nn.nowrap
    def encoded(
        self, x_BxTxD: jax.Array, graph: Graph, batch: Batch, train: bool
    ) -> jax.Array:
        return self.read_out(self.propagated(x_BxTxD, graph), graph, train)

    @nn.nowrap
    def propagated(self, x_BxTxD: jax.Array, graph: Graph) -> jax.Array:
        step = GatedStep(name="step")(graph, x_BxTxD.shape[-1])
        for _ in range(self.layers):
            x_BxTxD = step(x_BxTxD)
        return x_BxTxD

    @nn.nowrap
    def with_positions(self, g_BxTxD: jax.Array, batch: Batch) -> jax.Array:
        shape, start = (self.max_length, g_BxTxD.shape[-1]), nn.initializers.zeros
        table = nn.Embed(*shape, embedding_init=start, name="positions")
        return g_BxTxD + table(batch.positions).astype(g_BxTxD.dtype)

    @nn.nowrap
    def read_out(
        self, g_BxTxD: jax.Array, graph: Graph, train: bool, also: Any = 0
    ) -> jax.Array:
        """`W [sum a_t g_t; g_last]`; `a_t = v . sigmoid(A g_last + B g_t + also)`."""
        dim = g_BxTxD.shape[-1]
        askers = (
            graph.at_last(Dense(dim, use_bias=False, name="askers")(g_BxTxD)) + also
        )
        a_BxT = AdditiveScores()(askers, Dense(dim, name="keys")(g_BxTxD))
        whole_BxTxD = jnp.where(graph.prefix, a_BxT[:, None], 0) @ g_BxTxD
        both = Dropout(self.dropout, train)(jnp.concatenate([whole_BxTxD, g_BxTxD], -1))
        start = passing_on(2, self.gain)
        return Dense(dim, use_bias=False, kernel_init=start, name="out")(both)
