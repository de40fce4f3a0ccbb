"""Ranking losses, as pure functions of scores.

Each takes the target's score `pos[...]`, the negatives' scores `neg[..., N]` and a mask
`where` that is True for the negatives that count. It returns one loss for each target,
zero where no negative counts. Masked scores may hold anything, NaN included.
"""

import functools

import jax
import jax.numpy as jnp

from seqrec_jax.losses.activations import with_activation
from seqrec_jax.parallel import shards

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

    It needs no mask, and ignores `where`: that saves a fifth of the time. The items
    may be split over the mesh's model axis.
    """
    top = shards.highest(every.max(-1))
    return top + jnp.log(shards.total(jnp.exp(every - top[..., None]).sum(-1))) - pos


def bce_loss(
    pos: jax.Array, neg: jax.Array, *, where: jax.Array, beta: float = 1.0
) -> jax.Array:
    """Binary cross-entropy: `-beta * log(sigmoid(pos)) - sum(log(sigmoid(-neg)))`.

    A `beta` from `gbce_beta` makes it gBCE.
    """
    count = _count(where)
    value = beta * _softplus(-pos) + _softplus(jnp.where(where, neg, _FLOOR)).sum(-1)
    return jnp.where(count > 0, value, 0.0)


def gbce_beta(negatives: int, items: int, calibration: float = 0.75) -> float:
    """`1 - t * (1 - negatives / (items - 1))` (Petrov and Macdonald, 2023).

    Sampling makes targets seem likelier than they are; this weighs them down again.
    """
    return 1 - calibration * (1 - min(negatives / max(items - 1, 1), 1))


def bpr_loss(pos: jax.Array, neg: jax.Array, *, where: jax.Array) -> jax.Array:
    """BPR (Rendle et al., 2009): `-mean(log(sigmoid(pos - neg)))`."""
    behind = jnp.where(where, neg - pos[..., None], _FLOOR)
    return _softplus(behind).sum(-1) / jnp.maximum(_count(where), 1)


def top1_loss(pos: jax.Array, neg: jax.Array, *, where: jax.Array) -> jax.Array:
    """TOP1 (Hidasi et al., 2016): `mean(sigmoid(neg - pos) + sigmoid(neg**2))`."""
    costs = _top1_costs(pos, jnp.where(where, neg, 0.0))
    return jnp.where(where, costs, 0.0).sum(-1) / jnp.maximum(_count(where), 1)


def top1_max_loss(pos: jax.Array, neg: jax.Array, *, where: jax.Array) -> jax.Array:
    """TOP1-max (Hidasi and Karatzoglou, 2018): TOP1, weighted by `softmax(neg)`."""
    neg = jnp.where(where, neg, _FLOOR)
    top, exps = _exponentials(neg)
    value = (exps * _top1_costs(pos, neg)).sum(-1) / exps.sum(-1)
    return jnp.where(top > _FLOOR, value, 0.0)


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
        plain = functools.partial(bpr_max_loss, penalty=penalty)
        return with_activation(plain, "elu", depth=elu)(pos, neg, where=where)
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


def contrastive_loss(pos: jax.Array, neg: jax.Array, *, where: jax.Array) -> jax.Array:
    """S3-Rec's InfoNCE, `softmax_loss` of sigmoids (Zhou et al., 2020).

    With one negative it is the authors' `-log(sigmoid(sigmoid(pos) - sigmoid(neg)))`.
    """
    neg = jax.nn.sigmoid(jnp.where(where, neg, 0.0))
    return softmax_loss(jax.nn.sigmoid(pos), neg, where=where)


def multi_label_loss(pos: jax.Array, every: jax.Array, *, where: object) -> jax.Array:
    """Binary cross-entropy summed over `every` label; `pos` sums the true ones' scores.

    It needs no mask, and ignores `where`.
    """
    return _softplus(every).sum(-1) - pos


def masked_squared_error(
    predicted: jax.Array, ratings: jax.Array, *, where: jax.Array
) -> jax.Array:
    """The mean over all the ratings that count (Kuchaiev and Ginsburg, 2017)."""
    errors = jnp.where(where, predicted - ratings, 0.0)
    return (errors * errors).sum() / jnp.maximum(_count(where).sum(), 1)


def _exponentials(scores: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The highest score, and `exp(scores - highest)`."""
    top = jax.lax.stop_gradient(scores.max(-1))
    return top, jnp.exp(scores - top[..., None])


def _count(where: jax.Array) -> jax.Array:
    return where.astype(jnp.float32).sum(-1)


def _top1_costs(pos: jax.Array, neg: jax.Array) -> jax.Array:
    return jax.nn.sigmoid(neg - pos[..., None]) + jax.nn.sigmoid(neg * neg)


@jax.custom_jvp
def _softplus(x: jax.Array) -> jax.Array:
    """`jax.nn.softplus` without the slow `log1p`."""
    return jnp.maximum(x, 0) + jnp.log(1 + jnp.exp(-jnp.abs(x)))


_softplus.defjvps(lambda step, _, x: step * jax.nn.sigmoid(x))
