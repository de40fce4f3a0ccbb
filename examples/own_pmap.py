"""Trains our SASRec with our sampled softmax, inside your own `pmap` and optimiser.

JAX_NUM_CPU_DEVICES=4 python examples/own_pmap.py
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from seqrec_jax.data.packing import Batch, packed_batches, training_windows
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.losses import Candidates, blocked_loss, softmax_loss
from seqrec_jax.models.attention import sasrec

ITEMS, ROWS, LENGTH = 50, 8, 16
model = sasrec(ITEMS, dim=16, max_length=LENGTH, layers=1, inner_dim=16)
optimizer = optax.adam(0.02)


def loss(weights: Any, batch: Batch, everyones: jax.Array, count: jax.Array) -> Any:
    def candidates(ids: jax.Array) -> Candidates:
        return Candidates(ids, *model.apply(weights, ids, method="candidates"))

    queries, _ = model.apply(weights, batch)
    return blocked_loss(
        softmax_loss,
        queries.reshape(batch.targets.size, -1),
        candidates(batch.targets.ravel()),
        candidates(everyones),
        batch.weights.ravel() / count,
    )


@functools.partial(jax.pmap, axis_name="devices")
def step(weights: Any, moments: Any, batch: Batch) -> Any:
    # The negatives are the targets on all devices; -1 marks padding.
    own = jnp.where(batch.weights > 0, batch.targets, -1)
    everyones = jax.lax.all_gather(own, "devices").ravel()
    count = jax.lax.psum(batch.weights.sum(), "devices")
    found = jax.value_and_grad(loss)(weights, batch, everyones, count)
    value, gradients = jax.lax.psum(found, "devices")
    changes, moments = optimizer.update(gradients, moments)
    return optax.apply_updates(weights, changes), moments, value


def train(devices: int) -> list[float]:
    """The loss at each step, on sessions in which item i + 1 follows item i."""
    rng = np.random.default_rng(0)
    starts, lengths = rng.integers(ITEMS, size=1500), rng.integers(2, 8, 1500)
    log = Sequences.from_lists(
        [(x + np.arange(n)) % ITEMS for x, n in zip(starts, lengths, strict=True)]
    )
    windows = training_windows(log, LENGTH)
    epoch, _ = packed_batches(log.items, windows, ROWS, LENGTH, rng)
    batches = [Batch(*arrays) for arrays in zip(*epoch, strict=True)]

    weights = jax.jit(model.init)(jax.random.key(0), batches[0])
    state = weights, optimizer.init(weights)
    state, losses = jax.tree.map(lambda x: np.stack([x] * devices), state), []
    for batch in batches:
        shares = jax.tree.map(lambda x: x.reshape(devices, -1, LENGTH), batch)
        *state, value = step(*state, shares)
        losses.append(float(np.asarray(value)[0]))
    return losses


if __name__ == "__main__":
    losses = train(np.gcd(jax.local_device_count(), ROWS))
    print(f"The loss fell from {losses[0]:.2f} to {losses[-1]:.2f}.")
