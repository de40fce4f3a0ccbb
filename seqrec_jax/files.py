"""Writing files so that neither a crash nor a second writer leaves half of one."""

import contextlib
import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from seqrec_jax.errors import DamagedError, UsageError

_DIGESTS = "sha256.json"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file)
        draft.replace(path)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_atomically(path: Path, contents: bytes | str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blames a stored file for what its parser cannot make sense of."""
    try:
        yield
    except (ValueError, EOFError, BadZipFile, FileNotFoundError) as error:
        raise DamagedError(path, str(error)[:200]) from None


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Refuses a second command. The system frees the lock of one that is killed."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise UsageError(
            f"Another command is writing to {folder}; wait for it, or pass another "
            "--workdir."
        ) from None
    with lock:
        yield


def seal(folder: Path) -> None:
    """Notes what its files hold now, for `verify`."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    digests = {path.relative_to(folder).as_posix(): _digest(path) for path in files}
    write_atomically(folder / _DIGESTS, json.dumps(digests))


def verify(folder: Path) -> None:
    """Refuses a sealed folder whose files have changed."""
    if (folder / _DIGESTS).exists():
        for name, digest in read_json(folder / _DIGESTS).items():
            if not (folder / name).is_file() or _digest(folder / name) != digest:
                raise DamagedError(folder, f"{name} is cut short, changed or gone")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def safe_name(label: str) -> str:
    """A folder's name that is this label's alone, even where case is ignored."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", label.lower()).strip("-")[:60]
    return label if plain == label else f"{plain}-{zlib.crc32(label.encode()):08x}"
