"""The compiled training step. It names no model."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from seqrec_jax.data.packing import Batch
from seqrec_jax.parallel.mesh import by_rows, divisible, padded, replicated
from seqrec_jax.parallel.random import hashed_key
from seqrec_jax.training.objective import NextItemObjective
from seqrec_jax.training.optimizers import make_optimizer
from seqrec_jax.training.sparse import Rows

STEPS_PER_CALL = 16
_INITIAL_WEIGHTS, _NEGATIVES, _DROPOUT = range(3)


class TrainState(NamedTuple):
    """All that a step changes. `carry` holds the states of unfinished sessions."""

    weights: Any
    moments: Any
    carry: Any


@functools.partial(jax.jit, static_argnums=0)
def _initial_state(objective: NextItemObjective, seed: jax.Array) -> TrainState:
    batch = Batch(*[jnp.zeros((1, 1), jnp.int32)] * len(Batch._fields))
    weights = objective.model.init(hashed_key(seed, _INITIAL_WEIGHTS), batch)
    return TrainState(
        weights,
        make_optimizer(objective.config.train).init(weights),
        objective.model.encoder.initial_carry(objective.shape[0]),
    )


def train_step(
    objective: NextItemObjective,
    state: TrainState,
    batch: Batch,
    sampler: Any,
    key: jax.Array,
    pace: jax.Array | float = 1.0,
) -> tuple[TrainState, jax.Array]:
    """One update. With sampled negatives, it touches only the table rows in use."""
    ids = objective.ids(batch, sampler, jax.random.fold_in(key, _NEGATIVES))

    def update(weights: Any, moments: Any, rows: Any) -> Any:
        (loss, carry), gradients = jax.value_and_grad(objective.loss, has_aux=True)(
            weights,
            rows,
            ids,
            batch,
            state.carry,
            sampler,
            jax.random.fold_in(key, _DROPOUT),
        )
        optimizer = make_optimizer(objective.config.train, pace)
        changes, moments = optimizer.update(gradients, moments, weights)
        return TrainState(optax.apply_updates(weights, changes), moments, carry), loss

    if ids.negatives is None:
        return update(state.weights, state.moments, ids)
    # Padding reads item 0, so that row always counts as used: the same on any mesh.
    mentioned = jax.tree.map(lambda each: jnp.maximum(each, 0), (ids, 0))
    used, (rows, _) = Rows.select(mentioned, objective.model.table.items)
    updated, loss = update(used.read(state.weights), used.read(state.moments), rows)
    return used.write(state, updated), loss


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def _train_steps(
    objective: NextItemObjective,
    state: TrainState,
    batches: Batch,
    sampler: Any,
    seed: jax.Array,
    pace: jax.Array,
    first_step: jax.Array,
    steps: jax.Array,
) -> tuple[TrainState, jax.Array]:
    def body(index: jax.Array, carried: Any) -> Any:
        state, losses = carried
        batch = jax.tree.map(lambda array: array[index], batches)
        key = hashed_key(seed, _DROPOUT, first_step + index)
        state, loss = train_step(objective, state, batch, sampler, key, pace)
        return state, losses.at[index].set(loss)

    state, losses = jax.lax.fori_loop(
        0, steps, body, (state, jnp.zeros(STEPS_PER_CALL))
    )
    return jax.lax.with_sharding_constraint(state, _placement(objective)), losses


def _placement(objective: NextItemObjective) -> TrainState:
    mesh = objective.mesh
    return TrainState(replicated(mesh), replicated(mesh), by_rows(mesh))


class Stepper:
    """Runs an objective's steps on its mesh, several in one call."""

    def __init__(
        self, objective: NextItemObjective, counts: np.ndarray, pace: float = 1.0
    ) -> None:
        self._objective = objective
        self._seed = np.uint32(objective.config.seed)
        self._pace = np.float32(pace)
        self._rows = divisible(objective.shape[0], objective.mesh)
        self._sampler = jax.device_put(
            objective.sampler(counts), replicated(objective.mesh)
        )
        self.compiled: Any = None

    def initial_state(self) -> TrainState:
        return self.to_host(_initial_state(self._objective, self._seed))

    def to_devices(self, state: TrainState) -> TrainState:
        state = state._replace(carry=padded(state.carry, self._rows))
        # A copy of our own, since steps overwrite it.
        state = jax.tree.map(np.array, state)
        return jax.device_put(state, _placement(self._objective))

    def to_host(self, state: TrainState) -> TrainState:
        """A copy in NumPy arrays, whose shapes do not depend on the mesh."""
        state, rows = jax.tree.map(np.array, state), self._objective.shape[0]
        return state._replace(carry=jax.tree.map(lambda x: x[:rows], state.carry))

    def compile(self, state: TrainState, batches: Batch) -> None:
        arguments = self._arguments(state, batches, 0)
        self.compiled = _train_steps.lower(self._objective, *arguments).compile()

    def __call__(
        self, state: TrainState, batches: Batch, first_step: int
    ) -> tuple[TrainState, jax.Array]:
        """Up to `STEPS_PER_CALL` steps: the new state and their losses, then zeros."""
        return self.compiled(*self._arguments(state, batches, first_step))

    def _arguments(self, state: TrainState, batches: Batch, first_step: int) -> Any:
        steps = np.int32(len(batches.items))
        batches = jax.device_put(
            padded(batches, STEPS_PER_CALL, self._rows),
            by_rows(self._objective.mesh, axis=1),
        )
        numbers = self._seed, self._pace, np.int32(first_step), steps
        return state, batches, self._sampler, *numbers
