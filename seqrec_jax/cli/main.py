"""The `seqrec` command. Results go to standard output, the rest to standard error."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

from seqrec_jax.cli import commands
from seqrec_jax.cli.flags import COMMANDS, parse_flags
from seqrec_jax.cli.reference import help_text
from seqrec_jax.cli.startup import spare_the_collector
from seqrec_jax.errors import UsageError, explain, is_explained

_HELP = {"-h", "--help", "--helpshort", "--helpfull"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, and returns the exit status: 2 for a user's mistake."""
    logging.basicConfig(format="%(message)s")
    spare_the_collector()
    sys.unraisablehook = _unless_an_echo
    if isinstance(sys.stdout, io.TextIOWrapper):  # Results hold the user's ids.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        _run(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Keep the flush at exit quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if not is_explained(error):
            raise
        return explain(error)
    return 0


def _unless_an_echo(unraisable: Any) -> None:
    """After one write of Orbax's has failed, the others end with no one to tell."""
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def _run(arguments: list[str]) -> None:
    name = next((each for each in arguments if not each.startswith("-")), None)
    if _HELP.intersection(arguments) or not arguments:
        print(help_text(name if name in COMMANDS else None))
        return
    if name is None or name not in COMMANDS:
        found = (
            "No command was given" if name is None else f"There is no command {name!r}"
        )
        raise UsageError(f"{found}; use one of {', '.join(COMMANDS)}.")
    arguments.remove(name)
    options, given = parse_flags(name, arguments)
    getattr(commands, name)(given, **options)
