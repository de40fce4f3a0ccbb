"""Next-item recommendation in JAX and Flax.

recommender = seqrec_jax.train("clicks.csv")
recommender.recommend(["sku-1", "sku-7"], k=5)
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from seqrec_jax.errors import UsageError

if TYPE_CHECKING:
    from seqrec_jax.experiments.scaling import scale
    from seqrec_jax.inspection.report import inspect
    from seqrec_jax.recommender import Recommendation, Recommender, load
    from seqrec_jax.runs import train

__all__ = [
    "Recommendation",
    "Recommender",
    "UsageError",
    "inspect",
    "load",
    "scale",
    "train",
]
_MODULES = {
    "train": "runs",
    "inspect": "inspection.report",
    "scale": "experiments.scaling",
}


def __getattr__(name: str) -> Any:
    # JAX takes a second to import; `--help` and a mistyped flag need not wait.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULES.get(name, "recommender")
    return pkgutil.resolve_name(f"{__name__}.{module}:{name}")
