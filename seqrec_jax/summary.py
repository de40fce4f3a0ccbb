"""A run's metrics in words and as a table, for terminals, notebooks and reports."""

from typing import Any

from seqrec_jax.config.schema import RANKING_METRICS
from seqrec_jax.text_tables import Table

_SECTIONS = ("validation", "test", "test_new")
RATED = "held-out ratings"  # A rating model's candidates.


def sections_of(metrics: dict[str, Any]) -> list[str]:
    return [name for name in _SECTIONS if name in metrics]


def is_rated(protocol: dict[str, Any]) -> bool:
    return protocol["candidates"] == RATED


def metrics_table(metrics: dict[str, Any]) -> Table:
    protocol, sections = metrics["protocol"], sections_of(metrics)
    rows = [["queries", *(str(metrics[section]["queries"]) for section in sections)]]
    for name in ("rmse", "baseline_rmse") if is_rated(protocol) else RANKING_METRICS:
        values = (metrics[section].get(name) for section in sections)
        rows.append([name, *("-" if x is None else f"{x:.4f}" for x in values)])
    return Table(["", *sections], rows, f"{protocol['model']}; {in_words(protocol)}")


def in_words(protocol: dict[str, Any]) -> str:
    split, candidates = f"split: {protocol['split']}", protocol["candidates"]
    if is_rated(protocol):
        return f"{split}; {RATED} predicted; the baseline is user and item biases"
    ranked = (
        "all items ranked"
        if candidates == "all items"
        else f"ranked among {candidates}"
    )
    seen = "excluded" if protocol["exclude_seen"] else "kept"
    return f"{split}; {ranked}, seen items {seen}"
