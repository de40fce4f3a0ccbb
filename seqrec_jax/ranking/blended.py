"""Scores with `blend`: the network, mixed with counts, and the best few reranked."""

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from seqrec_jax.config.schema import Config, ModelConfig
from seqrec_jax.data.splits import Split
from seqrec_jax.data.traits import Traits
from seqrec_jax.models.counts import Counts
from seqrec_jax.models.evidence import Query, Shortlist, evidence, mixture
from seqrec_jax.models.reranker import FOLDS, Reranker
from seqrec_jax.parallel import shards
from seqrec_jax.parallel.mesh import to_devices, to_host
from seqrec_jax.ranking.evaluation import Queries
from seqrec_jax.ranking.histories import Histories
from seqrec_jax.ranking.ranker import Ranker
from seqrec_jax.ranking.scorers import NeuralScorer, Scorer, products
from seqrec_jax.ranking.top_k import top_k, unpacked

# Beside the network's weights. Without validation events, there is no reranker.
COUNTS, RERANKER = "counts", "reranker"


class _Arrays(NamedTuple):
    candidates: Any
    vectors: Any
    traits: Traits
    counts: Counts
    reranker: Any


@dataclass(frozen=True)
class _Scores:
    """Probabilities. The reranker moves them only within the shortlist."""

    size: int

    def __call__(self, arrays: _Arrays, query: Query, seen_BxG: jax.Array) -> jax.Array:
        mixed_BxV, listed, features_BxKxF = self._shortlist(arrays, query, seen_BxG)
        if (own := arrays.reranker) is None:
            return mixed_BxV
        features_BxKxF = (features_BxKxF - own["centre"]) * own["scale"]
        rerank = jax.vmap(Reranker().apply, (0, None, None))
        by_fold: Any = rerank(own["folds"], features_BxKxF, listed.mixed)
        within_BxK = jnp.exp(by_fold).mean(0)
        places_BxK = shards.local(listed.items, mixed_BxV.shape[1])
        return mixed_BxV.at[jnp.arange(len(mixed_BxV))[:, None], places_BxK].set(
            within_BxK * listed.mixed.sum(1, keepdims=True)
        )

    def _shortlist(
        self, arrays: _Arrays, query: Query, seen_BxG: jax.Array
    ) -> tuple[jax.Array, Shortlist, jax.Array]:
        logits_BxV = products(arrays.candidates, query.vector)
        seen_BxV = unpacked(seen_BxG)[:, : logits_BxV.shape[1]]
        network_BxV = shards.softmax(jnp.where(seen_BxV, -1e30, logits_BxV))
        mixed_BxV = mixture(network_BxV, query.history, arrays.counts)
        mixed_BxK, items_BxK = top_k(mixed_BxV, seen_BxG, self.size)
        network_BxK = jax.vmap(shards.rows)(network_BxV, items_BxK)
        listed = Shortlist(items_BxK, network_BxK, jnp.maximum(mixed_BxK, 0))
        kinds = evidence(query, listed, arrays.counts, arrays.vectors, arrays.traits)
        return mixed_BxV, listed, jnp.concatenate([*kinds.values()], axis=-1)


@dataclass(frozen=True)
class _Evidence(_Scores):
    def __call__(self, arrays: _Arrays, query: Query, seen_BxG: jax.Array) -> Any:
        _, listed, features_BxKxF = self._shortlist(arrays, query, seen_BxG)
        return listed, features_BxKxF.astype(jnp.float16)


@dataclass(frozen=True)
class _Query:
    vector: Callable[[Any, jax.Array], jax.Array]

    def __call__(self, arrays: Any, recent_T: jax.Array) -> Query:
        length = (recent_T >= 0).sum(keepdims=True)
        return Query(self.vector(arrays, recent_T), recent_T[None], length)


class BlendScorer:
    """`evidence` takes what `scores` does, and gives shortlists with their features."""

    def __init__(
        self, network: NeuralScorer, weights: Any, traits: Traits, config: ModelConfig
    ) -> None:
        assert config.shortlist and config.max_length
        counts = Counts(**weights[COUNTS])
        size = min(config.shortlist, len(counts.facts))
        self.network, self._max_length = network, config.max_length
        self.reader = network.reader._replace(query=_Query(network.reader.query))
        self.scores, self.evidence = _Scores(size), _Evidence(size)
        self.arrays = _Arrays(
            network.arrays, network.arrays[0].T, traits, counts, weights.get(RERANKER)
        )

    def queries(self, histories: Histories) -> Query:
        vectors, length = self.network.queries(histories), self._max_length
        own = np.minimum(histories.ends - histories.starts, length).astype(np.int32)
        if histories.pasts is not None:
            histories, _ = histories.after_pasts(length)
        return Query(vectors, histories.recent(length), own)

    def without_fold(self, fold: int) -> "BlendScorer":
        """With only the reranker that has not seen this fold's validation events."""
        own, other = self.arrays.reranker, copy.copy(self)

        def only_this_fold(array: jax.Array) -> jax.Array:
            # In copies, so that the shapes and the compiled code stay the same.
            return to_devices(to_host(array)[np.full(FOLDS, fold)], array.sharding)

        alone = jax.tree.map(only_this_fold, own["folds"])
        other.arrays = self.arrays._replace(reranker=own | {"folds": alone})
        return other


def folds_of(queries: Queries, split: Split) -> np.ndarray:
    """A sequence's queries share a fold: one's target is in the next one's history."""
    return split.events.sequences.owners()[queries.events] % FOLDS


def cross_fitted_ranks(
    ranker: Ranker, queries: Queries, split: Split, config: Config
) -> np.ndarray:
    """The validation targets' ranks, each by the reranker that has not seen it."""
    assert isinstance(ranker.scorer, BlendScorer)
    ranks, folds = np.empty(len(queries.targets)), folds_of(queries, split)
    for fold in range(FOLDS):
        blind = dataclasses.replace(ranker, scorer=ranker.scorer.without_fold(fold))
        ranks[folds == fold] = queries.take(folds == fold).ranks(blind, config)
    return ranks


def network_of(scorer: Scorer) -> NeuralScorer | None:
    inner = scorer.network if isinstance(scorer, BlendScorer) else scorer
    return inner if isinstance(inner, NeuralScorer) else None
