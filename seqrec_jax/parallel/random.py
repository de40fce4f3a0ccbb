"""JAX random keys whose numbers are a cheap hash of each element's index.

On a CPU, Threefry costs more than the layer that it masks, and takes seconds to
compile. These keys work wherever JAX's own do, `flax.linen.Dropout` included, and give
the same numbers on any mesh. They are good for dropout, sampling and initial weights,
not for cryptography, and one array should hold fewer than 2**32 of them.

A key is two words to hash with, and the number of the share of rows that it draws.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl

_GOLDEN = np.uint32(0x9E3779B9)


@jax.jit  # It is then traced once for each shape, and not for each draw.
def _hash(counter: jax.Array, first: Any, second: Any) -> jax.Array:
    """Wellons' `lowbias32` mixer, with a key word going in before each round."""
    x = counter + first
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15) ^ second) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)


def _fold_in(key: jax.Array, data: Any) -> jax.Array:
    # The constants keep derived keys apart from the numbers that `key` itself gives.
    salts, words = np.array([1, 2], np.uint32) * _GOLDEN, key[:2]
    new = _hash(data.astype(jnp.uint32)[..., None], words ^ salts, words[::-1] + salts)
    return jnp.concatenate([new, jnp.full_like(new[..., :1], key[2])], axis=-1)


def _indices(shape: tuple[int, ...]) -> jax.Array:
    return jax.lax.iota(jnp.uint32, math.prod(shape)).reshape(shape)


def _random_bits(key: jax.Array, width: int, shape: tuple[int, ...]) -> jax.Array:
    indices = key[2] * np.uint32(math.prod(shape)) + _indices(shape)
    bits = _hash(indices, key[0], key[1]).astype(f"uint{width}")
    return bits << 32 | _hash(indices, key[1], key[0]) if width == 64 else bits


_HASHED = define_prng_impl(
    key_shape=(3,),
    seed=lambda seed: _fold_in(jnp.zeros(3, jnp.uint32), seed),
    split=lambda key, shape: _fold_in(key.at[:2].set(~key[:2]), _indices(shape)),
    random_bits=_random_bits,
    fold_in=_fold_in,
    name="seqrec_hashed",
    tag="hashed",
)


def hashed_key(seed: Any, *path: Any) -> jax.Array:
    """A key for `seed`, with each number in `path` folded in."""
    key = jax.random.key(seed, impl=_HASHED)
    for number in path:
        key = jax.random.fold_in(key, number)
    return key


def for_share(key: jax.Array, share: Any) -> jax.Array:
    """It and its offspring draw only that share of an array's rows; at first, 0."""
    words = jax.random.key_data(key).at[2].set(jnp.uint32(share))
    return jax.random.wrap_key_data(words, impl=_HASHED)
