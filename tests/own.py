"""Encoders and a loss as users write them, and as they get them wrong."""

import flax.linen as nn
import jax.numpy as jnp

from seqrec_jax import Encoder
from seqrec_jax.config import settings
from seqrec_jax.config.defaults.common import Statistics
from seqrec_jax.config.resolve import resolve
from seqrec_jax.models import AttentionEncoder, causal_mask


class Decay(Encoder):
    dim: int = 16
    dropout: float = 0.1

    def visible(self, batch):
        return causal_mask(batch.positions)

    @nn.compact
    def __call__(self, x, batch, carry, train):
        gaps = batch.positions[..., None] - batch.positions[:, None]
        x = (self.visible(batch) * 0.3 ** jnp.abs(gaps)) @ x
        x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return nn.Dense(self.dim)(nn.LayerNorm()(x)), carry


class Bidirectional(AttentionEncoder):
    causal: bool = False
    layers: int = 1


class SeesNeighbours(Decay):
    def visible(self, batch):
        return jnp.tri(batch.positions.shape[1])


class SeesAhead(Decay):
    def visible(self, batch):
        return causal_mask(batch.positions).mT


class SeesHidden(Decay):
    causal: bool = False


def encoder_of(function):
    class Made(Encoder):
        @nn.compact
        def __call__(self, x, batch, carry, train):
            return function(x, batch, train), carry

    return Made


def hinge(pos, neg, *, where):
    costs = jnp.where(where, nn.relu(1 + neg - pos[..., None]), 0)
    return costs.sum(-1) / jnp.maximum(where.sum(-1), 1)


def resolved(**options):
    config = settings.build(settings.from_user(options))
    return resolve(config, Statistics(60, 1000, 8, 8, 0.0), {})
