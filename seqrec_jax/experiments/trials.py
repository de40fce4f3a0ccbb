"""An Optuna study in a folder, which several workers share and any may leave.

A worker holds a trial's lock while it runs it. The system frees the lock of one that
is killed, and that is how the others know to take the trial up again.
"""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from filelock import FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

_RANDOM_TRIALS = 8
_UNPRUNED_TRIALS, _UNPRUNED_EPOCHS = 4, 3


class Trials:
    def __init__(
        self, folder: Path, maximize: bool, seed: int, usual: dict[str, Any]
    ) -> None:
        """`usual` are the first trial's parameters."""
        self._locks, self._seed = folder / "locks", seed
        self._gate = FileLock(self._locks / "trials")
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # Optuna's own lock would outlive a worker that is killed.
        lock: Any = FileLock(self._locks / "log")
        log = JournalFileBackend(str(folder / "trials.log"), lock)
        with self._gate:
            self._study = optuna.create_study(
                study_name="seqrec",
                storage=JournalStorage(log),
                direction="maximize" if maximize else "minimize",
                pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, _UNPRUNED_EPOCHS),
                load_if_exists=True,
            )
            if not self._study.trials:
                self._study.enqueue_trial(usual, {"usual": True})

    def begun(self) -> list[FrozenTrial]:
        """Without those that were stopped and taken up again."""
        return [
            trial
            for trial in self._study.get_trials(deepcopy=False)
            if trial.state != TrialState.WAITING and "stopped" not in trial.user_attrs
        ]

    def best(self) -> FrozenTrial | None:
        done = any(trial.state == TrialState.COMPLETE for trial in self.begun())
        return self._study.best_trial if done else None

    def seconds(self) -> float:
        """The time during which any worker was searching."""
        spans = [
            (span[0], time.time() if trial.state == TrialState.RUNNING else span[1])
            for trial in self._study.get_trials(deepcopy=False)
            if (span := trial.user_attrs.get("span"))
        ]
        total = reached = 0.0
        for start, end in sorted(spans):
            total, reached = (
                total + max(end - max(start, reached), 0),
                max(reached, end),
            )
        return total

    @contextlib.contextmanager
    def next(self, most: float, seconds: float) -> Iterator[optuna.Trial | None]:
        """A trial to run, or None once the number or the time is used up."""
        with contextlib.ExitStack() as held:
            with self._gate:
                self._take_up_stopped()
                trial, begun = None, len(self.begun())
                if not begun or (begun < most and self.seconds() < seconds):
                    # Seeded for each, so that workers differ and a resumed one repeats.
                    seed = np.random.SeedSequence([self._seed, begun]).generate_state(1)
                    self._study.sampler = optuna.samplers.TPESampler(
                        n_startup_trials=_RANDOM_TRIALS, seed=int(seed[0])
                    )
                    trial = self._study.ask()
                    held.enter_context(self._lock(trial.number))
                    trial.set_user_attr("span", [time.time()] * 2)
            yield trial

    def note_time(self, trial: optuna.Trial) -> None:
        trial.set_user_attr("span", [trial.user_attrs["span"][0], time.time()])

    def finish(
        self, trial: optuna.Trial, state: TrialState, value: float | None = None
    ) -> None:
        self.note_time(trial)
        self._study.tell(trial, value, state)

    def running(self) -> list[int]:
        return [x.number for x in self.begun() if x.state == TrialState.RUNNING]

    def wait(self) -> None:
        """Until the other workers' trials have ended."""
        for number in self.running():
            with self._lock(number):
                pass

    def _lock(self, number: int) -> FileLock:
        return FileLock(self._locks / f"trial-{number}")

    def _take_up_stopped(self) -> None:
        for number in self.running():
            with contextlib.suppress(Timeout), self._lock(number).acquire(timeout=0):
                left = self._study.trials[number]
                if left.state != TrialState.RUNNING:  # It has only just ended.
                    continue
                # A trial's id in a journal of one study is its number.
                trial, notes = optuna.Trial(self._study, number), left.user_attrs
                trial.set_user_attr("stopped", True)
                self._study.tell(trial, state=TrialState.FAIL)
                # Stopped twice, it may be what kills its worker, as by its memory.
                if notes.get("usual") or "again" not in notes:
                    fixed = left.system_attrs.get("fixed_params", {}) | left.params
                    own = {"usual": notes.get("usual", False), "again": True}
                    self._study.enqueue_trial(fixed, own)
