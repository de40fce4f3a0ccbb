"""The compiled training step. It names no model."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from seqrec_jax.data.traits import Traits
from seqrec_jax.models.next_item import subnet_of
from seqrec_jax.parallel.mesh import by_rows, divisible, padded, replicated
from seqrec_jax.parallel.random import hashed_key
from seqrec_jax.training.objective import Objective
from seqrec_jax.training.optimizers import make_optimizer
from seqrec_jax.training.schedules import ALL_AT_ONCE, Updates
from seqrec_jax.training.sparse import Selection

STEPS_PER_CALL = 16
_INITIAL_WEIGHTS, _NEGATIVES, _DROPOUT, _TASK = range(4)


class TrainState(NamedTuple):
    """All that a step changes. `carry` holds the states of unfinished sessions."""

    weights: Any
    moments: Any
    carry: Any


class Constants(NamedTuple):
    """What every step of a stage reads. `sampler` is the objective's own."""

    sampler: Any
    traits: Traits


@functools.partial(jax.jit, static_argnums=0)
def _initial_state(
    objective: Objective, constants: Constants, seed: jax.Array
) -> TrainState:
    key = hashed_key(seed, _INITIAL_WEIGHTS)
    weights, carry = objective.initial(key, constants.traits, constants.sampler)
    return TrainState(
        weights, make_optimizer(objective.config.train).init(weights), carry
    )


def train_step(
    objective: Objective,
    updates: Updates,
    state: TrainState,
    batch: Any,
    constants: Constants,
    key: jax.Array,
    pace: Any = 1.0,
) -> tuple[TrainState, jax.Array]:
    """A batch's updates. Unless all items are scored, they touch only the rows in use.

    Each update sees the last one's weights and task, but the same carry. `pace`
    multiplies the learning rate.
    """
    sampler, traits = constants
    task = objective.task(batch, sampler, jax.random.fold_in(key, _TASK))
    ids = objective.ids(task, sampler, jax.random.fold_in(key, _NEGATIVES))
    used, rows = Selection({}, traits), ids
    if objective.sparse_items:
        used, rows = Selection.of(ids, objective.sparse_items, traits, state.weights)
    optimizer = make_optimizer(objective.config.train, pace)
    dropout = jax.random.fold_in(key, _DROPOUT)

    small, losses = used.read(state), []
    for subnet in updates:
        (loss, (carry, task)), gradients = jax.value_and_grad(
            objective.loss, has_aux=True
        )(small.weights, used.traits, rows, ids, task, state.carry, sampler, dropout)
        changes, moments = optimizer.update(gradients, small.moments, small.weights)
        weights = optax.apply_updates(small.weights, changes)
        kept = _unless_frozen(
            subnet, (weights, moments), (small.weights, small.moments)
        )
        small = TrainState(*kept, carry)
        losses.append(loss)
    return used.write(state, small), losses[0]


def _unless_frozen(trained: int | None, new: Any, old: Any) -> tuple[Any, Any]:
    """`new`, but `old` for other subnets; the compiler then drops their gradients."""

    def pick(path: Any, new: jax.Array, old: jax.Array) -> jax.Array:
        owner = subnet_of(jax.tree_util.keystr(path))
        return new if trained is None or owner in (None, trained) else old

    return jax.tree.map_with_path(pick, new, old)


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def _train_steps(
    objective: Objective,
    updates: Updates,
    state: TrainState,
    batches: Any,
    constants: Constants,
    seed: jax.Array,
    first_step: jax.Array,
    steps: jax.Array,
    paces: jax.Array,
) -> tuple[TrainState, jax.Array]:
    def body(index: jax.Array, carried: Any) -> Any:
        state, losses = carried
        batch = jax.tree.map(lambda array: array[index], batches)
        key = hashed_key(seed, _DROPOUT, first_step + index)
        state, loss = train_step(
            objective, updates, state, batch, constants, key, paces[index]
        )
        return state, losses.at[index].set(loss)

    state, losses = jax.lax.fori_loop(
        0, steps, body, (state, jnp.zeros(STEPS_PER_CALL))
    )
    return jax.lax.with_sharding_constraint(state, _placement(objective)), losses


def _placement(objective: Objective) -> TrainState:
    mesh = objective.mesh
    return TrainState(replicated(mesh), replicated(mesh), by_rows(mesh))


class Stepper:
    """Runs an objective's steps on its mesh, several in one call."""

    def __init__(self, objective: Objective, constants: Constants) -> None:
        self._objective = objective
        self._seed = np.uint32(objective.config.seed)
        self._rows = divisible(objective.rows, objective.mesh)
        self._constants = jax.device_put(constants, replicated(objective.mesh))
        self.compiled: dict[Updates, Any] = {}

    def initial_state(self) -> TrainState:
        return self.to_host(
            _initial_state(self._objective, self._constants, self._seed)
        )

    def to_devices(self, state: TrainState) -> TrainState:
        state = state._replace(carry=padded(state.carry, self._rows))
        # A copy of our own, since steps overwrite it.
        state = jax.tree.map(np.array, state)
        return jax.device_put(state, _placement(self._objective))

    def to_host(self, state: TrainState) -> TrainState:
        """A copy in NumPy arrays, whose shapes do not depend on the mesh."""
        state, rows = jax.tree.map(np.array, state), self._objective.rows
        return state._replace(carry=jax.tree.map(lambda x: x[:rows], state.carry))

    def compile(
        self, state: TrainState, batches: Any, updates: Updates = ALL_AT_ONCE
    ) -> None:
        arguments = self._arguments(state, batches, 0, np.ones(1))
        lowered = _train_steps.lower(self._objective, updates, *arguments)
        self.compiled[updates] = lowered.compile()

    def __call__(
        self,
        state: TrainState,
        batches: Any,
        first_step: int,
        paces: np.ndarray,
        updates: Updates = ALL_AT_ONCE,
    ) -> tuple[TrainState, jax.Array]:
        """Up to `STEPS_PER_CALL` steps: the new state and their losses, then zeros."""
        return self.compiled[updates](
            *self._arguments(state, batches, first_step, paces)
        )

    def _arguments(
        self, state: TrainState, batches: Any, first_step: int, paces: np.ndarray
    ) -> Any:
        steps = np.int32(len(batches.weights))
        batches = jax.device_put(
            padded(batches, STEPS_PER_CALL, self._rows),
            by_rows(self._objective.mesh, axis=1),
        )
        return (
            state,
            batches,
            self._constants,
            self._seed,
            np.int32(first_step),
            steps,
            padded(paces.astype(np.float32), STEPS_PER_CALL),
        )
