"""A generated log, for timing: any number of items, and nothing to learn."""

import numpy as np

from seqrec_jax.data.events import Events

_HELD_OUT = 2  # The last events of a sequence, under leave-one-out.


def generated_log(items: int, length: int, targets: int = 0) -> Events:
    """Sequences that each fill a row of `length`, with at least so many targets.

    Every item is trained on once. All further events favour a few items, as clicks do.
    """
    rng = np.random.default_rng(0)
    sequences = -(-max(items, targets) // length)
    chosen = (items * rng.random((sequences, length + 1 + _HELD_OUT)) ** 3).astype(int)
    trained = chosen[:, :-_HELD_OUT]
    trained.flat[rng.permutation(trained.size)[:items]] = np.arange(items)
    return Events.from_rows(
        np.arange(sequences).repeat(chosen.shape[1]), chosen.ravel()
    )
