"""The autoencoders."""

from seqrec_jax.config.defaults.common import TRAINED, Statistics
from seqrec_jax.config.settings import Settings


def _autoencoder(rows: int, given: Settings, rate: float) -> Settings:
    sgd = given.get("train.optimizer") == "sgd"
    return {k: v for k, v in TRAINED.items() if k != "train.monitor"} | {
        "model.dropout": 0.0,
        "model.input_dropout": 0.0,
        "model.tied": False,
        "train.epochs": 200,
        "train.patience": 10,
        "train.batch_size": min(max(rows // 8, 1), 128),
        "train.optimizer": "adam",
        "train.learning_rate": 0.005 if sgd else rate,
        "train.halvings": "none",
        "train.momentum": 0.9,
        "train.l2": 0.0,
        "train.refeeds": 0,
        "train.averaging": 5.0,
    }


def deep_autoencoder(data: Statistics, given: Settings) -> Settings:
    chosen = _autoencoder(data.sequences, given, 1e-3) | {
        "model.dim": 256,
        "model.layers": 2,
        "model.activation": "selu",
        "model.dropout": 0.8,
    }
    if given.get("model.layers", 2) > 1:
        chosen["model.code_dim"] = 2 * given.get("model.dim", chosen["model.dim"])
    return chosen


def u_autorec(data: Statistics, given: Settings) -> Settings:
    return _autoencoder(data.sequences, given, 1e-3) | {
        "model.dim": 500,
        "train.l2": 50.0,
    }


def i_autorec(data: Statistics, given: Settings) -> Settings:
    return _autoencoder(data.items, given, 1e-3) | {"model.dim": 500, "train.l2": 50.0}
