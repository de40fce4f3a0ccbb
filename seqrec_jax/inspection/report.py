"""`inspect`: a log as it is read, filtered and split."""

from typing import Any

import numpy as np

from seqrec_jax.config import settings
from seqrec_jax.data.events import Events
from seqrec_jax.data.sessions import ticks_per_second
from seqrec_jax.data.sources import Dataset, load_dataset, with_source
from seqrec_jax.data.splits import Part
from seqrec_jax.errors import UsageError
from seqrec_jax.inspection.biases import biases, warnings_of


def inspect(data: Any = None, **options: Any) -> dict[str, Any]:
    """What was read and how, and what will bias the results.

    It takes `train`'s data, and its `data` and `split` settings. `sequences`, `items`
    and `events` are as read, and the other figures follow the filters.
    """
    for name in settings.parse(options):
        if not name.startswith(("data", "split")) or name == "data.items":
            raise UsageError(f"Inspection ignores --{name}; remove it.")
    return audit(load_dataset(*with_source(settings.build(options), data)))


def audit(dataset: Dataset) -> dict[str, Any]:
    split, events, found = dataset.split, dataset.split.events, biases(dataset.split)
    return dataset.sizes | {
        "read": [receipt.as_dict() for receipt in dataset.receipts],
        "kept": events.sizes(),
        "split": {"method": dataset.config.split.method or "fixed test set"}
        | {part.name.lower(): len(split.queries(part)) for part in Part},
        "lengths": _lengths(events.sequences.lengths),
        "popularity": _popularity(events),
        "time_span": _span(events),
        "biases": found,
        "warnings": warnings_of(found),
    }


def _lengths(lengths: np.ndarray) -> dict[str, Any]:
    return {
        "median": int(np.median(lengths)),
        "mean": float(lengths.mean()),
        "percentile_95": int(np.quantile(lengths, 0.95)),
        "longest": int(lengths.max()),
        "single_events": int((lengths == 1).sum()),
    }


def _popularity(events: Events) -> dict[str, Any]:
    counts = np.bincount(events.sequences.items)
    order = np.argsort(-counts, kind="stable")
    head = counts[order[: -(-len(order) // 100)]]
    return {
        "top_items": {events.item_ids[item]: int(counts[item]) for item in order[:5]},
        "events_of_top_percent": float(head.sum() / counts.sum()),
        "items_seen_once": int((counts == 1).sum()),
    }


def _span(events: Events) -> list[Any] | None:
    """The first and the last time: in UTC, or as numbers if their unit is unknown."""
    if events.times is None:
        return None
    ends, ticks = (
        [events.times.min().item(), events.times.max().item()],
        ticks_per_second(events),
    )
    if not ticks:
        return ends
    return [
        str(np.datetime64(int(np.clip(end / ticks, -1e17, 1e17)), "s")) for end in ends
    ]
