"""The folder of a study or a search, and the manifest that says whose it is."""

import json
import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

from seqrec_jax.errors import UsageError
from seqrec_jax.files import read_json, write_atomically

FORMAT_VERSION = 1
# Each kind of folder's manifest comes first, and then what else it writes.
ENTRIES = {
    "study": ("study.json", "runs", "results.csv", "results.md", "results.tex"),
    "search": ("search.json", "trials.log", "trials.csv", "best", "best.cfg"),
    "run": ("run.json",),
}
REPORT = "report.html"


class Folder:
    """Without a path it is temporary, and lasts as long as this object."""

    def __init__(self, kind: str, path: str | os.PathLike[str] | None) -> None:
        self.path = Path(path or tempfile.mkdtemp(prefix="seqrec-")).expanduser()
        self.kept, self._kind = bool(path), kind
        self._manifest = self.path / ENTRIES[kind][0]
        if not path:
            weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    @property
    def started(self) -> bool:
        return self._manifest.exists()

    def manifest(self) -> dict[str, Any] | None:
        """None for a new folder. One with files that would be replaced is refused."""
        if not self.started:
            others = (names[0] for names in ENTRIES.values())
            for name in (*others, *ENTRIES[self._kind], REPORT):
                if (self.path / name).exists():
                    raise UsageError(
                        f"{self.path} holds no {self._kind}, but has a {name}. Pass a "
                        "new --workdir."
                    )
            return None
        found = read_json(self._manifest)
        if found.get("format_version") != FORMAT_VERSION:
            raise UsageError(
                f"{self.path} has format version {found.get('format_version')}, and "
                f"this seqrec-jax reads {FORMAT_VERSION}; upgrade seqrec-jax."
            )
        return found

    def mark(self, manifest: dict[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION} | manifest, indent=2)
        write_atomically(self._manifest, text + "\n")
