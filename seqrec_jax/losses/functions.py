"""Ranking losses, as pure functions of scores.

Each takes the target's score `pos[...]`, the negatives' scores `neg[..., N]` and a mask
`where` that is True for the negatives that count. It returns one loss for each target,
zero where no negative counts. Masked scores may hold anything, NaN included.
"""

import jax
import jax.numpy as jnp

# A floor with a finite square keeps every loss defined when everything is masked.
_FLOOR = -1e15


def softmax_loss(pos: jax.Array, neg: jax.Array, *, where: jax.Array) -> jax.Array:
    """Cross-entropy: `-pos + log(exp(pos) + sum(exp(neg)))`.

    With every other item as a negative this is the exact softmax. For the sampled one,
    first subtract each item's log sampling probability from its score (logQ).
    """
    top, exps = _exponentials(jnp.where(where, neg, _FLOOR))
    return jax.nn.softplus(top + jnp.log(exps.sum(-1)) - pos)


def full_softmax_loss(pos: jax.Array, every: jax.Array, *, where: object) -> jax.Array:
    """`softmax_loss` where `every` scores each item once, the target included.

    It needs no mask, and ignores `where`: that saves a fifth of the time.
    """
    top, exps = _exponentials(every)
    return top + jnp.log(exps.sum(-1)) - pos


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

    A target more than 40 behind the best negative may be overcharged by up to `log(N)`.
    """
    if elu:
        pos, neg = _elu(pos, elu), _elu(jnp.where(where, neg, 0.0), elu)
    neg = jnp.where(where, neg, _FLOOR)
    top, exps = _exponentials(neg)
    # sigmoid(pos - neg) = a / (a + b * exps), which spares a second exponential.
    lead = jax.lax.stop_gradient(jnp.maximum(pos - top, 0.0))
    log_a = pos - top - lead
    a, b = jnp.exp(jnp.maximum(log_a, -40.0))[..., None], jnp.exp(-lead)[..., None]
    total = exps.sum(-1)
    log_wins = log_a + jnp.log((exps / (a + b * exps)).sum(-1) / total)
    value = penalty * (exps * neg * neg).sum(-1) / total - log_wins
    return jnp.where(top > _FLOOR, value, 0.0)


def _exponentials(scores: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The highest score, and `exp(scores - highest)`."""
    top = jax.lax.stop_gradient(scores.max(-1))
    return top, jnp.exp(scores - top[..., None])


@jax.custom_jvp
def _elu(scores: jax.Array, depth: float) -> jax.Array:
    """`jax.nn.elu` without the slow `expm1`, and with its slope read off its value."""
    return jnp.where(scores > 0, scores, depth * (jnp.exp(jnp.minimum(scores, 0)) - 1))


_elu.defjvps(
    lambda step, value, _, depth: step * jnp.where(value > 0, 1, value + depth), None
)
