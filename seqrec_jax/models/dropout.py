"""Dropout whose rate may be an argument of the compiled step."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.models.knobs import is_on


class Dropout(nn.Module):
    """`flax.linen.Dropout`, which would have to compare its rate with 0 and 1."""

    rate: Any
    train: bool = True

    @nn.compact
    def __call__(self, x: jax.Array, key: jax.Array | None = None) -> jax.Array:
        if not (self.train and is_on(self.rate)):
            return x
        key = self.make_rng("dropout") if key is None else key
        kept = jax.random.bernoulli(key, 1.0 - self.rate, x.shape)
        return jnp.where(kept, x * jnp.asarray(1 / (1.0 - self.rate), x.dtype), 0)
