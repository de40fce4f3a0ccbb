"""The errors that are explained in one line, without a traceback."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """A mistake that the user can mend. The message names the cause and the cure."""


class NotANumberError(FloatingPointError):
    """A loss or a score is NaN, so no result can be trusted."""


def suggest(wrong: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence offering the known name nearest to a wrong one."""
    (nearest,) = difflib.get_close_matches(wrong, list(known), n=1, cutoff=0)
    return f"Did you mean {prefix}{nearest}?"
