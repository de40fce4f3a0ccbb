"""Ranking losses, negative sampling, and the kernel that applies a loss in blocks."""

from seqrec_jax.losses.activations import with_activation
from seqrec_jax.losses.blocked import blocked_loss
from seqrec_jax.losses.functions import (
    bce_loss,
    bpr_loss,
    bpr_max_loss,
    contrastive_loss,
    full_softmax_loss,
    gbce_beta,
    masked_squared_error,
    multi_label_loss,
    softmax_loss,
    top1_loss,
    top1_max_loss,
)
from seqrec_jax.losses.sampling import NegativeSampler, PositionSampler
from seqrec_jax.losses.scores import Candidates

__all__ = [
    "Candidates",
    "NegativeSampler",
    "PositionSampler",
    "bce_loss",
    "blocked_loss",
    "bpr_loss",
    "bpr_max_loss",
    "contrastive_loss",
    "full_softmax_loss",
    "gbce_beta",
    "masked_squared_error",
    "multi_label_loss",
    "softmax_loss",
    "top1_loss",
    "top1_max_loss",
    "with_activation",
]
