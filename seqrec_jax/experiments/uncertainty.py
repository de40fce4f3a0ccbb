"""Intervals and paired tests that count both sources of noise: seeds and queries.

A mean over S seeds and Q queries errs by which seeds were drawn, and by which queries.
The first variance comes from the seeds' means. The second comes from a jackknife over
clusters of queries, since those of one user or sequence are alike. They are joined as
Banerjee (1960) does: each is weighed by its own t quantile. Pooling their degrees of
freedom instead would let two or three seeds that happen to agree pass for certainty.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

LEVEL = 0.05
_SMALLEST_P = 1e-15


class Scores(NamedTuple):
    """One model's values of a metric, summed over each of C clusters.

    Attributes:
      sums_SxC: For each seed.
      sizes_C: How many queries each cluster has.
      seeded: Whether another seed would give other values.
    """

    sums_SxC: np.ndarray
    sizes_C: np.ndarray
    seeded: bool = True

    @classmethod
    def of(
        cls, values: Iterable[np.ndarray], clusters_Q: np.ndarray, seeded: bool = True
    ) -> "Scores":
        """`values` has an array of Q for each seed."""
        sizes = np.bincount(clusters_Q)
        sums = [np.bincount(clusters_Q, each)[sizes > 0] for each in values]
        return cls(np.array(sums), sizes[sizes > 0], seeded)

    @property
    def means_S(self) -> np.ndarray:
        return self.sums_SxC.sum(1) / self.sizes_C.sum()

    @property
    def mean(self) -> float:
        return float(self.means_S.mean())


class _Noise(NamedTuple):
    """A part of a mean's variance; NaN if one seed or cluster cannot show it."""

    variance: float
    freedom: float


def half_width(scores: Scores) -> float:
    """Of the 95% interval around the mean."""
    of_queries = _of_queries(scores.sums_SxC.mean(0), scores.sizes_C)
    return _reach([_of_seeds(scores), of_queries], LEVEL)


def p_value(one: Scores, other: Scores) -> float:
    """Two-sided, of equal means. Queries are paired, and seeds are not."""
    gaps_C = one.sums_SxC.mean(0) - other.sums_SxC.mean(0)
    parts = [_of_seeds(one, other), _of_queries(gaps_C, one.sizes_C)]
    gap = abs(one.mean - other.mean)
    if math.isnan(_reach(parts, LEVEL)):
        return math.nan
    if gap < 1e-12:
        return 1.0
    if gap >= _reach(parts, _SMALLEST_P):
        return _SMALLEST_P
    ends = math.log(_SMALLEST_P), 0
    return math.exp(optimize.brentq(lambda x: _reach(parts, math.exp(x)) - gap, *ends))


def against_best(all_scores: Sequence[Scores], best: int) -> list[float]:
    """Each one's p-value against the best, with Holm's correction.

    The same results chose the best, so every pair counts as a comparison.
    """
    pairs = itertools.combinations(range(len(all_scores)), 2)
    raw = {(a, b): p_value(all_scores[a], all_scores[b]) for a, b in pairs}
    ordered = sorted((p, pair) for pair, p in raw.items() if not math.isnan(p))
    found, so_far = [math.nan] * len(all_scores), 0.0
    for place, (p, pair) in enumerate(ordered):
        so_far = max(so_far, min(p * (len(ordered) - place), 1.0))
        if best in pair:
            found[sum(pair) - best] = so_far
    return found


def _reach(parts: Sequence[_Noise], level: float) -> float:
    """How far a mean strays from the truth with at most this chance."""
    return math.sqrt(
        sum(special.stdtrit(x.freedom, level / 2) ** 2 * x.variance for x in parts)
    )


def _of_seeds(*models: Scores) -> _Noise:
    """With Welch's degrees of freedom."""
    means = [each.means_S for each in models if each.seeded]
    if any(len(each) < 2 for each in means):
        return _Noise(math.nan, 1)
    variances = np.array([each.var(ddof=1) / len(each) for each in means])
    if not variances.sum():
        return _Noise(0.0, 1)
    shares, freedoms = variances / variances.sum(), [len(x) - 1 for x in means]
    return _Noise(float(variances.sum()), float(1 / (shares**2 / freedoms).sum()))


def _of_queries(sums_C: np.ndarray, sizes_C: np.ndarray) -> _Noise:
    clusters, queries = len(sizes_C), sizes_C.sum()
    if clusters < 2:
        return _Noise(math.nan, 1)
    # How far the mean moves when one cluster is left out.
    moves_C = (sums_C - sizes_C * sums_C.sum() / queries) / (queries - sizes_C)
    return _Noise(float((1 - 1 / clusters) * (moves_C**2).sum()), clusters - 1)
