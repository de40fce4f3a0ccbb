"""How each kind of model learns the events up to one part of the split."""

import functools
import importlib
import time
from dataclasses import replace
from typing import Any, Protocol

import jax
import numpy as np
from jax.sharding import Mesh

from seqrec_jax.config.models import find_model, reads_ratings
from seqrec_jax.data.ratings import RatingMatrix
from seqrec_jax.data.splits import Part
from seqrec_jax.data.traits import NO_TRAITS
from seqrec_jax.data.vocabulary import UNKNOWN
from seqrec_jax.models.autoencoder import Autoencoder
from seqrec_jax.models.build import build_model
from seqrec_jax.models.counting import CountingModel
from seqrec_jax.models.counts import Counts, count
from seqrec_jax.models.next_item import NextItemModel
from seqrec_jax.models.placement import map_tables
from seqrec_jax.parallel.mesh import to_host
from seqrec_jax.ranking.blended import COUNTS, RERANKER
from seqrec_jax.ranking.fitted import Fitted
from seqrec_jax.ranking.metrics import Metrics
from seqrec_jax.ranking.predictor import Predictor, with_summary
from seqrec_jax.ranking.rating_evaluation import RatingQueries
from seqrec_jax.training import ratings, reranking, stages
from seqrec_jax.training.checkpoints import Journal
from seqrec_jax.training.inheritance import joined_counts
from seqrec_jax.training.material import Material
from seqrec_jax.training.stages import Stage
from seqrec_jax.training.step import Constants

_FEW_NEW_COLUMNS = 0.02
_FEW_QUERIES = 5000  # With fewer, a warm start keeps the earlier reranker.


class Learner(Protocol):
    def stages(self) -> list[Stage]:
        """What the loop is to run; nothing, for a model that counts."""

    def fitted(self, weights: Any) -> Fitted:
        """The state to keep, from the weights that those stages gave."""


def learner_of(material: Material, part: Part, mesh: Mesh, journal: Journal) -> Learner:
    model = material.config.model
    if reads_ratings(model):
        return RatingLearner(material, part, mesh, journal)
    kind = BlendLearner if model.shortlist else SequenceLearner
    return kind(material, part, mesh, journal)


def _name(part: Part) -> str:
    return "train" if part is Part.TRAIN else f"refit-{part.name.lower()}"


class SequenceLearner:
    def __init__(
        self, material: Material, part: Part, mesh: Mesh, journal: Journal
    ) -> None:
        self._config, self._split = material.config, material.split
        self._part, self._mesh, self._journal = part, mesh, journal
        self._material = material
        self._learned = vocabulary, traits, _, users = material.learned(part)
        self._model = Fitted(vocabulary, None, traits, users).model(self._config)

    def stages(self) -> list[Stage]:
        if not isinstance(self._model, NextItemModel):
            return []
        config, split, part = self._config, self._split, self._part
        shared = self._model, self._learned, self._mesh
        if part is Part.TRAIN and not self._material.earlier:
            return stages.training_stages(config, split, *shared)
        is_new = ((split.parts == part) & self._material.is_new())[split.parts <= part]
        best = 0 if part is Part.TRAIN else self._journal.best_epoch
        stage = stages.refit_stage(_name(part), config, *shared, is_new, best)
        if self._material.earlier and config.train.optimizer == "adagrad":
            # It lacks Adagrad's sums, which would by now have shortened the steps.
            stage = replace(stage, pace=stages.REFIT_PACE / 3)
        if part is Part.TRAIN and config.split.after is None:
            # Which events are new is unknown, so validation says when to stop.
            stage = replace(stage, watch=stages.watcher(config, split, *shared))
        return [stage]

    def fitted(self, weights: Any) -> Fitted:
        vocabulary, traits, track, users = self._learned
        if isinstance(self._model, CountingModel):
            importlib.import_module("scipy.sparse")  # Before the clock starts.
            began = time.perf_counter()
            weights = self._model.fit(track.sequences, self._arrival())
            self._journal.log.append(
                {
                    "stage": f"count-{self._part.name.lower()}",
                    "targets": int((track.sequences.positions() > 0).sum()),
                    "seconds": time.perf_counter() - began,
                }
            )
        return Fitted(vocabulary, weights, traits, users)

    def _arrival(self) -> np.ndarray:
        """Of each place in the track."""
        learned = self._split.parts <= self._part
        return self._split.events.arrival[learned][self._learned.track.predicted]


class BlendLearner(SequenceLearner):
    """Counts the events too. The reranker is fitted once, before any refit."""

    def fitted(self, weights: Any) -> Fitted:
        (vocabulary, traits, track, _), config = self._learned, self._config
        assert config.model.neighbours
        journal, arrival = self._journal, self._arrival()
        counts = count(
            track.sequences, arrival, len(vocabulary), config.model.neighbours
        )
        if earlier := self._material.earlier:
            rows = earlier.vocabulary.encode(vocabulary.ids)
            logged = np.bincount(track.sequences.items, minlength=len(vocabulary))
            kept = (rows != UNKNOWN) & (2 * logged < vocabulary.counts)
            counts = joined_counts(
                Counts(**earlier.weights[COUNTS]), counts, rows, kept
            )
        # In memory that JAX has aligned, so that a CPU ranks from them without a copy.
        counts = jax.tree.map(lambda each: to_host(jax.device_put(each)), counts)
        state = Fitted(vocabulary, weights | {COUNTS: counts._asdict()}, traits)
        if self._part is Part.TRAIN and journal.reranker is None:
            journal.reranker = jax.tree.map(np.ndarray.tolist, self._reranker(state))
        if journal.reranker:
            state.weights[RERANKER] = jax.tree.map(
                np.float32, journal.reranker, is_leaf=lambda x: isinstance(x, list)
            )
        return state

    def _reranker(self, state: Fitted) -> dict[str, Any]:
        config, split, earlier = self._config, self._split, self._material.earlier
        few = len(split.queries(Part.VALIDATION)) < _FEW_QUERIES
        if earlier and few and RERANKER in earlier.weights:
            return earlier.weights[RERANKER]
        found = reranking.examples(state.ranker(config, self._mesh), split, config.seed)
        return reranking.fit_reranker(found, config.seed) if found else {}


class RatingLearner:
    def __init__(
        self, material: Material, part: Part, mesh: Mesh, journal: Journal
    ) -> None:
        self._config, self._split = material.config, material.split
        self._part, self._mesh, self._journal = part, mesh, journal
        self._learned = learned = RatingMatrix.learned(material.split, part)
        by_item = find_model(self._config.model.name).encodes == "items"
        self._users = learned.users if by_item else None
        self._rows = learned.matrix.T.tocsr() if by_item else learned.matrix
        model = build_model(self._config.model, self._rows.shape[1])
        assert isinstance(model, Autoencoder)
        self._model = model

    def stages(self) -> list[Stage]:
        config, matrix, items = self._config, self._rows, self._learned.items
        rows, epochs = config.train.batch_size, config.train.epochs
        watch = pace = None
        assert rows and epochs
        if self._part is not Part.TRAIN:
            epochs, pace = self._refit(epochs)
        elif len(self._split.queries(Part.VALIDATION)):
            queries = RatingQueries.of(self._split, Part.VALIDATION, items, self._users)
            watch = functools.partial(self._watch, queries)
        entries = ratings.most_entries(matrix, rows)
        arrays = ratings.Matrix(matrix.indptr, matrix.indices, matrix.data)
        stage = Stage(
            _name(self._part),
            ratings.RatingObjective(self._model, config, self._mesh, entries),
            Constants(arrays, NO_TRAITS),
            self._users or items,
            functools.partial(ratings.epoch_of, matrix, rows),
            epochs,
            watch,
            cycle=((None,) * (1 + (config.train.refeeds or 0)),),
            pace=pace,
        )
        return [stage]

    def _refit(self, most_epochs: int) -> tuple[int, float]:
        """Its epochs and pace. Many new columns need as much training as the rest."""
        earlier = RatingMatrix.learned(self._split, Part(self._part - 1))
        columns = len(earlier.users if self._users else earlier.items)
        best = self._journal.best_epoch
        if self._model.columns > (1 + _FEW_NEW_COLUMNS) * columns:
            return best or most_epochs, 1.0
        return stages.refit_epochs(self._config, best), stages.REFIT_PACE

    def _watch(self, queries: RatingQueries, weights: Any) -> Metrics:
        whole = jax.tree.map(to_host, weights)
        weights = map_tables(lambda table: table[: self._model.columns], whole)
        return queries.errors(Predictor(self._model, self.fitted(weights).weights))

    def fitted(self, weights: Any) -> Fitted:
        columns = self._rows if self._users else None
        whole = with_summary(self._model, weights, self._learned, columns)
        return Fitted(self._learned.items, whole, users=self._users)
