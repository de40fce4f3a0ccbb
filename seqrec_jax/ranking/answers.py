"""How a state did on each query, for intervals, paired tests and reports."""

from typing import Any, NamedTuple

import numpy as np

LISTED = 10  # The length of the lists that coverage and examples are of.
_EXAMPLES = 6


class Answers(NamedTuple):
    """Q is in the order of `Split.queries`, and V in that of the state's vocabulary.

    Attributes:
      ranks_Q: Each target's place in its list; infinite beyond the last cutoff.
      listed_V: How many lists have each item among their first `LISTED`.
      examples: Those first ids for each of `example_queries`; empty text pads them.
      errors_Q: In place of all three: each predicted rating, less the true one.
    """

    ranks_Q: Any = None
    listed_V: Any = None
    examples: Any = None
    errors_Q: Any = None


def example_queries(queries: int) -> np.ndarray:
    """Spread evenly, so that nobody picks them."""
    return np.unique(np.linspace(0, queries, _EXAMPLES + 2, dtype=int)[1:-1])[:queries]
