"""Negatives that a whole batch shares."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct


@struct.dataclass
class NegativeSampler:
    """Takes some of a batch's own targets, and draws more items by `count**alpha`.

    Attributes:
      thresholds_V: The cumulative draw probabilities, in units of 2**-32: float32
        could not tell the rare items of a large catalogue apart.
      log_q_V: The log of how often each item is expected among the negatives.
    """

    thresholds_V: jax.Array
    log_q_V: jax.Array
    draws: int = struct.field(pytree_node=False)
    in_batch: int = struct.field(pytree_node=False)

    @classmethod
    def from_counts(
        cls, counts: np.ndarray, draws: int, *, alpha: float = 0.5, in_batch: int = 0
    ) -> "NegativeSampler":
        """A sampler for items with the given, positive, training counts."""
        weights = np.asarray(counts, np.float64) ** alpha
        chances = weights / weights.sum()
        expected = draws * chances + in_batch * np.divide(counts, np.sum(counts))
        thresholds = np.minimum(np.cumsum(chances) * 2.0**32, 2**32 - 1)
        thresholds[-1] = 2**32 - 1
        return cls(
            jnp.asarray(thresholds.astype(np.uint32)),
            jnp.asarray(np.log(expected).astype(np.float32)),
            draws,
            in_batch,
        )

    def __call__(
        self, key: jax.Array, targets: jax.Array, where: jax.Array
    ) -> jax.Array:
        """`in_batch` evenly spaced targets, -1 where masked, and then the draws."""
        spaced = np.linspace(0, targets.size, self.in_batch, endpoint=False, dtype=int)
        own = jnp.where(where, targets, -1).ravel()[spaced]
        bits = jax.random.bits(key, (self.draws,), jnp.uint32)
        return jnp.concatenate([own, jnp.searchsorted(self.thresholds_V, bits)])
