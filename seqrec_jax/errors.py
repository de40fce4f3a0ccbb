"""The errors that are explained in one line, without a traceback."""

import difflib
import importlib.util
import sys
from collections.abc import Iterable


class UsageError(ValueError):
    """A mistake that the user can mend. The message names the cause and the cure."""


class IgnoredFlagError(UsageError):
    """A setting that this model has no use for, though another may."""

    def __init__(self, message: str, flag: str = "") -> None:
        super().__init__(message)
        self.flag = flag


class MissingPackageError(UsageError):
    """An extra is not installed."""


class FailedRunsError(RuntimeError):
    """Runs of a study or a search failed. The others are kept."""


class NotANumberError(FloatingPointError):
    """A loss or a score is NaN, so no result can be trusted."""


EXPLAINED = UsageError, NotANumberError, FailedRunsError, OSError, UnicodeError


def one_line(error: BaseException) -> str:
    kind = "" if isinstance(error, EXPLAINED) else f"{type(error).__name__}: "
    return kind + " ".join(str(error).split())


def explain(error: BaseException) -> int:
    """Prints the error as one line, and returns the exit status."""
    print("seqrec:", one_line(error), file=sys.stderr, flush=True)
    return 1 if isinstance(error, NotANumberError | FailedRunsError) else 2


def suggest(wrong: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence offering the known name nearest to a wrong one."""
    (nearest,) = difflib.get_close_matches(wrong, list(known), n=1, cutoff=0)
    return f"Did you mean {prefix}{nearest}?"


def require(asker: str, extra: str, *packages: str) -> None:
    if missing := [name for name in packages if not importlib.util.find_spec(name)]:
        raise MissingPackageError(
            f"{asker} needs the extra [{extra}]: pip install {' '.join(missing)}"
        )
