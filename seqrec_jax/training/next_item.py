"""The usual objective: predict the next item at every position."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from seqrec_jax import losses
from seqrec_jax.config.models import reading_of
from seqrec_jax.config.own_code import code_of, is_own
from seqrec_jax.config.schema import LossConfig
from seqrec_jax.data import packing
from seqrec_jax.data.packing import Batch, Windows
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.data.timelines import Track
from seqrec_jax.data.traits import Traits
from seqrec_jax.losses import Candidates, NegativeSampler, PositionSampler
from seqrec_jax.losses.paired import paired_loss
from seqrec_jax.losses.scores import Loss
from seqrec_jax.models.next_item import NextItemModel, blank_batch
from seqrec_jax.parallel.backend import backend
from seqrec_jax.parallel.random import for_share
from seqrec_jax.parallel.shards import table_rows
from seqrec_jax.training.objective import Epoch, Objective, Outcome

Sampler = NegativeSampler | PositionSampler | None


class Ids(NamedTuple):
    """The items that a step scores. Without negatives, it scores them all."""

    inputs: jax.Array
    targets: jax.Array
    negatives: jax.Array | None


@dataclass(frozen=True)
class PackedObjective(Objective):
    """One whose batches are windows of sequences, side by side in rows."""

    separable = True

    @property
    def shape(self) -> tuple[int, int]:
        length = self.config.train.window or self.config.model.max_length
        assert length
        return self.rows, length

    @property
    def dtype(self) -> str:
        return self.config.train.precision or backend().precision

    def epoch(self, track: Track, windows: Windows, rng: np.random.Generator) -> Epoch:
        shuffler = rng if self.config.train.shuffle else None
        if shuffler is not None:
            windows = windows.take(shuffler.permutation(len(windows.starts)))
        if reading_of(self.config.model) != "separate":  # A user takes many steps.
            windows = packing.shortest_last(windows, self.shape[0])
        if self.config.train.window:
            layout = packing.session_parallel(windows, *self.shape)
        else:
            layout = packing.packed(windows, *self.shape, shuffler)

        def batches(steps: slice, rows: slice) -> Batch:
            return track.complete(layout.fill(track.sequences.items, steps, rows))

        return Epoch(len(layout.row_starts), int(windows.counted.sum()), batches)


@dataclass(frozen=True)
class NextItemObjective(PackedObjective):
    model: NextItemModel

    @property
    def items(self) -> int:
        return self.model.head.items

    @property
    def sparse_items(self) -> int | None:
        return None if self.config.loss.negatives is None else self.items

    def initial(self, key: jax.Array, traits: Traits, sampler: Any) -> tuple[Any, Any]:
        (queries, _), weights = self.model.init_with_output(
            key, blank_batch(), traits=traits
        )
        return weights, self.model.initial_carry(self.rows, queries.shape[-1])

    def windows(self, sequences: Sequences, where: np.ndarray | None = None) -> Windows:
        """`where` picks the events that must be learned; all by default."""
        assert self.config.model.max_length
        sliding = self.config.train.fragments or not self.model.one_pass
        cut = packing.fragments if sliding else packing.training_windows
        return cut(sequences, self.config.model.max_length, where)

    def sampler(self, counts: np.ndarray, sequences: Sequences) -> Sampler:
        loss = self.config.loss
        if loss.negatives is None:
            return None
        if loss.sampling == "per-position":
            return PositionSampler.from_sequences(sequences, self.items, loss.negatives)
        in_batch = min(loss.in_batch or 0, self.shape[0] * self.shape[1])
        return NegativeSampler.from_counts(
            counts, loss.negatives, alpha=loss.alpha or 0.0, in_batch=in_batch
        )

    def ids(self, batch: Batch, sampler: Sampler, key: jax.Array) -> Ids:
        negatives = None
        if isinstance(sampler, NegativeSampler):
            rows = self.shape[0]  # Any more only pad the batch to fit the mesh.
            negatives = sampler(key, batch.targets[:rows], self._in_batch(batch)[:rows])
        elif sampler is not None:
            drawn_QxN = sampler(key, batch.sources.ravel())
            negatives = jnp.where(batch.weights.reshape(-1, 1) > 0, drawn_QxN, -1)
        return Ids(batch.items, batch.targets, negatives)

    def _in_batch(self, batch: Batch) -> jax.Array:
        """True for the targets that can serve as negatives."""
        return batch.weights > 0

    def loss(
        self,
        weights: Any,
        traits: Traits,
        rows: Ids,
        ids: Ids,
        batch: Batch,
        carry: Any,
        sampler: Sampler,
        key: jax.Array,
    ) -> tuple[jax.Array, Outcome]:
        queries_BxTxD, carry = self.model.clone(dtype=self.dtype).apply(
            weights,
            batch._replace(items=rows.inputs),
            carry,
            True,
            traits,
            rngs={"dropout": key},
        )
        scored = functools.partial(self._candidates, weights, traits, key, sampler)
        targets = scored(rows.targets.ravel(), ids.targets.ravel())
        units = self.model.bloom_outputs()
        if sampler is None and units:
            # Bloom's loss: a softmax over the rows, less the mean score of the code.
            mean = functools.partial(jnp.multiply, 1 / traits.codes.shape[1])
            targets = Candidates(targets.ids, *jax.tree.map(mean, targets[1:]))
            every = jnp.arange(units)
            each_row = Traits(codes=every[:, None])
            others = self._candidates(weights, each_row, key, None, None, every)
        elif ids.negatives is None:
            every = jnp.arange(table_rows(self.items, self.mesh))
            others = scored(None, jnp.where(every < self.items, every, -1))
        else:
            others = scored(rows.negatives, ids.negatives)
        if self.config.loss.mask_hits is False:
            targets = targets._replace(ids=jnp.full_like(targets.ids, -1))
        loss = loss_function(self.config.loss, self.items, others.ids.shape[-1])
        shares_Q = batch.weights.ravel() / jnp.maximum(batch.weights.sum(), 1)
        task = queries_BxTxD.reshape(batch.items.size, -1), targets, others, shares_Q
        if not self.model.head.is_product:
            scores: Any = functools.partial(self.model.apply, weights, method="scores")
            return paired_loss(loss, scores, *task), Outcome(carry, batch)
        total = losses.blocked_loss(
            loss,
            *task,
            mesh=self.mesh,
            dtype=self.dtype,
            skip_unweighted=not self.model.one_pass,
        )
        return total, Outcome(carry, batch)

    def _candidates(
        self,
        weights: Any,
        traits: Traits,
        key: jax.Array,
        sampler: Sampler,
        rows: jax.Array | None,
        ids: jax.Array,
    ) -> Candidates:
        # Keyed by item, a target has the same dropout as its copy among the others.
        keys = jax.vmap(jax.random.fold_in, (None, 0))(for_share(key, 0), ids.ravel())
        found: Any = self.model.apply(weights, rows, traits, keys, method="candidates")
        vectors, bias = found
        if isinstance(sampler, NegativeSampler) and self.config.loss.log_q:
            correction = self.config.loss.log_q * sampler.log_q_V[ids]
            bias = -correction if bias is None else bias - correction
        return Candidates(ids, vectors, bias)


def loss_function(config: LossConfig, items: int, negatives: int) -> Loss:
    if config.name and is_own(config.name):
        return code_of("loss", config.name)
    beta = losses.gbce_beta(negatives, items, config.calibration or 0.0)
    # Scores start near 0. At the odds of a target among its negatives instead, they
    # need not all be pushed down first, which a model takes many epochs to get over.
    log_odds = math.log(beta / negatives)

    def binary(pos: jax.Array, neg: jax.Array, *, where: jax.Array) -> jax.Array:
        return losses.bce_loss(pos + log_odds, neg + log_odds, where=where, beta=beta)

    functions: dict[str | None, Loss] = {
        "softmax": losses.full_softmax_loss,
        "sampled-softmax": losses.softmax_loss,
        "bce": binary,
        "gbce": binary,
        "bpr": losses.bpr_loss,
        "top1": losses.top1_loss,
        "bpr-max": functools.partial(
            losses.bpr_max_loss,
            penalty=0.0 if config.penalty is None else config.penalty,
        ),
        "top1-max": losses.top1_max_loss,
    }
    return losses.with_activation(
        functions[config.name], config.activation or "linear", depth=config.elu or 0.0
    )
