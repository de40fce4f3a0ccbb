"""Each command's absl flags. Those of the configuration come from its dataclasses."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from seqrec_jax.config.flagfiles import read_flags
from seqrec_jax.config.models import MODELS
from seqrec_jax.config.scaling import Plan
from seqrec_jax.config.schema import FLAGS, POSITIVE, Flag
from seqrec_jax.config.studies import USUAL_METRICS, USUAL_SEEDS, USUAL_TRIALS


def _option(name: str, kind: type, help: str, default: Any = None) -> Flag:
    return Flag(name, (), kind, (), default, help, None)


def _of_plan(field: dataclasses.Field[Any]) -> Flag:
    kind = float if field.metadata["rule"] is POSITIVE else str
    return _option(field.name, kind, field.metadata["help"], field.default)


def _sections(*names: str) -> list[Flag]:
    return [flag for flag in FLAGS.values() if flag.path[0] in names]


class Command(NamedTuple):
    """`options` are the command's own flags; `settings` go to the configuration."""

    summary: str
    options: list[Flag]
    settings: list[Flag]


_JSON = _option("json", bool, "Print the metrics as JSON.")
_RUN = _option("workdir", str, "The folder of a finished run.")
_OWN = _option("model", str, "A run's own encoder again, as `package.module:Class`.")
_TENSORBOARD = _option("tensorboard", str, "A folder for TensorBoard's logs.")
_AFRESH = [flag for flag in FLAGS.values() if flag.name != "warm_start"]
_CLUSTER = [
    _option(
        "coordinator",
        str,
        "For several processes: HOST:PORT of the first; or `auto`, where JAX can "
        "detect the cluster.",
    ),
    _option("processes", int, "How many processes run this command."),
    _option("process", int, "Which of them this is, from 0."),
]

COMMANDS = {
    "train": Command(
        "Train, stop early on validation, and test the best state once.",
        [
            _option("workdir", str, "Where to keep the run; it resumes there."),
            _JSON,
            _option(
                "profile", str, "A folder for a profiler trace of the first steps."
            ),
            _TENSORBOARD,
            *_CLUSTER,
        ],
        list(FLAGS.values()),
    ),
    "inspect": Command(
        "Show what is read of a log and how, and what will bias the results.",
        [_option("json", bool, "Print the report as JSON.")],
        [f for f in _sections("data", "split") if f.name != "data.items"],
    ),
    "evaluate": Command(
        "Score a saved run again, under other flags or on other data.",
        [_RUN, _OWN, _JSON, *_CLUSTER],
        [
            f
            for f in _sections("data", "split", "eval", "mesh")
            if f.name != "data.items"
        ],
    ),
    "recommend": Command(
        "List the next items after one history, or after each sequence of a log.",
        [
            _RUN,
            _OWN,
            _option("items", str, "One history, oldest first, as a line of CSV."),
            _option("similar", str, "An item, to list those that are most like it."),
            _option("k", int, "The most items in a list.", 10),
            _option("allow", str, "A file of the only ids to list, one a line."),
            _option("deny", str, "A file of ids never to list, one a line."),
            _option("out", str, "A `.csv` or `.parquet` file to write the lists to."),
        ],
        [
            FLAGS["data"],
            *(f for f in FLAGS.values() if f.name.endswith(("_column", "_format"))),
            *(FLAGS[f"data.{x}"] for x in ("events", "columns", "encoding")),
            FLAGS["data.session_gap"],
            *_sections("mesh"),
        ],
    ),
    "export": Command(
        "Write a model that recommends without this package, and its item vectors.",
        [
            _RUN,
            _OWN,
            _option("out", str, "A new folder; by default `export` in the run's."),
            _option("k", int, "The most items that a list can have.", 100),
        ],
        [],
    ),
    "compare": Command(
        "Train models over seeds on one split, with intervals and paired tests.",
        [
            _option(
                "models",
                str,
                "Models, flagfiles or own encoders, such as `sasrec,wide.cfg`.",
            ),
            _option("seeds", int, "How many runs each gets.", USUAL_SEEDS),
            _option(
                "metrics",
                str,
                f"The table's; the first is tested ({','.join(USUAL_METRICS)}).",
            ),
            _option("workdir", str, "Where to keep the study; it resumes there."),
            _option("json", bool, "Print the rows as JSON."),
            _TENSORBOARD,
        ],
        _AFRESH,
    ),
    "tune": Command(
        "Search the settings that are not given, on validation; test the best once.",
        [
            _option(
                "trials", int, f"The most in all ({USUAL_TRIALS}, without a budget)."
            ),
            _option("budget", str, "The longest search in all, such as `20m` or `2h`."),
            _option(
                "workdir",
                str,
                "Where to keep the search. It resumes there, and several commands "
                "share it.",
            ),
            _option("json", bool, "Print the trials and the metrics as JSON."),
            _TENSORBOARD,
        ],
        _AFRESH,
    ),
    "report": Command(
        "Write one HTML page on a run, a study or a search's winner.",
        [
            _option("workdir", str, "Its folder."),
            _OWN,
            _option("out", str, "The file; by default `report.html` in the folder."),
        ],
        [FLAGS["data"], FLAGS["data.items"]],
    ),
    "scale": Command(
        "Time training over devices, widths, lengths and catalogue sizes.",
        [
            _option("workdir", str, "A folder for the table and the plots."),
            _option("json", bool, "Print the rows as JSON."),
            _option("simulate", int, "Split the CPU into this many simulated devices."),
            *map(_of_plan, dataclasses.fields(Plan)),
            *_CLUSTER,
        ],
        _sections("seed", "data", "split", "model", "loss", "train", "mesh"),
    ),
}


def parse_flags(
    name: str, arguments: Sequence[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A command's options, with their defaults, and the settings that were given."""
    _, options, settings = COMMANDS[name]
    given = read_flags([*options, *settings], arguments, name)
    return {flag.name: given.pop(flag.name, flag.default) for flag in options}, given


def describe(flag: Flag) -> str:
    """A flag's help, with its choices and its fixed default."""
    choices = tuple(MODELS) if flag is FLAGS["model"] else flag.choices
    parts = [flag.help]
    if choices:
        parts.append(f"One of {', '.join(f'`{choice}`' for choice in choices)}.")
    if flag.default is not None:
        parts.append(f"Default: `{flag.default}`.")
    return " ".join(parts)
