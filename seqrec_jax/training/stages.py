"""Training is a list of stages. Each has its events and its rule for stopping."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax.sharding import Mesh

from seqrec_jax.config.schema import Config
from seqrec_jax.data.packing import Windows, training_windows
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.data.splits import Part, Split
from seqrec_jax.data.vocabulary import Vocabulary
from seqrec_jax.ranking.evaluation import Queries
from seqrec_jax.ranking.fitted import Fitted
from seqrec_jax.ranking.metrics import Metrics, metrics_of

# Early stopping watches a fixed sample where all queries would outlast an epoch.
_WATCHED_QUERIES = 25_000
_WATCHED_POSITIONS = 500_000
# With less replay or full steps, a refit overfits the new events and scores worse than
# no refit at all.
_REPLAYED_PER_NEW = 3
_REFIT_PACE = 0.3


@dataclass(frozen=True)
class Stage:
    """One stretch of the training loop.

    Attributes:
      name: For the log.
      vocabulary: The items known in this stage, which may be more than before.
      items: The flat array that windows point into.
      windows: An epoch's windows, given its random numbers.
      epochs: The most epochs.
      watch: Validation metrics for some weights. Without it, the last epoch is kept.
      pace: Multiplies the learning rate.
    """

    name: str
    vocabulary: Vocabulary
    items: np.ndarray
    windows: Callable[[np.random.Generator], Windows]
    epochs: int
    watch: Callable[[Any], Metrics] | None = None
    pace: float = 1.0


def main_stage(
    config: Config,
    split: Split,
    vocabulary: Vocabulary,
    sequences: Sequences,
    mesh: Mesh,
) -> Stage:
    """Learns the training events, and stops early on the validation events."""
    assert config.model.max_length and config.train.epochs
    windows = training_windows(sequences, config.model.max_length)
    queries = Queries.of(split, Part.VALIDATION, vocabulary)
    queries = _affordable(queries, config, int(windows.lengths.sum()))

    def watch(weights: Any) -> Metrics:
        return metrics_of(
            queries.ranks(Fitted(vocabulary, weights).ranker(config, mesh))
        )

    return Stage(
        "train",
        vocabulary,
        sequences.items,
        lambda _: windows,
        config.train.epochs,
        watch if len(queries.targets) else None,
    )


def _affordable(queries: Queries, config: Config, training_targets: int) -> Queries:
    assert config.model.max_length
    size = len(queries.targets)
    positions = queries.histories.windows(config.model.max_length)[0].lengths.sum()
    budget = max(training_targets, _WATCHED_POSITIONS)
    wanted = min(_WATCHED_QUERIES, int(size * budget / max(positions, 1)))
    if size <= wanted:
        return queries
    rng = np.random.default_rng(config.seed)
    return queries.take(np.sort(rng.choice(size, wanted, replace=False)))


def refit_stage(
    name: str,
    config: Config,
    vocabulary: Vocabulary,
    sequences: Sequences,
    is_new: np.ndarray,
    best_epoch: int,
) -> Stage:
    """Learns the new events, among a sample of older ones so that none is forgotten."""
    assert config.model.max_length and config.train.epochs and config.train.refit_epochs
    new = training_windows(sequences, config.model.max_length, where=is_new)
    older = _older_windows(sequences, ~is_new, config.model.max_length)
    share = _REPLAYED_PER_NEW * new.counted.sum() / older.counted.sum()

    def windows(rng: np.random.Generator) -> Windows:
        replayed = older.take(rng.random(len(older.starts)) < share)
        both = Windows(*map(np.concatenate, zip(replayed, new, strict=True)))
        return both.take(rng.permutation(len(both.starts)))

    epochs = min(best_epoch or config.train.epochs, config.train.refit_epochs)
    epochs = epochs if len(new.starts) else 0
    return Stage(name, vocabulary, sequences.items, windows, epochs, pace=_REFIT_PACE)


def _older_windows(
    sequences: Sequences, is_older: np.ndarray, max_length: int
) -> Windows:
    windows = training_windows(sequences.keep(is_older), max_length)
    return windows._replace(starts=np.flatnonzero(is_older)[windows.starts])
