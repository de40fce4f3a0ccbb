"""Each command's absl flags. Those of the configuration come from its dataclasses."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from absl import flags

from seqrec_jax.config.models import MODELS
from seqrec_jax.config.scaling import Plan
from seqrec_jax.config.schema import FLAGS, POSITIVE, Flag
from seqrec_jax.errors import UsageError, suggest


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
        [_RUN, _JSON, *_CLUSTER],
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
            _option("out", str, "A new folder; by default `export` in the run's."),
            _option("k", int, "The most items that a list can have.", 100),
        ],
        [],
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
    command, values = COMMANDS[name], flags.FlagValues()
    defines: dict[type, Any] = {
        bool: flags.DEFINE_bool,
        int: flags.DEFINE_integer,
        float: flags.DEFINE_float,
        str: flags.DEFINE_string,
    }
    for flag in (*command.options, *command.settings):
        defines[flag.kind](flag.name, flag.default, flag.help, flag_values=values)
    try:
        _, *extra = values(["seqrec", *arguments])
    except flags.UnrecognizedFlagError as error:
        wrong = error.flagname
        hint = "Remove it." if wrong in FLAGS else suggest(wrong, values, "--")
        raise UsageError(f"seqrec {name} has no flag --{wrong}. {hint}") from None
    except flags.Error as error:
        raise UsageError(f"{error}; see seqrec {name} --help.") from None
    if extra:
        raise UsageError(f"Unexpected {extra[0]!r}; flags are written --name=value.")
    return (
        {flag.name: values[flag.name].value for flag in command.options},
        {
            f.name: values[f.name].value
            for f in command.settings
            if values[f.name].present
        },
    )


def describe(flag: Flag) -> str:
    """A flag's help, with its choices and its fixed default."""
    choices = tuple(MODELS) if flag.name == "model" else flag.choices
    parts = [flag.help]
    if choices:
        parts.append(f"One of {', '.join(f'`{choice}`' for choice in choices)}.")
    if flag.default is not None:
        parts.append(f"Default: `{flag.default}`.")
    return " ".join(parts)
