"""The sampled protocols: the few items that a target is ranked among.

They depend on the seed and the data alone, so all models get the same.
"""

import numpy as np

from seqrec_jax.config.schema import EvalConfig
from seqrec_jax.ranking.histories import Histories
from seqrec_jax.ranking.ranker import NO_ITEM


def shortlists(
    histories: Histories,
    targets_Q: np.ndarray,
    counts_V: np.ndarray,
    config: EvalConfig,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each target, then negatives from outside its history, without replacement.

    `NO_ITEM` fills a row where too few items are left.
    """
    assert config.negatives
    items, wanted = len(counts_V), min(config.negatives, len(counts_V))
    weights_V = counts_V if config.candidates == "popular" else np.ones(items)
    chances_V = weights_V / weights_V.sum()
    # A draw with replacement is one without, once its repeats are skipped.
    drawn_QxS = rng.choice(items, (len(targets_Q), 2 * wanted), p=chances_V)
    found_QxN = np.full((len(targets_Q), 1 + wanted), NO_ITEM)
    found_QxN[:, 0] = np.where(targets_Q < 0, NO_ITEM, targets_Q)
    taken_V = np.zeros(items + 1, bool)  # The spare place takes an unknown target.
    first_V, turns_S = np.zeros(items, int), np.arange(2 * wanted)
    for row, drawn in enumerate(drawn_QxS):
        seen = histories.items[histories.starts[row] : histories.ends[row]]
        taken_V[seen] = taken_V[targets_Q[row]] = True
        first_V[drawn] = len(drawn)
        np.minimum.at(first_V, drawn, turns_S)
        chosen = drawn[(first_V[drawn] == turns_S) & ~taken_V[drawn]][:wanted]
        if len(chosen) < wanted:  # The rest by a race of exponential clocks.
            taken_V[chosen] = True
            left = np.flatnonzero(~taken_V[:-1])
            clocks = rng.exponential(size=len(left)) / chances_V[left]
            chosen = np.append(chosen, left[clocks.argsort()])[:wanted]
        found_QxN[row, 1 : 1 + len(chosen)] = chosen
        taken_V[seen] = taken_V[targets_Q[row]] = taken_V[chosen] = False
    return found_QxN
