"""What each command does with its flags."""

import csv
import sys
from pathlib import Path
from typing import Any

import seqrec_jax
from seqrec_jax.cli.cluster import joined, simulate_devices
from seqrec_jax.cli.output import (
    print_inspection,
    print_json,
    print_metrics,
    write_lists,
)
from seqrec_jax.cli.startup import compile_less
from seqrec_jax.config import settings
from seqrec_jax.config.contenders import contenders_of
from seqrec_jax.config.own_code import is_own
from seqrec_jax.config.resolve import check
from seqrec_jax.config.scaling import Plan
from seqrec_jax.config.studies import limits_of
from seqrec_jax.data.paths import files_of
from seqrec_jax.errors import FailedRunsError, UsageError
from seqrec_jax.experiments import scaling_report

_NOT_KEPT = "This {} was not kept; pass --workdir=DIR for that."
_LIST_COLUMNS = ("rank", "item_id", "score")


def train(
    given: dict[str, Any],
    workdir: str | None,
    json: bool,
    profile: str | None,
    tensorboard: str | None,
    **cluster: Any,
) -> None:
    _check_early(given)
    with joined(**cluster) as prints:
        compile_less()
        recommender = seqrec_jax.train(
            workdir=workdir or None, profile=profile, tensorboard=tensorboard, **given
        )
    if not prints:
        return
    print_metrics(recommender.metrics, json)
    if not json and recommender.config.mesh.model == 1:  # Else it may fit no device.
        history = recommender.item_ids[:1]
        sample = ", ".join(item for item, _ in recommender.recommend(history, k=5))
        print(f"After {history[0]}, it recommends: {sample}")
    if not workdir:
        print(_NOT_KEPT.format("run"), file=sys.stderr)


def inspect(given: dict[str, Any], json: bool) -> None:
    report = seqrec_jax.inspect(**given)
    (print_json if json else print_inspection)(report)


def evaluate(
    given: dict[str, Any],
    workdir: str | None,
    model: str | None,
    json: bool,
    **cluster: Any,
) -> None:
    with joined(**cluster) as prints:
        compile_less()
        metrics = _load(workdir, model).evaluate(**given)
    if prints:
        print_metrics(metrics, json)


def recommend(
    given: dict[str, Any],
    workdir: str | None,
    model: str | None,
    items: str | None,
    similar: str | None,
    k: int,
    allow: str | None,
    deny: str | None,
    out: str | None,
) -> None:
    mesh = {
        x: given.pop(f"mesh.{x}") for x in ("data", "model") if f"mesh.{x}" in given
    }
    if mesh and similar is not None:
        raise UsageError(f"--similar ignores --mesh.{next(iter(mesh))}; remove it.")
    if (items, similar, given.get("data")).count(None) != 2:
        raise UsageError(
            "Pass either --items=a,b,c for one history, --data=FILE or --similar=ITEM."
        )
    if "data" not in given and given:
        flag = "--similar" if items is None else "--items"
        raise UsageError(f"{flag} ignores --{next(iter(given))}; remove it.")
    path = None if out is None else _output_path(out, given.get("data"), allow, deny)
    filters: Any = {"allow": _read_ids(allow), "deny": _read_ids(deny) or ()}
    recommender = _load(workdir, model, mesh)
    compile_less()
    if given:
        tables = recommender.recommend_all(given.pop("data"), k, **filters, **given)
        parts = ([column.tolist() for column in table.values()] for table in tables)
        write_lists(("sequence_id", *_LIST_COLUMNS), parts, path)
        return
    if items is None:
        found = recommender.similar(similar, k, **filters)
    else:
        lines = csv.reader(items.splitlines(), skipinitialspace=True)
        found = recommender.recommend(
            [x for row in lines for x in row if x], k, **filters
        )
    ranks = range(1, len(found) + 1)
    columns = ranks, [x.item_id for x in found], [x.score for x in found]
    write_lists(_LIST_COLUMNS, [columns], path)


def export(
    given: dict[str, Any],
    workdir: str | None,
    model: str | None,
    out: str | None,
    k: int,
) -> None:
    recommender = _load(workdir, model)
    folder = out or Path(workdir or "", "export")
    recommender.export(folder, k)
    print(folder)


def compare(
    given: dict[str, Any],
    models: str | None,
    workdir: str | None,
    json: bool,
    **own: Any,
) -> None:
    contenders_of(models)  # A mistyped name is answered before JAX is imported.
    compile_less()
    study = seqrec_jax.compare(models=models, workdir=workdir, **own, **given)
    if json:
        print_json({"rows": study.rows, "failures": study.failures})
    else:
        print(study)
    _say_where(workdir, "study", "results.csv, results.md, results.tex")
    if study.failures:
        raise FailedRunsError(
            f"{', '.join(study.failures)} failed; the table has the other runs."
        )


def tune(given: dict[str, Any], workdir: str | None, json: bool, **own: Any) -> None:
    limits_of(own["trials"], own["budget"])
    _check_early(given)
    compile_less()
    search = seqrec_jax.tune(workdir=workdir, **own, **given)
    metrics = search.recommender.metrics
    if json:
        found = {"winner": search.winner, "settings": search.settings}
        print_json(found | {"metrics": metrics, "trials": search.trials})
    else:
        print(search.table(), *settings.as_flags(search.settings), "", sep="\n")
        print_metrics(metrics, False)
    _say_where(workdir, "search", "best.cfg, trials.csv, the winner's run in best/")


def report(
    given: dict[str, Any], workdir: str | None, model: str | None, out: str | None
) -> None:
    if not workdir:
        raise UsageError(
            "Pass --workdir=DIR, the folder of a run, a study or a search."
        )
    compile_less()
    data, catalogue = given.get("data"), given.get("data.items")
    print(seqrec_jax.report(workdir, out, data=data, catalogue=catalogue, model=model))


def _say_where(workdir: str | None, kind: str, files: str) -> None:
    text = _NOT_KEPT.format(kind)
    if workdir:
        has_report = Path(workdir, "report.html").expanduser().exists()
        text = f"In {workdir}: {files}{', report.html' * has_report}."
    print(text, file=sys.stderr)


def scale(
    given: dict[str, Any],
    workdir: str | None,
    json: bool,
    simulate: int | None,
    coordinator: str | None,
    processes: int | None,
    process: int | None,
    **plan: Any,
) -> None:
    Plan(**plan)  # These answer before JAX is imported.
    _check_early(given)
    folder = scaling_report.unused_folder(workdir) if workdir else None
    if simulate is not None:
        simulate_devices(simulate)
    with joined(coordinator, processes, process) as prints:
        compile_less()
        rows = seqrec_jax.scale(**given, **plan)
    if not prints:
        return
    if folder:
        scaling_report.write(rows, folder)
    if json:
        print_json({"rows": rows})
    else:
        print(scaling_report.table(rows))


def _check_early(given: dict[str, Any]) -> None:
    """Answers before JAX is imported, unless a warm start or own code has a say."""
    if not ("warm_start" in given or is_own(given.get("model"))):
        check(settings.build(given))


def _load(
    workdir: str | None, model: str | None, mesh: Any = None
) -> "seqrec_jax.Recommender":
    if not workdir:
        raise UsageError("Pass --workdir=DIR, the folder of a finished run.")
    return seqrec_jax.load(workdir, mesh, model)


def _read_ids(path: str | None) -> list[str] | None:
    if path is None:
        return None
    return Path(path).expanduser().read_text(encoding="utf-8-sig").split("\n")


def _output_path(out: str, *inputs: str | None) -> Path:
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(f"--out is {out!r}; it must end in .csv or .parquet.")
    read = (x for each in inputs if each for x in (Path(each), *files_of(each)))
    if path.resolve() in map(Path.resolve, read):
        raise UsageError(f"--out would overwrite the input {out}; choose another file.")
    return path
