"""`train`: from a source and settings to a recommender, with or without a folder."""

import os
import time
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from seqrec_jax import warm_start
from seqrec_jax.config import settings
from seqrec_jax.config.resolve import check, resolve
from seqrec_jax.config.schema import Config
from seqrec_jax.data import overlap
from seqrec_jax.data.sessions import seconds_of
from seqrec_jax.data.sources import (
    load_dataset,
    with_source,
)
from seqrec_jax.data.splits import Part, Split
from seqrec_jax.introduction import introduction
from seqrec_jax.models.tables import ALL_TABLES
from seqrec_jax.parallel import processes
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.preparation import prepared, statistics_of
from seqrec_jax.ranking.blended import COUNTS
from seqrec_jax.ranking.evaluation import protocol_of
from seqrec_jax.ranking.predictor import SUMMARY
from seqrec_jax.recommender import Recommender
from seqrec_jax.run_folder import Run, RunFolder
from seqrec_jax.training.checkpoints import Journal, Snapshots
from seqrec_jax.training.fit import fit, last_part, last_part_before_test
from seqrec_jax.training.loop import Loop
from seqrec_jax.training.profiling import Profiler
from seqrec_jax.training.progress import Progress

_UNSHARED = "The processes find different runs in --workdir; pass one that all share."


def train(
    data: Any = None,
    *,
    workdir: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    profile: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Recommender:
    """Trains a model, stops early on validation, and tests the best state once.

    Args:
      data: A file, a benchmark's name, a pandas or Polars frame, or an Arrow table.
        The synthetic `shop` by default.
      workdir: A folder to keep the run in. The same call again resumes it, or loads it
        if it is finished.
      quiet: Show no progress.
      profile: A folder for a profiler trace of the first steps.
      **options: Any flag, by name or by section: `model="gru4rec"`, `seed=1`,
        `train={"epochs": 5}`, `**{"data.item_column": "sku"}`. `data.items` may be a
        table, as `data` may.
    """
    began, writes = time.monotonic(), processes.is_writer()
    quiet = quiet or not writes
    progress, profiler = Progress(quiet), Profiler(profile if writes else None)
    listing = options.pop("data.items", None)
    asked, table = with_source(settings.build(options), data)
    asked, listing = with_source(asked, listing, "data.items")
    source = (
        warm_start.Source(asked, settings.parse(options)) if asked.warm_start else None
    )
    if not source:
        check(asked)
    mesh = make_mesh(asked.mesh)
    folder = None if workdir is None else RunFolder(workdir)

    dataset = load_dataset(source.reading(asked) if source else asked, table)
    start = source.start(dataset) if source else warm_start.Start(dataset)
    split, config, protocol, data_hash, *_ = start.dataset
    statistics = statistics_of(config, split)
    config = resolve(config, statistics, protocol)
    material, catalogue_hash, catalogue_facts = prepared(
        config, split, statistics, listing
    )
    hashes = data_hash, catalogue_hash
    if folder:
        folder.check(config, *hashes)
    _require_one_run(config, hashes, folder)
    if folder and folder.finished:
        progress.note(f"The run in {folder.path} is already finished.")
        return Recommender(folder.read())
    if folder and writes:
        folder.claim(config, *hashes)

    snapshots = Snapshots(folder.snapshots, began) if folder else None
    on_log = folder.write_log if folder and writes else None
    loop = Loop(
        config, progress, snapshots, on_log, start.pretrained, start.earlier, profiler
    )
    processes.require_same(loop.journal.step, _UNSHARED)
    journal, resumed_from = loop.journal, loop.journal.step
    if not quiet:
        progress.note(introduction(asked, config, start, statistics, catalogue_facts))
    if resumed_from:
        progress.note(f"Resuming from step {resumed_from}.")
    states = fit(replace(material, earlier=start.earlier), mesh, loop)

    def sample(last: Part) -> list[int]:
        learned = np.flatnonzero(split.scored & (split.parts <= last))
        return overlap.sample_of(split.events, learned, start.learned_sample)

    metrics = journal.metrics | {
        "data": split.events.sizes()
        | {"repeat_share": statistics.repeat_share}
        | _learned_until(config, split)
        | journal.metrics["data"]
        | catalogue_facts,
        "model": _parameters(states.tested.weights),
        "protocol": protocol_of(config),
        "timing": {"mesh": list(mesh.devices.shape), "resumed_from_step": resumed_from}
        | _timing(journal, began),
    }
    run = Run(
        config,
        data_hash,
        states,
        metrics,
        journal.log,
        sample(last_part_before_test(config)),
        catalogue_hash,
        sample(last_part(config)),
    )
    if folder and snapshots and writes:
        folder.write(run)
        snapshots.clear()
    processes.wait_for_all()
    return Recommender(run)


def _require_one_run(config: Config, hashes: Any, folder: RunFolder | None) -> None:
    paths = dict.fromkeys(("data", "data.test", "data.items", "warm_start"))
    processes.require_same(
        (settings.flatten(config) | paths, hashes, bool(folder)),
        "The processes have different flags or data; give them all the same.",
    )
    processes.require_same(folder and folder.finished, _UNSHARED)


def _parameters(weights: Any) -> dict[str, int]:
    def count(tree: Any) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(tree))

    tables = [weights.get(kind) for kind in ALL_TABLES]
    learned = count(weights) - count([weights.get(SUMMARY), weights.get(COUNTS)])
    return {"parameters": learned, "table_parameters": count(tables)}


def _learned_until(config: Config, split: Split) -> dict[str, float]:
    """The time of the served state's newest event, if it has learned all before it."""
    last, events = last_part(config), split.events
    if events.times is None or not (config.split.method == "time" or last is Part.TEST):
        return {}
    return {"learned_until": float(seconds_of(events, "")[split.parts <= last].max())}


def _timing(journal: Journal, began: float) -> dict[str, float]:
    targets, seconds = (
        sum(e[key] for e in journal.log) for key in ("targets", "seconds")
    )
    return {
        "total_s": journal.earlier_seconds + time.monotonic() - began,
        "compile_s": journal.compile_seconds,
        "targets_per_s": targets / seconds if seconds else 0.0,
    }
