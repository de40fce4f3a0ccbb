"""Writes a model for a process without this package; see `docs/serving.md`."""

import contextlib
import inspect
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import jax.export
import numpy as np

from seqrec_jax import standalone
from seqrec_jax.errors import UsageError
from seqrec_jax.ranking.blended import network_of
from seqrec_jax.ranking.ranker import Ranker
from seqrec_jax.ranking.vectors import QueryVector, item_vectors

_PLATFORMS = "cpu", "cuda", "tpu"


def export(ranker: Ranker, model: str, path: str | os.PathLike[str], k: int) -> None:
    """The folder appears only when whole, and never in place of other files."""
    folder = Path(path).expanduser().resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UsageError(f"{path} is in use; pass a new or an empty folder as --out.")
    if ranker.scorer.reader is None:
        raise UsageError(
            f"{model} reads ratings, and an export takes only items; serve it with "
            "seqrec_jax.load, or export a next-item model."
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".draft-") as scratch:
        draft = Path(scratch, "export")
        draft.mkdir()
        _write(draft, ranker, model, k)
        draft.replace(folder)


@contextlib.contextmanager
def _without_source_lines() -> Iterator[None]:
    """They would tell whoever gets the export the paths of this machine."""
    name = "jax_traceback_in_locations_limit"
    usual = jax.config.values[name]
    jax.config.update(name, 0)
    try:
        yield
    finally:
        jax.config.update(name, usual)


def _write(folder: Path, ranker: Ranker, model: str, k: int) -> None:
    assert ranker.scorer.reader
    vocabulary, length = ranker.vocabulary, ranker.scorer.reader.length
    recommend, arrays = ranker.alone(k)
    # As arguments and not as constants, so that the function stays small.
    weights, structure = jax.tree.flatten(jax.tree.map(np.asarray, arrays))
    recent, flags = standalone.inputs_of(np.array([0]), length, len(vocabulary), True)

    def write(name: str, function: Callable[..., Any], *inputs: np.ndarray) -> None:
        flat = jax.jit(lambda own, *x: function(jax.tree.unflatten(structure, own), *x))
        with _without_source_lines():
            exported = jax.export.export(flat, platforms=_PLATFORMS)(weights, *inputs)
        (folder / f"{name}.jax").write_bytes(exported.serialize())

    write("recommend", recommend, recent, flags, flags)
    if network := network_of(ranker.scorer):
        query = QueryVector(network.reader.query)
        write("query", lambda own, recent: query(own[0], recent), recent)
        np.save(folder / "vectors.npy", item_vectors(network))
    np.savez(folder / "weights.npz", *weights)
    shutil.copyfile(inspect.getfile(standalone), folder / "exported.py")
    texts = {
        "vocabulary.json": {
            "ids": vocabulary.ids,
            "counts": vocabulary.counts.tolist(),
        },
        "export.json": {
            "format_version": standalone.EXPORT_VERSION,
            "versions": {
                name: metadata.version(name) for name in ("seqrec-jax", "jax")
            },
            "model": model,
            "k": k,
            "length": length,
            "exclude_seen": ranker.exclude_seen,
        },
    }
    for name, contents in texts.items():
        (folder / name).write_text(json.dumps(contents) + "\n")
