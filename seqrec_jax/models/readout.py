"""Parts that the baselines share, to sum up the positions of a packed row."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.models.tables import Initializer
from seqrec_jax.models.transformer import Dense

GAIN = 20.0


def sum_over(chosen_BxTxS: jax.Array, x_BxSxD: jax.Array) -> jax.Array:
    """For each position, the sum of its chosen ones."""
    return chosen_BxTxS.astype(x_BxSxD.dtype) @ x_BxSxD


def mean_over(chosen_BxTxS: jax.Array, x_BxSxD: jax.Array) -> jax.Array:
    """For each position, the mean of its chosen ones; 0 if it has none."""
    chosen_BxTxS = chosen_BxTxS.astype(x_BxSxD.dtype)
    return chosen_BxTxS / jnp.maximum(chosen_BxTxS.sum(-1, keepdims=True), 1) @ x_BxSxD


class AdditiveScores(nn.Module):
    """`v . sigmoid(asker + key)`, which broadcast against each other."""

    @nn.compact
    def __call__(self, askers: jax.Array, keys: jax.Array) -> jax.Array:
        return Dense(1, use_bias=False, name="v")(nn.sigmoid(askers + keys))[..., 0]


def attended(
    askers_BxTxH: jax.Array, x_BxSxH: jax.Array, visible_BxTxS: jax.Array
) -> jax.Array:
    """The sum of `a_s x_s`, where `a_s = v . sigmoid(asker + B x_s)`, unnormalised."""
    keys_BxSxH = Dense(x_BxSxH.shape[-1], name="keys")(x_BxSxH)
    a_BxTxS = AdditiveScores()(askers_BxTxH[:, :, None], keys_BxSxH[:, None])
    return jnp.where(visible_BxTxS, a_BxTxS, 0) @ x_BxSxH


def passing_on(parts: int, gain: float = GAIN) -> Initializer:
    """A first kernel that adds its input's parts up, and amplifies the sum.

    Queries then start out like the items that were read, and long enough to tell items
    apart, which saves many epochs.
    """

    def kernel(key: jax.Array, shape: Sequence[int], dtype: Any = float) -> jax.Array:
        one = jnp.eye(shape[0] // parts, shape[1], dtype=dtype)
        return gain * jnp.tile(one, (parts, 1))

    return kernel
