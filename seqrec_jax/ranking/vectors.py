"""Item and query vectors, and the items nearest to a vector."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from seqrec_jax.parallel.mesh import along_data, split, to_devices
from seqrec_jax.ranking.histories import Histories
from seqrec_jax.ranking.ranker import Ranker
from seqrec_jax.ranking.scorers import NeuralScorer, products


def item_vectors(network: NeuralScorer) -> np.ndarray:
    """A last column holds the bias, so that a score is just an inner product."""
    vectors_VxD, bias_V = network.item_vectors()
    last_V = np.zeros(len(vectors_VxD), np.float32) if bias_V is None else bias_V
    return np.ascontiguousarray(np.column_stack([vectors_VxD, last_V]))


@dataclass(frozen=True)
class QueryVector:
    """A network's `Reader.query`, with a last 1 for the bias."""

    query: Callable[[Any, jax.Array], jax.Array]

    def __call__(self, arrays: Any, recent_T: jax.Array) -> jax.Array:
        return jnp.append(self.query(arrays, recent_T), 1)


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, 1e-12)


@dataclass
class _Given:
    arrays: Any
    vectors: np.ndarray
    scores = staticmethod(products)
    reader = None

    def queries(self, histories: Histories) -> np.ndarray:
        return self.vectors[histories.items[histories.starts]]


def by_vectors(
    ranker: Ranker, items_VxD: np.ndarray, queries_QxD: np.ndarray
) -> Ranker:
    """Ranks for ready-made queries, which each history names by its one number."""
    mesh = along_data(ranker.mesh)
    scorer = _Given(to_devices((items_VxD.T, None), split(mesh)), queries_QxD)
    return dataclasses.replace(ranker, scorer=scorer, exclude_seen=False, mesh=mesh)
