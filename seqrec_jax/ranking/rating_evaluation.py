"""Evaluates predicted ratings, beside a baseline of user and item biases."""

from typing import Any, NamedTuple

import numpy as np

from seqrec_jax.data.sequences import Sequences
from seqrec_jax.data.splits import Part, Split
from seqrec_jax.data.vocabulary import UNKNOWN, Vocabulary
from seqrec_jax.errors import NotANumberError
from seqrec_jax.ranking.answers import Answers
from seqrec_jax.ranking.histories import Histories
from seqrec_jax.ranking.metrics import Metrics
from seqrec_jax.ranking.predictor import Predictor

_QUERIES_AT_ONCE = 4096


class RatingQueries(NamedTuple):
    """Held-out ratings, and a history for each user: the ratings of earlier parts."""

    histories: Histories
    owners: np.ndarray
    items: np.ndarray
    ratings: np.ndarray

    @classmethod
    def of(
        cls, split: Split, part: Part, items: Vocabulary, users: Vocabulary | None
    ) -> "RatingQueries":
        events, log = split.queries(part), split.events
        assert log.ratings is not None
        numbers = items.encode(log.item_ids)[log.sequences.items]
        inputs = np.where(split.parts < part, numbers, UNKNOWN)
        histories = Histories.rated(
            Sequences(inputs, log.sequences.offsets),
            log.ratings,
            users.encode(log.sequence_ids) if users else None,
        )
        owners = log.sequences.owners()[events]
        return cls(histories, owners, numbers[events], log.ratings[events])

    def errors(self, predictor: Predictor) -> Metrics:
        return _metrics(self._misses(predictor))

    def _misses(self, predictor: Predictor) -> np.ndarray:
        """2xQ: the model's predictions and the baseline's, less the true ratings."""
        misses_2xQ = np.empty((2, len(self.items)))
        for start in range(0, len(self.items), _QUERIES_AT_ONCE):
            some = np.s_[start : start + _QUERIES_AT_ONCE]
            users, owners = np.unique(self.owners[some], return_inverse=True)
            both = predictor.predict(
                self.histories.take(users), owners, self.items[some]
            )
            misses_2xQ[:, some] = np.stack(both) - self.ratings[some]
        if np.isnan(misses_2xQ).any():
            raise NotANumberError("The model predicted a rating that is NaN")
        return misses_2xQ

    def report(
        self, predictor: Predictor, part: Part
    ) -> tuple[dict[str, dict[str, Any]], Answers]:
        """One part's sections of `metrics.json`, and the answers behind them."""
        name, empty = part.name.lower(), self.histories.starts == self.histories.ends
        unknown = int(((self.items == UNKNOWN) | empty[self.owners]).sum())
        misses_2xQ = self._misses(predictor)
        return {
            name: _metrics(misses_2xQ),
            "data": {f"unknown_{name}_targets": unknown},
        }, Answers(errors_Q=misses_2xQ[0])


def _metrics(misses_2xQ: np.ndarray) -> Metrics:
    if not misses_2xQ.size:
        return {"queries": 0}
    rmse, baseline = np.sqrt(np.square(misses_2xQ).mean(1)).tolist()
    return {"queries": misses_2xQ.shape[1], "rmse": rmse, "baseline_rmse": baseline}
