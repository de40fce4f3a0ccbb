"""What the defaults of several models share."""

from typing import NamedTuple

from seqrec_jax.config.settings import Settings


class Statistics(NamedTuple):
    """What defaults may know of the data. All of it comes from training events."""

    items: int
    targets: int
    longest_history: int
    usual_history: int  # 95% of the targets have a history no longer than this.
    repeat_share: float  # Of targets whose item came earlier in their sequence.
    sequences: int = 1
    has_catalogue: bool = False
    # With each user's sessions end to end, where enough users come back.
    joined: "Statistics | None" = None
    has_users: bool = False

    @property
    def density(self) -> float:
        return self.targets / self.items


TRAINED: Settings = {
    "train.epochs": 100,
    "train.patience": 3,
    "train.monitor": "ndcg@10",
    "train.weight_decay": 0.0,
    "train.refit_epochs": 6,
}


# Up to here, scoring every item costs about as much as sampling.
FEW_ITEMS = 4096
# Below this many targets an item, a model overfits without heavy dropout.
SPARSE = 50
LONGEST = 200
MANY_REPEATS = 0.25  # Of the targets.
_VERY_MANY_ITEMS = 2_000_000


def lean(data: Statistics, given: Settings, chosen: Settings) -> Settings:
    """With very many items, training holds each table twice and not four times."""
    if data.items <= _VERY_MANY_ITEMS:
        return {}
    rates = chosen.keys() & {"train.learning_rate", "pretrain.learning_rate"}
    tuned = given.keys() & {"train.optimizer", "train.momentum", *rates}
    if tuned or chosen["train.optimizer"] != "adam":
        return {"train.averaging": 0.0}
    return {
        "train.averaging": 0.0,
        "train.optimizer": "adagrad",
        "train.momentum": 0.0,
        **{name: round(10 * chosen[name], 5) for name in rates},
    }


def rows_for(targets_a_step: float, length: int) -> int:
    return max(int(targets_a_step / length), 1)


def rate_at_width(dim: int, tuned_rate: float, tuned_dim: int) -> float:
    """A wider model takes shorter steps, by the square root of its width."""
    return round(tuned_rate * (tuned_dim / dim) ** 0.5, 5)


def uniform_pool(given: Settings, loss: str, negatives: int) -> Settings:
    """Shared negatives that are drawn uniformly, if that loss is in use."""
    if given.get("loss") != loss or given.get("loss.sampling") == "per-position":
        return {}
    return {"loss.alpha": 0.0, "loss.negatives": negatives}


def tables(data: Statistics, given: Settings, boost: float) -> Settings:
    """Whether item tables are compressed, and how long their steps are."""
    implied = any(name.startswith("model.bloom_") for name in given)
    side = given.get("model.bloom", "both" if implied else "none")
    if side == "none":
        return {"model.bloom": side, "train.table_boost": boost}
    codes = given.get("model.bloom_codes", "co-occurrence")
    hashes = given.get("model.bloom_hashes", 4 if codes == "random" else 8)
    return {
        "model.bloom": side,
        "model.bloom_rows": max(data.items // 5, 4 * hashes),
        "model.bloom_hashes": hashes,
        "model.bloom_codes": codes,
        "train.table_boost": 0.4 * boost,  # A vector takes the steps of all its rows.
    }


def graft(
    given: Settings, encoding: str | None = "state", decoder: str = "dot"
) -> Settings:
    """CORE's two parts. A setting of one implies it; `encoding` may be out of reach."""
    if given.keys() & {"model.temperature", "model.candidate_dropout"}:
        decoder = "cosine"
    chosen: Settings = {"model.decoder": given.get("model.decoder", decoder)}
    if chosen["model.decoder"] == "cosine":
        chosen |= {"model.temperature": 0.07, "model.candidate_dropout": 0.2}
    if encoding is None:
        return chosen
    usual = "mixture" if "model.mixture" in given else encoding
    chosen["model.encoding"] = given.get("model.encoding", usual)
    if chosen["model.encoding"] != "state":
        chosen["model.session_dropout"] = 0.2
    if chosen["model.encoding"] == "mixture":
        chosen["model.mixture"] = 0.5
    return chosen
