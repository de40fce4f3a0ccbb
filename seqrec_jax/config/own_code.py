"""A user's own encoder or loss, named as `package.module:Name`.

Only a name that the user has just given is imported. One from a run folder stays text.
"""

import os
import pkgutil
import re
import sys
from typing import Any

from seqrec_jax.errors import UsageError

FLAGS = ("model", "loss")


class Own(str):
    """A name that carries the class or function which it stands for."""

    code: Any
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        # A notebook redefines its code under one name, and JAX caches by equality.
        same_code = not isinstance(other, Own) or other.code is self.code
        return same_code and super().__eq__(other) is True

    @classmethod
    def of(cls, flag: str, code: Any, name: str | None = None) -> "Own":
        if not (name or hasattr(code, "__qualname__")):
            kind = "class itself" if flag == "model" else "plain function"
            raise UsageError(f"{flag} is a {type(code).__name__}; pass a {kind}.")
        own = cls(name or f"{code.__module__}:{code.__qualname__}")
        own.code = code
        return own


def is_own(name: Any) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"[\w.]+:[\w.<>]+", name))


def imported(given: dict[str, Any]) -> dict[str, Any]:
    """The user's settings, with the code that they name."""
    named = (x for x in FLAGS if type(given.get(x)) is str and is_own(given[x]))
    return given | {flag: _import(flag, given[flag]) for flag in named}


def _import(flag: str, name: str) -> Own:
    if os.getcwd() not in sys.path:  # `python -m` has it, and `seqrec` does not.
        sys.path.append(os.getcwd())
    try:
        return Own.of(flag, pkgutil.resolve_name(name), name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise UsageError(
            f"--{flag}={name} cannot be imported ({error}); check the name, and that "
            "its module is in this folder or installed."
        ) from None


def code_of(flag: str, name: str) -> Any:
    if not isinstance(name, Own):
        raise UsageError(
            f"This run's {flag} is your own code, and a run folder imports none; name "
            f"it again with --{flag}={name} (in Python, {flag}=)."
        )
    return name.code
