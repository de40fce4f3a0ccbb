"""Times an epoch of each later model and baseline, beside its peer.

`docs/benchmarks.md` gives the method, and how to set the peers up.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import machine, print_row
from peers import SASREC, Row, run_peer, split_of, write_events

import seqrec_jax
from seqrec_jax.config import settings
from seqrec_jax.data.benchmarks import load_benchmark, load_benchmark_catalogue
from seqrec_jax.data.splits import Part

# Every event of the file is learned, and nothing is evaluated.
_ALL_LEARNED = {
    "split.test_share": 0,
    "split.validation_share": 0,
    "train.refit": "none",
}
# By our model: RecBole's name for it, our flags and its options.
_Works = dict[str, tuple[str, dict[str, Any], dict[str, Any]]]


def _transformer(dim: int, length: int, dropout: float) -> dict[str, Any]:
    """The size of RecBole's and RecTools' encoders, with the exact softmax."""
    drops = ("dropout", "input_dropout", "attention_dropout")
    sizes = {
        "dim": dim,
        "layers": 2,
        "heads": 2,
        "inner_dim": 256,
        "max_length": length,
    }
    own = sizes | dict.fromkeys(drops, dropout)
    return {f"model.{name}": value for name, value in own.items()} | {"loss": "softmax"}


def ours(data: Path, flags: dict[str, Any], stage: str = "train") -> tuple[float, Any]:
    """The mean seconds of a stage's epochs, and the run's resolved settings."""
    # Without a folder, so that it saves no snapshot: the peers save none either.
    run = seqrec_jax.train(data, quiet=True, **_ALL_LEARNED | flags).run
    each = [x["seconds"] for x in run.log if x["stage"] == stage]
    return statistics.mean(each), settings.flatten(run.config)


def peer(python: str, script: str, *arguments: object) -> tuple[float, str]:
    output = run_peer(python, Path(__file__).with_name(script), *arguments)
    found = json.loads(output.splitlines()[-1])
    return found["seconds"], found["versions"]


def recbole(python: str, log: Path, model: str, **options: Any) -> tuple[float, str]:
    return peer(python, "recbole_side.py", log, model, json.dumps(options))


def training_events(benchmark: str, folder: Path, last: int = 2**31) -> Path:
    """A file of the benchmark's training events: the `last` of each sequence."""
    split = split_of(benchmark)
    events = split.events.keep(split.parts == Part.TRAIN)
    lengths = events.sequences.lengths
    recent = np.repeat(lengths, lengths) - events.sequences.positions() <= last
    if catalogue := benchmark == "beauty" and load_benchmark_catalogue(benchmark):
        own = catalogue.columns["attributes"]
        rows = (f"{n}\t{'|'.join(own[x])}\n" for n, x in enumerate(events.item_ids))
        (folder / "items.tsv").write_text("".join(["item_id\tattributes\n", *rows]))
    return write_events(folder / "events.tsv", events, recent)


def core_rows(options: argparse.Namespace, folder: Path) -> Iterator[Row]:
    log = training_events("core-tmall", folder)
    plain = {"model.dim": 100, "model.max_length": 50, "loss": "softmax"}
    for kind, sizes in (("trm", _transformer(100, 50, 0.5)), ("ave", plain)):
        flags = sizes | {"model": f"core-{kind}", "train.epochs": 1}
        own, _ = ours(log, flags)
        theirs = recbole(
            options.recbole, log, "CORE", dnn_type=kind, embedding_size=100
        )
        yield Row(f"`core-{kind}`, `core-tmall`", own, *theirs)


def bert4rec_rows(options: argparse.Namespace, folder: Path) -> Iterator[Row]:
    flags = {"model": "bert4rec", "train.mask_share": 0.2, "train.epochs": 3}
    log = training_events("beauty", folder)
    own, _ = ours(log, flags | _transformer(64, 50, 0.2))
    theirs = recbole(options.recbole, log, "BERT4Rec", train_batch_size=256)
    yield Row("`bert4rec`, `beauty`", own, *theirs)

    log = training_events("ml-1m", folder, last=200)  # All that RecTools reads.
    own, _ = ours(
        log, flags | _transformer(64, 200, 0.2) | {"train.last_item_share": 0}
    )
    theirs = peer(options.python, "rectools_side.py", log, "--length=200", "--cloze")
    yield Row("`bert4rec`, `ml-1m`", own, *theirs)


def s3rec_rows(options: argparse.Namespace, folder: Path) -> Iterator[Row]:
    log = training_events("beauty", folder)
    flags = _transformer(64, 50, 0.5) | {
        "model": "s3rec",
        "data.items": folder / "items.tsv",
        "pretrain.prefixes": True,  # As RecBole does.
        "pretrain.epochs": 1,
        "train.epochs": 1,
        "loss": "bce",
    }
    own, _ = ours(log, flags, "pretrain")
    theirs = recbole(options.recbole, log, "S3Rec", train_batch_size=256)
    yield Row("`s3rec` pre-training, `beauty`", own, *theirs)


def autoencoder_rows(options: argparse.Namespace, folder: Path) -> Iterator[Row]:
    events, path = load_benchmark("ml-1m", rated=True).train, folder / "ratings.tsv"
    columns = events.sequences.owners(), events.sequences.items, events.ratings
    header = "user\titem\trating"
    np.savetxt(path, np.stack(columns, axis=1), "%d", "\t", header=header, comments="")
    for model in ("i-autorec", "u-autorec", "deep-autoencoder"):
        own, flags = ours(path, {"model": model, "train.epochs": 6, "train.refeeds": 0})
        theirs = peer(options.python, "torch_side.py", path, json.dumps(flags))
        yield Row(f"`{model}`, `ml-1m`", own, *theirs)


def _against_recbole(
    options: argparse.Namespace, folder: Path, benchmark: str, works: _Works
) -> Iterator[Row]:
    log = training_events(benchmark, folder)
    for model, (name, flags, own_options) in works.items():
        sizes = {"model": model, "model.dim": 64, "model.max_length": 50}
        own, _ = ours(log, sizes | flags | {"train.epochs": 2})
        theirs = recbole(options.recbole, log, name, **own_options)
        yield Row(f"`{model}`, `{benchmark}`", own, *theirs)


def factorisation_rows(options: argparse.Namespace, folder: Path) -> Iterator[Row]:
    def drawing(loss: str, negatives: int) -> tuple[dict[str, Any], dict[str, Any]]:
        flags = {"loss": loss, "loss.sampling": "per-position"}
        flags |= {"data.user_column": "SessionId", "data.session_column": "none"}
        sampling = {"distribution": "uniform", "sample_num": negatives}
        own = {"loss.negatives": negatives}
        return flags | own, {"train_neg_sample_args": sampling}

    flags, theirs = drawing("bce", 4)
    works = {
        "bpr-mf": ("BPR", *drawing("bpr", 1)),
        "fpmc": ("FPMC", *drawing("bpr", 1)),
        "ncf": ("NeuMF", flags | {"model.inner_dim": 128}, theirs),
    }
    return _against_recbole(options, folder, "beauty", works)


def session_rows(options: argparse.Namespace, folder: Path) -> Iterator[Row]:
    exact = {"loss": "softmax"}
    works: _Works = {
        # RecBole's filters are as tall as its longest history.
        "caser": ("Caser", exact, {"MAX_ITEM_LIST_LENGTH": 5}),
        "narm": ("NARM", exact | {"model.encoder_dim": 128}, {}),
        "stamp": ("STAMP", exact, {}),
        "sr-gnn": ("SRGNN", exact, {}),
        "gc-san": ("GCSAN", _transformer(64, 50, 0.5), {}),
    }
    return _against_recbole(options, folder, options.sessions, works)


def hstu_rows(options: argparse.Namespace, folder: Path) -> Iterator[Row]:
    log = training_events("ml-1m", folder, last=201)  # All that RecTools reads.
    sizes = {k: v for k, v in SASREC.items() if "inner" not in k and "atten" not in k}
    flags = sizes | {"model": "hstu", "model.max_length": 200, "train.epochs": 1}
    own, _ = ours(log, flags | {"model.candidate_dropout": 0, "loss": "softmax"})
    theirs = peer(options.python, "rectools_side.py", log, "--length=200", "--hstu")
    yield Row("`hstu`, `ml-1m`", own, *theirs)


_WORK = {
    "factorisation": factorisation_rows,
    "sessions": session_rows,
    "hstu": hstu_rows,
    "core": core_rows,
    "bert4rec": bert4rec_rows,
    "s3rec": s3rec_rows,
    "autoencoders": autoencoder_rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="+", choices=list(_WORK))
    parser.add_argument("--python", required=True, help="RecTools' interpreter")
    parser.add_argument("--recbole", required=True, help="RecBole's interpreter")
    parser.add_argument("--sessions", default="rsc15-100k", help="their benchmark")
    options = parser.parse_args()

    print(machine(), end="\n\n")
    print_row("seconds an epoch", "seqrec-jax", "peer", "ratio", "note", header=True)
    with tempfile.TemporaryDirectory() as folder:
        for work in options.work:
            for title, own, theirs, note in _WORK[work](options, Path(folder)):
                print_row(
                    title, f"{own:.2f}", f"{theirs:.2f}", f"{theirs / own:.1f}x", note
                )


if __name__ == "__main__":
    main()
