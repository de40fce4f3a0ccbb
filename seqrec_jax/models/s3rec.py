"""S3-Rec: Zhou et al., "S3-Rec: Self-Supervised Learning for Sequential Recommendation
with Mutual Information Maximization" (2020).

The model that is fine-tuned and served is SASRec. This is what pre-trains its weights.
"""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.models.bert4rec import waves
from seqrec_jax.models.next_item import NextItemModel
from seqrec_jax.models.tables import SMALL_NORMAL, Table
from seqrec_jax.models.transformer import AttentionEncoder, Dense


class Views(NamedTuple):
    """Batches that each hide their own items, or their states. Any may be None.

    Attributes:
      masked: Random items are hidden.
      context: A span is hidden.
      segment: All but that span is hidden.
      other_segment: The same, with a span from elsewhere in its place.
    """

    masked: Any = None
    context: Any = None
    segment: Any = None
    other_segment: Any = None


class Pretrainer(nn.Module):
    """SASRec's table and encoder, an attribute table, and a map for each objective.

    The maps are affine in the authors' code, and linear in the paper.
    """

    table: Table
    encoder: AttentionEncoder
    attributes: int
    dim: int
    affine: bool = True
    dtype: Any = jnp.float32

    @classmethod
    def of(
        cls, model: NextItemModel, attributes: int, dim: int, affine: bool
    ) -> "Pretrainer":
        encoder = model.encoder.clone(causal=False, position_initializer=waves)
        assert isinstance(encoder, AttentionEncoder)
        return cls(model.table, encoder, attributes, dim, affine)

    def setup(self) -> None:
        shape = self.attributes, self.dim
        self.attributes_AxD = self.param("attribute_vectors", SMALL_NORMAL, shape)
        dense = functools.partial(Dense, self.dim, use_bias=self.affine)
        self.aap, self.mip, self.map, self.sp = dense(), dense(), dense(), dense()

    def __call__(self, views: Views, train: bool = False) -> Views:
        """The BxTxD states of each view, all from one pass."""
        given = [view for view in views if view is not None]
        # Interleaved, a row's views keep their places and dropout masks on any mesh.
        batch = jax.tree.map(
            lambda *each: jnp.stack(each, 1).reshape(-1, each[0].shape[-1]), *given
        )
        inputs = self.table(batch.items).astype(self.dtype)
        states = self.encoder(inputs, batch, (), train)[0].astype(jnp.float32)
        if self.is_initializing():
            for dense in (self.aap, self.mip, self.map, self.sp):
                dense(states)
        found = iter(
            jnp.unstack(states.reshape(-1, len(given), *states.shape[1:]), axis=1)
        )
        return Views(*(None if view is None else next(found) for view in views))
