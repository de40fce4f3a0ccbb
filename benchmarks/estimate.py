"""An estimate for 100 million items on 64 chips, from the compiled step.

The step is compiled for 64 simulated devices, from shapes alone, and never run.
"""

import argparse
from typing import Any

import jax
import numpy as np
from gpu import WORKS
from harness import print_row

from seqrec_jax.config import settings
from seqrec_jax.config.defaults.common import Statistics
from seqrec_jax.config.resolve import resolve
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.data.timelines import Track
from seqrec_jax.data.traits import NO_TRAITS
from seqrec_jax.experiments.costs import exchanged_bytes, step_flops
from seqrec_jax.losses import NegativeSampler
from seqrec_jax.models.build import build_model
from seqrec_jax.parallel.memory import device_bytes
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.training.feed import call_of
from seqrec_jax.training.objective import Epoch
from seqrec_jax.training.stages import Stage, objective_of
from seqrec_jax.training.step import Constants
from seqrec_jax.training.stepper import trace_steps

ITEMS, CHIPS, ROWS_A_CHIP = 100_000_000, 64, 256
# Published, for an H100 SXM: dense bfloat16, memory, and one 400 Gbit/s link a chip.
FLOPS, MEMORY_BYTES, LINK_BYTES = 989e12, 3.35e12, 50e9


def step(items: int, model_axis: int) -> tuple[Stage, Epoch, Any]:
    data_axis = CHIPS // model_axis
    flags = WORKS["sampled"][0] | {
        "train.batch_size": ROWS_A_CHIP * data_axis,
        "mesh": {"data": data_axis, "model": model_axis},
    }
    config = resolve(settings.build(flags), Statistics(ITEMS, 10**10, 200, 200, 0), {})
    mesh = make_mesh(config.mesh)
    objective = objective_of(build_model(config.model, items), config, mesh)
    by_item = (jax.ShapeDtypeStruct((items,), kind) for kind in ("u4", "f4"))
    sampler = NegativeSampler(*by_item, config.loss.negatives, 0)
    constants = Constants(sampler, NO_TRAITS)
    rows = Sequences.from_lists([range(201)] * objective.rows)
    windows, rng = objective.windows(rows), np.random.default_rng(0)
    epoch = objective.epoch(Track.apart(rows), windows, rng)
    traced = trace_steps(objective, constants, call_of(epoch, 0, objective))
    stage = Stage("", objective, constants, None, None, 1)
    return stage, epoch, traced.lower().compile()


def row(model_axis: int) -> tuple[str, ...]:
    data_axis, (stage, epoch, compiled) = CHIPS // model_axis, step(ITEMS, model_axis)
    # The chips along the model axis encode the same rows.
    flops, sent = step_flops(stage, epoch) / data_axis, exchanged_bytes(compiled)
    # The compiler counts an update in place as reading and writing the whole table.
    moved = step(ITEMS // 100, model_axis)[2].cost_analysis()["bytes accessed"]
    # A ring sends twice what it returns. Nothing is assumed to overlap.
    seconds = flops / FLOPS, moved / MEMORY_BYTES, 2 * sent / LINK_BYTES
    return (
        f"{data_axis}x{model_axis}",
        f"{device_bytes(compiled) / 1e9:.0f}",
        f"{flops / 1e12:.1f} ({seconds[0] * 1000:.0f} ms)",
        f"{moved / 1e9:.0f} ({seconds[1] * 1000:.0f} ms)",
        f"{sent / 1e9:.2f} ({seconds[2] * 1000:.0f} ms)",
        f"{epoch.targets / sum(seconds) / 1e6:.1f} million",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_axes", nargs="*", type=int, default=[8, 16, 64])
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", CHIPS)
    titles = "mesh", "GB a chip", "TFLOP", "GB in memory", "GB exchanged", "targets/s"
    print_row(*titles, header=True)
    for model_axis in parser.parse_args().model_axes:
        print_row(*row(model_axis))


if __name__ == "__main__":
    main()
