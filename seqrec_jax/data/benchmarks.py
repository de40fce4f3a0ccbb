"""The named benchmarks: their files, and their published splits and protocols."""

import functools
import io
import pickle
import zipfile
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from seqrec_jax.config.settings import Settings
from seqrec_jax.data.download import Pinned, fetch
from seqrec_jax.data.events import Events
from seqrec_jax.data.sequences import Sequences


class Published(NamedTuple):
    """A benchmark's events. Without a test set, they are split by leave-one-out."""

    train: Events
    validation: Events | None = None
    test: Events | None = None

    def whole(self) -> Events:
        return functools.reduce(Events.followed_by, filter(None, self))


class Benchmark(NamedTuple):
    files: tuple[Pinned, ...]
    parse: Callable[..., Published]
    protocol: Settings


def load_benchmark(name: str) -> Published:
    benchmark = BENCHMARKS[name]
    return benchmark.parse(*(fetch(name, file) for file in benchmark.files))


def _events(lists: list[list[int]]) -> Events:
    sequences = Sequences.from_lists(lists)
    return Events.from_rows(sequences.owners(), sequences.items)


def _user_lines(text: bytes) -> Published:
    """A line for each user: the id, then the items."""
    lines = Sequences.from_lists([list(map(int, x.split())) for x in text.splitlines()])
    users = np.repeat(lines.items[lines.offsets[:-1]], lines.lengths - 1)
    return Published(Events.from_rows(users, lines.items[lines.positions() > 0]))


def _pair_lines(text: bytes) -> Published:
    """A line for each event: the user and the item."""
    return Published(Events.from_rows(*np.loadtxt(io.BytesIO(text), np.int32).T))


def _fold(rows: Iterable[tuple[list[Any], Any]]) -> Events:
    """Whole sessions from (prefix, target) rows that list the longest prefix first."""
    sessions: list[list[int]] = []
    for prefix, target in reversed(list(rows)):
        if len(prefix) == 1:
            sessions.append([int(prefix[0])])
        sessions[-1].append(int(target))
    return _events(sessions[::-1])


class _PlainUnpickler(pickle.Unpickler):
    """Loads lists, tuples and numbers. It imports nothing, so it can run no code."""

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"refusing to load {module}.{name}")


def _diginetica(*pickles: bytes) -> Published:
    train, test = (_PlainUnpickler(io.BytesIO(each)).load() for each in pickles)
    return Published(_events(train), test=_fold(zip(*test, strict=True)))


def _core_tmall(archive: bytes) -> Published:
    def part(name: str) -> Events:
        text = zipfile.ZipFile(io.BytesIO(archive)).read(f"tmall.{name}.inter")
        rows = (line.split(b"\t") for line in text.splitlines()[1:])
        return _fold((prefix.split(maxsplit=1), target) for _, prefix, target in rows)

    return Published(*map(part, ("train", "valid", "test")))


def _rsc15(*texts: bytes) -> Published:
    def part(text: bytes) -> Events:
        sessions, items, times = np.loadtxt(io.BytesIO(text), skiprows=1).T
        return Events.from_rows(sessions.astype(int), items.astype(int), times)

    return Published(*map(part, texts))


_HOST = "https://raw.githubusercontent.com"
_S3REC = (
    f"{_HOST}/RUCAIBox/CIKM2020-S3Rec/2a81540ae18615d88ef88227b0c066e5b74781e5/data"
)
_SASREC = f"{_HOST}/asash/ml1m-sas-mapping/56013fb1def17a503613b5b914c2809ed18f607c"
_GCE_GNN = (
    f"{_HOST}/CCIIPLab/GCE-GNN/212575302e42d64b8cf0b9ffe1b71b0db398d5be"
    "/datasets/diginetica"
)
_MIASREC = f"{_HOST}/jin530/MiaSRec/3e854f894fb58e6533f7a6016ec8e336e2f89ed3"
_SESSION_REC = (
    f"{_HOST}/rn5l/session-rec/5dcd583cbd8d44703a5248b9a308945f24b91390"
    "/data/rsc15/prepared"
)

_HISTORIES: Settings = {"eval.exclude_seen": "true", "train.monitor": "ndcg@10"}
_SESSIONS: Settings = {"eval.exclude_seen": "false", "train.monitor": "mrr@20"}

BENCHMARKS = {
    "beauty": Benchmark(
        (
            Pinned(
                f"{_S3REC}/Beauty.txt",
                "226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8",
            ),
        ),
        _user_lines,
        _HISTORIES,
    ),
    "sports": Benchmark(
        (
            Pinned(
                f"{_S3REC}/Sports_and_Outdoors.txt",
                "2a095e0648872beb9982408958290f5d655db5be2911c3756b5446de9f0b8de2",
            ),
        ),
        _user_lines,
        _HISTORIES,
    ),
    "lastfm": Benchmark(
        (
            Pinned(
                f"{_S3REC}/LastFM.txt",
                "9ded486adb5b0fe9dc761950afa0a9a05e93ff018992e0c52bf11afec529f802",
            ),
        ),
        _user_lines,
        _HISTORIES,
    ),
    "ml-1m": Benchmark(
        (
            Pinned(
                f"{_SASREC}/ml-1m_sas.txt",
                "b725f3acb3986fe3130bffd1e77a74d182a1f51799567a236dbd60270f95b0a2",
            ),
        ),
        _pair_lines,
        _HISTORIES | {"model.max_length": 200},
    ),
    "diginetica": Benchmark(
        (
            Pinned(
                f"{_GCE_GNN}/all_train_seq.txt",
                "55694865221c682aaa9df6cd5a4ddccff5de902334df5605c5767ee464e11365",
            ),
            Pinned(
                f"{_GCE_GNN}/test.txt",
                "b2b81f9cb22feb2174feeb3e678b9de5e41ff1653bf23cdaf9046e5404f002ff",
            ),
        ),
        _diginetica,
        _SESSIONS,
    ),
    "core-tmall": Benchmark(
        (
            Pinned(
                f"{_MIASREC}/tmall.zip",
                "b349277706c8c6b46755c97705ce9472026c8574505e220be2140af381c22119",
            ),
        ),
        _core_tmall,
        _SESSIONS | {"model.max_length": 50},
    ),
    "rsc15-100k": Benchmark(
        (
            Pinned(
                f"{_SESSION_REC}/yoochoose-clicks-100k_train_tr.txt",
                "fb4c6381c8e5bc4de51553cb1ed210fb4016c87d2425d58344cd6b19e81c133a",
            ),
            Pinned(
                f"{_SESSION_REC}/yoochoose-clicks-100k_train_valid.txt",
                "14fca72e690c19b0da391059b7cf2c1b611cddbd1248ce93578a039ddb26ea69",
            ),
            Pinned(
                f"{_SESSION_REC}/yoochoose-clicks-100k_test.txt",
                "380410c606403531019e1ec0b4d192ef90492d594b9b5a91633b860618dd7136",
            ),
        ),
        _rsc15,
        _SESSIONS,
    ),
}
