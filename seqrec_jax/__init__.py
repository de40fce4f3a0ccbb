"""Next-item recommendation in JAX and Flax.

recommender = seqrec_jax.train("clicks.csv")
recommender.recommend(["sku-1", "sku-7"], k=5)
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from seqrec_jax.errors import UsageError

if TYPE_CHECKING:
    from seqrec_jax.experiments.comparison import compare
    from seqrec_jax.experiments.report.command import report
    from seqrec_jax.experiments.scaling import scale
    from seqrec_jax.experiments.search import Search
    from seqrec_jax.experiments.study import Study
    from seqrec_jax.experiments.tuning import tune
    from seqrec_jax.inspection.report import inspect
    from seqrec_jax.loading import load
    from seqrec_jax.models.next_item import Encoder
    from seqrec_jax.recommender import Recommendation, Recommender
    from seqrec_jax.runs import train
    from seqrec_jax.training.tracking import Event

__all__ = [
    "Encoder",
    "Event",
    "Recommendation",
    "Recommender",
    "Search",
    "Study",
    "UsageError",
    "compare",
    "inspect",
    "load",
    "report",
    "scale",
    "train",
    "tune",
]
_MODULES = {
    "Encoder": "models.next_item",
    "Event": "training.tracking",
    "Search": "experiments.search",
    "Study": "experiments.study",
    "compare": "experiments.comparison",
    "inspect": "inspection.report",
    "load": "loading",
    "report": "experiments.report.command",
    "scale": "experiments.scaling",
    "train": "runs",
    "tune": "experiments.tuning",
}


def __getattr__(name: str) -> Any:
    # JAX takes a second to import; `--help` and a mistyped flag need not wait.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULES.get(name, "recommender")
    return pkgutil.resolve_name(f"{__name__}.{module}:{name}")
