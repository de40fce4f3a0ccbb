"""Accuracy metrics, from the place of each target in its list."""

from collections.abc import Callable, Sequence

import numpy as np

from seqrec_jax.config.schema import CUTOFFS

Metrics = dict[str, float]

_GAINS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "recall": np.ones_like,
    "ndcg": lambda ranks: 1 / np.log2(ranks + 1),
    "mrr": np.reciprocal,
}


def ranks_in(lists_QxK: np.ndarray, targets_Q: np.ndarray) -> np.ndarray:
    """Each target's place in its list, from 1; infinite where it is missing."""
    hits_QxK = lists_QxK == targets_Q[:, None]
    return np.where(hits_QxK.any(1), hits_QxK.argmax(1) + 1.0, np.inf)


def metrics_of(
    ranks: Sequence[float] | np.ndarray, cutoffs: Sequence[int] = CUTOFFS
) -> Metrics:
    """Means of 1 (recall), 1/log2(rank + 1) (NDCG) and 1/rank (MRR); 0 past a cutoff.

    >>> metrics_of([1, 4], cutoffs=[3])
    {'queries': 2, 'recall@3': 0.5, 'ndcg@3': 0.5, 'mrr@3': 0.5}
    """
    names = [f"{kind}@{cutoff}" for kind in _GAINS for cutoff in cutoffs]
    return {"queries": len(ranks)} | {
        name: float(gains(name, ranks).mean()) for name in names if len(ranks)
    }


def gains(metric: str, ranks: Sequence[float] | np.ndarray) -> np.ndarray:
    """Each query's own value of a metric such as `ndcg@10`."""
    (kind, cutoff), ranks = metric.split("@"), np.asarray(ranks, np.float64)
    return _GAINS[kind](ranks) * (ranks <= int(cutoff))
