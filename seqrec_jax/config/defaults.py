"""Each model's settings, as a function of the training data's size and density.

`given` holds the settings that are already fixed, so that the rest can suit them.
"""

from typing import NamedTuple

from seqrec_jax.config.settings import Settings


class Statistics(NamedTuple):
    """What defaults may know of the data. All of it comes from training events."""

    items: int
    targets: int
    longest_history: int
    usual_history: int  # 95% of the targets have a history no longer than this.
    repeat_share: float  # Of targets whose item came earlier in their sequence.

    @property
    def density(self) -> float:
        return self.targets / self.items


LOSSES: dict[str, Settings] = {
    "softmax": {},
    "sampled-softmax": {
        "loss.negatives": 2048,
        "loss.in_batch": 0,
        "loss.alpha": 0.5,
        "loss.log_q": 1.0,
    },
    "bpr-max": {
        "loss.negatives": 2048,
        "loss.in_batch": 128,
        "loss.alpha": 0.3,
        "loss.penalty": 0.9,
        "loss.elu": 1.0,
    },
}

_TRAINED: Settings = {
    "train.epochs": 100,
    "train.patience": 3,
    "train.monitor": "ndcg@10",
    "train.weight_decay": 0.0,
    "train.refit_epochs": 6,
}


# Up to here, scoring every item costs about as much as sampling.
_FEW_ITEMS = 4096
# Below this many targets an item, a model overfits without heavy dropout.
_SPARSE = 50


def _rows(targets_a_step: float, length: int) -> int:
    return max(int(targets_a_step / length), 1)


def _rate_at_width(dim: int, tuned_rate: float, tuned_dim: int) -> float:
    """A wider model takes shorter steps, by the square root of its width."""
    return round(tuned_rate * (tuned_dim / dim) ** 0.5, 5)


def sasrec(data: Statistics, given: Settings) -> Settings:
    usual = next((n for n in (20, 50, 100) if n >= data.usual_history), 200)
    length = given.get("model.max_length", min(usual, data.longest_history))
    dim = given.get("model.dim", 64)
    dropout = 0.5 if data.density < _SPARSE else 0.2
    return _TRAINED | {
        "model.dim": dim,
        "model.layers": 2,
        "model.heads": 2,
        "model.inner_dim": dim,
        "model.max_length": length,
        "model.dropout": dropout,
        "model.input_dropout": dropout,
        "model.attention_dropout": 0.2,
        "loss": "softmax" if data.items <= _FEW_ITEMS else "sampled-softmax",
        "train.batch_size": _rows(min(data.targets / 50, 1600), length),
        "train.shuffle": True,
        "train.optimizer": "adam",
        "train.learning_rate": _rate_at_width(dim, 3e-3, tuned_dim=64),
        "train.table_boost": 2.0,
        "train.momentum": 0.9,
        "train.averaging": 3.0,
    }


def gru4rec(data: Statistics, given: Settings) -> Settings:
    sessions, sparse = data.usual_history < 30, data.density < _SPARSE
    window = given.get("train.window", 6 if sessions else 12)
    dim = given.get("model.dim", 100)
    loss = given.get("loss", "softmax" if data.items <= _FEW_ITEMS else "bpr-max")
    rate, boost, dropout = (0.02, 5.0, 0.3) if loss == "bpr-max" else (0.05, 2.0, 0.5)
    if given.get("train.optimizer") == "adam":
        rate /= 10
    return _TRAINED | {
        "model.dim": dim,
        "model.layers": 1,
        "model.max_length": min(200, data.longest_history),
        "model.dropout": dropout if sparse else 0.2,
        "model.input_dropout": 0.5 if sparse else 0.1,
        "loss": loss,
        "train.batch_size": _rows(min(data.targets / 100, 768), window),
        "train.window": window,
        # Sessions are best taken oldest first, so that the newest are freshest.
        "train.shuffle": not sessions,
        "train.optimizer": "adagrad",
        "train.learning_rate": _rate_at_width(dim, rate, tuned_dim=100),
        "train.table_boost": boost,
        "train.momentum": 0.0,
        "train.averaging": 1.0,
    }


def pop(data: Statistics, given: Settings) -> Settings:
    return {}


def item_knn(data: Statistics, given: Settings) -> Settings:
    return {"model.neighbours": 100, "model.shrinkage": 20.0}
