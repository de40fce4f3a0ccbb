"""Times seqrec-jax and its peers on the same events, one after the other.

`docs/benchmarks.md` gives the method, and how to set the peers up.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import machine, print_row, run_train

import seqrec_jax
from seqrec_jax.config import settings
from seqrec_jax.config.schema import DataConfig
from seqrec_jax.data.events import Events
from seqrec_jax.data.reader import read_events
from seqrec_jax.data.sources import load_dataset
from seqrec_jax.data.splits import Part, Split

# Otherwise PyTorch maps its large buffers afresh at every step.
_FAIR_TO_PYTORCH = {
    "MALLOC_MMAP_THRESHOLD_": "4000000000",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_MMAP_MAX_": "0",
}
# RecTools' SASRec as `rectools_side.py` builds it.
SASREC = {
    "model": "sasrec",
    "model.dim": 64,
    "model.layers": 2,
    "model.heads": 2,
    "model.inner_dim": 64,
    "model.dropout": 0.2,
    "model.input_dropout": 0.2,
    "model.attention_dropout": 0.2,
}
# The official settings for Diginetica, less the width.
GRU4REC = (
    "loss=bpr-max,constrained_embedding=True,elu_param=1,batch_size=128,"
    "dropout_p_embed=0.5,dropout_p_hidden=0.3,learning_rate=0.05,momentum=0.15,"
    "n_sample=2048,sample_alpha=0.3,bpreg=0.9"
)


class Row(NamedTuple):
    work: str
    ours: float
    peer: float
    note: str


def split_of(benchmark: str) -> Split:
    return load_dataset(settings.build({"data": benchmark})).split


def write_events(path: Path, events: Events, where: np.ndarray) -> Path:
    columns = events.sequences.owners(), events.sequences.items, events.arrival
    table, header = np.stack(columns, axis=1)[where], "SessionId\tItemId\tTime"
    np.savetxt(path, table, "%d", "\t", header=header, comments="")
    return path


def run_peer(*command: object) -> str:
    environment = os.environ | _FAIR_TO_PYTORCH
    return subprocess.check_output(list(map(str, command)), env=environment, text=True)


def rectools(python: str, *arguments: object) -> tuple[float, str]:
    output = run_peer(python, Path(__file__).with_name("rectools_side.py"), *arguments)
    found = json.loads(output.splitlines()[-1])
    return found["rate"], found["versions"]


def sasrec_rows(python: str, folder: Path) -> Iterator[Row]:
    for benchmark, length in (("beauty", 50), ("ml-1m", 200)):
        split = split_of(benchmark)
        events = write_events(folder / "a.tsv", split.events, split.parts == Part.TRAIN)
        for negatives in (0, 256):
            ours = SASREC | {"data": benchmark, "model.max_length": length}
            ours |= {"train.epochs": 3, "loss": "softmax"}
            if negatives:
                ours |= {"loss": "sampled-softmax", "loss.negatives": negatives}
            timing = run_train(*settings.as_flags(ours)).metrics["timing"]
            peer = rectools(
                python, events, "--length", length, "--negatives", negatives
            )
            loss = f"{negatives} negatives" if negatives else "exact softmax"
            yield Row(f"SASRec, `{benchmark}`, {loss}", timing["targets_per_s"], *peer)


def ranking_rows(python: str, folder: Path) -> Iterator[Row]:
    split = split_of("beauty")
    path = write_events(folder / "a.tsv", split.events, split.parts < Part.TEST)
    options = SASREC | {"model.max_length": 50, "train.epochs": 1}
    recommender = seqrec_jax.train(
        path, quiet=True, **options, split={"method": "leave-one-out"}
    )
    events, seconds = read_events(path, DataConfig()), []
    for _ in range(2):  # Each side's first call is its warm-up.
        began = time.perf_counter()
        list(recommender.recommend_all(events, k=20))
        seconds.append(time.perf_counter() - began)
    peer = rectools(python, path, "--length", 50, "--rank", 20)
    yield Row(
        "Top 20 for every `beauty` user", len(events.sequences) / seconds[-1], *peer
    )


def gru4rec_rows(
    python: str, official: Path, folder: Path, sessions: int, epochs: int
) -> Iterator[Row]:
    split = split_of("diginetica")
    events, owners = split.events, split.events.sequences.owners()
    learned = split.parts == Part.TRAIN
    learned &= owners > owners[learned].max() - sessions
    # The official evaluator drops unknown items, so neither side is given any.
    items = events.sequences.items
    held_out = (split.parts == Part.VALIDATION) & np.isin(items, items[learned])
    held_out &= np.bincount(owners, held_out)[owners] > 1
    train = write_events(folder / "train.tsv", events, learned)
    validation = write_events(folder / "validation.tsv", events, held_out)
    targets = int((learned & split.scored).sum())
    our_epochs = -(-epochs // 2)
    for units in (100, 512):
        parameters = f"{GRU4REC},layers={units},n_epochs={epochs}"
        arguments = train, "-t", validation, "-d", "cpu", "-ps", parameters
        output = run_peer(python, official / "run.py", *arguments)
        peer = statistics.harmonic_mean(map(float, re.findall(r"(\d+) e/s", output)))
        ((recall, mrr),) = re.findall(r"Recall@20: (\S+) MRR@20: (\S+)", output)
        theirs = outcome(float(recall), float(mrr), epochs * targets / peer)
        for window in (6, 1):
            options = {
                "data": train,
                "data.test": validation,
                "split.validation_share": 0,
                "model": "gru4rec",
                "model.dim": units,
                "loss": "bpr-max",
                "loss.negatives": 2048,
                "train.window": window,
                "train.epochs": our_epochs,
            }
            metrics = run_train(*settings.as_flags(options)).metrics
            rate, test = metrics["timing"]["targets_per_s"], metrics["test"]
            ours = outcome(
                test["recall@20"], test["mrr@20"], our_epochs * targets / rate
            )
            title = f"GRU4Rec, {units} units, window {window}"
            yield Row(title, rate, peer, f"ours {ours}; official {theirs}")


def outcome(recall: float, mrr: float, seconds: float) -> str:
    return f"{recall:.4f} / {mrr:.4f} in {seconds:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="+", choices=["sasrec", "ranking", "gru4rec"])
    parser.add_argument("--python", required=True, help="the peers' interpreter")
    parser.add_argument("--gru4rec", type=Path, help="a copy of the official code")
    parser.add_argument("--sessions", type=int, default=40_000, help="for GRU4Rec")
    parser.add_argument(
        "--epochs", type=int, default=10, help="for the official GRU4Rec; we take half"
    )
    options = parser.parse_args()
    if "gru4rec" in options.work and not options.gru4rec:
        parser.error("timing gru4rec needs --gru4rec=FOLDER")

    print(machine(), end="\n\n")
    print_row("work", "seqrec-jax", "peer", "ratio", "note", header=True)
    with tempfile.TemporaryDirectory() as name:
        python, folder = options.python, Path(name)
        rows = {
            "sasrec": sasrec_rows(python, folder),
            "ranking": ranking_rows(python, folder),
            "gru4rec": gru4rec_rows(
                python, options.gru4rec, folder, options.sessions, options.epochs
            ),
        }
        for work in options.work:
            for title, ours, peer, note in rows[work]:
                print_row(
                    title, f"{ours:,.0f}", f"{peer:,.0f}", f"{ours / peer:.1f}x", note
                )


if __name__ == "__main__":
    main()
