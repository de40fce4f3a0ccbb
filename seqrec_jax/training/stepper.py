"""Compiles an objective's steps for its mesh, and moves their state on and off it.

On the mesh, tables and the carry are padded to equal shards. On the host they are not,
so what is saved from one mesh fits any other.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from seqrec_jax.models.placement import laid_out, layout_of, traits_on_mesh
from seqrec_jax.parallel.memory import bytes_of, device_bytes, require_memory
from seqrec_jax.parallel.mesh import (
    DATA_AXIS,
    divisible,
    padded,
    replicated,
    split,
    to_devices,
    to_host,
)
from seqrec_jax.training.feed import STEPS_PER_CALL, Call
from seqrec_jax.training.objective import Objective, with_knobs, without_knobs
from seqrec_jax.training.schedules import ALL_AT_ONCE, Updates
from seqrec_jax.training.step import (
    Constants,
    TrainState,
    initial_state,
    step_key,
    train_step,
)

_initial_state = jax.jit(initial_state, static_argnums=0)


def _layout(state: TrainState, objective: Objective) -> TrainState:
    """The carry's rows stay with the devices that have those rows of the batch."""
    mesh = objective.mesh

    def by_rows(like: Any) -> jax.ShapeDtypeStruct:
        shape = divisible(objective.rows, mesh), *like.shape[1:]
        return jax.ShapeDtypeStruct(shape, like.dtype, sharding=split(mesh, DATA_AXIS))

    return layout_of(state, mesh)._replace(carry=jax.tree.map(by_rows, state.carry))


def _in_place(state: TrainState, objective: Objective) -> TrainState:
    def placed(array: jax.Array, layout: jax.ShapeDtypeStruct) -> jax.Array:
        if array.shape != layout.shape:
            more = np.subtract(layout.shape, array.shape)
            array = jnp.pad(array, [(0, size) for size in more])
        return jax.lax.with_sharding_constraint(array, layout.sharding)

    return jax.tree.map(placed, state, _layout(state, objective))


@functools.partial(jax.jit, static_argnums=0)
def _first_state(objective: Objective, constants: Constants, seed: Any) -> TrainState:
    return _in_place(_initial_state(objective, constants, seed), objective)


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def _train_steps(
    objective: Objective,
    updates: Updates,
    state: TrainState,
    constants: Constants,
    batches: Any,
    steps: jax.Array,
    seed: jax.Array,
    first_step: jax.Array,
    paces: jax.Array,
    knobs: jax.Array,
) -> tuple[TrainState, jax.Array]:
    objective = with_knobs(objective, knobs)

    def body(index: jax.Array, carried: Any) -> Any:
        state, losses = carried
        batch = jax.tree.map(lambda array: array[index], batches)
        key = step_key(seed, first_step + index)
        state, loss = train_step(
            objective, updates, state, batch, constants, key, paces[index]
        )
        return _in_place(state, objective), losses.at[index].set(loss)

    first = state, jnp.zeros(STEPS_PER_CALL)
    state, losses = jax.lax.fori_loop(0, steps, body, first)
    return _in_place(state, objective), replicated(losses, objective.mesh)


def _numbers(call: Call, seed: Any, first: int, paces: np.ndarray) -> Any:
    paces = padded(paces.astype(np.float32), STEPS_PER_CALL)
    return np.int32(call.steps), np.uint32(seed), np.int32(first), paces


def trace_steps(
    objective: Objective,
    constants: Constants,
    call: Call,
    updates: Updates = ALL_AT_ONCE,
) -> jax.stages.Traced:
    """The steps as a program. It needs only the arrays' shapes, and no state."""
    objective, knobs = without_knobs(objective)
    shapes = _initial_state.eval_shape(objective, constants, np.uint32(0))
    arrays = _layout(shapes, objective), constants, call.batches
    numbers = *_numbers(call, 0, 0, np.ones(1)), knobs
    return _train_steps.trace(objective, updates, *arrays, *numbers)


def _on_host(tree: Any, shapes: Any) -> Any:
    def unpadded(array: Any, like: jax.ShapeDtypeStruct) -> np.ndarray:
        return to_host(array)[: like.shape[0]] if like.shape else to_host(array)

    return jax.tree.map(unpadded, tree, shapes)


class Stepper:
    """Runs an objective's steps on its mesh, several in one call."""

    def __init__(self, objective: Objective, constants: Constants) -> None:
        self._objective, mesh = objective, objective.mesh
        self._general, self._knobs = without_knobs(objective)
        self._seed = np.uint32(objective.config.seed)
        self._constants = Constants(
            to_devices(constants.sampler, split(mesh)),
            traits_on_mesh(constants.traits, mesh),
        )
        self.compiled: dict[Updates, Any] = {}

    @functools.cached_property
    def _shapes(self) -> TrainState:
        return _initial_state.eval_shape(self._general, self._constants, self._seed)

    def initial_state(self) -> TrainState:
        """Made on the mesh, so that no device ever holds a whole table."""
        # The loop keeps a copy of the best weights, and perhaps of their average.
        copies = 1 + bool(self._objective.config.train.averaging)
        held = bytes_of(self._shapes) + copies * bytes_of(self._shapes.weights)
        require_memory(held // jax.process_count())
        return _first_state(self._general, self._constants, self._seed)

    def to_devices(self, leaves: list[Any]) -> TrainState:
        """Empties a list of a state's arrays, so that only one is ever held twice."""
        layouts, structure = jax.tree.flatten(_layout(self._shapes, self._objective))

        def moved(layout: jax.ShapeDtypeStruct) -> jax.Array:
            if isinstance(leaves[0], jax.Array):
                return leaves.pop(0)
            # Steps overwrite it, and a CPU may share its memory with NumPy.
            shared = laid_out(leaves.pop(0), layout).block_until_ready()
            return shared.copy().block_until_ready()

        return jax.tree.unflatten(structure, list(map(moved, layouts)))

    def to_host(self, state: TrainState) -> TrainState:
        return _on_host(state, self._shapes)

    def weights_to_host(self, weights: Any) -> Any:
        return _on_host(weights, self._shapes.weights)

    def as_weights(self, leaves: list[Any]) -> Any:
        return jax.tree.unflatten(jax.tree.structure(self._shapes.weights), leaves)

    def compile(self, call: Call, updates: Updates = ALL_AT_ONCE) -> Any:
        traced = trace_steps(self._objective, self._constants, call, updates)
        self.compiled[updates] = traced.lower().compile()
        require_memory(device_bytes(self.compiled[updates]))
        return self.compiled[updates]

    def __call__(
        self,
        state: TrainState,
        call: Call,
        first_step: int,
        paces: np.ndarray,
        updates: Updates = ALL_AT_ONCE,
    ) -> tuple[TrainState, jax.Array]:
        """The new state; and the steps' losses, then zeros."""
        numbers = *_numbers(call, self._seed, first_step, paces), self._knobs
        return self.compiled[updates](state, self._constants, call.batches, *numbers)
