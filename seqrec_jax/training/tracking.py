"""What a run tells a callback, and the callback that writes TensorBoard's logs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from seqrec_jax.errors import require


class Event(NamedTuple):
    """The end of an epoch, or of a run.

    Attributes:
      run: The model's name; in a study `LABEL/seed-N`, and in a search `trial-N`.
      step: The training steps so far.
      values: Numbers by names such as `train/loss` and `validation/ndcg@10`.
    """

    run: str
    step: int
    values: dict[str, float]

    @classmethod
    def of_epoch(cls, run: str, entry: dict[str, Any]) -> "Event":
        own = {
            "epoch": entry["epoch"],
            "loss": entry["loss"],
            "targets_per_s": entry["targets"] / entry["seconds"],
        }
        sections = {entry["stage"]: own, "validation": entry.get("validation", {})}
        return cls(run, entry["step"], _flat(sections))

    @classmethod
    def of_results(cls, run: str, step: int, metrics: dict[str, Any]) -> "Event":
        sections = {x: metrics.get(x, {}) for x in ("test", "test_new")}
        # Of the kept state and all queries, unlike an epoch's.
        return cls(run, step, _flat(sections | {"best": metrics["validation"]}))


Callback = Callable[[Event], object]


def _flat(sections: dict[str, dict[str, float]]) -> dict[str, float]:
    return {
        f"{section}/{name}": value
        for section, values in sections.items()
        for name, value in values.items()
        if name != "queries"
    }


def tracker(
    callback: Callback | None, tensorboard: str | os.PathLike[str] | None
) -> Callback:
    """One callback for both. Each run's logs get a folder of their own."""
    writers: dict[str, Any] = {}
    if tensorboard is not None:
        require("--tensorboard", "tensorboard", "tensorboard")
        from tensorboard.summary import Writer

        root = Path(tensorboard).expanduser()
        root.mkdir(parents=True, exist_ok=True)

    def track(event: Event) -> None:
        if tensorboard is not None:
            folder = str(root / event.run)
            writer = writers.pop(folder, None) or Writer(folder)
            for name, value in event.values.items():
                writer.add_scalar(name, value, event.step)
            writer.flush()
            while writers:  # Those runs are over.
                writers.popitem()[1].close()
            writers[folder] = writer
        if callback:
            callback(event)

    return track
