"""A scaling study's rows as a table, and as files."""

import logging
from pathlib import Path
from typing import Any

from seqrec_jax.config.scaling import OVER_DEVICES
from seqrec_jax.errors import MissingPackageError, UsageError, require
from seqrec_jax.files import write_atomically
from seqrec_jax.text_tables import Table, as_csv

Rows = list[dict[str, Any]]

_SHAPE = ("study", "device", "mesh", "rows", "width", "length", "items")
# Each figure's title and format.
_FIGURES = {
    "targets_per_s": ("targets/s", ",.0f"),
    "efficiency": ("efficiency", ".0%"),
    "mb_per_device": ("MB a device", ",.0f"),
    "mb_exchanged": ("MB exchanged", ",.2f"),
    "share_of_peak": ("share of peak", ".1%"),
}
_PLOTTED = ("targets_per_s", "efficiency", "mb_per_device", "share_of_peak")
_SIMULATED = "Simulated devices share the same cores: they show costs, not speed-ups."


def table(rows: Rows) -> Table:
    cells = []
    for row in rows:
        figures = (format(row[name], spec) for name, (_, spec) in _FIGURES.items())
        cells.append([*(str(row[name] or "") for name in _SHAPE), *figures])
    header = [*_SHAPE, *(title for title, _ in _FIGURES.values())]
    return Table(header, cells, _SIMULATED * _is_simulated(rows))


def unused_folder(path: str) -> Path:
    folder = Path(path).expanduser()
    if taken := next(folder.glob("scaling.*"), None):
        raise UsageError(f"{taken} would be overwritten; pass a new --workdir.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def write(rows: Rows, folder: Path) -> None:
    write_atomically(folder / "scaling.csv", as_csv(rows))
    write_atomically(folder / "scaling.md", f"{table(rows)}\n")
    try:
        plot(rows).savefig(folder / "scaling.png", dpi=90)
    except MissingPackageError as error:
        logging.warning("%s", error)


def plot(rows: Rows) -> Any:
    """A Matplotlib figure, with a column for each study."""
    require("A plot", "plot", "matplotlib")
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, PercentFormatter

    studies = list(dict.fromkeys(row["study"] for row in rows))
    figure = Figure((max(2.4 * len(studies), 6), 8), layout="constrained")
    grid = figure.subplots(len(_PLOTTED), len(studies), sharex="col", squeeze=False)
    for study, column in zip(studies, grid.T, strict=True):
        along = (
            "devices" if study in OVER_DEVICES else study.replace("catalogue", "items")
        )
        own = [row for row in rows if row["study"] == study]
        sizes = [row[along] for row in own]
        for name, axes in zip(_PLOTTED, column, strict=True):
            (title, spec), values = _FIGURES[name], [row[name] for row in own]
            axes.plot(sizes, values, "o-")
            axes.set(xscale="log", ylim=(0, 1.1 * max(values) or 1))
            axes.set_ylabel(title if study == studies[0] else "")
            axes.set_xticks(sizes, map(EngFormatter(sep=""), sizes))
            axes.minorticks_off()
            shares = spec.endswith("%")
            axes.yaxis.set_major_formatter(
                PercentFormatter(1) if shares else EngFormatter()
            )
        column[0].set_title(study)
        column[-1].set_xlabel(along)
    figure.suptitle(_SIMULATED if _is_simulated(rows) else rows[0]["device"])
    return figure


def _is_simulated(rows: Rows) -> bool:
    return rows[0]["device"].startswith("simulated")
