"""The counting baselines."""

from seqrec_jax.config.defaults.common import Statistics
from seqrec_jax.config.settings import Settings


def pop(data: Statistics, given: Settings) -> Settings:
    return {}


def item_knn(data: Statistics, given: Settings) -> Settings:
    return {"model.neighbours": 100, "model.shrinkage": 20.0}
