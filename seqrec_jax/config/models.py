"""The table of model names."""

import functools
import pkgutil
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from seqrec_jax.config.defaults import (
    attention,
    baselines,
    blend,
    counting,
    own,
    ratings,
    recurrent,
)
from seqrec_jax.config.defaults.common import Statistics
from seqrec_jax.config.own_code import is_own
from seqrec_jax.config.schema import Config, ModelConfig
from seqrec_jax.config.settings import Settings
from seqrec_jax.errors import UsageError, suggest


class ModelEntry(NamedTuple):
    """One model.

    Attributes:
      path: The function or class that builds it.
      defaults: It takes only the settings that these name.
      catalogue: What it reads of an item catalogue.
      pretrains: Whether it has a pre-training stage, which alone reads the catalogue.
      hierarchical: Whether it carries a state from one session of a user to the next.
      encodes: For a rating model, whose ratings make a row of its input.
      blends: Whether counts and a reranker follow its network. It needs no catalogue.
      counts: Whether it counts instead of training.
      personal: Whether it can learn a vector for each user.
      brief: Whether long histories cost it so much that it may read less of them than
        a benchmark allows.
      has_encoder: If not, its queries are made of the items' vectors alone.
    """

    path: str
    defaults: Callable[[Statistics, Settings], Settings]
    catalogue: Literal["features", "attributes"] | None = None
    pretrains: bool = False
    hierarchical: bool = False
    encodes: Literal["users", "items"] | None = None
    blends: bool = False
    counts: bool = False
    personal: bool = False
    brief: bool = False
    has_encoder: bool = True

    def load(self) -> Any:
        return pkgutil.resolve_name(f"seqrec_jax.models.{self.path}")


MODELS = {
    "blend": ModelEntry(
        "blend:blend", blend.blend, "features", blends=True, brief=True
    ),
    "sasrec": ModelEntry("attention:sasrec", attention.sasrec),
    "sasrec-f": ModelEntry("attention:sasrec_f", attention.sasrec_f, "attributes"),
    "bert4rec": ModelEntry("bert4rec:bert4rec", attention.bert4rec),
    "core-ave": ModelEntry("core:bare_table", attention.core_ave, has_encoder=False),
    "core-trm": ModelEntry("attention:sasrec", attention.core_trm),
    "s3rec": ModelEntry(
        "attention:sasrec", attention.s3rec, "attributes", pretrains=True
    ),
    "gru4rec": ModelEntry("recurrent:gru4rec", recurrent.gru4rec),
    "parallel-rnn": ModelEntry(
        "parallel_rnn:parallel_rnn", recurrent.parallel_rnn, "features"
    ),
    "hrnn-init": ModelEntry("hrnn:hrnn_init", recurrent.hrnn, hierarchical=True),
    "hrnn-all": ModelEntry("hrnn:hrnn_all", recurrent.hrnn, hierarchical=True),
    "deep-autoencoder": ModelEntry(
        "autoencoder:deep_autoencoder", ratings.deep_autoencoder, encodes="users"
    ),
    "u-autorec": ModelEntry("autoencoder:autorec", ratings.u_autorec, encodes="users"),
    "i-autorec": ModelEntry("autoencoder:autorec", ratings.i_autorec, encodes="items"),
    "pop": ModelEntry("counting:Popularity", counting.pop, counts=True),
    "session-pop": ModelEntry(
        "counting:SessionPopularity", counting.session_pop, counts=True
    ),
    "item-knn": ModelEntry("rules:ItemKnn", counting.item_knn, counts=True),
    "session-knn": ModelEntry(
        "session_knn:SessionKnn", counting.session_knn, counts=True
    ),
    "association-rules": ModelEntry(
        "rules:AssociationRules", counting.association_rules, counts=True
    ),
    "sequential-rules": ModelEntry(
        "rules:SequentialRules", counting.sequential_rules, counts=True
    ),
    "bpr-mf": ModelEntry("factorisation:bpr_mf", baselines.bpr_mf, personal=True),
    "ncf": ModelEntry("factorisation:ncf", baselines.ncf, personal=True),
    "fpmc": ModelEntry("factorisation:fpmc", baselines.fpmc, personal=True),
    "caser": ModelEntry("caser:caser", baselines.caser, personal=True),
    "narm": ModelEntry("narm:narm", baselines.narm, brief=True),
    "stamp": ModelEntry("stamp:stamp", baselines.stamp, brief=True),
    "sr-gnn": ModelEntry("sr_gnn:sr_gnn", baselines.sr_gnn, brief=True),
    "niser": ModelEntry("sr_gnn:niser", baselines.niser, brief=True),
    "gc-san": ModelEntry("sr_gnn:gc_san", baselines.gc_san, brief=True),
    "sgnn-hn": ModelEntry("sr_gnn:sgnn_hn", baselines.sgnn_hn, brief=True),
    "lessr": ModelEntry("lessr:lessr", baselines.lessr, brief=True),
    "cl4srec": ModelEntry("attention:sasrec", baselines.cl4srec),
    "hstu": ModelEntry("hstu:hstu", baselines.hstu),
}


def find_model(name: str) -> ModelEntry:
    if is_own(name):
        return ModelEntry("own:own", functools.partial(own.own, name))
    if name not in MODELS:
        raise UsageError(
            f"--model is {name!r}; it must be one of {', '.join(MODELS)}. "
            + suggest(name, MODELS)
        )
    return MODELS[name]


def reads_ratings(model: ModelConfig) -> bool:
    return find_model(model.name).encodes is not None


def pretrains(config: Config) -> bool:
    """Whether a resolved configuration's model starts from pre-trained weights."""
    own = config.pretrain
    return bool(own.epochs and (own.aap or own.mip or own.map or own.sp))


Reading = Literal["separate", "joined", "hierarchical"]


def reading_of(model: ModelConfig) -> Reading:
    """How a model reads the sessions of one user."""
    if find_model(model.name).hierarchical:
        return "hierarchical"
    return model.sessions or "separate"
