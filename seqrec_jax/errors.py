"""The errors that are explained in one line, without a traceback."""

import difflib
import sys
from collections.abc import Iterable


class UsageError(ValueError):
    """A mistake that the user can mend. The message names the cause and the cure."""


class NotANumberError(FloatingPointError):
    """A loss or a score is NaN, so no result can be trusted."""


EXPLAINED = UsageError, NotANumberError, OSError, UnicodeError


def explain(error: BaseException) -> int:
    """Prints the error as one line, and returns the exit status."""
    print("seqrec:", *str(error).split(), file=sys.stderr, flush=True)
    return 1 if isinstance(error, NotANumberError) else 2


def suggest(wrong: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence offering the known name nearest to a wrong one."""
    (nearest,) = difflib.get_close_matches(wrong, list(known), n=1, cutoff=0)
    return f"Did you mean {prefix}{nearest}?"
