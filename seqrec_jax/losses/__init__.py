"""Ranking losses, negative sampling, and the kernel that applies a loss in blocks."""

from seqrec_jax.losses.blocked import Candidates, blocked_loss
from seqrec_jax.losses.functions import bpr_max_loss, full_softmax_loss, softmax_loss
from seqrec_jax.losses.sampling import NegativeSampler

__all__ = [
    "Candidates",
    "NegativeSampler",
    "blocked_loss",
    "bpr_max_loss",
    "full_softmax_loss",
    "softmax_loss",
]
