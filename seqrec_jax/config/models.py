"""The table of model names."""

import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

from seqrec_jax.config import defaults
from seqrec_jax.config.settings import Settings
from seqrec_jax.errors import UsageError, suggest


class ModelEntry(NamedTuple):
    """Where a model is, and its defaults. It takes only the settings that they name."""

    path: str
    defaults: Callable[[defaults.Statistics, Settings], Settings]

    def load(self) -> Any:
        return pkgutil.resolve_name(f"seqrec_jax.models.{self.path}")


MODELS = {
    "sasrec": ModelEntry("attention:sasrec", defaults.sasrec),
    "gru4rec": ModelEntry("recurrent:gru4rec", defaults.gru4rec),
    "pop": ModelEntry("counting:Popularity", defaults.pop),
    "item-knn": ModelEntry("counting:ItemKnn", defaults.item_knn),
}


def find_model(name: str) -> ModelEntry:
    if name not in MODELS:
        raise UsageError(
            f"--model is {name!r}; it must be one of {', '.join(MODELS)}. "
            + suggest(name, MODELS)
        )
    return MODELS[name]
