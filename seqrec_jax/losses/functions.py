"""Ranking losses, as pure functions of scores.

Each takes the target's score `pos[...]`, the negatives' scores `neg[..., N]` and a mask
`where` that is True for the negatives that count. It returns one loss for each target,
zero where no negative counts. Masked scores may hold anything, NaN included.
"""

import jax
import jax.numpy as jnp

# A finite floor keeps a softmax defined when everything is masked.
_FLOOR = -1e30


def softmax_loss(pos: jax.Array, neg: jax.Array, *, where: jax.Array) -> jax.Array:
    """Cross-entropy: `-pos + log(exp(pos) + sum(exp(neg)))`.

    With every other item as a negative this is the exact softmax. For the sampled one,
    first subtract each item's log sampling probability from its score (logQ).
    """
    neg = jnp.where(where, neg, _FLOOR)
    top = jax.lax.stop_gradient(neg.max(-1))
    others = top + jnp.log(jnp.exp(neg - top[..., None]).sum(-1))
    return jax.nn.softplus(others - pos)


def bpr_max_loss(
    pos: jax.Array,
    neg: jax.Array,
    *,
    where: jax.Array,
    penalty: float = 1.0,
    elu: float = 0.0,
) -> jax.Array:
    """BPR-max (Hidasi and Karatzoglou, 2018).

    With `w = softmax(neg)`, a target costs
    `-log(sum(w * sigmoid(pos - neg))) + penalty * sum(w * neg**2)`.
    With `elu` above 0, all scores first pass through an ELU of that depth.
    """
    neg = jnp.where(where, neg, 0.0)
    if elu:
        pos, neg = jax.nn.elu(pos, elu), jax.nn.elu(neg, elu)
    masked = jnp.where(where, neg, _FLOOR)
    top = jax.lax.stop_gradient(masked.max(-1))
    w = jax.nn.softmax(masked)
    wins = (w * jax.nn.sigmoid(pos[..., None] - neg)).sum(-1)
    value = -jnp.log(wins + 1e-24) + penalty * (w * neg**2).sum(-1)
    return jnp.where(top > _FLOOR, value, 0.0)
