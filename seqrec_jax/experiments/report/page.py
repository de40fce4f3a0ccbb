"""`report`: finds a run's or a study's results and data, and fills in the page."""

import logging
import os
from importlib import metadata
from pathlib import Path
from typing import Any

from seqrec_jax.config import settings
from seqrec_jax.config.schema import FLAGS, Config
from seqrec_jax.data.sources import Dataset, load_dataset, with_source
from seqrec_jax.data.splits import Part
from seqrec_jax.errors import MissingPackageError, UsageError, require
from seqrec_jax.experiments.folders import REPORT, Folder
from seqrec_jax.experiments.report import breakdown
from seqrec_jax.experiments.report.examples import attention_maps, examples
from seqrec_jax.experiments.study import Study, titles_of
from seqrec_jax.files import write_atomically
from seqrec_jax.inspection.report import audit
from seqrec_jax.inspection.wording import bias_lines, reading_lines
from seqrec_jax.recommender import Recommender, load
from seqrec_jax.summary import metrics_table
from seqrec_jax.text_tables import Table

_log = logging.getLogger(__name__)

_PATHS = ("data", "data.test", "data.items", "warm_start")
_MARK = '<meta name="generator" content="seqrec-jax'


def report(
    subject: Study | Recommender | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    data: Any = None,
    catalogue: Any = None,
    model: Any = None,
) -> Path:
    """Writes one self-contained HTML file, and returns its path.

    Args:
      subject: A study, a recommender, or the folder of a run, a study or a search.
      out: The file; by default `report.html`, in that folder if one is given.
      data: The events, if they have moved or were a table in memory.
      catalogue: An item catalogue with titles, in place of the run's.
      model: A run's own encoder, as for `load`.
    """
    require("A report", "report", "jinja2", "matplotlib")
    folder = Path()
    if not isinstance(subject, Study | Recommender):
        folder = Path(subject).expanduser()
        if Folder("search", folder).started:
            subject = load(folder / "best", model=model)
        elif not Folder("study", folder).started:
            subject = load(folder, model=model)
    path = Path(out or folder / REPORT).expanduser()
    if path.exists() and _MARK.encode() not in path.read_bytes()[:1000]:
        raise UsageError(f"{path} is no report, and would be lost; pass another --out.")
    if isinstance(subject, Recommender):
        dataset, titles = _read_again(subject.config, data, catalogue)
        _require_same(dataset.fingerprint, subject.run.hashes.data)
        subject = Study.of_run(subject, dataset, titles)
    elif not isinstance(subject, Study):
        saved = Folder("study", folder).manifest()
        assert saved
        dataset, titles = _read_again(settings.build(saved["config"]), data, catalogue)
        _require_same(dataset.events_hash, saved["data_hash"])
        subject = Study.of_folder(Folder("study", folder), dataset, titles, {})
    write_atomically(path, page(subject))
    return path


def write_if_possible(study: Study, folder: Path, search: Table | None = None) -> None:
    """For a command whose other results must not hang on an extra."""
    try:
        require(f"Writing {REPORT}", "report", "jinja2", "matplotlib")
    except MissingPackageError as error:
        _log.warning("%s; then run seqrec report --workdir=%s", error, folder)
        return
    if study.results and len(study.dataset.split.queries(Part.TEST)):
        write_atomically(folder / REPORT, page(study, search))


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


def page(study: Study, search: Table | None = None) -> str:
    import jinja2
    import matplotlib

    from seqrec_jax.experiments.report import plots

    split = study.dataset.split
    if not (study.results and len(split.queries(Part.TEST))):
        raise UsageError("There are no test results to report; finish a run with some.")
    first = next(iter(study.results.values()))[0]
    whole_lists, facts = breakdown.ranks_all_items(study), audit(study.dataset)
    with matplotlib.rc_context(matplotlib.rcParamsDefault | plots.STYLE):
        drawn = {
            "learning": plots.learning(study),
            "cost": plots.cost(study) if study.over_seeds else None,
            "groups": plots.by_groups(study, breakdown.groupings(split, study.rated)),
            "exposure": plots.exposure(study) if whole_lists else None,
        }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        version=metadata.version("seqrec-jax"),
        study=study,
        source=Path(study.dataset.config.data.source).name,
        results=study.table() if study.over_seeds else metrics_table(first.metrics),
        search=search,
        colours=plots.colours_of(study),
        plots=drawn,
        exposure=breakdown.exposure_table(study) if whole_lists else None,
        audit=reading_lines(facts) + ([] if study.rated else bias_lines(facts)),
        examples=examples(study),
        attention=attention_maps(study),
        settings=_settings_table(study),
    )


def _settings_table(study: Study) -> Table:
    """Of each model's first run, without the paths."""
    labels = [row["model"] for row in study.rows]
    each = [settings.flatten(study.results[label][0].config) for label in labels]
    rows = [
        [f"--{name}", *(str(own.get(name, "")) for own in each)]
        for name in FLAGS
        if any(name in own for own in each) and name not in _PATHS
    ]
    return Table(["flag", *labels], rows)
