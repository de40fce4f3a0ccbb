"""S3-Rec's four pre-training objectives. `docs/attention.md` gives their formulas."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from seqrec_jax import losses
from seqrec_jax.data import packing
from seqrec_jax.data.packing import Batch, Windows
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.data.traits import Traits
from seqrec_jax.losses import Candidates, PositionSampler
from seqrec_jax.models.next_item import blank_batch
from seqrec_jax.models.s3rec import Pretrainer, Views
from seqrec_jax.models.tables import sum_of_rows
from seqrec_jax.models.transformer import same_sequence
from seqrec_jax.training.next_item import PackedObjective
from seqrec_jax.training.objective import Outcome


class Sources(NamedTuple):
    """Where negatives come from: items that a sequence lacks, and all events joined."""

    outside: PositionSampler
    events: Any


class Task(NamedTuple):
    """A batch, and BxT arrays of what was drawn for it.

    Attributes:
      last: True at the end of each sequence.
      masked: True for the items that MIP and MAP predict.
      span: True for the items that SP predicts.
      others: The items, with a span from elsewhere in the place of that one.
    """

    batch: Batch
    last: jax.Array
    masked: jax.Array
    span: jax.Array
    others: jax.Array

    @property
    def weights(self) -> jax.Array:
        return self.batch.weights


class Ids(NamedTuple):
    items: jax.Array
    others: jax.Array
    negatives: jax.Array


@dataclass(frozen=True)
class PretrainingObjective(PackedObjective):
    model: Pretrainer
    items: int

    @property
    def sparse_items(self) -> int:
        return self.items

    def initial(self, key: jax.Array, traits: Traits, sampler: Any) -> tuple[Any, Any]:
        return self.model.init(key, Views(blank_batch())), ()

    def windows(self, sequences: Sequences) -> Windows:
        length = self.shape[1]
        if not self.config.pretrain.prefixes:
            return packing.whole_windows(sequences, length, length)
        lengths = np.minimum(sequences.positions() + 1, length)
        starts = np.arange(len(lengths)) + 1 - lengths
        return Windows(starts, lengths, lengths).take(lengths > 1)

    def sampler(self, sequences: Sequences) -> Sources:
        draws = self.config.pretrain.negatives or 1
        outside = PositionSampler.from_sequences(sequences, self.items, draws)
        return Sources(outside, sequences.items)

    def task(self, batch: Batch, sampler: Sources, key: jax.Array) -> Task:
        positions, real = batch.positions, batch.weights > 0
        lengths = same_sequence(positions).sum(-1)
        keys = iter(jax.random.split(key, 4))

        def below(limit: jax.Array) -> jax.Array:
            """A number for each sequence: the one that its first position draws."""
            drawn = jax.random.randint(next(keys), positions.shape, 0, limit)
            firsts = jnp.arange(positions.shape[1]) - positions
            return jnp.take_along_axis(drawn, firsts, axis=1)

        last = real & (positions == lengths - 1)
        chances = jax.random.uniform(next(keys), positions.shape)
        masked = last | real & (chances < (self.config.pretrain.mask_share or 0.0))
        size = 1 + below(lengths // 2)
        within = positions - below(lengths - size + 1)
        span = real & (within >= 0) & (within < size)
        elsewhere = jnp.asarray(sampler.events)[
            below(len(sampler.events) - size + 1) + within
        ]
        return Task(batch, last, masked, span, jnp.where(span, elsewhere, batch.items))

    def ids(self, task: Task, sampler: Sources, key: jax.Array) -> Ids:
        drawn_BxTxN = sampler.outside(key, task.batch.sources)
        negatives = jnp.where(task.masked[..., None], drawn_BxTxN, -1)
        return Ids(task.batch.items, task.others, negatives)

    def loss(
        self,
        weights: Any,
        traits: Traits,
        rows: Ids,
        ids: Ids,
        task: Task,
        carry: Any,
        sampler: Sources,
        key: jax.Array,
    ) -> tuple[jax.Array, Outcome]:
        """The weighted sum over the batch, divided by its number of items."""
        given = self.config.pretrain
        model = self.model.clone(dtype=self.dtype).bind(weights, rngs={"dropout": key})

        def view(hidden: jax.Array, items: jax.Array = rows.items) -> Batch:
            return task.batch._replace(items=items, weights=hidden.astype(float))

        views = Views(
            view(task.masked) if given.aap or given.mip or given.map else None
        )
        if given.sp:
            rest = ~task.span
            views = Views(
                views[0], view(task.span), view(rest), view(rest, rows.others)
            )
        states: Any = model(views, train=True)

        total = jnp.zeros(())
        if given.mip:
            queries = model.mip(states.masked)
            pos = (queries * model.table(rows.items)).sum(-1)
            neg = (queries[:, :, None] * model.table(rows.negatives)).sum(-1)
            found = losses.contrastive_loss(pos, neg, where=ids.negatives >= 0)
            total += given.mip * found.sum()
        if given.sp:
            queries = model.sp(states.context)
            pos = (queries * states.segment).sum(-1)
            neg = (queries * states.other_segment).sum(-1, keepdims=True)
            found = losses.contrastive_loss(pos, neg, where=task.last[..., None])
            total += given.sp * found.sum()
        if given.aap or given.map:
            total += self._attribute_loss(model, traits, rows, task, states.masked)
        return total / jnp.maximum(task.batch.weights.sum(), 1), Outcome(carry, task)

    def _attribute_loss(
        self, model: Any, traits: Traits, rows: Ids, task: Task, states: jax.Array
    ) -> jax.Array:
        """AAP where the item is shown, and MAP where it is hidden, in one pass."""
        given, items_Q = self.config.pretrain, rows.items.ravel()
        shown = model.table(rows.items) if given.form == "paper" else states
        queries = jnp.where(task.masked[..., None], model.map(states), model.aap(shown))
        queries_QxD, table_AxD = queries.reshape(len(items_Q), -1), model.attributes_AxD
        held_QxL = jnp.asarray(traits.term_weights)[items_Q]
        weights = jnp.where(task.masked, given.map or 0.0, given.aap or 0.0)
        weights_Q = (weights * task.batch.weights).ravel() * held_QxL.any(-1)

        own = sum_of_rows(table_AxD, traits.terms, items_Q, traits.term_weights)
        every = losses.blocked_loss(
            _log_partition if given.form == "paper" else losses.multi_label_loss,
            queries_QxD,
            Candidates(jnp.full_like(items_Q, -1), own),
            Candidates(jnp.arange(len(table_AxD)), table_AxD),
            weights_Q,
            dtype=self.dtype,
        )
        if given.form == "code":
            return every
        own_QxLxD = table_AxD[jnp.asarray(traits.terms)[items_Q]]
        pos_QxL = jax.nn.sigmoid((queries_QxD[:, None] * own_QxLxD).sum(-1))
        mean_Q = (pos_QxL * held_QxL).sum(-1) / jnp.maximum(held_QxL.sum(-1), 1)
        return every - weights_Q @ mean_Q


def _log_partition(pos: jax.Array, every: jax.Array, *, where: object) -> jax.Array:
    """InfoNCE's second term, for the paper's `f = sigmoid(score)`."""
    return jnp.log(jnp.exp(jax.nn.sigmoid(every)).sum(-1))
