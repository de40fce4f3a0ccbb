"""Where a model does well, and what it recommends."""

from typing import NamedTuple

import numpy as np

from seqrec_jax.data.splits import Part, Split
from seqrec_jax.experiments.study import Study
from seqrec_jax.ranking.answers import LISTED
from seqrec_jax.text_tables import Table

_QUANTILES = 5
HEAD = 0.1  # The share of the items that count as popular.


class Grouping(NamedTuple):
    """`groups` picks test queries, by each group's name."""

    title: str
    groups: dict[str, np.ndarray]


def groupings(split: Split, rated: bool) -> list[Grouping]:
    sequences, queries = split.events.sequences, split.queries(Part.TEST)
    lengths, title = sequences.positions()[queries], "items in the history"
    if rated:
        known = sequences.keep(split.parts < Part.TEST).lengths
        lengths, title = known[sequences.owners()[queries]], "ratings by the user"
    counts = training_counts(split)[sequences.items[queries]]
    found = [
        Grouping(title, _in_ranges(lengths)),
        Grouping("training events of the target", _in_ranges(counts)),
    ]
    repeated = sequences.repeats()[queries]
    if repeated.any():
        kinds = {"new": ~repeated, "repeated": repeated}
        groups = {name: where for name, where in kinds.items() if where.any()}
        found.append(Grouping("the target", groups))
    return found


def training_counts(split: Split) -> np.ndarray:
    """Of each item of the log."""
    trained = split.events.sequences.items[split.parts == Part.TRAIN]
    return np.bincount(trained, minlength=len(split.events.item_ids))


def _in_ranges(numbers: np.ndarray) -> dict[str, np.ndarray]:
    """Groups of about one size. 0 is always one by itself."""
    shares = np.arange(1, _QUANTILES) / _QUANTILES
    places = np.searchsorted(np.append(0, np.quantile(numbers, shares)), numbers)
    groups = {}
    for place in np.unique(places):
        where = places == place
        low, high = numbers[where].min(), numbers[where].max()
        groups[f"{low}" if low == high else f"{low}-{high}"] = where
    return groups


def ranks_all_items(study: Study) -> bool:
    return not study.rated and study.dataset.config.eval.candidates == "all"


def listed_shares(study: Study, label: str) -> list[np.ndarray]:
    """For each seed, each known item's share of all lists; the most popular first."""
    counts = [run.answers.listed_V for run in study.results[label] if run.answers]
    return [each / max(each.sum(), 1) for each in counts]


def target_shares(split: Split) -> np.ndarray:
    """The same of the test targets, among the items of the training events."""
    counts = training_counts(split)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    targets = split.events.sequences.items[split.queries(Part.TEST)]
    hits = np.bincount(targets, minlength=len(counts))[order]
    return hits / max(int(hits.sum()), 1)


def exposure_table(study: Study) -> Table:
    def cells(shares: list[np.ndarray]) -> list[str]:
        coverage, head, gini = np.mean([exposure(each) for each in shares], axis=0)
        return [f"{coverage:.1%}", f"{head:.1%}", f"{gini:.3f}"]

    rows = [[label, *cells(listed_shares(study, label))] for label in study.labels]
    return Table(
        ["model", "coverage", "popular items", "Gini"],
        [*rows, ["(the test targets)", *cells([target_shares(study.dataset.split)])]],
        f"Coverage is the share of the known items that are in some top {LISTED}. The "
        f"next column is the share of those places that the most popular {HEAD:.0%} of "
        "the items get. Gini is 0 if all items are listed equally often, and near 1 if "
        "a few fill all lists.",
    )


def exposure(shares_V: np.ndarray) -> tuple[float, float, float]:
    """Coverage, the popular items' share, and Gini's coefficient."""
    items = len(shares_V)
    gini = np.sort(shares_V) @ (2 * np.arange(items) + 1 - items) / items
    head = shares_V[: max(round(HEAD * items), 1)].sum()
    return float(np.mean(shares_V > 0)), float(head), float(gini)
