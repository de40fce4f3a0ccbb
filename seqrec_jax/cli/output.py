"""Metrics as a table, and lists as CSV or Parquet."""

import csv
import glob
import json
import sys
import tempfile
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from seqrec_jax.files import replacing
from seqrec_jax.inspection.wording import bias_lines, reading_lines
from seqrec_jax.summary import is_rated, metrics_table, sections_of

Parts = Iterable[Sequence[Sequence[Any]]]  # Runs of rows, each given by its columns.

_UNKNOWN_ITEMS = "targets were unknown items, and count as misses."
_UNKNOWN_RATINGS = "ratings had an unknown item or user, and got the baseline's."
_TESTED = {
    "none": "",
    "validation": "The tested model went on to learn the validation events.",
    "all": "The tested model went on to learn the validation events; the one that "
    "recommends has learned the test events too.",
}


def print_json(report: dict[str, Any]) -> None:
    print(json.dumps(report, indent=2))


def print_metrics(metrics: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(metrics)
        return
    protocol, sections = metrics["protocol"], sections_of(metrics)
    table, rated = metrics_table(metrics), is_rated(protocol)
    print(table.note)
    for name, *cells in (table.header, *table.rows):
        print(f"{name:<14}" + "".join(f"{cell:>12}" for cell in cells))
    for section in sections:
        if unknown := metrics["data"].get(f"unknown_{section}_targets"):
            print(
                f"{unknown} {section} {_UNKNOWN_RATINGS if rated else _UNKNOWN_ITEMS}"
            )
    if note := _TESTED[protocol["refit"]]:
        print(note)
    for name, values in metrics.get("probes", {}).items():
        print(f"{name}:", ", ".join(f"{k} {round(x, 4)}" for k, x in values.items()))


def print_inspection(report: dict[str, Any]) -> None:
    for label, text in reading_lines(report) + bias_lines(report):
        print(
            textwrap.fill(
                text, 88, initial_indent=f"{label:<12}", subsequent_indent=" " * 12
            )
        )


def write_lists(header: Sequence[str], parts: Parts, out: Path | None) -> None:
    """Streams lists to standard output, or to a file that appears only when whole."""
    if out is None:
        _write_csv(header, parts, sys.stdout)
        return
    with replacing(out) as draft:
        if out.suffix.lower() == ".parquet":
            _write_parquet(header, parts, draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as file:
                _write_csv(header, parts, file)


def _write_csv(header: Sequence[str], parts: Parts, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    for *columns, scores in parts:
        # Nine digits tell any two float32 scores apart.
        writer.writerows(zip(*columns, map("{:.9g}".format, scores), strict=True))


def _write_parquet(header: Sequence[str], parts: Parts, out: Path) -> None:
    import duckdb

    types = {
        name: {"rank": "INT", "score": "FLOAT"}.get(name, "VARCHAR") for name in header
    }
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as connection:
        staged = Path(folder, "lists.csv")
        write_lists(header, parts, staged)
        connection.read_csv(
            glob.escape(str(staged)),
            columns=types,
            header=True,
            auto_detect=False,
            quotechar='"',
            escapechar='"',
        ).write_parquet(str(out.absolute()))
