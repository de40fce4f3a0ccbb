"""A profiler trace of a run's first steps."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import jax

_TRACED_CALLS = 3


class Profiler:
    """Without a folder, it does nothing."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self._folder = Path(folder).expanduser() if folder else None
        self._calls = 0
        if self._folder:  # A bad path fails now, and not after the steps.
            self._folder.mkdir(parents=True, exist_ok=True)

    @contextlib.contextmanager
    def call(self, step: int) -> Iterator[None]:
        if self._folder and not self._calls:
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0  # It would slow the host down.
            jax.profiler.start_trace(self._folder, profiler_options=options)
        self._calls += 1
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            yield
        if self._calls == _TRACED_CALLS:
            self.stop()

    def stop(self) -> None:
        if self._folder and self._calls:
            self._folder = None
            jax.profiler.stop_trace()
