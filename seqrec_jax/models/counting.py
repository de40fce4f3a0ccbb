"""Baselines that count instead of training, and the two that count only items."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from seqrec_jax.data.sequences import Sequences

Arrays = dict[str, np.ndarray]


def counts_of(sequences: Sequences, items: int) -> scipy.sparse.csr_array:
    """SxV: how often each sequence holds each item."""
    ones = np.ones(len(sequences.items), np.int64)
    entries = ones, sequences.items, sequences.offsets
    counts = scipy.sparse.csr_array(entries, (len(sequences), items), copy=True)
    counts.sum_duplicates()
    return counts


@dataclass(frozen=True)
class CountingModel:
    """It reads a history's `max_length` newest items, newest first and then -1."""

    items: int
    max_length: int = 1

    def fit(self, sequences: Sequences, arrival: np.ndarray) -> Arrays:
        """The arrays that it scores from. `arrival` orders the events in time."""
        raise NotImplementedError

    def __call__(
        self, fitted: Arrays, recent_BxT: jax.Array, seen: Any = None
    ) -> jax.Array:
        """BxV scores."""
        raise NotImplementedError

    def _added_up(self, items_BxN: Any, values_BxN: Any) -> jax.Array:
        rows_Bx1 = jnp.arange(len(items_BxN))[:, None]
        zeros_BxV = jnp.zeros((len(items_BxN), self.items))
        return zeros_BxV.at[rows_Bx1, items_BxN].add(values_BxN)


@dataclass(frozen=True)
class Popularity(CountingModel):
    """An item's score is `n`, its number of events."""

    def fit(self, sequences: Sequences, arrival: np.ndarray) -> Arrays:
        counts = np.bincount(sequences.items, minlength=self.items)
        return {"counts": counts.astype(np.float32)}

    def __call__(
        self, fitted: Arrays, recent_BxT: jax.Array, seen: Any = None
    ) -> jax.Array:
        return jnp.broadcast_to(fitted["counts"], (len(recent_BxT), self.items))


@dataclass(frozen=True)
class SessionPopularity(Popularity):
    """S-POP (Hidasi et al., 2016): its events in the history, plus `n / (n + 1)`."""

    def __call__(
        self, fitted: Arrays, recent_BxT: jax.Array, seen: Any = None
    ) -> jax.Array:
        own_BxV = self._added_up(recent_BxT, (recent_BxT >= 0).astype(float))
        return own_BxV + fitted["counts"] / (fitted["counts"] + 1)
