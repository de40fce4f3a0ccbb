"""Between `Config` and flat settings, which map a flag's name to its value."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from seqrec_jax.config import own_code
from seqrec_jax.config.schema import FLAGS, Config, Flag
from seqrec_jax.errors import UsageError, suggest

Settings = dict[str, Any]

_BY_PATH = {".".join(flag.path): flag for flag in FLAGS.values()}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false"}


def parse(given: Mapping[str, Any], prefix: str = "") -> Settings:
    """Typed settings from text or values, with dotted names or nested by section."""
    settings: Settings = {}
    for key, value in given.items():
        name = prefix + key
        if isinstance(value, Mapping):
            settings |= parse(value, f"{name}.")
            continue
        flag = FLAGS.get(name) or _BY_PATH.get(name)
        if flag is None:
            raise UsageError(f"Unknown setting {name}. {suggest(name, FLAGS)}")
        if value is not None:
            settings[flag.name] = _typed(flag, value)
    return settings


def _typed(flag: Flag, value: Any) -> Any:
    if flag.name in own_code.FLAGS:
        if callable(value):
            return own_code.Own.of(flag.name, value)
        if own_code.is_own(value):
            return value
    text = _text(value)
    try:
        if flag.kind is bool:
            return {"true": True, "false": False}[text.lower()]
        typed = flag.kind(text.lower() if flag.choices else text)
    except (KeyError, ValueError):
        wanted = _KINDS[flag.kind]
        raise UsageError(f"--{flag.name} is {text!r}; it must be {wanted}.") from None
    flag.check(typed)
    return typed


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def replace(config: Config, settings: Settings) -> Config:
    """`config` with the given settings changed."""

    def put(node: Any, path: tuple[str, ...], value: Any) -> Any:
        if path[1:]:
            value = put(getattr(node, path[0]), path[1:], value)
        return dataclasses.replace(node, **{path[0]: value})

    for name, value in settings.items():
        config = put(config, FLAGS[name].path, value)
    return config


def build(given: Mapping[str, Any]) -> Config:
    return replace(Config(), parse(given))


def from_user(given: Mapping[str, Any]) -> Settings:
    """`parse`, which also imports the encoder or the loss that the user names."""
    return own_code.imported(parse(given))


def flatten(config: Config) -> Settings:
    """The settings that have a value."""
    values = {name: flag.value(config) for name, flag in FLAGS.items()}
    return {name: value for name, value in values.items() if value is not None}


def as_flags(settings: Settings) -> list[str]:
    return [f"--{name}={_text(value)}" for name, value in settings.items()]
