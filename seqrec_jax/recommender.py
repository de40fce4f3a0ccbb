"""A trained model with its vocabulary: what users hold."""

import functools
import itertools
import logging
import math
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from jax.sharding import Mesh

from seqrec_jax import limits
from seqrec_jax.config import settings
from seqrec_jax.config.models import reading_of, reads_ratings
from seqrec_jax.config.resolve import refuse_unread
from seqrec_jax.config.schema import Config, MeshConfig
from seqrec_jax.data.context import Context
from seqrec_jax.data.ratings import merged
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.data.sessions import latest_sessions
from seqrec_jax.data.sources import read_source, with_source
from seqrec_jax.data.vocabulary import UNKNOWN
from seqrec_jax.errors import UsageError
from seqrec_jax.exporting import export
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.ranking import vectors
from seqrec_jax.ranking.alone import compiled
from seqrec_jax.ranking.blended import network_of
from seqrec_jax.ranking.histories import Histories
from seqrec_jax.ranking.predictor import Predictor
from seqrec_jax.ranking.ranker import NO_ITEM, Lists, Ranker
from seqrec_jax.ranking.scorers import NeuralScorer
from seqrec_jax.reevaluation import evaluate_again
from seqrec_jax.run_folder import Run, RunFolder
from seqrec_jax.standalone import as_id, inputs_of
from seqrec_jax.summary import metrics_table

_log = logging.getLogger(__name__)


class Recommendation(NamedTuple):
    item_id: str
    score: float


class Recommender:
    """Comes from `seqrec_jax.train` or `seqrec_jax.load`."""

    def __init__(self, run: Run, mesh: Mesh | None = None) -> None:
        """Lists are made on `mesh`; by default, on one device."""
        self.run, self._mesh = run, mesh

    def __repr__(self) -> str:
        return f"<Recommender: {self.config.model.name}, {len(self.item_ids):,} items>"

    def _repr_html_(self) -> str:
        return metrics_table(self.metrics).html()

    @property
    def config(self) -> Config:
        """Every setting, as resolved."""
        return self.run.config

    @property
    def metrics(self) -> dict[str, Any]:
        """The contents of `metrics.json`."""
        return self.run.metrics

    @property
    def item_ids(self) -> list[str]:
        """The items that can be recommended, most popular first."""
        return self.run.states.served.vocabulary.ids

    def recommend(
        self,
        items: Iterable[Any],
        k: int = 10,
        *,
        allow: Iterable[Any] | None = None,
        deny: Iterable[Any] = (),
    ) -> list[Recommendation]:
        """The best `k` next items after one history, oldest item first.

        Unknown items are skipped, and a history without a known one gets the most
        popular items; both are logged. The list is shorter where fewer items are left.
        The history is a new user's first session; `recommend_all` knows returning ones.

        Args:
          items: The history's ids. A rating model takes them as rated highest, or
            takes a mapping from ids to ratings.
          k: The most items to return.
          allow: If given, only these ids are returned.
          deny: These ids are never returned.
        """
        history = self._encode(items)
        if reads_ratings(self.config.model):
            ratings = _ratings_in(items) if isinstance(items, Mapping) else None
            first = np.unique(history, return_index=True)[1]
            alone = self._rated(
                Sequences(history[first], np.array([0, len(first)])),
                None if ratings is None else ratings[first],
                None,
            )
        else:
            ends = np.array([0, len(history)])
            alone = Histories.within(Sequences(history, ends), ends[:1], ends[1:])
        return self._only(self._lists(history, alone, k, allow, deny))

    def recommend_all(
        self,
        source: Any,
        k: int = 10,
        *,
        allow: Iterable[Any] | None = None,
        deny: Iterable[Any] = (),
        **options: Any,
    ) -> Iterator[dict[str, np.ndarray]]:
        """The best `k` next items after each whole sequence of an event log.

        The log's columns are detected afresh, or named in `options` as for `train`. No
        training filter applies, but the run's `session_gap` does: the list then follows
        the sequence's last session. A model that reads a user's earlier sessions finds
        them in the log, and others find the user's id, the times or the ratings.

        Yields:
          The columns `sequence_id`, `rank`, `item_id` and `score`, for a few thousand
          sequences at a time. `pandas.DataFrame` takes them as they are.
        """
        config, table = with_source(settings.build(options), source)
        refuse_unread(settings.replace(config, {"model": self.config.model.name}))
        rated = reads_ratings(self.config.model)
        read = read_source(config.data, table, "optional" if rated else "ignored")
        events = read.whole()
        if rated and read.test:  # A benchmark's two files hold the same users.
            events, _ = merged(read.train, read.test)
        sequence_ids = np.array(events.sequence_ids, object)
        owners = np.arange(len(sequence_ids))
        usual_gap = None if events.times is None else self.config.data.session_gap
        if gap := config.data.session_gap or usual_gap:
            events, owners = latest_sessions(events, gap)
        items = self._encode(events.item_ids)[events.sequences.items]
        offsets = events.sequences.offsets
        if rated:
            sequences = Sequences(items, offsets)
            histories = self._rated(sequences, events.ratings, events.sequence_ids)
        else:
            ends, reading = offsets[owners + 1], reading_of(self.config.model)
            users = self.run.states.served.users
            context = Context.of(events, users, self.config.model.times)
            histories = Histories.of(events, items, owners, ends, reading, context)
        found = self._lists(items, histories, k, allow, deny)
        item_ids = np.array(self.item_ids, object)

        def columns(chunk: slice, lists: Lists) -> dict[str, np.ndarray]:
            rows, places = np.nonzero(lists.items != NO_ITEM)
            return {
                "sequence_id": sequence_ids[chunk][rows],
                "rank": places + 1,
                "item_id": item_ids[lists.items[rows, places]],
                "score": lists.scores[rows, places],
            }

        return itertools.starmap(columns, found)

    def similar(
        self,
        item: Any,
        k: int = 10,
        *,
        allow: Iterable[Any] | None = None,
        deny: Iterable[Any] = (),
    ) -> list[Recommendation]:
        """The `k` other items whose vectors are nearest to an item's, by cosine."""
        number = self._encode([item])
        if number == UNKNOWN:
            raise UsageError(f"The item {item!r} is unknown; pass one of the log's.")
        allowed = self._allowed(k, allow, deny)
        allowed[number] = False
        alone = Histories(number, np.array([0]), np.array([1]))
        return self._only(self._by_likeness.lists(alone, k, allowed))

    def item_vectors(self) -> np.ndarray:
        """A row for each of `item_ids`, for an index that searches by inner product.

        A row times `query_vector` is the network's score of that item.
        """
        return vectors.item_vectors(self._network("item vectors"))

    def query_vector(self, items: Iterable[Any]) -> np.ndarray:
        """The vector of a history, oldest item first."""
        query, arrays, length = self._network("query vectors").reader
        recent, _ = inputs_of(self._known(items), length, len(self.item_ids), False)
        return np.asarray(compiled(vectors.QueryVector(query), arrays, recent))

    def export(self, path: str | os.PathLike[str], k: int = 100) -> None:
        """Writes a new folder that gives lists of up to `k` items with JAX alone."""
        self._check_length(k)
        export(self._ranker, self.config.model.name, path, k)

    def attention(self, items: Iterable[Any]) -> tuple[list[str | None], np.ndarray]:
        """How much each position of a history attends to each other one.

        Returns:
          The T items that are read, which are the recent known ones, with None for
          BERT4Rec's mask; and `[layers, heads, T, T]` weights whose rows sum to 1.
        """
        history, scorer = self._known(items), network_of(self._ranker.scorer)
        if not (scorer and len(maps := scorer.attention(history))):
            raise UsageError(f"{self.config.model.name} has no attention; use sasrec.")
        mask = [] if scorer.model.causal else [None]
        read = history[len(mask) - maps.shape[-1] :].tolist()
        return [*(self.item_ids[item] for item in read), *mask], maps

    def evaluate(self, source: Any = None, **options: Any) -> dict[str, Any]:
        """Scores the tested state again, on the run's test set or on other data's.

        Other data is split as the run's was; if that had a ready test set, the other
        data is one too. `options` are `train`'s `data`, `split`, `eval` and `mesh`
        settings. Data whose targets the model has learned is refused.
        """
        return evaluate_again(self.run, source, settings.parse(options))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a run folder, which can be moved. It never overwrites another run."""
        folder = RunFolder(path)
        folder.check(self.config, self.run.hashes)
        if not folder.finished:
            with folder.claimed(self.config, self.run.hashes):
                folder.write(self.run)

    @functools.cached_property
    def _ranker(self) -> Ranker:
        # One list is too little work to share between devices.
        one = make_mesh(MeshConfig(data=1), local=True)
        return self.run.states.served.ranker(self.config, one)

    @functools.cached_property
    def _lister(self) -> Ranker:
        served, mesh = self.run.states.served, self._mesh
        return served.ranker(self.config, mesh) if mesh else self._ranker

    @functools.cached_property
    def _by_likeness(self) -> Ranker:
        scorer = self._ranker.scorer
        if isinstance(scorer, Predictor):
            units = vectors.unit(np.asarray(scorer.arrays[0]).T[:, :-1])
        else:
            units = vectors.unit(self._network("item vectors").item_vectors()[0])
        return vectors.by_vectors(self._ranker, units, units)

    def _network(self, wanted: str) -> NeuralScorer:
        if network := network_of(self._ranker.scorer):
            return network
        raise UsageError(
            f"{self.config.model.name} has no {wanted}; use a model such as sasrec."
        )

    def _only(self, found: Iterator[tuple[slice, Lists]]) -> list[Recommendation]:
        ((_, lists),) = found
        pairs = zip(lists.items[0].tolist(), lists.scores[0].tolist(), strict=True)
        return [Recommendation(self.item_ids[i], s) for i, s in pairs if i != NO_ITEM]

    def _known(self, ids: Iterable[Any]) -> np.ndarray:
        numbers = self._encode(ids)
        if (numbers == UNKNOWN).all():
            raise UsageError("The history has no known item; pass some of `item_ids`.")
        return numbers[numbers != UNKNOWN]

    def _encode(self, ids: Iterable[Any]) -> np.ndarray:
        if isinstance(ids, str):
            raise UsageError(
                f"Pass a list of item ids, such as [{ids!r}], not one string."
            )
        return self.run.states.served.vocabulary.encode(map(as_id, ids))

    def _rated(
        self, sequences: Sequences, ratings: np.ndarray | None, ids: list[str] | None
    ) -> Histories:
        known = self.run.states.served.users
        users = known.encode(ids) if known and ids else np.full(len(sequences), UNKNOWN)
        return Histories.rated(sequences, ratings, users)

    def _lists(
        self,
        items: np.ndarray,
        histories: Histories,
        k: int,
        allow: Iterable[Any] | None,
        deny: Iterable[Any],
    ) -> Iterator[tuple[slice, Lists]]:
        allowed = self._allowed(k, allow, deny)
        if unknown := int((items == UNKNOWN).sum()):
            _log.warning("Skipped %d unknown of %d history items.", unknown, len(items))
        if cold := int((histories.starts == histories.ends).sum()):
            which = (
                "The history has"
                if len(histories.starts) == 1
                else f"{cold} histories have"
            )
            _log.warning("%s no known item; recommending popular items.", which)
        return self._lister.lists(histories, k, allowed)

    def _allowed(
        self, k: int, allow: Iterable[Any] | None, deny: Iterable[Any]
    ) -> np.ndarray:
        self._check_length(k)
        # The spare last place takes the unknown ids.
        allowed = np.full(len(self.item_ids) + 1, allow is None)
        allowed[self._encode(() if allow is None else allow)] = True
        allowed[self._encode(deny)] = False
        return allowed[:-1]

    def _check_length(self, k: int) -> None:
        if not 1 <= min(k, len(self.item_ids)) <= limits.LIST_LENGTH:
            raise UsageError(
                f"--k is {k}; it must be from 1 to {limits.LIST_LENGTH:,}."
            )


def _ratings_in(rated: Mapping[Any, Any]) -> np.ndarray:
    for item, rating in rated.items():
        if not (isinstance(rating, numbers.Real) and math.isfinite(rating)):
            raise UsageError(
                f"The rating of {item} is {rating!r}; it must be a number."
            )
    return np.array(list(rated.values()), float)
