"""From `--data` and `--split` to a split event log."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from seqrec_jax.config import settings
from seqrec_jax.config.schema import Config, DataConfig
from seqrec_jax.config.settings import Settings
from seqrec_jax.data import splits
from seqrec_jax.data.benchmarks import BENCHMARKS, Published, load_benchmark
from seqrec_jax.data.events import Events
from seqrec_jax.data.shop import shop
from seqrec_jax.data.splits import Split
from seqrec_jax.errors import UsageError, suggest

IN_MEMORY = "(a table in memory)"
_NAMES = ("shop", *BENCHMARKS)


class Dataset(NamedTuple):
    """A split log.

    Attributes:
      split: The events and their parts.
      config: The configuration, with full paths and the split's settings filled in.
      protocol: The defaults that a benchmark brings.
      fingerprint: A hash of the events as read, before any filter or split.
    """

    split: Split
    config: Config
    protocol: Settings
    fingerprint: str


def with_source(config: Config, source: Any) -> tuple[Config, Any]:
    """Puts a name or a path into `config`. A table is marked there, and returned."""
    if source is None:
        return config, None
    if isinstance(source, str | os.PathLike):
        return settings.replace(config, {"data": os.fspath(source)}), None
    return settings.replace(config, {"data": IN_MEMORY}), source


def read_source(config: DataConfig, table: Any = None) -> Published:
    """The events of `--data`, and of `--data.test`, unfiltered."""
    if config.source in BENCHMARKS:
        _refuse_file_settings(config)
        return load_benchmark(config.source)
    # DuckDB takes a while to import, and benchmarks do without it.
    from seqrec_jax.data.reader import read_events

    source = config.source if table is None else table
    if table is None and source == "shop":
        source = shop()[0]
    elif table is None and source == IN_MEMORY:
        raise UsageError("This run's data was a table in memory; pass it again.")
    elif table is None and not Path(source).expanduser().exists():
        hint = "" if Path(source).suffix else " " + suggest(source, _NAMES)
        raise UsageError(f"There is no file or benchmark {source}; check --data.{hint}")
    train = source if isinstance(source, Events) else read_events(source, config)
    test = read_events(config.test, config) if config.test else None
    return Published(train, test=test)


def load_dataset(config: Config, table: Any = None) -> Dataset:
    data, read = config.data, read_source(config.data, table)
    fingerprint = "+".join(part.fingerprint() for part in read if part is not None)
    train = read.train.filtered(data.min_item_count, data.min_length)
    if not len(train.sequences):
        raise UsageError(
            "No events are left; lower --data.min_item_count or --data.min_length."
        )
    split, chosen = _split(read._replace(train=train), config)

    protocol = BENCHMARKS[data.source].protocol if data.source in BENCHMARKS else {}
    if config.train.refit == "auto":
        chosen["train.refit"] = _usual_refit(read, chosen.get("split.method"))
    if config.train.refit == "all" and data.source in BENCHMARKS:
        raise UsageError(
            "A benchmark never learns its test set; remove --train.refit=all."
        )
    for name, path in (("data", data.source), ("data.test", data.test)):
        if path and path not in (*_NAMES, IN_MEMORY):
            chosen[name] = os.path.abspath(os.path.expanduser(path))
    return Dataset(split, settings.replace(config, chosen), protocol, fingerprint)


def _usual_refit(read: Published, method: str | None) -> str:
    if read.test is not None and read.validation is None:
        return "validation"
    return "all" if method == "time" else "none"


def _split(read: Published, config: Config) -> tuple[Split, Settings]:
    """The split, and the `--split` settings that it used."""
    given = {
        k: v for k, v in settings.flatten(config).items() if k.startswith("split.")
    }

    def use(kind: str, usual: Settings) -> Settings:
        for name in given.keys() - usual.keys():
            raise UsageError(f"{kind} ignores --{name}; remove it.")
        return usual | given

    train, validation, test = read
    if test is not None:
        sequences = len(train.sequences)
        if validation is not None:
            events = read.whole()
            bounds = sequences, sequences + len(validation.sequences)
            return splits.by_sequence(events, *bounds), use("This benchmark", {})
        chosen = use("A ready test set", {"split.validation_share": 0.05})
        held_out = min(
            int(np.ceil(sequences * chosen["split.validation_share"] - 1e-9)),
            sequences - 1,
        )
        events = read.whole()
        return splits.by_sequence(events, sequences - held_out, sequences), chosen

    method = config.split.method or ("leave-one-out" if train.times is None else "time")
    if method == "leave-one-out":
        return splits.leave_one_out(train), use(
            "Leave-one-out", {"split.method": method}
        )
    if train.times is None:
        raise UsageError(
            "--split.method=time needs times; name their column with "
            "--data.time_column, or pass --split.method=leave-one-out."
        )
    usual = {
        "split.method": method,
        "split.validation_share": 0.1,
        "split.test_share": 0.1,
    }
    chosen = use("A time split", usual)
    shares = chosen["split.validation_share"], chosen["split.test_share"]
    if sum(shares) >= 1:
        raise UsageError(
            "--split.validation_share and --split.test_share leave nothing to train "
            "on; lower one."
        )
    return splits.by_time(train, *shares), chosen


def _refuse_file_settings(config: DataConfig) -> None:
    for name, value in vars(config).items():
        if name != "source" and isinstance(value, str):
            raise UsageError(
                f"The benchmark {config.source} ignores --data.{name}; remove it."
            )
