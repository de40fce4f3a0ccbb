"""What is predicted, and from which batches: the next item at every position."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from seqrec_jax.config.schema import Config
from seqrec_jax.data import packing
from seqrec_jax.data.packing import Batch, Windows
from seqrec_jax.losses import (
    Candidates,
    NegativeSampler,
    blocked_loss,
    bpr_max_loss,
    full_softmax_loss,
    softmax_loss,
)
from seqrec_jax.losses.blocked import Loss
from seqrec_jax.models.next_item import NextItemModel


class Ids(NamedTuple):
    """The items that a step scores. Without negatives, it scores them all."""

    inputs: jax.Array
    targets: jax.Array
    negatives: jax.Array | None


@dataclass(frozen=True)
class NextItemObjective:
    model: NextItemModel
    config: Config
    mesh: Mesh

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and the length of a batch, whatever the mesh."""
        rows = self.config.train.batch_size
        length = self.config.train.window or self.config.model.max_length
        assert rows and length
        return rows, length

    def batches(
        self, items: np.ndarray, windows: Windows, rng: np.random.Generator
    ) -> Batch:
        """An epoch, as arrays of `[steps, rows, length]`."""
        shuffler = rng if self.config.train.shuffle else None
        if shuffler is not None:
            windows = windows.take(shuffler.permutation(len(windows.starts)))
        if self.config.train.window:
            return packing.session_parallel_batches(items, windows, *self.shape)
        return packing.packed_batches(items, windows, *self.shape, shuffler)[0]

    def sampler(self, counts: np.ndarray) -> NegativeSampler | None:
        loss = self.config.loss
        if loss.negatives is None:
            return None
        in_batch = min(loss.in_batch or 0, self.shape[0] * self.shape[1])
        return NegativeSampler.from_counts(
            counts, loss.negatives, alpha=loss.alpha or 0.0, in_batch=in_batch
        )

    def ids(self, batch: Batch, sampler: NegativeSampler | None, key: jax.Array) -> Ids:
        negatives = None
        if sampler is not None:
            rows = self.shape[0]  # Any more only pad the batch to fit the mesh.
            negatives = sampler(key, batch.targets[:rows], batch.weights[:rows] > 0)
        return Ids(batch.items, batch.targets, negatives)

    def loss(
        self,
        weights: Any,
        rows: Ids,
        ids: Ids,
        batch: Batch,
        carry: Any,
        sampler: NegativeSampler | None,
        key: jax.Array,
    ) -> tuple[jax.Array, Any]:
        """The mean loss and the next carry. `rows` locate `ids` in the tables."""

        def candidates(rows: jax.Array | None, ids: jax.Array | None) -> Candidates:
            found: Any = self.model.apply(weights, rows, method="candidates")
            vectors, bias = found
            if sampler is not None and self.config.loss.log_q:
                correction = self.config.loss.log_q * sampler.log_q_V[ids]
                bias = -correction if bias is None else bias - correction
            ids = jnp.arange(len(vectors)) if ids is None else ids
            return Candidates(ids, vectors, bias)

        queries_BxTxD, carry = self.model.apply(
            weights,
            batch._replace(items=rows.inputs),
            carry,
            True,
            rngs={"dropout": key},
        )
        total = blocked_loss(
            self._loss_function(),
            queries_BxTxD.reshape(batch.items.size, -1),
            candidates(rows.targets.ravel(), ids.targets.ravel()),
            candidates(rows.negatives, ids.negatives),
            batch.weights.ravel() / jnp.maximum(batch.weights.sum(), 1),
            mesh=self.mesh,
        )
        return total, carry

    def _loss_function(self) -> Loss:
        loss = self.config.loss
        if loss.name == "bpr-max":
            return functools.partial(
                bpr_max_loss, penalty=loss.penalty or 0.0, elu=loss.elu or 0.0
            )
        return full_softmax_loss if loss.name == "softmax" else softmax_loss
