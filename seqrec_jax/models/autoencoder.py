"""Autoencoders of ratings.

Kuchaiev and Ginsburg, "Training Deep AutoEncoders for Collaborative Filtering" (2017),
and Sedhain et al., "AutoRec: Autoencoders Meet Collaborative Filtering" (2015), which
is the case of one sigmoid layer. A row is a user and a column an item, except in
I-AutoRec. C is the number of columns.
"""

import itertools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.config.schema import LayerActivation
from seqrec_jax.models.dropout import Dropout
from seqrec_jax.models.tables import TABLES

_GLOROT = nn.initializers.glorot_uniform()
_ACTIVATIONS: dict[str, Callable[..., jax.Array]] = {
    "selu": jax.nn.selu,
    "elu": jax.nn.elu,
    "leaky-relu": jax.nn.leaky_relu,
    "relu": jax.nn.relu,
    "relu6": jax.nn.relu6,
    "swish": jax.nn.swish,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
}


class Autoencoder(nn.Module):
    """From a row's ratings, with 0 where there is none, to a rating for every column.

    The first and last layers are tables with a row for each column, so that a step can
    use only the columns that its batch has rated.

    Attributes:
      columns: The length of a row.
      sizes: The widths of the encoder's layers; the decoder mirrors them.
      activation: Follows every layer; but not the last, if it cannot reach the ratings.
      dropout: On the code alone.
      tied: Whether the decoder uses the encoder's weights, transposed.
      centre: Subtracted from each rating that goes in. The papers have none.
    """

    columns: int
    sizes: tuple[int, ...]
    activation: LayerActivation = "selu"
    dropout: float = 0.0
    tied: bool = False
    centre: float = 0.0

    def setup(self) -> None:
        def table(name: str) -> jax.Array:
            shape = self.columns, self.sizes[0]
            return self.variable(
                TABLES, name, lambda: _GLOROT(self.make_rng("params"), shape)
            ).value

        self.inputs_CxH = table("inputs")
        self.outputs_CxH = self.inputs_CxH if self.tied else table("outputs")
        self.bias_C = self.variable(TABLES, "bias", jnp.zeros, self.columns).value

    def __call__(self, ratings_BxC: jax.Array, train: bool = False) -> jax.Array:
        inputs_BxC = self.centred(ratings_BxC)
        return self.outputs(self.hidden(inputs_BxC @ self.inputs_CxH, train))

    @nn.nowrap
    def centred(self, ratings: Any) -> Any:
        return ratings - self.centre * (ratings != 0)

    def outputs(self, hidden_BxH: jax.Array) -> jax.Array:
        sums_BxC = jnp.einsum("bh,ch->bc", hidden_BxH, self.outputs_CxH)
        return self.last_activation(sums_BxC + self.bias_C)

    @nn.compact
    def hidden(self, sums_BxH: jax.Array, train: bool = False) -> jax.Array:
        """From the first layer's weighted sums to what the last layer reads."""
        biases = (f"bias_{layer}" for layer in itertools.count())

        def activated(sums: jax.Array) -> jax.Array:
            bias = self.param(next(biases), nn.initializers.zeros, sums.shape[-1:])
            return _ACTIVATIONS[self.activation](sums + bias)

        def kernels(name: str) -> list[jax.Array]:
            shapes = enumerate(itertools.pairwise(self.sizes), 1)
            return [self.param(f"{name}_{k}", _GLOROT, shape) for k, shape in shapes]

        x, encoder = activated(sums_BxH), kernels("encoder")
        for kernel in encoder:
            x = activated(x @ kernel)
        x = Dropout(self.dropout, train)(x)
        for kernel in reversed(encoder if self.tied else kernels("decoder")):
            x = activated(x @ kernel.T)
        return x

    @nn.nowrap
    def last_activation(self, sums: jax.Array) -> jax.Array:
        bounded = self.activation in ("sigmoid", "tanh")
        return sums if bounded else _ACTIVATIONS[self.activation](sums)


def deep_autoencoder(
    columns: int, dim: int, layers: int = 1, code_dim: int = 0, **options: Any
) -> Autoencoder:
    """`layers` encoder layers of width `dim`; the last may have its own, `code_dim`."""
    return Autoencoder(columns, (*[dim] * (layers - 1), code_dim or dim), **options)


def autorec(columns: int, dim: int, **options: Any) -> Autoencoder:
    return Autoencoder(columns, (dim,), "sigmoid", **options)
