"""The plan of a scaling study."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from seqrec_jax.config.schema import COUNT, POSITIVE, Rule, setting
from seqrec_jax.errors import UsageError

OVER_DEVICES = ("strong", "weak", "table")
STUDIES = (*OVER_DEVICES, "width", "length", "catalogue")

_SIZES = Rule(
    "whole numbers above 0, such as 1,2,4",
    lambda sizes: bool(sizes) and all(type(x) is int and COUNT.holds(x) for x in sizes),
)
_STUDIES = Rule(
    f"some of {','.join(STUDIES)}", lambda names: names and set(names) <= set(STUDIES)
)


@dataclass(frozen=True)
class Plan:
    """A list may also be given as text, such as `1,2,4`."""

    studies: Sequence[str] | None = setting(
        f"Which of `{','.join(STUDIES)}` to run; by default, all that apply.", _STUDIES
    )
    devices: Sequence[int] | None = setting(
        "The numbers of devices to try; by default 1, 2, 4 and so on.", _SIZES
    )
    widths: Sequence[int] = setting("The values of `--model.dim`.", _SIZES, "32,64,128")
    lengths: Sequence[int] = setting(
        "The values of `--model.max_length`.", _SIZES, "20,50,200"
    )
    catalogues: Sequence[int] = setting(
        "Numbers of items. The other studies take the first.",
        _SIZES,
        "50000,200000,1000000",
    )
    seconds: float = setting("About how long each row is timed.", POSITIVE, 2.0)
    peak_tflops: float | None = setting(
        "One device's peak; by default, its measured rate on a large matrix product.",
        POSITIVE,
    )

    def __post_init__(self) -> None:
        for each in fields(self):
            given: Any = getattr(self, each.name)
            value, rule = given, each.metadata["rule"]
            if isinstance(given, str) and rule is not POSITIVE:
                words = (word.strip().lower() for word in given.split(","))
                value = [int(x) if x.isdecimal() else x for x in words if x]
            if value is not None and not rule.holds(value):
                raise UsageError(
                    f"--{each.name} is {given!r}; it must be {rule.wording}."
                )
            object.__setattr__(self, each.name, value)
