"""HRNN: Quadrana et al., "Personalizing Session-based Recommendations with Hierarchical
Recurrent Neural Networks" (2017). U is the width of the user state.

With s the last state of a user's session, the next session opens with

    c = GRU_user(s, c),  s = tanh(W c + b)

and HRNN-All also feeds c to every step. A first session has s = c = 0. As in the
authors' code, no gradient crosses from one session to the next.
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from seqrec_jax.config.schema import Embedding
from seqrec_jax.data.packing import NEW_SEQUENCE, NEXT_SESSION
from seqrec_jax.models.cells import GRU, Cell, Projection
from seqrec_jax.models.dropout import Dropout
from seqrec_jax.models.knobs import is_on
from seqrec_jax.models.recurrent import RecurrentEncoder, gru4rec


class HierarchicalGRU(nn.Module):
    """A session GRU under a user GRU, called as a `Cell` is. Its state is (s, c)."""

    width: int
    user_width: int
    embedding: Embedding
    feed_all: bool
    user_dropout: float = 0.0
    init_dropout: float = 0.0

    @nn.compact
    def __call__(
        self, state: Any, x_BxTxD: jax.Array, resets_BxT: jax.Array
    ) -> tuple[Any, jax.Array]:
        session = GRU(self.width, self.embedding, name="session")
        from_item, next_session_state = session.functions(x_BxTxD.shape[-1])
        # From the start, the user state is a slow average of the sessions' last ones.
        user = GRU(self.user_width, inertia=2.0, name="user")
        from_session, next_user_state = user.functions(self.width)
        opening = Projection(self.width, identity=1.0, name="opening")(self.user_width)
        if self.feed_all:
            feed = Projection(self.width, GRU.gates, spread=0.0, name="feed")
            from_user = feed(self.user_width)

        def step(state: Any, inputs: Any) -> tuple[Any, jax.Array]:
            x_Bx3H, reset_Bx1, keep_user, keep_opening = inputs
            s_BxH, c_BxU = (jnp.where(reset_Bx1 == NEW_SEQUENCE, 0.0, x) for x in state)
            opens_Bx1 = reset_Bx1 == NEXT_SESSION
            last_s_BxH, last_c_BxU = jax.lax.stop_gradient((s_BxH, c_BxU))
            updated_BxU = next_user_state(last_c_BxU, from_session(last_s_BxH))
            c_BxU = jnp.where(opens_Bx1, updated_BxU, c_BxU)
            first_BxH = jnp.tanh(opening(c_BxU * keep_user)) * keep_opening
            s_BxH = jnp.where(opens_Bx1, first_BxH, s_BxH)
            if self.feed_all:
                x_Bx3H += from_user(c_BxU * keep_user)
            s_BxH = next_session_state(s_BxH, x_Bx3H)
            return (s_BxH, c_BxU), s_BxH

        def keep(rate: float, width: int) -> jax.Array:
            ones_BxTxW = jnp.ones((*resets_BxT.shape, width if is_on(rate) else 1))
            return Dropout(rate)(ones_BxTxW).swapaxes(0, 1)

        inputs = (
            from_item(x_BxTxD.swapaxes(0, 1)),
            resets_BxT.T[..., None],
            keep(self.user_dropout, self.user_width),
            keep(self.init_dropout, self.width),
        )
        state, outputs_TxBxH = jax.lax.scan(step, state, inputs)
        return state, outputs_TxBxH.swapaxes(0, 1)


class HierarchicalEncoder(RecurrentEncoder):
    """A recurrent encoder whose first layer remembers the user."""

    user_dim: int = 100
    feed_all: bool = False
    user_dropout: float = 0.0
    init_dropout: float = 0.0

    @nn.nowrap
    def initial_carry(self, rows: int) -> list[Any]:
        first, *others = super().initial_carry(rows)
        return [(first, jnp.zeros((rows, self.user_dim))), *others]

    def _layer(self, layer: int, train: bool) -> Cell | nn.Module:
        if layer > 0:
            return super()._layer(layer, train)
        return HierarchicalGRU(
            self.dim,
            self.user_dim,
            self.embedding,
            self.feed_all,
            self.user_dropout if train else 0.0,
            self.init_dropout if train else 0.0,
            name="hierarchy",
        )


hrnn_init = functools.partial(gru4rec, encoder_class=HierarchicalEncoder)
hrnn_all = functools.partial(hrnn_init, feed_all=True)
