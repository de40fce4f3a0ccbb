"""Times training steps, and the matrix products that they are measured against."""

import itertools
import math
import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from seqrec_jax.experiments.costs import exchanged_bytes, step_flops
from seqrec_jax.parallel import processes
from seqrec_jax.parallel.backend import CPU, backend
from seqrec_jax.parallel.memory import device_bytes
from seqrec_jax.parallel.random import hashed_key
from seqrec_jax.training.feed import STEPS_PER_CALL, Call, call_of, calls_of
from seqrec_jax.training.stages import Stage
from seqrec_jax.training.stepper import Stepper


class Timing(NamedTuple):
    targets_per_s: float
    step_ms: float
    flops_per_s: float
    device_bytes: int
    exchanged_bytes: int


def timed(stage: Stage, seconds: float) -> Timing | None:
    """Trains for about so long after a warm-up, with batching.

    All processes must call it. One without a device in the mesh waits, and gets None.
    """
    objective, updates = stage.objective, stage.cycle[0]
    if not objective.mesh.local_devices:
        processes.highest(0)
        processes.wait_for_all()
        return None
    stepper, rng = Stepper(objective, stage.constants), np.random.default_rng(0)
    epoch, state, done = stage.epoch(rng), stepper.initial_state(), 0
    first = call_of(epoch, 0, objective)
    compiled = stepper.compile(first, updates)

    def run(call: Call) -> None:
        nonlocal state, done
        state, losses = stepper(state, call, done, np.ones(call.steps), updates)
        losses.block_until_ready()
        done += call.steps

    for steps in (1, min(first.steps, 2)):  # The first touches fresh memory.
        began = time.perf_counter()
        run(first._replace(steps=steps))
    a_call = (time.perf_counter() - began) / steps * min(STEPS_PER_CALL, epoch.steps)
    (wanted,) = processes.highest(math.ceil(seconds / a_call))
    calls = itertools.chain.from_iterable(
        calls_of(stage.epoch(rng), 0, objective) for _ in itertools.count()
    )
    began, before, timed_calls = time.perf_counter(), done, []
    for call in itertools.islice(calls, wanted):
        run(call)
        timed_calls.append(call.batches.weights)
    spent, steps = time.perf_counter() - began, done - before
    targets = sum(float(weights.sum()) for weights in timed_calls)
    processes.wait_for_all()
    return Timing(
        targets / spent,
        1000 * spent / steps,
        step_flops(stage, epoch) * steps / spent,
        device_bytes(compiled),
        exchanged_bytes(compiled),
    )


def product_rate(precision: str) -> float:
    """The FLOP/s of one device on a large matrix product, at its best of a few."""
    size = 1536 if backend() is CPU else 8192
    matrix = jax.random.normal(hashed_key(np.uint32(0)), (size, size)).astype(precision)
    seconds = []
    for _ in range(10):
        began = time.perf_counter()
        jnp.matmul(matrix, matrix).block_until_ready()
        seconds.append(time.perf_counter() - began)
    return 2 * size**3 / min(seconds)
