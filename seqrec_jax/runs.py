"""`train`: from a source and settings to a recommender, with or without a folder."""

import contextlib
import os
import time
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from seqrec_jax import warm_start
from seqrec_jax.config import settings
from seqrec_jax.config.defaults.common import Statistics
from seqrec_jax.config.resolve import check, resolve
from seqrec_jax.config.schema import PATH_FLAGS, Config
from seqrec_jax.data import overlap
from seqrec_jax.data.sessions import seconds_of
from seqrec_jax.data.sources import asked_for, load_dataset
from seqrec_jax.data.splits import Part, Split
from seqrec_jax.errors import NotANumberError
from seqrec_jax.files import safe_name
from seqrec_jax.introduction import introduction
from seqrec_jax.loading import load
from seqrec_jax.models.own_checks import checked
from seqrec_jax.models.tables import ALL_TABLES
from seqrec_jax.parallel import processes
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.preparation import prepared, statistics_of
from seqrec_jax.ranking.blended import COUNTS
from seqrec_jax.ranking.evaluation import protocol_of
from seqrec_jax.ranking.fitted import States
from seqrec_jax.ranking.predictor import SUMMARY
from seqrec_jax.recommender import Recommender
from seqrec_jax.run_folder import Hashes, Run, RunFolder
from seqrec_jax.training.checkpoints import Journal, Snapshots
from seqrec_jax.training.fit import (
    DivergedError,
    fit,
    last_part,
    last_part_before_test,
    salvage,
)
from seqrec_jax.training.loop import Loop
from seqrec_jax.training.material import Material
from seqrec_jax.training.profiling import Profiler
from seqrec_jax.training.progress import Progress
from seqrec_jax.training.tracking import Callback, Event, tracker

_UNSHARED = "The processes find different runs in --workdir; pass one that all share."


class Job(NamedTuple):
    """A run that is ready to train: its settings are resolved, and its inputs read."""

    start: warm_start.Start
    material: Material
    statistics: Statistics
    hashes: Hashes
    catalogue_facts: dict[str, Any]

    @classmethod
    def of(
        cls, start: warm_start.Start, statistics: Statistics, listing: Any = None
    ) -> "Job":
        """`listing` is a catalogue in memory."""
        split, config, protocol, *_ = start.dataset
        config = resolve(config, statistics, protocol)
        material, catalogue_hash, facts = prepared(config, split, statistics, listing)
        hashes = Hashes(start.dataset.fingerprint, catalogue_hash, checked(config))
        material = replace(material, earlier=start.earlier)
        return cls(start, material, statistics, hashes, facts)

    @property
    def config(self) -> Config:
        return self.material.config

    def under(self, config: Config) -> "Job":
        """With other resolved settings that read the same inputs."""
        material = replace(self.material, config=config)
        return self._replace(
            material=material, hashes=self.hashes._replace(code=checked(config))
        )


def train(
    data: Any = None,
    *,
    workdir: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    profile: str | os.PathLike[str] | None = None,
    tensorboard: str | os.PathLike[str] | None = None,
    callback: Callback | None = None,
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
      tensorboard: A folder for TensorBoard's logs.
      callback: It gets an `Event` after each epoch, and one with the results.
      **options: Any flag, by name or by section: `model="gru4rec"`, `seed=1`,
        `train={"epochs": 5}`, `**{"data.item_column": "sku"}`. `data.items` may be a
        table, as `data` may; `model` an `Encoder` class; and `loss` a function.
    """
    began, writes = time.monotonic(), processes.is_writer()
    quiet = quiet or not writes
    progress, profiler = Progress(quiet), Profiler(profile if writes else None)
    given, asked, table, listing = asked_for(data, options)
    source = warm_start.Source(asked, given) if asked.warm_start else None
    if not source:
        check(asked)
    make_mesh(asked.mesh)  # It may refuse, before the data is read.
    folder = None if workdir is None else RunFolder(workdir)
    track = tracker(callback, tensorboard) if writes else tracker(None, None)

    dataset = load_dataset(source.reading(asked) if source else asked, table)
    start = source.start(dataset) if source else warm_start.Start(dataset)
    statistics = statistics_of(start.dataset.config, start.dataset.split)
    job = Job.of(start, statistics, listing)
    if folder:
        folder.check(job.config, job.hashes)
    _require_one_run(job.config, job.hashes, folder)
    if folder and folder.finished:
        progress.note(f"The run in {folder.path} is already finished.")
        return load(folder.path, model=job.config.model.name)
    if not quiet:
        facts = job.catalogue_facts
        progress.note(introduction(asked, job.config, start, statistics, facts))
    name = safe_name(job.config.model.name.rpartition(":")[2])
    return Recommender(complete(job, folder, progress, track, name, profiler, began))


def complete(
    job: Job,
    folder: RunFolder | None,
    progress: Progress,
    track: Callback,
    name: str,
    profiler: Profiler | None = None,
    began: float | None = None,
) -> Run:
    """Trains from where the folder stands, if there is one, and finishes it."""
    start, config, began = job.start, job.config, began or time.monotonic()
    mesh, written = make_mesh(config.mesh), folder if processes.is_writer() else None

    def on_log(log: list[dict[str, Any]]) -> None:
        if written:
            written.write_log(log)
        track(Event.of_epoch(name, log[-1]))

    def run_of(job: Job, states: States) -> Run:
        timing = {"mesh": list(mesh.devices.shape), "resumed_from_step": resumed_from}
        return _run(job, states, loop.journal, timing | _timing(loop.journal, began))

    with written.claimed(config, job.hashes) if written else contextlib.nullcontext():
        snapshots = Snapshots(folder.snapshots, began) if folder else None
        first = start.pretrained, start.earlier
        loop = Loop(config, progress, snapshots, on_log, *first, profiler)
        processes.require_same(loop.journal.step, _UNSHARED)
        if resumed_from := loop.journal.step:
            progress.note(f"Resuming from step {resumed_from}.")
        try:
            run = run_of(job, fit(job.material, mesh, loop))
        except DivergedError as error:
            if error.weights is None:
                raise
            shorter = job.under(settings.replace(config, {"train.refit": error.refit}))
            best = run_of(shorter, salvage(error, shorter.material, mesh, loop))
            raise _keeping(Recommender(best), error, written) from None
        if written and snapshots:
            written.write(run)
            snapshots.clear()
    processes.wait_for_all()
    track(Event.of_results(name, loop.journal.step, run.metrics))
    return run


def _keeping(
    best: Recommender, cause: DivergedError, folder: RunFolder | None
) -> NotANumberError:
    place = ""
    if folder:
        best.save(folder.path / "best")
        place = f" The best state before that is the run in {folder.path / 'best'}."
    processes.wait_for_all()
    error = NotANumberError(f"{cause}{place}")
    error.best = best
    return error


def _run(job: Job, states: States, journal: Journal, timing: dict[str, Any]) -> Run:
    config, split = job.config, job.material.split

    def sample(last: Part) -> list[int]:
        learned = np.flatnonzero(split.scored & (split.parts <= last))
        return overlap.sample_of(split.events, learned, job.start.learned_sample)

    metrics = journal.metrics | {
        "data": split.events.sizes()
        | {"repeat_share": job.statistics.repeat_share}
        | _learned_until(config, split)
        | journal.metrics["data"]
        | job.catalogue_facts,
        "model": _parameters(states.tested.weights),
        "protocol": protocol_of(config),
        "timing": timing,
    }
    samples = sample(last_part_before_test(config)), sample(last_part(config))
    return Run(config, job.hashes, states, metrics, journal.log, *samples)


def _require_one_run(config: Config, hashes: Any, folder: RunFolder | None) -> None:
    paths = dict.fromkeys(PATH_FLAGS)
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
