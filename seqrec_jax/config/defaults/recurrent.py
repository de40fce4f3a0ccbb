"""GRU4Rec and its successors."""

from seqrec_jax.config.defaults.common import (
    FEW_ITEMS,
    LONGEST,
    SPARSE,
    TRAINED,
    Statistics,
    graft,
    rate_at_width,
    rows_for,
    tables,
)
from seqrec_jax.config.settings import Settings


def _has_sessions(data: Statistics) -> bool:
    return data.usual_history < 30


def _recurrent_step(data: Statistics) -> float:
    return min(data.targets / 100, 768)


def _recurrent(data: Statistics, given: Settings, *, sessions: bool) -> Settings:
    """What the recurrent models share. `sessions` says that sequences are short."""
    sparse = data.density < SPARSE
    window = given.get("train.window", 6 if sessions else 12)
    dim = given.get("model.dim", 100)
    loss = given.get("loss", "softmax" if data.items <= FEW_ITEMS else "bpr-max")
    rate, boost, dropout = (0.05, 2.0, 0.5) if "softmax" in loss else (0.02, 5.0, 0.3)
    if given.get("train.optimizer") == "adam":
        rate /= 10
    return TRAINED | {
        "model.dim": dim,
        "model.layers": 1,
        "model.max_length": min(LONGEST, data.longest_history),
        "model.dropout": dropout if sparse else 0.2,
        "model.input_dropout": 0.5 if sparse else 0.1,
        "model.dense_layers": 0,
        "loss": loss,
        "train.batch_size": rows_for(_recurrent_step(data), window),
        "train.window": window,
        # Sessions are best taken oldest first, so that the newest are freshest.
        "train.shuffle": not sessions,
        "train.optimizer": "adagrad",
        "train.learning_rate": rate_at_width(dim, rate, tuned_dim=100),
        **tables(data, given, boost),
        "train.momentum": 0.0,
        "train.averaging": 1.0,
        **graft(given),
    }


def _with_embedding(chosen: Settings, given: Settings, usual: str) -> Settings:
    if "model.embedding_dim" in given:
        usual = "separate"
    embedding = given.get("model.embedding", usual)
    chosen = chosen | {"model.embedding": embedding}
    if embedding == "separate":
        chosen["model.embedding_dim"] = chosen["model.dim"]
    if embedding == "one-hot":
        del chosen["model.input_dropout"]
    return chosen


def gru4rec(data: Statistics, given: Settings) -> Settings:
    joined = given.get("model.sessions") == "joined"
    chosen = _recurrent(data, given, sessions=_has_sessions(data) and not joined) | {
        "model.cell": "gru",
        "model.sessions": "separate",
        "train.fragments": False,
    }
    if joined:
        chosen["model.max_length"] = LONGEST
    if given.get("train.fragments"):
        length = given.get("model.max_length", min(5, data.longest_history))
        del chosen["train.window"]
        chosen |= {
            "model.max_length": length,
            "train.batch_size": rows_for(_recurrent_step(data), length),
            "train.shuffle": True,
        }
    return _with_embedding(chosen, given, "constrained")


def parallel_rnn(data: Statistics, given: Settings) -> Settings:
    form = given.get("model.form", "parallel")
    chosen = _recurrent(data, given, sessions=_has_sessions(data)) | {
        "model.cell": "gru",
        "model.form": form,
        "model.max_terms": 0,
    }
    if form not in ("concatenated", "features-only"):
        # An alternating epoch trains one subnet, so it takes a few to reach them all.
        brief = "train.epochs" in given and given["train.epochs"] < 6
        schedule = "simultaneous" if brief else "alternating"
        chosen |= {"model.feature_weight": 1.0, "train.schedule": schedule}
        if given.get("train.schedule", schedule) == "alternating":
            chosen["train.patience"] = 4
    usual = "separate" if form == "shared-output" else "constrained"
    chosen = _with_embedding(chosen, given, usual)
    if chosen["model.embedding"] == "constrained" and "softmax" not in chosen["loss"]:
        # Slower tables leave the features time to explain what they can.
        chosen["train.learning_rate"] *= 2
        chosen["train.table_boost"] = round(0.3 * chosen["train.table_boost"], 2)
        chosen["model.input_dropout"] = min(chosen["model.input_dropout"], 0.3)
    return chosen


def hrnn(data: Statistics, given: Settings) -> Settings:
    chosen = _recurrent(data, given, sessions=False)
    chosen |= {
        "model.max_length": LONGEST,
        "model.user_dim": chosen["model.dim"],
        "model.user_dropout": 0.0,
        "model.init_dropout": 0.0,
    }
    return _with_embedding(chosen, given, "constrained")
