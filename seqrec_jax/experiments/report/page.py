"""Fills in the page, from a study or from one run seen as a study."""

import logging
from importlib import metadata
from pathlib import Path

from seqrec_jax.config import settings
from seqrec_jax.config.schema import FLAGS, PATH_FLAGS
from seqrec_jax.data.splits import Part
from seqrec_jax.errors import MissingPackageError, UsageError, require
from seqrec_jax.experiments.folders import REPORT
from seqrec_jax.experiments.report import breakdown
from seqrec_jax.experiments.report.examples import attention_maps, examples
from seqrec_jax.experiments.study import Study
from seqrec_jax.files import write_atomically
from seqrec_jax.inspection.report import audit
from seqrec_jax.inspection.wording import bias_lines, reading_lines
from seqrec_jax.summary import metrics_table
from seqrec_jax.text_tables import Table

_log = logging.getLogger(__name__)


def write_if_possible(study: Study, folder: Path, search: Table | None = None) -> None:
    """For a command whose other results must not hang on an extra."""
    try:
        require(f"Writing {REPORT}", "report", "jinja2", "matplotlib")
    except MissingPackageError as error:
        _log.warning("%s; then run seqrec report --workdir=%s", error, folder)
        return
    if study.results and len(study.dataset.split.queries(Part.TEST)):
        write_atomically(folder / REPORT, page(study, search))


def page(study: Study, search: Table | None = None) -> str:
    import jinja2
    from matplotlib import style

    from seqrec_jax.experiments.report import plots

    split = study.dataset.split
    if not (study.results and len(split.queries(Part.TEST))):
        raise UsageError("There are no test results to report; finish a run with some.")
    first = next(iter(study.results.values()))[0]
    whole_lists, facts = breakdown.ranks_all_items(study), audit(study.dataset)
    groupings = breakdown.groupings(split, study.rated)
    with style.context(["default", plots.STYLE]):
        drawn = {
            "learning": plots.learning(study),
            "cost": plots.cost(study) if study.over_seeds else None,
            "groups": plots.by_groups(study, groupings),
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
        groupings=groupings,
        exposure=breakdown.exposure_table(study) if whole_lists else None,
        audit=reading_lines(facts) + ([] if study.rated else bias_lines(facts)),
        examples=examples(study),
        attention=attention_maps(study),
        settings=_settings_table(study),
    )


def _settings_table(study: Study) -> Table:
    """Of each model's first run, without the paths."""
    each = [settings.flatten(study.results[label][0].config) for label in study.labels]
    rows = [
        [f"--{name}", *(str(own.get(name, "")) for own in each)]
        for name in FLAGS
        if any(name in own for own in each) and name not in PATH_FLAGS
    ]
    return Table(["flag", *study.labels], rows)
