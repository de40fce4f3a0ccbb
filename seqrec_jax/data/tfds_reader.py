"""`tfds:NAME`: reads a prepared TFDS data set, without TensorFlow or the network."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from seqrec_jax.config.schema import DataConfig
from seqrec_jax.data.columns import Ratings, find_columns
from seqrec_jax.data.events import Events
from seqrec_jax.data.reader import read_events
from seqrec_jax.errors import UsageError

_SPLITS = "train", "validation", "test"


def prepared_splits(
    name: str, config: DataConfig, ratings: Ratings
) -> list[Events | None]:
    """The events of `train`, `validation` and `test`; None for an absent split.

    A record is an event, or has lists of one length with an entry for each event.
    """
    source, builder = f"tfds:{name}", _builder(name)
    splits, features = list(builder.info.splits), builder.info.features
    if len(splits) == 1:
        wanted = splits
    elif "train" in splits:  # Without a test set, `validation` serves as one.
        held_out = [split for split in _SPLITS[1:] if split in splits]
        wanted = ["train", *[""] * (2 - len(held_out)), *held_out]
    else:
        raise UsageError(f"{source} has the splits {splits}; it needs one named train.")
    paths = dict(_leaves(features.get_tensor_info()))
    header = [path[-1] for path in paths]
    roles = find_columns(header, config, source, ratings)
    used = [list(paths)[at] for at in dict.fromkeys(roles.values())]
    by_event = not paths[list(paths)[roles["item"]]].shape
    unordered = by_event and "time" not in roles and "rating" not in roles
    in_order = (
        builder.info.disable_shuffling and not builder.info.nondeterministic_order
    )
    if unordered and not in_order:
        raise UsageError(
            f"{source} is shuffled and has no times, so its events have no order; "
            "name a --data.time_column, or prepare it with disable_shuffling=True."
        )

    def read(split: str) -> Events:
        table = _table(_records(builder, split), used, source)
        return read_events(table, config, ratings, f"{source}, split {split}")

    return [read(split) if split else None for split in [*wanted, "", ""][:3]]


def _builder(name: str) -> Any:
    folder = tfds.core.constants.get_default_data_dir()
    try:
        return tfds.core.read_only_builder.builder_from_files(name, data_dir=folder)
    except (tfds.core.DatasetNotFoundError, ValueError):
        raise UsageError(
            f"There is no prepared data set {name} in {folder}; prepare it with "
            "TFDS, or set TFDS_DATA_DIR."
        ) from None


def _leaves(
    tree: Any, above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key), value


def _records(builder: Any, split: str) -> Iterator[dict[str, Any]]:
    if builder.info.file_format != tfds.core.FileFormat.TFRECORD:
        yield from builder.as_data_source(split)
        return
    # TFDS reads this format only through TensorFlow. A record is a length, a checksum,
    # the example and another checksum.
    own = builder.info.splits[split]
    for path, records in zip(own.filepaths, own.shard_lengths, strict=True):
        end = Path(path).stat().st_size
        with Path(path).open("rb") as file:
            for _ in range(records):
                size = int.from_bytes(file.read(12)[:8], "little")
                if not 0 < size <= end - file.tell() - 4:
                    raise UsageError(f"{path} is cut short; prepare it again.")
                example = file.read(size + 4)[:-4]
                yield builder.info.features.deserialize_example_np(example)


def _table(
    records: Iterator[dict[str, Any]], used: list[tuple[str, ...]], source: str
) -> dict[str, np.ndarray]:
    columns: dict[str, list] = {path[-1]: [] for path in used}
    for record in records:
        leaves = dict(_leaves(record))
        values = [np.atleast_1d(leaves[path]).tolist() for path in used]
        sizes = {
            len(x) for x, at in zip(values, used, strict=True) if np.ndim(leaves[at])
        }
        if len(sizes) > 1:
            raise UsageError(
                f"{source} has lists of unequal lengths in {list(columns)}; name "
                "other columns, such as with --data.time_column."
            )
        size = min(sizes, default=1)
        for column, own in zip(columns.values(), values, strict=True):
            column += own if len(own) == size else own * size
    return {name: _array(values) for name, values in columns.items()}


def _array(values: list) -> np.ndarray:
    if values and isinstance(values[0], bytes):
        return np.array([each.decode() for each in values], object)
    return np.array(values)
