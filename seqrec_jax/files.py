"""Writing files so that a crash never leaves half of one."""

import contextlib
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, contents: bytes | str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def safe_name(label: str) -> str:
    """A folder's name that is this label's alone, even where case is ignored."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", label.lower()).strip("-")[:60]
    return label if plain == label else f"{plain}-{zlib.crc32(label.encode()):08x}"
