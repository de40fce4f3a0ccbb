"""Orbax checkpoints: a model's weights, and snapshots to resume from."""

import dataclasses
import json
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
import orbax.checkpoint as ocp

from seqrec_jax.parallel import processes
from seqrec_jax.parallel.backend import backend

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


def _checkpointer() -> ocp.Checkpointer:
    """Of this process alone. Copying or compressing a table would triple its memory."""
    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(own, {own})
    arrays = ocp.type_handlers.NumpyHandler(deepcopy_host_arrays=False)
    handler = ocp.PyTreeCheckpointHandler(
        use_compression=False,
        multiprocessing_options=alone,
        type_handler_registry=ocp.type_handlers.create_type_handler_registry(
            (np.ndarray, arrays), (jax.Array, ocp.type_handlers.ArrayHandler())
        ),
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def save_arrays(path: Path, tree: Any) -> None:
    """Saves nested dictionaries of arrays. The folder appears whole or not at all."""
    tree = jax.tree.map(np.asarray, tree)
    chunks = jax.tree.map(lambda _: ocp.SaveArgs(chunk_byte_size=2**25), tree)
    with _checkpointer() as checkpointer:
        checkpointer.save(
            path.absolute(), ocp.args.PyTreeSave(tree, chunks), force=True
        )


def load_arrays(path: Path) -> Any:
    with _checkpointer() as checkpointer:
        return checkpointer.restore(path.absolute())


class Snapshots:
    """Keeps a run's newest snapshot, in a folder named by its step."""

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
        save_arrays(self._folder / str(step), arrays)
        for path in older:
            shutil.rmtree(path)
        self._due_at = began + _SAVING_RATIO * (time.monotonic() - began)

    def load(self) -> tuple[Journal, dict[str, list[np.ndarray]]] | None:
        """The newest journal, and the leaves of each tree that was saved with it."""
        if not (saved := self._saved()):
            return None
        arrays = load_arrays(saved[-1])
        return Journal(**json.loads(arrays.pop("journal")[0].tobytes())), arrays

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
