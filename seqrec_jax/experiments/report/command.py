"""`report`: finds the results and the data of a run, a study or a search."""

import os
from pathlib import Path
from typing import Any

from seqrec_jax.config import settings
from seqrec_jax.config.schema import Config
from seqrec_jax.data.sources import Dataset, load_dataset, with_source
from seqrec_jax.errors import UsageError, require
from seqrec_jax.experiments.folders import REPORT, Folder
from seqrec_jax.experiments.report.page import page
from seqrec_jax.experiments.search import Search, trials_table
from seqrec_jax.experiments.study import Study, titles_of
from seqrec_jax.files import write_atomically
from seqrec_jax.loading import load
from seqrec_jax.recommender import Recommender
from seqrec_jax.text_tables import Table

_MARK = b'<meta name="generator" content="seqrec-jax'


def report(
    subject: Study | Search | Recommender | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    data: Any = None,
    catalogue: Any = None,
    model: Any = None,
) -> Path:
    """Writes one self-contained HTML file, and returns its path.

    Args:
      subject: A recommender, a study or a search; or the folder of one.
      out: The file; by default `report.html`, in that folder if one is given.
      data: The events, if they have moved or were a table in memory.
      catalogue: An item catalogue with titles, in place of the run's.
      model: A run's own encoder, as for `load`.
    """
    require("A report", "report", "jinja2", "matplotlib")
    folder, trials = Path(), None
    if isinstance(subject, str | os.PathLike):
        folder = Path(subject).expanduser()
        subject, trials = _opened(folder, data, catalogue, model)
    path = Path(out or folder / REPORT).expanduser()
    if path.exists() and _MARK not in path.read_bytes()[:1000]:
        raise UsageError(f"{path} is no report, and would be lost; pass another --out.")
    if isinstance(subject, Search):
        trials, subject = subject.table(), subject.recommender
    if isinstance(subject, Recommender):
        dataset, titles = _read_again(subject.config, data, catalogue)
        _require_same(dataset.fingerprint, subject.run.hashes.data)
        subject = Study.of_run(subject, dataset, titles)
    write_atomically(path, page(subject, trials))
    return path


def _opened(
    path: Path, data: Any, catalogue: Any, model: Any
) -> tuple[Study | Recommender, Table | None]:
    study, search = Folder("study", path), Folder("search", path)
    if study.started and (saved := study.manifest()):
        dataset, titles = _read_again(settings.build(saved["config"]), data, catalogue)
        _require_same(dataset.events_hash, saved["data_hash"])
        return Study.of_folder(study, dataset, titles, {}), None
    if search.started and (saved := search.manifest()):
        if "trials" not in saved:
            raise UsageError(
                f"The search in {path} is not finished; repeat its command."
            )
        trials = trials_table(saved["trials"], saved["metric"])
        return load(path / "best", model=model), trials
    return load(path, model=model), None


def _read_again(config: Config, data: Any, catalogue: Any) -> tuple[Dataset, Any]:
    config, table = with_source(config, data)
    config, listing = with_source(config, catalogue, "data.items")
    dataset = load_dataset(config, table)
    return dataset, titles_of(dataset, listing)


def _require_same(found: str, saved: str) -> None:
    if found != saved:
        raise UsageError(
            "These are not the events that were trained and tested on; pass those as "
            "--data."
        )
