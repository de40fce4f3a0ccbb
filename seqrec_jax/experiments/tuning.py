"""`tune`: a search on the validation events, and one test of its winner."""

import math
import os
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from seqrec_jax.config import settings
from seqrec_jax.config.models import reads_ratings
from seqrec_jax.config.own_code import is_own
from seqrec_jax.config.resolve import check, resolve
from seqrec_jax.config.schema import Config
from seqrec_jax.config.settings import Settings
from seqrec_jax.config.studies import limits_of, refuse_in_experiments, without_test
from seqrec_jax.data.sources import IN_MEMORY, asked_for, load_dataset
from seqrec_jax.data.splits import Part
from seqrec_jax.errors import FailedRunsError, UsageError, one_line, require
from seqrec_jax.experiments import search_space
from seqrec_jax.experiments.folders import Folder
from seqrec_jax.experiments.report.page import write_if_possible
from seqrec_jax.experiments.search import Search
from seqrec_jax.experiments.study import Study, titles_of
from seqrec_jax.files import write_atomically
from seqrec_jax.loading import load
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.preparation import statistics_of
from seqrec_jax.recommender import Recommender
from seqrec_jax.run_folder import Hashes, RunFolder, differences
from seqrec_jax.runs import Job, complete
from seqrec_jax.text_tables import as_csv
from seqrec_jax.training.fit import validate
from seqrec_jax.training.loop import Loop
from seqrec_jax.training.progress import Progress
from seqrec_jax.training.tracking import Callback, Event, tracker
from seqrec_jax.warm_start import Start

if TYPE_CHECKING:
    from seqrec_jax.experiments.trials import Trials

Space = Callable[[Any], Mapping[str, Any]]

_TUNABLE = ("model.", "loss", "train.", "pretrain.")


def tune(
    data: Any = None,
    *,
    workdir: str | os.PathLike[str] | None = None,
    trials: int | None = None,
    budget: str | None = None,
    space: Space | None = None,
    quiet: bool = False,
    tensorboard: str | os.PathLike[str] | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> Search:
    """Searches a model's settings on validation, and then tests the best ones once.

    Args:
      data: As for `train`.
      workdir: A folder to keep the search in. The same call again resumes it, and
        several at once share its trials.
      trials: The most trials in all; 30 unless there is a budget.
      budget: The longest that the search lasts in all, such as `"20m"`.
      space: A function from an Optuna trial to settings, in place of the model's own.
      quiet: Show no progress.
      tensorboard: A folder for TensorBoard's logs.
      callback: It gets an `Event` after each epoch of each trial.
      **options: Any flag, as for `train`. One that is given is not tuned.
    """
    require("tune", "tune", "optuna")
    from seqrec_jax.experiments.trials import Trials

    most, seconds = limits_of(trials, budget)
    given, asked, table, listing = asked_for(data, options)
    refuse_in_experiments(given, "tune")
    check(asked)
    folder, track = Folder("search", workdir), tracker(callback, tensorboard)
    dataset = load_dataset(asked, table, shared=True)
    dataset = dataset._replace(config=without_test(dataset.config))
    if not len(dataset.split.queries(Part.VALIDATION)):
        raise UsageError(
            "There are no validation queries to tune on; raise "
            "--split.validation_share, or pass a longer log."
        )
    usual = Job.of(Start(dataset), statistics_of(asked, dataset.split), listing)
    titles = titles_of(dataset, listing) if folder.kept else {}
    searcher = _Searcher(usual, given, listing, space, Progress(quiet), track)
    _claim(folder, usual)
    maximize = not reads_ratings(asked.model)
    shared = Trials(folder.path, maximize, asked.seed, search_space.USUAL)
    searcher.search(shared, most, seconds)
    with FileLock(folder.path / "locks/best"):  # One worker tests, and the rest read.
        search = searcher.conclude(shared, folder)
        if folder.kept:
            found = {"metric": search.metric, "trials": search.trials}
            folder.mark((folder.manifest() or {}) | found)
            study = Study.of_run(search.recommender, dataset, titles)
            write_if_possible(study, folder.path, search.table())
    return search


def _claim(folder: Folder, usual: Job) -> None:
    flat = settings.flatten(usual.config)
    folder.manifest()  # Before a lock is put into a folder that is not ours.
    with FileLock(folder.path / "locks/trials"):
        if not (saved := folder.manifest()):
            folder.mark({"config": flat, "hashes": usual.hashes._asdict()})
        elif found := differences(
            saved["config"], Hashes(**saved["hashes"]), flat, usual.hashes
        ):
            raise UsageError(f"{folder.path} holds a search {found}")


class _Searcher:
    def __init__(
        self,
        usual: Job,
        given: Settings,
        listing: Any,
        space: Space | None,
        progress: Progress,
        track: Callback,
    ) -> None:
        self._usual, self._given, self._listing = usual, given, listing
        self._space, self._progress, self._track = space, progress, track
        self._metric = usual.config.train.monitor or (
            "rmse" if reads_ratings(usual.config.model) else "ndcg@10"
        )
        ranges = search_space.SHAPES | search_space.KNOBS
        if not (space or search_space.free(ranges, self._resolved({}), given)):
            raise UsageError(
                f"--model={usual.config.model.name} has no setting left to tune; those "
                "that are given stay fixed."
            )

    def search(self, shared: "Trials", most: float, seconds: float) -> None:
        while True:
            with shared.next(most, seconds) as trial:
                if trial:
                    self._run(shared, trial, time.time() + seconds - shared.seconds())
                    continue
            if not shared.running():
                return
            self._progress.note("Waiting for the other workers' trials.")
            shared.wait()

    def _run(self, shared: "Trials", trial: Any, deadline: float) -> None:
        from optuna import TrialPruned
        from optuna.trial import TrialState

        name, metric, changes = f"trial-{trial.number}", self._metric, self._draw(trial)
        job = self._job(changes)
        trial.set_user_attr("settings", changes)
        flags = " ".join(settings.as_flags(changes)) or "the defaults"
        self._progress.note(f"Trial {trial.number}: {flags}")

        def on_log(log: list[dict[str, Any]]) -> None:
            self._track(Event.of_epoch(name, log[-1]))
            shared.note_time(trial)
            if scores := log[-1].get("validation"):
                trial.report(scores[metric], sum("validation" in x for x in log))
            if (time.time() > deadline and shared.best()) or trial.should_prune():
                raise TrialPruned

        loop = Loop(job.config, Progress(quiet=True), on_log=on_log)
        try:
            found = validate(job.material, make_mesh(job.config.mesh), loop)
        except TrialPruned:
            shared.finish(trial, TrialState.PRUNED)
            outcome = f"pruned after {loop.journal.epoch} epochs"
        except Exception as error:  # Such as a NaN, or too little memory.
            trial.set_user_attr("error", one_line(error))
            shared.finish(trial, TrialState.FAIL)
            outcome = f"failed: {one_line(error)}"
            if not (shared.best() or isinstance(error, FloatingPointError)):
                raise
        else:
            shared.finish(trial, TrialState.COMPLETE, found["validation"][metric])
            self._track(Event.of_results(name, loop.journal.step, found))
            outcome = f"validation {metric} {found['validation'][metric]:.4f}"
        best = shared.best()
        so_far = f" (best {best.value:.4f}, trial {best.number})" if best else ""
        self._progress.note(f"  {outcome}{so_far}")

    def _draw(self, trial: Any) -> Settings:
        if not self._space:
            return search_space.draw(trial, self._given, self._resolved)
        if trial.user_attrs.get("usual"):
            return {}
        drawn = settings.parse(self._space(trial))
        for name, value in drawn.items():
            fixed = name in ("train.refit", "train.monitor") or is_own(value)
            if fixed or not name.startswith(_TUNABLE):
                raise UsageError(
                    f"A search cannot vary {name}; take it out of `space`."
                )
        return drawn

    def _asked(self, changes: Settings) -> Config:
        return settings.replace(self._usual.start.dataset.config, changes)

    def _config(self, changes: Settings) -> Config:
        usual = self._usual
        protocol = usual.start.dataset.protocol
        return resolve(self._asked(changes), usual.statistics, protocol)

    def _resolved(self, changes: Settings) -> Settings:
        return settings.flatten(self._config(changes))

    def _job(self, changes: Settings) -> Job:
        if changes.keys() <= search_space.USUAL.keys():
            return self._usual.under(self._config(changes))
        dataset = self._usual.start.dataset._replace(config=self._asked(changes))
        return Job.of(Start(dataset), self._usual.statistics, self._listing)

    def conclude(self, shared: "Trials", folder: Folder) -> Search:
        """Writes the trials and the flagfile, and tests the winner if it is new."""
        rows = [self._row(trial) for trial in shared.begun()]
        write_atomically(folder.path / "trials.csv", as_csv(rows))
        if not (best := shared.best()):
            raise FailedRunsError(f"Every trial failed; the last: {rows[-1]['error']}")
        changes = best.user_attrs["settings"]
        job, run = self._job(changes), RunFolder(folder.path / "best")
        flagfile = self._flagfile(job.config, best.number, best.values[0])
        write_atomically(folder.path / "best.cfg", flagfile)
        try:
            run.check(job.config, job.hashes)
        except UsageError:  # The search has gone on, and found a better one.
            earlier = len(list(folder.path.glob("earlier-best-*")))
            run.path.rename(folder.path / f"earlier-best-{earlier + 1}")
        if run.finished:
            self._progress.note(f"Trial {best.number} wins, and is already tested.")
            winner = load(run.path, model=job.config.model.name)
        else:
            self._progress.note(f"Trial {best.number} wins; training it for the test.")
            done = complete(job, run, self._progress, self._track, "best")
            winner = Recommender(done)
        return Search(self._metric, rows, best.number, changes, flagfile, winner)

    def _row(self, trial: Any) -> dict[str, Any]:
        notes = trial.user_attrs
        return (
            {
                "trial": trial.number,
                "state": trial.state.name.lower(),
                self._metric: trial.value,
                "epochs": len(trial.intermediate_values),
                "seconds": math.ceil(notes["span"][1] - notes["span"][0]),
            }
            | notes.get("settings", {})
            | ({"error": notes["error"]} if "error" in notes else {})
        )

    def _flagfile(self, config: Config, number: int, score: float) -> str:
        flat = {k: v for k, v in settings.flatten(config).items() if v != IN_MEMORY}
        # A run for serving may then learn the newest events too.
        flat["train.refit"] = self._given.get("train.refit", "auto")
        title = f"# Trial {number}, with a validation {self._metric} of {score:.4f}."
        return "\n".join([title, *settings.as_flags(flat), ""])
