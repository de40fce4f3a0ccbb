"""The trained baselines: factorisations, one-pass encoders and graph models."""

from seqrec_jax.config.defaults.attention import packed, sasrec, transformer
from seqrec_jax.config.defaults.common import (
    MANY_REPEATS,
    SPARSE,
    Statistics,
    graft,
    rate_at_width,
    rows_for,
    tables,
    uniform_pool,
)
from seqrec_jax.config.losses import OF_SHARED_POOLS
from seqrec_jax.config.settings import Settings


def _up_to(data: Statistics, length: int) -> Statistics:
    return data._replace(usual_history=min(data.usual_history, length))


def _dropout(data: Statistics, sparse: float, dense: float) -> float:
    return sparse if data.density < SPARSE else dense


def _users(given: Settings, usual: bool, dropout: float) -> Settings:
    if not given.get("model.users", usual or "model.user_dropout" in given):
        return {"model.users": False}
    return {"model.users": True, "model.user_dropout": dropout}


def _cosine(given: Settings, temperature: float, dropout: float) -> Settings:
    chosen = graft(given, decoder="cosine")
    if chosen["model.decoder"] == "cosine":
        chosen |= {"model.temperature": temperature, "model.candidate_dropout": dropout}
    return chosen


def _factorised(data: Statistics, given: Settings, dim: int, loss: str) -> Settings:
    chosen = packed(_up_to(data, 50), given, dim)
    return chosen | {
        "model.dropout": 0.0,
        "loss": loss,
        "train.learning_rate": rate_at_width(chosen["model.dim"], 0.01, tuned_dim=dim),
        "train.averaging": 1.0,
        **_users(given, data.has_users, 0.25),
    }


def bpr_mf(data: Statistics, given: Settings) -> Settings:
    # They cost no more than the paper's one for each target, and teach faster.
    pool = uniform_pool(given, "bpr", 256)
    if pool and given.get("loss.negatives") != 0:
        pool["loss.in_batch"] = 0
    return _factorised(data, given, 64, "bpr") | pool


def fpmc(data: Statistics, given: Settings) -> Settings:
    return bpr_mf(data, given) | {"model.dropout": _dropout(data, 0.3, 0.1)}


def ncf(data: Statistics, given: Settings) -> Settings:
    """Each pair takes a network, so each target draws its own few negatives."""
    chosen = _factorised(data, given, 32, "bce") | {"model.inner_dim": 32}
    pooled = given.keys() & OF_SHARED_POOLS or given.get("loss.sampling") == "shared"
    if given.get("loss", "softmax") != "softmax" and not pooled:
        chosen |= {"loss.sampling": "per-position", "loss.negatives": 4}
    return chosen


def _small(
    data: Statistics, given: Settings, dim: int, rate: float, boost: float
) -> Settings:
    """Without a layer norm, scores grow only with the items, so tables step faster."""
    chosen = packed(_up_to(data, 50), given, dim)
    return chosen | {
        "train.learning_rate": rate_at_width(chosen["model.dim"], rate, tuned_dim=64),
        "train.table_boost": boost,
        "train.averaging": 1.0,
    }


def caser(data: Statistics, given: Settings) -> Settings:
    return _small(data, given, 64, 0.002, 4.0) | {
        "model.reach": 5,
        "model.filters": 8,
        "model.dropout": _dropout(data, 0.4, 0.2),
        **_users(given, False, 0.25),
    }


def narm(data: Statistics, given: Settings) -> Settings:
    chosen = _small(data, given, 64, 0.002, 4.0)
    return chosen | {
        "model.encoder_dim": chosen["model.dim"],
        "model.input_dropout": _dropout(data, 0.25, 0.1),
        "model.dropout": _dropout(data, 0.3, 0.1),
        **graft(given),
    }


def stamp(data: Statistics, given: Settings) -> Settings:
    own = {"model.input_dropout": _dropout(data, 0.2, 0.1)}
    return _small(data, given, 64, 0.002, 12.0) | own | graft(given)


def cl4srec(data: Statistics, given: Settings) -> Settings:
    # With SASRec's steps, the second loss makes its tables very slow to learn.
    own = tables(data, given, boost=8.0) | {"train.contrast": 0.1}
    return sasrec(data, given) | own


def hstu(data: Statistics, given: Settings) -> Settings:
    dropout, dense = _dropout(data, 0.5, 0.2), data.density >= SPARSE
    chosen: Settings = packed(data, given, 128 if dense else 64) | {
        "model.layers": 2,
        "model.heads": 2,
        "model.dropout": dropout,
        "model.input_dropout": dropout,
        "model.times": False,
        "loss": "softmax" if data.items <= 1024 else "sampled-softmax",
        **_cosine(given, 0.07, 0.1),
    }
    if dense:
        step = min(data.targets / 50, 800)
        chosen["train.batch_size"] = rows_for(step, chosen["model.max_length"])
        chosen |= uniform_pool(given, "sampled-softmax", 512)
    return chosen


def _graph(data: Statistics, given: Settings, dim: int, boost: float) -> Settings:
    """A row holds whole prefixes, each of which has just one target.

    So a longer history costs in proportion, and it pays only where items come again.
    """
    most = 20 if data.repeat_share > MANY_REPEATS else 10
    data = data._replace(longest_history=min(data.longest_history, most))
    chosen = _small(data, given, dim, 0.002, boost)
    positions = min(data.targets / 15, 3200)
    return chosen | {
        "model.layers": 1,
        "model.dropout": 0.1,
        "model.input_dropout": _dropout(data, 0.2, 0.1),
        "train.batch_size": rows_for(positions, chosen["model.max_length"]),
        "train.patience": 2,
    }


def sr_gnn(data: Statistics, given: Settings) -> Settings:
    return _graph(data, given, 64, 3.0) | graft(given)


def _normalised(data: Statistics, given: Settings, dim: int, scale: float) -> Settings:
    chosen = _graph(data, given, dim, 6.0) | _cosine(given, round(1 / scale, 4), 0.0)
    own = {"model.dropout": 0.0, "model.input_dropout": 0.1, "train.averaging": 3.0}
    return chosen | own


def niser(data: Statistics, given: Settings) -> Settings:
    return _normalised(data, given, 64, scale=16)


def sgnn_hn(data: Statistics, given: Settings) -> Settings:
    return _normalised(data, given, 128, scale=12)


def gc_san(data: Statistics, given: Settings) -> Settings:
    blocks = {"model.layers": 2, "model.dropout": _dropout(data, 0.5, 0.2)}
    chosen = _graph(data, given, 64, 10.0) | graft(given)
    return transformer(data, given) | chosen | blocks


def lessr(data: Statistics, given: Settings) -> Settings:
    own = {"model.layers": 4, "model.dropout": 0.2, "model.input_dropout": 0.0}
    return _graph(data, given, 32, 10.0) | own | graft(given)
