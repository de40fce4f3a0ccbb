"""What `compare` compares, and the flags that those contenders share."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from seqrec_jax.config import settings
from seqrec_jax.config.flagfiles import read_flagfile
from seqrec_jax.config.models import MODELS, find_model
from seqrec_jax.config.own_code import is_own
from seqrec_jax.config.schema import Config
from seqrec_jax.config.settings import Settings
from seqrec_jax.errors import IgnoredFlagError, UsageError


class Contender(NamedTuple):
    """`own` settings win over shared ones."""

    label: str
    own: Settings


def contenders_of(models: Any) -> list[Contender]:
    """From `a,b.cfg`, from a list, or from a mapping of labels to entries."""
    if isinstance(models, str):
        models = [each.strip() for each in models.split(",") if each.strip()]
    if not models:
        raise UsageError("Pass --models=a,b: names of models, or flagfiles.")
    if isinstance(models, Mapping):
        return [Contender(str(k), _contender(v).own) for k, v in models.items()]
    found = [_contender(each) for each in models]
    uses = Counter(each.label for each in found)
    for at, entry in enumerate(models):
        if uses[found[at].label] > 1 and isinstance(entry, str | os.PathLike):
            found[at] = found[at]._replace(label=os.fspath(entry))
    for label, count in Counter(each.label for each in found).items():
        if count > 1:
            raise UsageError(
                f"--models has {label} twice; put each variant into a flagfile, or in "
                "Python label them with a dict."
            )
    return found


def _contender(entry: Any) -> Contender:
    if isinstance(entry, str | os.PathLike) and not (entry in MODELS or is_own(entry)):
        path = Path(entry).expanduser()
        if path.is_file():
            return Contender(path.stem, settings.from_user(read_flagfile(str(path))))
        if path.is_dir():
            raise UsageError(
                f"{entry} is a folder; name a flagfile, as its config.cfg."
            )
        if path.suffix or path.parent.name:
            raise UsageError(f"There is no flagfile {entry}; check --models.")
    own = settings.from_user(entry if isinstance(entry, Mapping) else {"model": entry})
    name = own.get("model", Config().model.name)
    find_model(name)
    return Contender(name.rpartition(":")[2].rpartition(".")[2], own)


def _is_of_the_study(name: str) -> bool:
    """Scores can be compared only where these are the same."""
    return (
        name.startswith(("data", "split.", "eval.", "mesh.")) and name != "data.items"
    )


def settled(
    contenders: list[Contender], given: Settings
) -> tuple[list[Contender], Settings, Settings]:
    """The contenders, the settings of the whole study, and those for who takes them."""
    common = {k: v for k, v in given.items() if _is_of_the_study(k)}
    found: dict[str, tuple[Any, str]] = {}
    for label, own in contenders:
        if own.get("warm_start"):
            raise UsageError(f"{label} has a --warm_start; compare trains afresh.")
        # A recipe for other data says nothing of how to read or split this one.
        if _same_source(own.get("data"), given.get("data")):
            for name in filter(_is_of_the_study, own.keys() - common.keys()):
                value, source = found.setdefault(name, (own[name], label))
                same = _same_source if name == "data" else lambda a, b: a == b
                if not same(value, own[name]):
                    raise UsageError(
                        f"{source} has --{name}={value} and {label} has {own[name]}; "
                        f"pass one --{name} for the whole study."
                    )
        elif own.get("data.items") != "none":
            own.pop("data.items", None)

    def is_left(name: str) -> bool:
        # Every `config.cfg` has a seed, and that must not undo a given one.
        return not (_is_of_the_study(name) or (name == "seed" and name in given))

    left = [
        Contender(label, {k: v for k, v in own.items() if is_left(k)})
        for label, own in contenders
    ]
    common |= {name: value for name, (value, _) in found.items()}
    return left, common, {k: v for k, v in given.items() if k not in common}


def _same_source(one: str | None, other: str | None) -> bool:
    return not (one and other) or os.path.abspath(one) == os.path.abspath(other)


def with_shared(
    contender: Contender, shared: Settings, attempt: Callable[[Settings], object]
) -> Settings:
    """The shared settings that it takes: those that `attempt` does not refuse."""
    label, own = contender
    taken = {k: v for k, v in shared.items() if k not in own}
    with blamed(label):
        while True:
            try:
                attempt(taken | own)
                return taken
            except IgnoredFlagError as error:
                if taken.pop(error.flag, None) is None:
                    raise


@contextlib.contextmanager
def blamed(label: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{label}: {error}") from None
