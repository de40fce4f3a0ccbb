"""A model's weights, with the vocabulary that they are numbered by."""

from typing import Any, NamedTuple

from jax.sharding import Mesh

from seqrec_jax.config.schema import Config
from seqrec_jax.data.vocabulary import Vocabulary
from seqrec_jax.models.build import build_model
from seqrec_jax.ranking.ranker import Ranker
from seqrec_jax.ranking.scorers import make_scorer


class Fitted(NamedTuple):
    vocabulary: Vocabulary
    weights: Any

    def ranker(self, config: Config, mesh: Mesh) -> Ranker:
        model = build_model(config.model, len(self.vocabulary))
        scorer = make_scorer(model, self.weights, config.model.max_length, mesh)
        return Ranker(scorer, self.vocabulary, config.eval.exclude_seen == "true", mesh)
