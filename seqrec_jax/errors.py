"""The errors that are explained in one line, without a traceback."""

import difflib
import errno
import importlib.util
import re
import sys
from collections.abc import Iterable
from typing import Any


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
    """A loss or a score is NaN, so no result can be trusted.

    Attributes:
      best: A `Recommender` of the best state before that, if there was one.
    """

    best: Any = None


class DamagedError(UsageError):
    """A stored file is not as it was written."""

    def __init__(self, path: object, reason: object) -> None:
        super().__init__(path, reason)

    def __str__(self) -> str:
        return "{} is damaged ({}); restore it, or train again.".format(*self.args)


_OWN = UsageError, NotANumberError, FailedRunsError, OSError, UnicodeError
# JAX and DuckDB have no class for it that can be had without importing them.
_NO_MEMORY = re.compile("RESOURCE_EXHAUSTED|out of memory", re.IGNORECASE)
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_CURES = {
    **dict.fromkeys(NO_ROOM, "make room, and run the same command again"),
    **dict.fromkeys(
        (errno.EROFS, errno.EACCES), "change its permissions, or pass another path"
    ),
}


def lacks_memory(error: BaseException) -> bool:
    theirs = not isinstance(error, _OWN) and _NO_MEMORY.search(str(error))
    return isinstance(error, MemoryError) or bool(theirs)


def is_explained(error: BaseException) -> bool:
    """If not, it is a bug, and deserves its traceback."""
    return isinstance(error, _OWN) or lacks_memory(error)


def one_line(error: BaseException) -> str:
    text = " ".join(str(error).split())
    if lacks_memory(error):
        return (
            f"There is too little memory ({text[:200].rstrip('.') or 'it is full'}); "
            "lower --model.dim, --model.max_length or --train.batch_size, or pass a "
            "shorter log."
        )
    if isinstance(error, OSError) and error.errno in _CURES:
        place = f" ({error.filename})" if error.filename else ""
        return f"{error.strerror}{place}; {_CURES[error.errno]}."
    return text if is_explained(error) else f"{type(error).__name__}: {text}"


def explain(error: BaseException) -> int:
    """Prints the error as one line, and returns the exit status."""
    print("seqrec:", one_line(error), file=sys.stderr, flush=True)
    return 1 if isinstance(error, NotANumberError | FailedRunsError) else 2


def suggest(wrong: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence offering the known name nearest to a wrong one, if any is near."""
    nearest = difflib.get_close_matches(wrong, list(known), n=1, cutoff=0.4)
    return f"Did you mean {prefix}{nearest[0]}?" if nearest else ""


def require(asker: str, extra: str, *packages: str) -> None:
    if missing := [name for name in packages if not importlib.util.find_spec(name)]:
        raise MissingPackageError(
            f"{asker} needs the extra [{extra}]: pip install {' '.join(missing)}"
        )
