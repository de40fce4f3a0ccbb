"""From a model's name and settings to the model."""

import dataclasses

from seqrec_jax.config.models import find_model
from seqrec_jax.config.schema import ModelConfig
from seqrec_jax.models.counting import CountingModel
from seqrec_jax.models.next_item import NextItemModel

Model = NextItemModel | CountingModel


def build_model(config: ModelConfig, items: int) -> Model:
    """The model of a resolved configuration, for a vocabulary of `items` items."""
    options = {k: v for k, v in dataclasses.asdict(config).items() if v is not None}
    return find_model(options.pop("name")).load()(items, **options)
