"""A few test queries with their lists, and what a model attends to in one."""

from typing import NamedTuple

import numpy as np

from seqrec_jax.data.splits import Part
from seqrec_jax.errors import UsageError
from seqrec_jax.experiments.study import Study
from seqrec_jax.ranking.answers import LISTED, example_queries

_ATTENDED = 12


class Example(NamedTuple):
    """Items are given by id.

    Attributes:
      history: Its newest items, oldest first.
      length: Of the whole history.
      lists: Each model's, from its first seed.
      ratings: For rating models instead: the true one, and each prediction.
    """

    history: list[str]
    length: int
    target: str
    lists: dict[str, list[str]]
    ratings: dict[str, float]


class Maps(NamedTuple):
    label: str
    items: list[str | None]
    weights: np.ndarray


def examples(study: Study) -> list[Example]:
    split, found = study.dataset.split, []
    events, queries = split.events, split.queries(Part.TEST)
    sequences, ids = events.sequences, events.item_ids
    for number, query in enumerate(example_queries(len(queries))):
        event = queries[query]
        owner = np.searchsorted(sequences.offsets, event, side="right") - 1
        own = np.arange(*sequences.offsets[owner : owner + 2])
        read = own[split.parts[own] < Part.TEST if study.rated else own < event]
        history = [ids[item] for item in sequences.items[read[-LISTED:]]]
        example = Example(history, len(read), ids[sequences.items[event]], {}, {})
        for label in study.labels:
            answers = study.results[label][0].answers
            assert answers
            if events.ratings is None:
                example.lists[label] = list(
                    filter(None, answers.examples[number].tolist())
                )
            else:
                true = example.ratings.setdefault("(true)", events.ratings[event])
                example.ratings[label] = true + answers.errors_Q[query]
        found.append(example)
    return found


def attention_maps(study: Study) -> list[Maps]:
    """For each model that has them, of the test history nearest to a legible length."""
    events, queries = study.dataset.split.events, study.dataset.split.queries(Part.TEST)
    lengths = events.sequences.positions()[queries]
    chosen = np.abs(lengths - _ATTENDED).argmin()
    read = np.arange(-min(lengths[chosen], _ATTENDED), 0) + queries[chosen]
    history = [events.item_ids[item] for item in events.sequences.items[read]]
    found = []
    for label in study.labels:
        if study.results[label][0].config.model.heads:
            try:
                found.append(Maps(label, *study.recommender(label).attention(history)))
            except UsageError:  # It knows none of these items, or is the user's own.
                continue
    return found
