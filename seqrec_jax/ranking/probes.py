"""What a model makes of repeated items. `docs/attention.md` explains each line."""

import numpy as np

from seqrec_jax.data.sequences import Sequences
from seqrec_jax.ranking.blended import network_of
from seqrec_jax.ranking.evaluation import Queries
from seqrec_jax.ranking.histories import Histories
from seqrec_jax.ranking.metrics import Metrics, metrics_of
from seqrec_jax.ranking.ranker import Ranker
from seqrec_jax.ranking.scorers import NeuralScorer
from seqrec_jax.ranking.vectors import by_vectors, unit

_PROBED_ITEMS = 1000
_CLICKS = (1, 2, 5, 10)
_ALIKE = 10  # An item resembles its nearest ones by cosine, itself included.
_TIMES_SEEN = {"0": 0, "1": 1, "2": 2, "3-4": 3, "5+": 5}


def probes(
    ranker: Ranker, queries: Queries, ranks: np.ndarray, log: Sequences
) -> dict[str, Metrics]:
    """The repeat analysis; and for a model that has item vectors, the two probes."""
    groups = np.digitize(log.times_seen()[queries.events], list(_TIMES_SEEN.values()))
    found = {
        f"target_seen_{name}": metrics_of(ranks[groups == group], [20])
        for group, name in enumerate(_TIMES_SEEN, 1)
    }
    if network := network_of(ranker.scorer):
        space = _Space(ranker, network)
        found |= _consistency(space) | _after_repeats(space, queries, ranks)
    return found


class _Space:
    """A model's item vectors and encoded histories, all of unit length."""

    def __init__(self, ranker: Ranker, scorer: NeuralScorer) -> None:
        self._ranker, self._scorer = ranker, scorer
        self.items_VxD = unit(scorer.item_vectors()[0])

    def encode(self, histories: Histories) -> np.ndarray:
        return unit(self._scorer.queries(histories))

    def nearest(self, vectors_QxD: np.ndarray, k: int) -> np.ndarray:
        ranker = by_vectors(self._ranker, self.items_VxD, vectors_QxD)
        each = np.arange(len(vectors_QxD))
        found = ranker.lists(Histories(each, each, each + 1), k)
        return np.concatenate([lists.items for _, lists in found])


def _consistency(space: _Space) -> dict[str, Metrics]:
    """Encodes (a), (a, a) and so on, for items of every popularity."""
    size = len(space.items_VxD)
    items = np.linspace(0, size - 1, min(size, _PROBED_ITEMS)).astype(np.int32)
    found: dict[str, Metrics] = {}
    for clicks in _CLICKS:
        starts = clicks * np.arange(len(items))
        states = space.encode(Histories(items.repeat(clicks), starts, starts + clicks))
        found[f"one_item_times_{clicks}"] = {
            "queries": len(items),
            "cosine": float((states * space.items_VxD[items]).sum(-1).mean()),
            "drifted": float((space.nearest(states, 1)[:, 0] != items).mean()),
        }
    return found


def _after_repeats(
    space: _Space, queries: Queries, ranks: np.ndarray
) -> dict[str, Metrics]:
    """Histories that end in (a, a) and go on to an item like a, and all the others."""
    histories = queries.histories
    chosen = np.flatnonzero(histories.ends - histories.starts > 1)
    last, before = (histories.items[histories.ends[chosen] - k] for k in (1, 2))
    chosen, last = chosen[last == before], last[last == before]
    if len(chosen):
        repeated, which = np.unique(last, return_inverse=True)
        alike_QxK = space.nearest(space.items_VxD[repeated], _ALIKE)[which]
        resembles = (alike_QxK == queries.targets[chosen, None]).any(1)
        chosen, last = chosen[resembles], last[resembles]
    own = metrics_of(ranks[chosen], [20])
    if len(chosen):
        nearest = space.nearest(space.encode(histories.take(chosen)), 1)[:, 0]
        own["drifted"] = float((nearest != last).mean())
    others = metrics_of(np.delete(ranks, chosen), [20])
    return {"alike_after_repeat": own, "other_queries": others}
