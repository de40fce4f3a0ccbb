"""The autoencoders' objective: reproduce the ratings that a row has.

A batch only names rows. The step finds their E entries in the sparse matrix.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from seqrec_jax import losses
from seqrec_jax.data.traits import Traits
from seqrec_jax.models.autoencoder import Autoencoder
from seqrec_jax.models.dropout import Dropout
from seqrec_jax.models.knobs import is_on
from seqrec_jax.models.tables import TABLES
from seqrec_jax.training.entries import Entries
from seqrec_jax.training.objective import Epoch, Objective, Outcome


class Matrix(NamedTuple):
    """Compressed sparse rows, of ratings that are all above 0."""

    offsets: Any
    columns: Any
    values: Any


class RowBatch(NamedTuple):
    """The numbers of some rows, and how many ratings each has."""

    rows: Any
    weights: Any


class Task(NamedTuple):
    """A batch's entries; a value of 0 is padding.

    Attributes:
      slots_E: Each one's row within the batch.
      real_B: False for a row of padding.
      key: For dropout; each update passes on another.
      outputs_BxC: The last update's output, which re-feeding takes as its ratings.
    """

    slots_E: jax.Array
    columns_E: jax.Array
    values_E: jax.Array
    real_B: jax.Array
    key: jax.Array
    outputs_BxC: jax.Array | None = None


def strata(matrix: scipy.sparse.csr_array, rows: int) -> np.ndarray:
    """`[rows, steps]` row numbers, longest first, and then -1.

    A batch takes one from each line, so all batches hold about as many ratings.
    """
    order = np.argsort(-np.diff(matrix.indptr), kind="stable")
    return np.pad(order, (0, -len(order) % rows), constant_values=-1).reshape(rows, -1)


def _lengths(matrix: scipy.sparse.csr_array) -> np.ndarray:
    """Of each row, and then 0 for row -1."""
    return np.pad(np.diff(matrix.indptr), (0, 1)).astype(np.int32)


def epoch_of(
    matrix: scipy.sparse.csr_array, rows: int, rng: np.random.Generator
) -> Epoch:
    chosen = rng.permuted(strata(matrix, rows), axis=1).T.astype(np.int32)
    lengths = _lengths(matrix)

    def batches(steps: slice, rows: slice) -> RowBatch:
        return RowBatch(
            np.maximum(chosen[steps, rows], 0), lengths[chosen[steps, rows]]
        )

    return Epoch(len(chosen), matrix.nnz, batches)


def most_entries(matrix: scipy.sparse.csr_array, rows: int) -> int:
    return int(_lengths(matrix)[strata(matrix, rows)[:, 0]].sum())


@dataclass(frozen=True)
class RatingObjective(Objective):
    """`entries` is the most that a batch holds."""

    model: Autoencoder
    entries: int

    @property
    def sparse_items(self) -> int | None:
        columns = self.model.columns
        dense = self.entries >= columns or self.config.train.refeeds
        return None if dense else columns

    def initial(
        self, key: jax.Array, traits: Traits, sampler: Matrix
    ) -> tuple[Any, Any]:
        weights: Any = self.model.init(key, jnp.zeros((1, self.model.columns)))
        # Each output starts at its column's mean, shrunk towards that of all ratings.
        mean, zeros = sampler.values.mean(), jnp.zeros(self.model.columns)
        sums = zeros.at[sampler.columns].add(sampler.values - mean)
        weights[TABLES]["bias"] = mean + sums / (zeros.at[sampler.columns].add(1) + 10)
        return weights, ()

    def task(self, batch: RowBatch, sampler: Matrix, key: jax.Array) -> Task:
        ends_B, entries_E = batch.weights.cumsum(), jnp.arange(self.entries)
        slots_E = jnp.repeat(
            jnp.arange(len(ends_B)), batch.weights, total_repeat_length=self.entries
        )
        offsets, columns, values = map(jnp.asarray, sampler)
        at_E = (offsets[batch.rows + 1] - ends_B)[slots_E] + entries_E
        real_E = entries_E < ends_B[-1]
        columns_E, values_E = (jnp.where(real_E, x[at_E], 0) for x in (columns, values))
        return Task(slots_E, columns_E, values_E, batch.weights > 0, key)

    def ids(self, task: Task, sampler: Matrix, key: jax.Array) -> jax.Array:
        return task.columns_E

    def loss(
        self,
        weights: Any,
        traits: Traits,
        rows: jax.Array,
        ids: jax.Array,
        task: Task,
        carry: Any,
        sampler: Matrix,
        key: jax.Array,
    ) -> tuple[jax.Array, Outcome]:
        of_inputs, of_code, later = jax.random.split(task.key, 3)
        model = self.model.bind(weights, rngs={"dropout": of_code})
        if task.outputs_BxC is None:
            counted, shape = task.values_E > 0, (len(task.real_B), len(model.bias_C))
            entries = Entries(task.slots_E, rows, counted, shape)
            drop = Dropout(self.config.model.input_dropout)
            kept_E: Any = drop.apply({}, model.centred(task.values_E), of_inputs)
            hidden_BxH = model.hidden(entries.product(kept_E, model.inputs_CxH), True)
            sums_E = entries.scores(hidden_BxH, model.outputs_CxH) + model.bias_C[rows]
            predicted, ratings = model.last_activation(sums_E), task.values_E
            outputs_BxC = model.outputs(hidden_BxH)  # Computed only if it is fed back.
        else:
            ratings = task.outputs_BxC
            predicted = outputs_BxC = model(ratings, True)
            real_C = jnp.arange(ratings.shape[1]) < self.model.columns
            counted = task.real_B[:, None] & real_C
        value = losses.masked_squared_error(predicted, ratings, where=counted)
        if is_on(l2 := self.config.train.l2):
            assert l2 is not None
            squares = sum((w * w).sum() for w in jax.tree.leaves(weights) if w.ndim > 1)
            penalty = l2 / 2 * squares / len(sampler.values)
            # Only its gradient matters, and summing it would read every weight again.
            value = _with_gradient_of(value, penalty)
        return value, Outcome(carry, task._replace(key=later, outputs_BxC=outputs_BxC))


@jax.custom_jvp
def _with_gradient_of(value: jax.Array, penalty: jax.Array) -> jax.Array:
    return value


_with_gradient_of.defjvp(lambda values, slopes: (values[0], slopes[0] + slopes[1]))
