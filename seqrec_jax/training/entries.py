"""Products with a batch of ratings, a BxC matrix of which only E entries count.

On a CPU, a sparse product reads only those. JAX's own gradients of it do not use that
kernel, so they are written out. Accelerators, which are built for them, get dense ones.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from seqrec_jax.parallel.backend import backend


@struct.dataclass
class Entries:
    """Where the entries are, row by row. Padding comes last, and its values are 0."""

    rows_E: jax.Array
    columns_E: jax.Array
    real_E: jax.Array
    shape: tuple[int, int] = struct.field(pytree_node=False)

    def spread(self, values_E: jax.Array) -> jax.Array:
        return jnp.zeros(self.shape).at[self.rows_E, self.columns_E].add(values_E)

    def product(self, values_E: jax.Array, table_CxH: jax.Array) -> jax.Array:
        """`spread(values) @ table`, for constant values."""
        if backend().sparse_products:
            return _product(self, values_E, table_CxH)
        return self.spread(values_E) @ table_CxH

    def scores(self, states_BxH: jax.Array, table_CxH: jax.Array) -> jax.Array:
        """The entries of `states @ table.T`."""
        sparse = backend().sparse_products
        return (_scores if sparse else _scores.fun)(self, states_BxH, table_CxH)

    def _times(self, values_E: jax.Array, dense: jax.Array) -> jax.Array:
        from jax.experimental.sparse import BCSR  # Slow, and other models need none.

        ends = jnp.zeros(self.shape[0] + 1, int).at[self.rows_E + 1].add(self.real_E)
        return BCSR((values_E, self.columns_E, ends.cumsum()), shape=self.shape) @ dense

    def _transposed_times(self, values_E: jax.Array, dense: jax.Array) -> jax.Array:
        order = self._by_column()
        places = self.columns_E[order], self.rows_E[order], self.real_E
        return Entries(*places, self.shape[::-1])._times(values_E[order], dense)

    def _by_column(self) -> jax.Array:
        """The entries in column order. Counting bits is ten times as fast as a sort."""
        (rows, columns), each_E = self.shape, jnp.arange(len(self.real_E))
        words = -(-rows // 32)
        word_E = self.columns_E * words + self.rows_E // 32
        bit_E = self.real_E.astype(jnp.uint32) << (self.rows_E % 32).astype(jnp.uint32)
        held = jnp.zeros(columns * words, jnp.uint32).at[word_E].add(bit_E)
        ends = jnp.bitwise_count(held).cumsum(dtype=int)
        places_E = ends[word_E] - jnp.bitwise_count(held[word_E] & ~(bit_E - 1))
        return each_E.at[jnp.where(self.real_E, places_E, each_E)].set(each_E)


@jax.custom_vjp
def _product(entries: Entries, values_E: jax.Array, table_CxH: jax.Array) -> jax.Array:
    return entries._times(values_E, table_CxH)


@jax.custom_vjp
def _scores(entries: Entries, states_BxH: jax.Array, table_CxH: jax.Array) -> jax.Array:
    scores_BxC = jnp.einsum("bh,ch->bc", states_BxH, table_CxH)
    return scores_BxC[entries.rows_E, entries.columns_E]


def _keeping_arguments(function: Any, *arguments: Any) -> tuple[jax.Array, Any]:
    return function(*arguments), arguments


def _product_gradients(arguments: Any, d_BxH: jax.Array) -> Any:
    entries, values_E, _ = arguments
    return None, None, entries._transposed_times(values_E, d_BxH)


def _scores_gradients(arguments: Any, d_E: jax.Array) -> Any:
    entries, states_BxH, table_CxH = arguments
    return (
        None,
        entries._times(d_E, table_CxH),
        entries._transposed_times(d_E, states_BxH),
    )


_product.defvjp(functools.partial(_keeping_arguments, _product), _product_gradients)
_scores.defvjp(functools.partial(_keeping_arguments, _scores), _scores_gradients)
