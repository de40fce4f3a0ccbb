"""Training is a list of stages. Each has its objective, its events and its stop."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax.sharding import Mesh

from seqrec_jax.config import settings
from seqrec_jax.config.models import pretrains, reading_of
from seqrec_jax.config.schema import Config
from seqrec_jax.data.context import Context
from seqrec_jax.data.packing import Windows
from seqrec_jax.data.splits import Part, Split
from seqrec_jax.data.vocabulary import Vocabulary
from seqrec_jax.models.next_item import NextItemModel
from seqrec_jax.models.s3rec import Pretrainer
from seqrec_jax.ranking.evaluation import Queries
from seqrec_jax.ranking.fitted import Fitted
from seqrec_jax.ranking.histories import CHEAP_POSITIONS
from seqrec_jax.ranking.metrics import Metrics, metrics_of
from seqrec_jax.training.cloze import ClozeObjective
from seqrec_jax.training.contrastive import ContrastiveObjective
from seqrec_jax.training.material import Learned
from seqrec_jax.training.next_item import NextItemObjective
from seqrec_jax.training.objective import Epoch, Objective
from seqrec_jax.training.pretraining import PretrainingObjective
from seqrec_jax.training.schedules import ALL_AT_ONCE, Updates, phases
from seqrec_jax.training.step import Constants

# Early stopping watches a fixed sample where all queries would outlast an epoch.
_WATCHED_QUERIES = 25_000
_SCORES_PER_TARGET = 4000  # Training on a target takes longer than ranking this many.
_PAIRS_PER_TARGET = 400  # The same, where each score takes a small network.
_FEWEST_WATCHED = 1000
# With less replay or full steps, a refit overfits the new events and scores worse than
# no refit at all.
_REPLAYED_PER_NEW = 3
REFIT_PACE = 0.3


@dataclass(frozen=True)
class Stage:
    """One stretch of the training loop.

    Attributes:
      name: For the log.
      objective: With the model that it trains.
      constants: What all its steps read.
      vocabulary: The rows of its tables. It may have more than the last stage's.
      epoch: An epoch's batches, given its random numbers.
      epochs: The most epochs.
      watch: Validation metrics for weights on the mesh. Without it, the last are kept.
      cycle: The updates that its epochs cycle through.
      pace: A constant factor on the learning rate, in place of the configured course.
      pretrains: Whether the next stage takes only the weights that it has a use for.
      users: The rows of its users' table, if it has one.
    """

    name: str
    objective: Objective
    constants: Constants
    vocabulary: Vocabulary
    epoch: Callable[[np.random.Generator], Epoch]
    epochs: int
    watch: Callable[[Any], Metrics] | None = None
    cycle: tuple[Updates, ...] = (ALL_AT_ONCE,)
    pace: float | None = None
    pretrains: bool = False
    users: Vocabulary | None = None


def training_stages(
    config: Config, split: Split, model: NextItemModel, learned: Learned, mesh: Mesh
) -> list[Stage]:
    """They learn the training events, and stop early on the validation events."""
    assert config.train.epochs
    vocabulary, traits, track, users = learned
    objective = objective_of(model, config, mesh)
    windows = objective.windows(track.sequences)
    watch = watcher(config, split, model, learned, mesh)
    stages = [
        Stage(
            phase.name,
            objective_of(phase.model, config, mesh),
            Constants(objective.sampler(vocabulary.counts, track.sequences), traits),
            vocabulary,
            functools.partial(objective.epoch, track, windows),
            config.train.epochs,
            watch and functools.partial(watch, model=phase.model),
            phase.cycle,
            users=users,
        )
        for phase in phases(model, config.train.schedule)
    ]
    if pretrains(config) and not config.warm_start:
        stages.insert(0, pretraining_stage(config, model, learned, mesh))
    return stages


def watcher(
    config: Config, split: Split, model: NextItemModel, learned: Learned, mesh: Mesh
) -> Callable[..., Metrics] | None:
    """A stage's `watch`, if there are validation queries."""
    vocabulary, traits, track, users = learned
    windows = objective_of(model, config, mesh).windows(track.sequences)
    reading = reading_of(config.model)
    context = Context.of(split.events, users, config.model.times)
    queries = Queries.of(split, Part.VALIDATION, vocabulary, reading, context)
    queries = _affordable(queries, config, model, int(windows.lengths.sum()))

    def watch(weights: Any, model: NextItemModel = model) -> Metrics:
        ranker = Fitted(vocabulary, weights, traits).ranker(config, mesh, model)
        return metrics_of(queries.ranks(ranker, config))

    return watch if len(queries.targets) else None


def objective_of(model: NextItemModel, config: Config, mesh: Mesh) -> NextItemObjective:
    if config.train.contrast:
        return ContrastiveObjective(model, config, mesh)
    return (NextItemObjective if model.causal else ClozeObjective)(model, config, mesh)


def _affordable(
    queries: Queries, config: Config, model: NextItemModel, training_targets: int
) -> Queries:
    assert config.model.max_length
    size, length = len(queries.targets), config.model.max_length
    budget = max(training_targets, CHEAP_POSITIONS)
    histories = queries.histories.cheapened(length, model, budget)
    queries = queries._replace(histories=histories)
    positions = histories.positions(length, model)
    scores = _SCORES_PER_TARGET if model.head.is_product else _PAIRS_PER_TARGET
    scored = scores * training_targets // model.head.items
    encoded = int(size * budget / max(positions, 1))
    wanted = min(_WATCHED_QUERIES, encoded, max(scored, _FEWEST_WATCHED))
    if size <= wanted:
        return queries
    rng = np.random.default_rng(config.seed)
    return queries.take(np.sort(rng.choice(size, wanted, replace=False)))


def pretraining_stage(
    config: Config, model: NextItemModel, learned: Learned, mesh: Mesh
) -> Stage:
    (vocabulary, traits, track, _), own = learned, config.pretrain
    assert own.epochs and config.model.dim
    attributes = 1 if traits.terms is None else int(traits.terms.max()) + 1
    steps = {
        "train.batch_size": own.batch_size,
        "train.learning_rate": own.learning_rate,
    }
    objective = PretrainingObjective(
        Pretrainer.of(model, attributes, config.model.dim, affine=own.form == "code"),
        settings.replace(config, steps),
        mesh,
        len(vocabulary),
    )
    return Stage(
        "pretrain",
        objective,
        Constants(objective.sampler(track.sequences), traits),
        vocabulary,
        functools.partial(objective.epoch, track, objective.windows(track.sequences)),
        own.epochs,
        pretrains=True,
    )


def refit_epochs(config: Config, best_epoch: int) -> int:
    assert config.train.epochs and config.train.refit_epochs
    return min(best_epoch or config.train.epochs, config.train.refit_epochs)


def refit_stage(
    name: str,
    config: Config,
    model: NextItemModel,
    learned: Learned,
    mesh: Mesh,
    is_new: np.ndarray,
    best_epoch: int,
) -> Stage:
    """Learns the new events, among a sample of older ones so that none is forgotten."""
    vocabulary, traits, track, users = learned
    objective = objective_of(model, config, mesh)
    sequences, is_new = track.sequences, track.from_first(is_new)
    new = objective.windows(sequences, is_new)
    older = objective.windows(sequences.keep(~is_new))
    older = older._replace(starts=np.flatnonzero(~is_new)[older.starts])
    share = _REPLAYED_PER_NEW * new.counted.sum() / max(older.counted.sum(), 1)

    def epoch(rng: np.random.Generator) -> Epoch:
        replayed = older.take(rng.random(len(older.starts)) < share)
        both = Windows(*map(np.concatenate, zip(replayed, new, strict=True)))
        return objective.epoch(track, both.take(rng.permutation(len(both.starts))), rng)

    constants = Constants(objective.sampler(vocabulary.counts, sequences), traits)
    epochs = refit_epochs(config, best_epoch) if len(new.starts) else 0
    return Stage(
        name,
        objective,
        constants,
        vocabulary,
        epoch,
        epochs,
        pace=REFIT_PACE,
        users=users,
    )
