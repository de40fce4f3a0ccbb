"""What each command does with its flags."""

import csv
import sys
from pathlib import Path
from typing import Any

import seqrec_jax
from seqrec_jax.cli.output import print_metrics, write_rows
from seqrec_jax.config import settings
from seqrec_jax.config.resolve import check
from seqrec_jax.errors import UsageError

_LIST_COLUMNS = ("rank", "item_id", "score")


def train(given: dict[str, Any], workdir: str | None, json: bool) -> None:
    check(settings.build(given))  # Answers before JAX is imported.
    recommender = seqrec_jax.train(workdir=workdir or None, **given)
    print_metrics(recommender.metrics, json)
    if not json:
        history = recommender.item_ids[:1]
        sample = ", ".join(item for item, _ in recommender.recommend(history, k=5))
        print(f"After {history[0]}, it recommends: {sample}")
    if not workdir:
        print("This run was not kept; pass --workdir=DIR for that.", file=sys.stderr)


def evaluate(given: dict[str, Any], workdir: str | None, json: bool) -> None:
    print_metrics(_load(workdir).evaluate(**given), json)


def recommend(
    given: dict[str, Any],
    workdir: str | None,
    items: str | None,
    k: int,
    allow: str | None,
    deny: str | None,
    out: str | None,
) -> None:
    if (items is None) == ("data" not in given):
        raise UsageError("Pass either --items=a,b,c for one history or --data=FILE.")
    if items is not None and given:
        raise UsageError(f"--items ignores --{next(iter(given))}; remove it.")
    path = None if out is None else _output_path(out, given.get("data"), allow, deny)
    filters: Any = {"allow": _read_ids(allow), "deny": _read_ids(deny) or ()}
    recommender = _load(workdir)
    if items is not None:
        history = [
            item
            for row in csv.reader([items], skipinitialspace=True)
            for item in row
            if item
        ]
        found = enumerate(recommender.recommend(history, k, **filters), 1)
        write_rows(_LIST_COLUMNS, ((rank, *each) for rank, each in found), path)
    else:
        tables = recommender.recommend_all(given.pop("data"), k, **filters, **given)
        rows = (
            row
            for table in tables
            for row in zip(*(column.tolist() for column in table.values()), strict=True)
        )
        write_rows(("sequence_id", *_LIST_COLUMNS), rows, path)


def _load(workdir: str | None) -> "seqrec_jax.Recommender":
    if not workdir:
        raise UsageError("Pass --workdir=DIR, the folder of a finished run.")
    return seqrec_jax.load(workdir)


def _read_ids(path: str | None) -> list[str] | None:
    if path is None:
        return None
    return Path(path).expanduser().read_text(encoding="utf-8-sig").split("\n")


def _output_path(out: str, *inputs: str | None) -> Path:
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(f"--out is {out!r}; it must end in .csv or .parquet.")
    if path.resolve() in [Path(each).expanduser().resolve() for each in inputs if each]:
        raise UsageError(f"--out would overwrite the input {out}; choose another file.")
    return path
