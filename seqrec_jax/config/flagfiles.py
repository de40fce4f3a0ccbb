"""Reads absl flags, from a command line or from a file."""

from collections.abc import Sequence
from typing import Any

from absl import flags

from seqrec_jax.config.schema import FLAGS, Flag
from seqrec_jax.errors import UsageError, suggest

_DEFINES: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


def read_flags(
    known: Sequence[Flag], arguments: Sequence[str], command: str
) -> dict[str, Any]:
    """The values of those that are given."""
    values = flags.FlagValues()
    for flag in known:
        _DEFINES[flag.kind](flag.name, flag.default, flag.help, flag_values=values)
    try:
        _, *extra = values(["seqrec", *arguments])
    except flags.UnrecognizedFlagError as error:
        wrong = error.flagname
        hint = "Remove it." if wrong in FLAGS else suggest(wrong, values, "--")
        hint = hint or f"See seqrec {command} --help."
        raise UsageError(f"seqrec {command} has no flag --{wrong}. {hint}") from None
    except flags.Error as error:
        raise UsageError(f"{error}; see seqrec {command} --help.") from None
    if extra:
        raise UsageError(f"Unexpected {extra[0]!r}; flags are written --name=value.")
    return {f.name: values[f.name].value for f in known if values[f.name].present}


def read_flagfile(path: str) -> dict[str, Any]:
    """The settings in a file, as a run's `config.cfg` has them."""
    try:
        return read_flags(list(FLAGS.values()), [f"--flagfile={path}"], "train")
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
