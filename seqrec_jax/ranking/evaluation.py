"""Evaluates the very lists that `recommend` would give."""

from typing import Any, NamedTuple

import numpy as np

from seqrec_jax.config.models import Reading, reads_ratings
from seqrec_jax.config.schema import CUTOFFS, Config
from seqrec_jax.data.splits import Part, Split
from seqrec_jax.data.vocabulary import UNKNOWN, Vocabulary
from seqrec_jax.ranking.histories import Histories
from seqrec_jax.ranking.metrics import metrics_of, ranks_in
from seqrec_jax.ranking.ranker import Ranker
from seqrec_jax.ranking.sampled import shortlists

_SHORTLISTS_AT_ONCE = 2**22  # Items in them, that is.


class Queries(NamedTuple):
    """Held-out events: each one's index in the log, its history and its item."""

    events: np.ndarray
    histories: Histories
    targets: np.ndarray

    @classmethod
    def of(
        cls, split: Split, part: Part, vocabulary: Vocabulary, reading: Reading
    ) -> "Queries":
        events, log = split.queries(part), split.events
        items = vocabulary.encode(log.item_ids)[log.sequences.items]
        owners = log.sequences.owners()[events]
        histories = Histories.of(log, items, owners, events, reading)
        return cls(events, histories, items[events])

    def take(self, index: np.ndarray | slice) -> "Queries":
        return Queries(
            self.events[index], self.histories.take(index), self.targets[index]
        )

    def ranks(self, ranker: Ranker, config: Config) -> np.ndarray:
        """Each target's rank. One that is unknown, excluded or far down is infinite."""
        if not config.eval.negatives or not len(self.targets):
            return self._ranks_among(ranker, None)
        rng, found = np.random.default_rng(config.seed), []
        at_once = max(_SHORTLISTS_AT_ONCE // config.eval.negatives, 1)
        for start in range(0, len(self.targets), at_once):
            some, counts = (
                self.take(np.s_[start : start + at_once]),
                ranker.vocabulary.counts,
            )
            among = shortlists(some.histories, some.targets, counts, config.eval, rng)
            found.append(some._ranks_among(ranker, among))
        return np.concatenate(found)

    def _ranks_among(self, ranker: Ranker, among: np.ndarray | None) -> np.ndarray:
        ranks = np.empty(len(self.targets))
        for chunk, lists in ranker.lists(self.histories, max(CUTOFFS), None, among):
            ranks[chunk] = ranks_in(lists.items, self.targets[chunk])
        return ranks

    def report(
        self, ranks: np.ndarray, split: Split, part: Part, exclude_seen: bool
    ) -> dict[str, dict[str, Any]]:
        """One part's sections of `metrics.json`."""
        name = part.name.lower()
        report = {name: metrics_of(ranks)}
        if part is Part.TEST and not exclude_seen:
            repeated = split.events.sequences.repeats()[self.events]
            report["test_new"] = metrics_of(ranks[~repeated])
        unknown = int((self.targets == UNKNOWN).sum())
        return report | {"data": {f"unknown_{name}_targets": unknown}}


def candidates_of(config: Config) -> str:
    if reads_ratings(config.model):
        return "held-out ratings"
    if config.eval.candidates == "all":
        return "all items"
    return f"{config.eval.negatives} {config.eval.candidates} negatives"


def protocol_of(config: Config) -> dict[str, Any]:
    """What a figure must be read with."""
    return {
        "model": config.model.name,
        "split": config.split.method or "fixed test set",
        "candidates": candidates_of(config),
        "exclude_seen": config.eval.exclude_seen == "true",
        "refit": config.train.refit,
    }
