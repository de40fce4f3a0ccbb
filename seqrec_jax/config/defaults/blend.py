"""The default model, which takes its settings from the data's statistics."""

import math

from seqrec_jax.config.defaults.common import (
    LONGEST,
    MANY_REPEATS,
    TRAINED,
    Statistics,
    rows_for,
    uniform_pool,
)
from seqrec_jax.config.settings import Settings

# Targets an item. With few, a model must be kept from learning them by heart; with
# many, it can learn their order. Settings in between are interpolated.
_SPARSE, _DENSE = 16, 256
_SCARCE = 500_000  # With more targets than this, wider vectors no longer pay.
_SMALL = 100_000  # With fewer, epochs are short and their scores noisy.
_TABLE_SIZE = 2**25  # The most numbers in an item table that is wider than 64.
_PAIRS = 2**24  # Neighbours of all items together, at 14 bytes each.


def blend(data: Statistics, given: Settings) -> Settings:
    sessions = given.get("model.sessions", "joined" if data.joined else "separate")
    if sessions == "joined" and data.joined:
        data = data.joined._replace(has_catalogue=data.has_catalogue)
    density = min(max(data.density, _SPARSE), _DENSE)
    richness = math.log(density / _SPARSE, _DENSE / _SPARSE)

    rich = richness > 0.5
    dim = given.get("model.dim", _width(data, rich))
    # Narrow vectors cannot bear the heaviest dropout.
    way = max(richness, 0.4) if dim < 256 else richness

    def between(sparse: float, dense: float) -> float:
        return round(sparse + way * (dense - sparse), 4)

    encoder_dim = given.get("model.encoder_dim", min(128 if rich else 64, dim))
    length = given.get("model.max_length", _length(data))
    targets = max(data.targets, 1)
    chosen = TRAINED | {
        "model.sessions": sessions,
        "model.max_length": length,
        "model.dim": dim,
        "model.encoder_dim": encoder_dim,
        "model.inner_dim": 128,
        "model.layers": 2 if rich else 1,
        "model.heads": 2,
        "model.state_weight": between(0.04, 0.2),
        "model.temperature": between(0.062, 0.07),
        "model.dropout": between(0.3, 0.1),
        "model.input_dropout": between(0.3, 0.1),
        "model.session_dropout": between(0.3, 0.0),
        "model.candidate_dropout": between(0.6, 0.1),
        "model.shortlist": 64,
        "loss": "softmax" if data.items <= 1024 else "sampled-softmax",
        "train.epochs": min(round(8 + 1e6 / targets), 40),
        "train.patience": 6 if targets < _SMALL else 2,
        # Repeats crowd the network's first ranks, and the reranker places those anyway.
        "train.monitor": "recall@20" if data.repeat_share > MANY_REPEATS else "ndcg@10",
        "train.batch_size": rows_for(min(targets / 50, between(1600, 800)), length),
        "train.shuffle": True,
        "train.optimizer": "adam",
        "train.learning_rate": between(0.004, 0.002),
        "train.table_boost": between(1, 2),
        "train.momentum": 0.9,
        "train.averaging": 2.0,
    }
    chosen |= uniform_pool(given, "sampled-softmax", 512 if rich else 1024)
    if given.get("model.shortlist") != 0:
        chosen["model.neighbours"] = min(max(_PAIRS // data.items, 16), 64)
    if data.has_catalogue:
        chosen["model.max_terms"] = 16
        # With many events an item, terms only blur the ids. The reranker keeps them.
        chosen["model.term_weight"] = round(1.2 * (1 - richness), 4)
    return chosen


def _width(data: Statistics, rich: bool) -> int:
    dim = 128 if rich or data.targets > _SCARCE else 256
    while dim > 64 and dim * data.items > _TABLE_SIZE:
        dim //= 2
    return dim


def _length(data: Statistics) -> int:
    """Items far back matter only where they may come again."""
    longest = LONGEST if data.repeat_share > MANY_REPEATS else 50
    usual = next((n for n in (20, 50, 100) if n >= data.usual_history), LONGEST)
    return min(usual, longest, data.longest_history)
