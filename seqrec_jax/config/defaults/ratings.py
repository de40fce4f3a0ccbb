"""The autoencoders."""

from seqrec_jax.config.defaults.common import TRAINED, Statistics
from seqrec_jax.config.settings import Settings

# Low ratings then go in as negative. It lies between the steps of any usual scale, so
# that no rating goes in as 0.
_CENTRE = 2.7


def _autoencoder(rows: int, given: Settings) -> Settings:
    sgd = given.get("train.optimizer") == "sgd"
    return {k: v for k, v in TRAINED.items() if k != "train.monitor"} | {
        "model.dim": 500,
        "model.dropout": 0.0,
        "model.input_dropout": 0.4,
        "model.centre": _CENTRE,
        "model.tied": False,
        "train.patience": 10,
        "train.batch_size": min(max(rows // 8, 1), 128),
        "train.optimizer": "adam",
        "train.learning_rate": 0.005 if sgd else 0.001,
        "train.halvings": "none",
        "train.momentum": 0.9,
        "train.refeeds": 0,
        "train.averaging": 5.0,
    }


def _l2(data: Statistics, usual: float) -> float:
    """A penalty that suits MovieLens would flatten a model of far fewer ratings."""
    return round(usual * min(data.targets / 80_000, 1), 1)


def deep_autoencoder(data: Statistics, given: Settings) -> Settings:
    dim = given.get("model.dim", 256)
    code = {"model.code_dim": 2 * dim} if given.get("model.layers", 2) > 1 else {}
    return _autoencoder(data.sequences, given) | {
        "model.dim": dim,
        "model.layers": 2,
        **code,
        "model.activation": "selu",
        "model.dropout": 0.8,
        "train.l2": _l2(data, 400.0),
    }


def u_autorec(data: Statistics, given: Settings) -> Settings:
    return _autoencoder(data.sequences, given) | {"train.l2": _l2(data, 200.0)}


def i_autorec(data: Statistics, given: Settings) -> Settings:
    # Who rated an item says more of it than their ratings do, so those are not centred.
    own = {"model.centre": 0.0, "model.input_dropout": 0.25}
    return _autoencoder(data.items, given) | own | {"train.l2": _l2(data, 200.0)}
