"""The GPU table: seqrec-jax and PyTorch on one card, one after the other.

python benchmarks/gpu.py --gru4rec=FOLDER --peak-tflops=989

It needs JAX with CUDA, and PyTorch here or in `--python`. `docs/scaling.md` gives the
method.
"""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import print_row, run_python
from peers import GRU4REC, SASREC, run_peer, split_of, write_events

from seqrec_jax.data.splits import Part

ITEMS, ML_1M_ITEMS = 1_000_000, 3416
LARGE = SASREC | {
    "model.dim": 256,
    "model.layers": 4,
    "model.heads": 4,
    "model.inner_dim": 1024,
    "model.max_length": 200,
    "model.dropout": 0.1,
    "model.input_dropout": 0.1,
    "model.attention_dropout": 0.0,
    "train.batch_size": 256,
}
SMALL = SASREC | {"model.max_length": 200, "loss": "softmax", "train.batch_size": 128}
# Each work's settings, and the targets of its generated log.
WORKS: dict[str, tuple[dict[str, Any], int]] = {
    "sampled": (LARGE | {"loss.negatives": 8192, "train.epochs": 3}, 10_000_000),
    "ml-1m": (SMALL | {"data": "ml-1m", "train.epochs": 10}, 0),
    "gru4rec": (
        {
            "data": "diginetica",
            "model": "gru4rec",
            "model.dim": 224,
            "loss": "bpr-max",
            "loss.negatives": 2048,
            "train.batch_size": 80,
            "train.window": 1,
            "train.epochs": 1,
        },
        0,
    ),
    "exact": (
        SMALL | {"train.batch_size": 32, "train.epochs": 1},
        ITEMS,
    ),
}


def measure(work: str) -> dict[str, Any]:
    """A whole run, in this process."""
    import jax

    import seqrec_jax
    from seqrec_jax.data.sources import load_dataset
    from seqrec_jax.experiments.costs import step_flops
    from seqrec_jax.experiments.workload import generated_log
    from seqrec_jax.parallel.mesh import make_mesh
    from seqrec_jax.training.checkpoints import Journal
    from seqrec_jax.training.learners import learner_of
    from seqrec_jax.training.material import Material

    (flags, targets), device = WORKS[work], jax.local_devices()[0]
    if device.platform != "gpu":
        raise SystemExit("JAX finds no GPU; install it with CUDA.")
    log = generated_log(ITEMS, 200, targets) if targets else None
    options = flags | {"mesh.data": 1, "train.refit": "none", "train.patience": 0}
    run = seqrec_jax.train(log, **options).run
    material = Material(run.config, load_dataset(run.config, log).split)
    mesh = make_mesh(run.config.mesh)
    (stage,) = learner_of(material, Part.TRAIN, mesh, Journal()).stages()
    epoch = stage.epoch(np.random.default_rng(0))
    return {
        "rate": run.metrics["timing"]["targets_per_s"],
        "flops": step_flops(stage, epoch) * epoch.steps / epoch.targets,
        "gigabytes": device.memory_stats()["peak_bytes_in_use"] / 1e9,
        "machine": f"{device.device_kind}; jax {jax.__version__}",
    }


def compiled_pytorch(python: str, work: str, items: int) -> tuple[float, str]:
    script, flags = Path(__file__).with_name("gpu_side.py"), json.dumps(WORKS[work][0])
    found = json.loads(run_peer(python, script, items, flags).splitlines()[-1])
    rates = ", ".join(f"{name} {rate:,.0f}" for name, rate in found["rates"].items())
    return max(found["rates"].values()), f"{found['versions']}: {rates}"


def official_gru4rec(python: str, official: Path) -> tuple[float, str]:
    """The faster of two epochs, over the newest 30,000 sessions."""
    split = split_of("diginetica")
    owners, learned = split.events.sequences.owners(), split.parts == Part.TRAIN
    learned &= owners > owners[learned].max() - 30_000
    parameters = GRU4REC.replace("=128", "=80") + ",layers=224,n_epochs=2"
    with tempfile.TemporaryDirectory() as folder:
        events = write_events(Path(folder, "train.tsv"), split.events, learned)
        arguments = events, "-d", "cuda:0", "-ps", parameters
        output = run_peer(python, official / "run.py", *arguments)
    return max(map(float, re.findall(r"(\d+) e/s", output))), "official GRU4Rec"


def rows(options: argparse.Namespace) -> Iterator[tuple[str, ...]]:
    peers = {
        "sampled": lambda: compiled_pytorch(options.python, "sampled", ITEMS),
        "ml-1m": lambda: compiled_pytorch(options.python, "ml-1m", ML_1M_ITEMS),
    }
    if options.gru4rec:
        peers["gru4rec"] = lambda: official_gru4rec(options.python, options.gru4rec)
    for work in options.works or WORKS:
        ours = run_python(__file__, f"--measure={work}").metrics
        peer, note = peers[work]() if work in peers else (None, "no peer")
        yield (
            work,
            f"{ours['rate']:,.0f}",
            f"{peer:,.0f}" if peer else "",
            f"{ours['rate'] / peer:.1f}x" if peer else "",
            f"{ours['rate'] * ours['flops'] / options.peak_tflops / 1e12:.1%}",
            f"{ours['gigabytes']:.1f} GB",
            f"{ours['machine']}; {note}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", help=f"of {', '.join(WORKS)}")
    parser.add_argument("--python", default=sys.executable, help="one with PyTorch")
    parser.add_argument("--gru4rec", type=Path, help="a copy of the official code")
    parser.add_argument(
        "--peak-tflops", type=float, default=989, help="dense bfloat16; an H100 SXM's"
    )
    parser.add_argument("--measure", choices=WORKS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure)))
        return
    titles = "work", "targets/s", "peer", "ratio", "share of peak", "memory", "note"
    print_row(*titles, header=True)
    for row in rows(options):
        print_row(*row)


if __name__ == "__main__":
    main()
