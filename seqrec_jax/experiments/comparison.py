"""`compare`: several models over seeds, on one split that is read once."""

import logging
import os
from collections.abc import Sequence
from typing import Any

from seqrec_jax.config import settings
from seqrec_jax.config.contenders import (
    Contender,
    blamed,
    contenders_of,
    settled,
    with_shared,
)
from seqrec_jax.config.models import reads_ratings
from seqrec_jax.config.resolve import check, refuse_unread
from seqrec_jax.config.schema import Config
from seqrec_jax.config.settings import Settings
from seqrec_jax.config.studies import (
    USUAL_SEEDS,
    metrics_named,
    refuse_in_experiments,
    require_count,
    without_test,
)
from seqrec_jax.data.sources import (
    IN_MEMORY,
    Dataset,
    asked_for,
    has_catalogue,
    load_dataset,
)
from seqrec_jax.data.splits import Part
from seqrec_jax.errors import UsageError, is_explained, one_line
from seqrec_jax.experiments.folders import Folder
from seqrec_jax.experiments.report.page import write_if_possible
from seqrec_jax.experiments.study import Study, is_seeded, titles_of
from seqrec_jax.files import safe_name, sole_writer
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.run_folder import RunFolder
from seqrec_jax.runs import Job, complete
from seqrec_jax.training.progress import Progress
from seqrec_jax.training.tracking import Callback, tracker
from seqrec_jax.warm_start import Start

_log = logging.getLogger(__name__)


def compare(
    data: Any = None,
    models: Any = None,
    *,
    seeds: int = USUAL_SEEDS,
    metrics: str | Sequence[str] | None = None,
    workdir: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    tensorboard: str | os.PathLike[str] | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> Study:
    """Trains each model with each seed, and tests each against the best.

    Args:
      data: As for `train`.
      models: A list of names, flagfiles, `Encoder` classes or dicts of settings; or a
        dict from labels to those.
      seeds: How many runs each gets, from `seed` upwards.
      metrics: The table's columns. The first is the one that is tested.
      workdir: A folder for the runs, the tables and the report. The same call again
        resumes it.
      quiet: Show no progress.
      tensorboard: A folder for TensorBoard's logs.
      callback: It gets an `Event` after each epoch, and one with each run's results.
      **options: Any flag, as for `train`. It applies to the models that have it.
    """
    require_count("seeds", seeds)
    given, asked, table, listing = asked_for(data, options)
    refuse_in_experiments(given, "compare")
    given |= {"data": asked.data.source} if data is not None else {}
    given |= {"data.items": asked.data.items} if asked.data.items else {}
    contenders, common, shared = settled(contenders_of(models), given)
    reading = _reading(contenders, common, shared)
    shown = metrics_named(metrics, reads_ratings(reading.model))
    make_mesh(reading.mesh)
    folder, progress = Folder("study", workdir), Progress(quiet)
    saved, track = folder.manifest(), tracker(callback, tensorboard)

    dataset = _dataset(reading, table)
    if saved and saved["data_hash"] != dataset.events_hash:
        raise UsageError(
            f"{folder.path} holds a study on other data. Pass a new --workdir."
        )
    jobs = _jobs(contenders, common, shared, dataset, listing, progress)
    if adopted := {k: v for k, v in common.items() if k not in given}:
        flags = " ".join(settings.as_flags(adopted))
        progress.note(f"From the flagfiles, for every model: {flags}")
    titles = titles_of(dataset, listing)
    plan = _plan(jobs, seeds)
    for _, name, job in plan:
        RunFolder(folder.path / "runs" / name).check(job.config, job.hashes)
    manifest: dict[str, Any] = {
        "data_hash": dataset.events_hash,
        "config": settings.flatten(dataset.config),
        "metrics": shown,
        "runs": {x: [name for label, name, _ in plan if label == x] for x in jobs},
        "failures": {},
    }
    with sole_writer(folder.path):
        folder.mark(manifest)
        for number, (label, name, job) in enumerate(plan, 1):
            run = RunFolder(folder.path / "runs" / name)
            title = f"Run {number} of {len(plan)}: {label}, seed {job.config.seed}"
            progress.note(title + ", is already finished." * run.finished)
            try:
                if not run.finished:
                    complete(job, run, progress, track, name)
            except Exception as error:  # The others are still worth having.
                manifest["failures"][name] = one_line(error)
                unexpected = not is_explained(error)
                _log.warning("%s, failed: %s", title, error, exc_info=unexpected)
                folder.mark(manifest)
        named = {label: job.config.model.name for label, job in jobs.items()}
        study = Study.of_folder(folder, dataset, titles, named)
        if folder.kept:
            study.write_tables(folder.path)
            write_if_possible(study, folder.path)
    return study


def _reading(contenders: list[Contender], common: Settings, shared: Settings) -> Config:
    """The configuration that reads the data. Mistakes that need none show here."""
    configs = []
    for each in contenders:
        own = {k: v for k, v in (shared | each.own).items() if k == "model"}
        configs.append(settings.build(common | own))
        with blamed(each.label):
            check(configs[-1])
    if len({reads_ratings(config.model) for config in configs}) > 1:
        raise UsageError(
            "Rating models and next-item models have no metric in common; compare "
            "each kind by itself."
        )
    wanted = {k: v for k, v in shared.items() if k in ("seed", "data.items")}
    return settings.replace(configs[0], wanted)


def _dataset(reading: Config, table: Any) -> Dataset:
    dataset = load_dataset(reading, table, shared=True)
    config = dataset.config
    if not len(dataset.split.queries(Part.TEST)):
        raise UsageError(
            "There are no test queries to compare on; raise --split.test_share, or "
            "pass a longer log."
        )
    is_drawn = reads_ratings(config.model) and config.split.method in (None, "random")
    if is_drawn and config.split.seed is None:
        config = settings.replace(config, {"split.seed": config.seed})
    return dataset._replace(config=config)


def _jobs(
    contenders: list[Contender],
    common: Settings,
    shared: Settings,
    dataset: Dataset,
    listing: Any,
    progress: Progress,
) -> dict[str, Job]:
    """All are prepared first, so that no mistake waits for hours of training."""
    jobs, statistics = {}, dataset.split.statistics()
    takers: dict[str, list[str]] = {name: [] for name in shared}
    for contender in contenders:

        def attempt(chosen: Settings, label: str = contender.label) -> None:
            config = settings.build(common | chosen)
            refuse_unread(config)
            own = dataset.under(config)
            own = own._replace(config=without_test(own.config))
            known = statistics._replace(has_catalogue=has_catalogue(own.config.data))
            table = listing if config.data.items == IN_MEMORY else None
            jobs[label] = Job.of(Start(own), known, table)

        for name in with_shared(contender, shared, attempt):
            takers[name].append(contender.label)
    for name, labels in takers.items():
        if not labels and name != "data.items":  # That gives the report its titles.
            raise UsageError(
                f"Each model ignores --{name}, or sets it in its flagfile; remove it."
            )
        if 0 < len(labels) < len(jobs):
            progress.note(f"--{name} applies to {', '.join(labels)}.")
    return jobs


def _plan(jobs: dict[str, Job], seeds: int) -> list[tuple[str, str, Job]]:
    """Each run's label, folder and job. A stopped study has tried every model."""
    plan = []
    for number in range(seeds):
        for label, job in jobs.items():
            if is_seeded(job.config) or not number:
                seed = job.config.seed + number
                config = settings.replace(job.config, {"seed": seed})
                plan.append(
                    (label, f"{safe_name(label)}/seed-{seed}", job.under(config))
                )
    return plan
