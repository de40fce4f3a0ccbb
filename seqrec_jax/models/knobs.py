"""A knob is a rate or a penalty above 0: a setting that changes no program.

A compiled step takes knobs as arguments. At 0, the part that one governs is left out.
"""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import jax

_KNOBS = (
    *("dropout", "learning_rate", "table_boost", "momentum", "weight_decay"),
    *("l2", "penalty"),
)


def is_on(knob: Any) -> bool:
    """Whether it is above 0, as one that is traced always is."""
    return isinstance(knob, jax.Array) or bool(knob)


def turned(node: Any, turn: Callable[[float], Any]) -> Any:
    """A copy of nested modules and settings, with `turn` applied to each knob."""
    if type(node) is tuple:
        return tuple(turned(each, turn) for each in node)
    # A user's own module may need its rates as plain numbers.
    ours = type(node).__module__.startswith("seqrec_jax.")
    if not (ours and dataclasses.is_dataclass(node)):
        return node
    copied = copy.copy(node)  # `replace` would check values, which a trace lacks.
    for field in dataclasses.fields(node):
        value = getattr(node, field.name)
        is_knob = field.name.endswith(_KNOBS) and type(value) is float and value > 0
        value = turn(value) if is_knob else turned(value, turn)
        object.__setattr__(copied, field.name, value)
    return copied


def without_dropout[T](model: T) -> T:
    """The same model outside training, but equal to those with other rates."""
    return turned(model, lambda _: 0.0)
