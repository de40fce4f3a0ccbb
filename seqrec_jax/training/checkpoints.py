"""Snapshots of a run, to resume from."""

import dataclasses
import json
import logging
import math
import shutil
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from seqrec_jax.errors import DamagedError
from seqrec_jax.parallel import processes
from seqrec_jax.parallel.backend import backend
from seqrec_jax.training.array_files import load_arrays, save_arrays

_log = logging.getLogger(__name__)

# Saving takes at most one part in this many of a run's time.
_SAVING_RATIO = 30


@dataclass
class Journal:
    """Where a run stands. With the arrays, it is all that resuming needs."""

    stage: int = 0
    epoch: int = 0  # Finished in this stage.
    epoch_step: int = 0
    stage_step: int = 0
    step: int = 0
    epoch_loss: float = 0.0
    epoch_seconds: float = 0.0
    best_epoch: int = 0
    best_score: float = -math.inf
    compile_seconds: float = 0.0
    earlier_seconds: float = 0.0  # Spent before this process.
    log: list[dict[str, Any]] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    reranker: dict[str, Any] | None = None  # `blend`'s, in lists. A refit keeps it.


class Snapshots:
    """Keeps a run's two newest snapshots, in folders named by their steps."""

    def __init__(self, folder: Path, began: float) -> None:
        """`began` is when this process's share of the run did, by `time.monotonic`."""
        self._folder, self._began = folder, began
        self._due_at = 0.0
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def _saved(self) -> list[Path]:
        whole = (path for path in self._folder.glob("*") if path.name.isdigit())
        return sorted(whole, key=lambda path: int(path.name))

    def due(self) -> bool:
        if self._writing and self._writing.done():
            self.wait()
        idle = processes.is_writer() and not self._writing
        return idle and time.monotonic() >= self._due_at

    def save(self, journal: Journal, on_host: Callable[[], dict[str, Any]]) -> None:
        """Every process must call it. On an accelerator, the writing goes on after."""
        self.wait()
        began, trees = time.monotonic(), on_host()
        if not processes.is_writer():
            return
        spent = {"earlier_seconds": journal.earlier_seconds + began - self._began}
        text = json.dumps(dataclasses.asdict(journal) | spent).encode()
        arrays = {name: jax.tree.leaves(tree) for name, tree in trees.items() if tree}
        arrays["journal"] = [np.frombuffer(text, np.uint8)]
        self._writing = self._writer.submit(self._write, journal.step, arrays, began)
        if not backend().saves_in_background:
            self.wait()

    def wait(self) -> None:
        """Until the snapshot is written. An error in writing it is raised here."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, step: int, arrays: dict[str, Any], began: float) -> None:
        older = self._saved()
        if older and int(older[-1].name) == step:
            return
        # First, so that the disk never holds three; with what a stopped save has left.
        for path in (*older[:-1], *self._folder.glob("*tmp*")):
            shutil.rmtree(path)
        save_arrays(self._folder / str(step), arrays)
        self._due_at = began + _SAVING_RATIO * (time.monotonic() - began)

    def load(self) -> tuple[Journal, dict[str, list[np.ndarray]]] | None:
        """The newest whole journal, and the leaves of each tree saved with it."""
        for path in reversed(self._saved()):
            try:
                arrays = load_arrays(path)
            except DamagedError:
                _log.warning("%s is damaged; going on from before it.", path)
                if processes.is_writer():  # Not removed: the fault may be the reader's.
                    path.rename(path.with_suffix(f".damaged-{time.time_ns()}"))
                continue
            return Journal(**json.loads(arrays.pop("journal")[0].tobytes())), arrays
        return None

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
