"""Each model's settings, as a function of the training data's size and density."""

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
    "train.averaging": 1.0,
    "train.refit_epochs": 6,
}


def _clip(value: float, low: int, high: int) -> int:
    return int(min(max(value, low), high))


def sasrec(data: Statistics) -> Settings:
    length = next((n for n in (20, 50, 100) if n >= data.usual_history), 200)
    length = min(length, data.longest_history)
    dropout = 0.5 if data.density < 50 else 0.2
    return _TRAINED | {
        "model.dim": 64,
        "model.layers": 2,
        "model.heads": 2,
        "model.inner_dim": 64,
        "model.max_length": length,
        "model.dropout": dropout,
        "model.input_dropout": dropout,
        "model.attention_dropout": 0.2,
        "loss": "softmax" if data.items <= 4096 else "sampled-softmax",
        "train.batch_size": _clip(min(data.targets / 50, 1600) / length, 1, 1024),
        "train.shuffle": True,
        "train.optimizer": "adam",
        "train.learning_rate": 3e-3,
        "train.table_boost": 1.0,
        "train.momentum": 0.9,
    }


def gru4rec(data: Statistics) -> Settings:
    return _TRAINED | {
        "model.dim": 100,
        "model.layers": 1,
        "model.max_length": min(200, data.longest_history),
        "model.dropout": 0.3,
        "model.input_dropout": 0.5,
        "loss": "bpr-max",
        "train.batch_size": 128,
        "train.window": 4,
        "train.shuffle": False,
        "train.optimizer": "adagrad",
        "train.learning_rate": 0.02,
        "train.table_boost": 5.0,
        "train.momentum": 0.0,
    }


def pop(data: Statistics) -> Settings:
    return {}


def item_knn(data: Statistics) -> Settings:
    return {"model.neighbours": 100, "model.shrinkage": 20.0}
