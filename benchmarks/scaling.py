"""The figures of `docs/scaling.md` that `seqrec scale` does not give.

python benchmarks/scaling.py processes
python benchmarks/scaling.py memory --runs=sasrec:1000000
python benchmarks/scaling.py agreement
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import machine, print_row, run_python, run_train

from seqrec_jax.config.models import MODELS
from seqrec_jax.config.schema import FLAGS

LAUNCHER = str(Path(__file__).parents[1] / "launch/local.py")
ONE_EPOCH = "--train.epochs=1", "--train.refit=none"
WORKS = (
    "--model=sasrec --data=ml-1m",
    "--model=sasrec --data=beauty --train.epochs=4",
    "--model=gru4rec --data=diginetica",
    "--model=blend --data=beauty --train.epochs=2 --model.shortlist=0",
)
ROUNDS = 3
MESHES = (2, 1), (1, 2), (2, 2), (8, 1), (2, 4), (1, 8)


def processes(options: argparse.Namespace) -> None:
    """Two processes with a core each, against one on one core, in turns."""
    cores = sorted(os.sched_getaffinity(0))
    print_row("work", "one", "two", "ratio", header=True)
    for work in WORKS:
        flags, rates = (*ONE_EPOCH, *work.split(), *options.flags), []
        for count in (1, 2) * ROUNDS:
            os.sched_setaffinity(0, cores[:count])
            run = run_python(LAUNCHER, str(count), "train", "--json", *flags)
            rates.append(run.metrics["timing"]["targets_per_s"])
        one, two = np.median(np.reshape(rates, (ROUNDS, 2)), axis=0)
        print_row(f"`{work}`", f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f}x")


def write_sessions(path: Path, items: int) -> None:
    """Sessions of ten clicks. Every item has one among those that are trained on."""
    rng = np.random.default_rng(0)
    clicks = (items * rng.random(2 * items) ** 3).astype(int)
    clicks[rng.permutation(int(1.6 * items))[:items]] = np.arange(items)
    each = np.arange(len(clicks))
    log = pd.DataFrame({"session": each // 10, "item": clicks, "time": each})
    log.to_csv(path, index=False)


def memory(options: argparse.Namespace) -> None:
    """A whole run with its folder: an epoch, both refits, and all queries ranked."""
    titles = "model", "items", "peak", "time", "epoch", "test queries"
    print_row(*titles, header=True)
    for work in options.runs.split(","):
        model, size = work.split(":")
        items = int(size)
        flags = f"--model={model}", "--model.dim=64", "--train.epochs=1", *options.flags
        share = options.queries / (1.8 * items)
        shares = (f"--split.{x}_share={share}" for x in ("test", "validation"))
        with tempfile.TemporaryDirectory() as folder:
            write_sessions(log := Path(folder, "log.csv"), items)
            run = run_train(f"--data={log}", f"--workdir={folder}/run", *shares, *flags)
            epochs = pd.read_json(f"{folder}/run/log.jsonl", lines=True)
        print_row(
            f"`{model}`",
            f"{run.metrics['data']['items']:,}",
            f"{run.peak_gigabytes:.2f} GB",
            f"{run.seconds:.0f} s",
            f"{epochs.seconds[0]:.0f} s",
            f"{run.metrics['test']['queries']:,}",
        )


def agreement(options: argparse.Namespace) -> None:
    """Every neural model and every loss on `shop`, each on one device and on a mesh."""
    import jax

    import seqrec_jax

    jax.config.update("jax_num_cpu_devices", 8)
    works: list[dict[str, object]] = [
        {"model": name} for name, entry in MODELS.items() if not entry.counts
    ]
    works += [{"model": "gru4rec", "loss": name} for name in FLAGS["loss"].choices[1:]]
    print_row("work", "mesh", "loss, relative", "metrics", header=True)
    for number, work in enumerate(works):
        if work["model"] not in options.models.split(","):
            continue
        mesh = MESHES[number % len(MESHES)]
        brief = {"train.epochs": 1, "train.refit": "none"}
        if work["model"] == "s3rec":
            brief["pretrain.epochs"] = 1
        one, other = (
            seqrec_jax.train(
                quiet=True, **brief | work, mesh={"data": d, "model": m}
            ).run
            for d, m in ((1, 1), mesh)
        )
        tested = one.metrics["test"]
        print_row(
            ", ".join(map(str, work.values())),
            "x".join(map(str, mesh)),
            f"{abs(other.log[-1]['loss'] / one.log[-1]['loss'] - 1):.0e}",
            f"{max(abs(other.metrics['test'][k] - tested[k]) for k in tested):.4f}",
        )
        jax.clear_caches()


def main() -> None:
    tables = {each.__name__: each for each in (processes, memory, agreement)}
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("table", choices=tables)
    parser.add_argument(
        "--runs", default="sasrec:1000000,gru4rec:1000000,blend:1000000,sasrec:5000000"
    )
    parser.add_argument("--models", default=",".join(MODELS), help="for agreement")
    parser.add_argument("--queries", type=int, default=5000)
    options, options.flags = parser.parse_known_args()  # The others go to `train`.
    print(machine(), end="\n\n")
    tables[options.table](options)


if __name__ == "__main__":
    main()
