"""Several processes run one program. JAX's runtime does all the talking.

Every process must call these functions, in the same order. Alone, they cost nothing.
"""

import hashlib

import jax
import numpy as np
from jax.experimental import multihost_utils

from seqrec_jax.errors import UsageError


def is_writer() -> bool:
    """One process prints, and writes the run folder."""
    return jax.process_index() == 0


def highest(*numbers: int) -> list[int]:
    """For each of some numbers, the highest that any process has."""
    if jax.process_count() == 1:
        return list(numbers)
    each = multihost_utils.process_allgather(np.array(numbers, np.int32))
    return each.max(0).tolist()


def wait_for_all() -> None:
    highest(0)


def require_same(value: object, otherwise: str) -> None:
    """Processes that disagree would wait for each other, or train on nonsense."""
    digest = int.from_bytes(hashlib.sha256(repr(value).encode()).digest()[:4]) // 2
    if highest(digest, -digest) != [digest, -digest]:
        raise UsageError(otherwise)
