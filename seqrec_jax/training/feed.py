"""Brings batches to the devices, a call ahead. A process builds only its own rows."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax

from seqrec_jax.parallel.mesh import DATA_AXIS, divisible, padded, split
from seqrec_jax.training.objective import Epoch, Objective

# The same on any backend, since weights are averaged between calls.
STEPS_PER_CALL = 16


class Call(NamedTuple):
    """Arrays of `[STEPS_PER_CALL, rows]` on the mesh, of which `steps` are real."""

    batches: Any
    steps: int


def call_of(epoch: Epoch, start: int, objective: Objective) -> Call:
    """The steps from `start` on. Rows of zeros even out the devices' shares."""
    mesh = objective.mesh
    shape = STEPS_PER_CALL, divisible(objective.rows, mesh)
    sharding = split(mesh, None, DATA_AXIS)

    @functools.cache  # The devices along the model axis have the same rows.
    def share(first_row: int, end: int) -> Any:
        steps = slice(start, start + STEPS_PER_CALL)
        built = epoch.batches(steps, slice(first_row, end))
        return padded(built, STEPS_PER_CALL, end - first_row)

    places = sharding.addressable_devices_indices_map(shape)
    shares = [share(*index[1].indices(shape[1])[:2]) for index in places.values()]  # type: ignore[index]

    def joined(*own: Any) -> jax.Array:
        parts = jax.device_put(list(own), list(places))
        whole = *shape, *own[0].shape[2:]
        return jax.make_array_from_single_device_arrays(whole, sharding, parts)

    return Call(jax.tree.map(joined, *shares), min(STEPS_PER_CALL, epoch.steps - start))


def calls_of(epoch: Epoch, start: int, objective: Objective) -> Iterator[Call]:
    """The rest of an epoch. A thread builds each call while the last one runs."""
    with ThreadPoolExecutor(1) as builder:
        ready = None
        for step in range(start, epoch.steps, STEPS_PER_CALL):
            coming = builder.submit(call_of, epoch, step, objective)
            if ready:
                yield ready.result()
            ready = coming
        if ready:
            yield ready.result()
