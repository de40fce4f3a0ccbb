"""What training shows on standard error: notes, and a bar where there is a terminal."""

import contextlib
import datetime
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

from rich import progress
from rich.console import Console


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet)

    def note(self, text: str) -> None:
        self._console.print(
            text, markup=False, highlight=False, emoji=False, soft_wrap=True
        )

    def epoch(
        self, entry: dict[str, Any], epochs: int, monitor: str, candidates: str
    ) -> None:
        """One line for an entry of the log."""
        parts = [f"loss {entry['loss']:.4f}"]
        if "validation" in entry:
            score = entry["validation"][monitor]
            parts.append(f"validation {monitor} {score:.4f} ({candidates})")
        parts.append(f"{entry['targets'] / entry['seconds']:,.0f} targets/s")
        left = datetime.timedelta(
            seconds=round((epochs - entry["epoch"]) * entry["seconds"])
        )
        parts.append(f"at most {left} of training left")
        self.note(
            f"{entry['stage']} epoch {entry['epoch']}/{epochs}: {', '.join(parts)}"
        )

    @contextlib.contextmanager
    def bar(
        self, title: str, done: int, steps: int
    ) -> Iterator[Callable[[int, float], None]]:
        """Gives a function to call with the steps done and the targets a second."""
        console = self._console
        has_widgets = console.is_jupyter and importlib.util.find_spec("ipywidgets")
        with progress.Progress(
            "{task.description}",
            progress.BarColumn(),
            "{task.fields[speed]:,.0f} targets/s,",
            progress.TimeRemainingColumn(compact=True),
            "left",
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=console.quiet or not (console.is_terminal or has_widgets),
        ) as bar:
            task = bar.add_task(title, total=steps, completed=done, speed=0)
            yield lambda done, speed: bar.update(task, completed=done, speed=speed)
