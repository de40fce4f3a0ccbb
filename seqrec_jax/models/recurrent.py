"""GRU4Rec: Hidasi et al. (2016), in the tuned form of Hidasi and Karatzoglou (2018).

Unlike the official code, dropout masks a layer's output but not the state that it
carries on, gradients flow through all the steps of a batch, and the initial weights
pass an input on to the state.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.data.packing import Batch
from seqrec_jax.models.next_item import DotHead, Encoder, ItemTable, NextItemModel


def _glorot_per_gate(gates: int) -> Any:
    """Glorot-uniform for each of several square matrices that lie side by side."""
    return nn.initializers.variance_scaling((1 + gates) / 2, "fan_avg", "uniform")


def _passing_inputs_on(key: jax.Array, shape: Any, dtype: Any = float) -> jax.Array:
    """Input weights for the three gates, with an identity added to the last.

    Inputs and candidates share one table, so a state that resembles the last items
    scores their neighbours from the first step. That saves half of the epochs.
    """
    identity = jnp.eye(shape[0], shape[1], k=shape[1] // 3 * 2, dtype=dtype)
    return _glorot_per_gate(3)(key, shape, dtype) + 3 * identity


class GRU(nn.Module):
    """A GRU over packed rows, with the paper's reset gate: `U(g * h)`.

    z = sigmoid(Wz x + Uz h + bz),  g = sigmoid(Wg x + Ug h + bg)
    h' = (1 - z) * h + z * tanh(W x + U(g * h) + b)
    """

    @nn.compact
    def __call__(
        self, state_BxH: jax.Array, x_BxTxD: jax.Array, reset_BxT: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The last state and every state. A reset zeroes the state before its step."""
        width = state_BxH.shape[-1]
        gates_Hx2H = self.param("gates", _glorot_per_gate(2), (width, 2 * width))
        update_HxH = self.param("update", _glorot_per_gate(1), (width, width))
        # Only the recurrence is in the scan; inputs are projected all at once.
        project = nn.Dense(3 * width, kernel_init=_passing_inputs_on, name="inputs")

        def step(h_BxH: jax.Array, inputs: Any) -> tuple[jax.Array, jax.Array]:
            x_Bx3H, reset_B = inputs
            h_BxH = jnp.where(reset_B[:, None], 0.0, h_BxH)
            gates_Bx2H = nn.sigmoid(x_Bx3H[:, : 2 * width] + h_BxH @ gates_Hx2H)
            z_BxH, g_BxH = jnp.split(gates_Bx2H, 2, axis=-1)
            new_BxH = jnp.tanh(x_Bx3H[:, 2 * width :] + (g_BxH * h_BxH) @ update_HxH)
            h_BxH += z_BxH * (new_BxH - h_BxH)
            return h_BxH, h_BxH

        inputs = project(x_BxTxD.swapaxes(0, 1)), reset_BxT.T
        state_BxH, states_TxBxH = jax.lax.scan(step, state_BxH, inputs)
        return state_BxH, states_TxBxH.swapaxes(0, 1)


class RecurrentEncoder(Encoder):
    """Stacked GRUs, whose states carry a sequence on into the next batch."""

    dim: int
    layers: int = 1
    dropout: float = 0.0
    input_dropout: float = 0.0

    @nn.nowrap
    def initial_carry(self, rows: int) -> list[jax.Array]:
        return [jnp.zeros((rows, self.dim)) for _ in range(self.layers)]

    @nn.compact
    def __call__(
        self, vectors_BxTxD: jax.Array, batch: Batch, carry: Any, train: bool
    ) -> tuple[jax.Array, Any]:
        x_BxTxD = nn.Dropout(self.input_dropout, deterministic=not train)(vectors_BxTxD)
        states = []
        for layer, state_BxH in enumerate(carry):
            gru = GRU(name=f"gru_{layer}")
            state_BxH, x_BxTxD = gru(state_BxH, x_BxTxD, batch.resets > 0)
            x_BxTxD = nn.Dropout(self.dropout, deterministic=not train)(x_BxTxD)
            states.append(state_BxH)
        return x_BxTxD, states


def gru4rec(items: int, dim: int, max_length: int = 0, **encoder: Any) -> NextItemModel:
    """GRU4Rec with constrained embeddings; options are those of `RecurrentEncoder`."""
    del max_length  # It bounds the windows that are fed in; no weight depends on it.
    return NextItemModel(
        ItemTable(items, dim, nn.initializers.glorot_uniform()),
        RecurrentEncoder(dim, **encoder),
        DotHead(items, use_bias=True),
    )
