"""The one training loop. A batch depends on the seed, stage, epoch and step alone."""

import functools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from seqrec_jax.config.schema import Config
from seqrec_jax.errors import NotANumberError
from seqrec_jax.models.placement import on_mesh
from seqrec_jax.parallel import processes
from seqrec_jax.ranking.evaluation import candidates_of
from seqrec_jax.ranking.fitted import Fitted
from seqrec_jax.training.checkpoints import Journal, Snapshots
from seqrec_jax.training.feed import STEPS_PER_CALL, Call, calls_of
from seqrec_jax.training.inheritance import Owners, new_rows, overlaid, renumbered
from seqrec_jax.training.interrupts import deferred_interrupts
from seqrec_jax.training.optimizers import paces
from seqrec_jax.training.profiling import Profiler
from seqrec_jax.training.progress import Progress
from seqrec_jax.training.schedules import Updates
from seqrec_jax.training.stages import Stage
from seqrec_jax.training.step import TrainState
from seqrec_jax.training.stepper import Stepper

_AVERAGES_PER_EPOCH = 16
_CURE = "lower --train.learning_rate"


@functools.partial(jax.jit, donate_argnums=0)
def _towards(average: Any, weights: Any, share: float) -> Any:
    # In this form, a weight that stands still is its own average to the last bit.
    return jax.tree.map(lambda old, new: old + share * (new - old), average, weights)


@jax.jit  # One program, and not one for each shape.
def _copy_of(tree: Any) -> Any:
    return jax.tree.map(jnp.copy, tree)


class Loop:
    """Runs stages one after another, each from the weights that the last one kept.

    Attributes:
      journal: Where the run stands; read from the newest snapshot if there is one.
      trees: The `state` that steps change, its `average`, the `best` weights so far,
        the `pretrained` ones, and any that the caller adds for snapshots to keep.
    """

    def __init__(
        self,
        config: Config,
        progress: Progress,
        snapshots: Snapshots | None = None,
        on_log: Callable[[list[dict[str, Any]]], None] | None = None,
        pretrained: Any = None,
        earlier: Fitted | None = None,
        profiler: Profiler | None = None,
    ) -> None:
        """`pretrained` weights stand in for a stage of pre-training. With an `earlier`
        model, the first stage starts from its weights."""
        self._config, self._progress = config, progress
        self._profiler = profiler or Profiler(None)
        self._snapshots, self._on_log = snapshots, on_log
        self._owners: Owners | None = None
        self._pretrained, self._earlier = pretrained, earlier
        self.trees: dict[str, Any] = {}
        self.journal, self._saved = (snapshots and snapshots.load()) or (Journal(), {})

    def run(self, stage: Stage) -> Any:
        """Trains to the end of a stage, and returns the weights to keep."""
        self._enter(stage)
        try:
            while not self._finished(stage):  # Again, if a signal's handler returns.
                with deferred_interrupts(self._snapshots is not None) as self._signals:
                    while self._epoch(stage) and not self._finished(stage):
                        pass
        finally:
            self._profiler.stop()
            if self._snapshots:
                self._snapshots.wait()
        if not stage.watch:
            self.trees["best"] = self._stepper.weights_to_host(self._weights())
        self.trees["average"] = None
        self.trees["state"] = self._stepper.to_host(
            self.trees["state"]._replace(weights=self.trees["best"])
        )
        self.journal.stage += 1
        self.journal.epoch = self.journal.stage_step = 0
        self.journal.best_score = Journal.best_score
        kept = self.trees["best"]
        if stage.pretrains:
            self._pretrained, self._owners, self.trees = kept, None, {}
        return kept

    def _enter(self, stage: Stage) -> None:
        self._stepper = stepper = Stepper(stage.objective, stage.constants)
        if saved := self._saved:
            self.trees["state"] = stepper.to_devices(saved.pop("state"))
            for name in list(saved):
                self.trees[name] = stepper.as_weights(saved.pop(name))
        else:
            leaves = jax.tree.leaves(self._first_state(stage))
            self.trees["state"] = stepper.to_devices(leaves)
        self._owners, average = Owners(stage.vocabulary, stage.users), None
        if self._config.train.averaging:
            average = self.trees.get("average") or self.trees["state"].weights
            with self._compiling():
                average = _copy_of(on_mesh(average, stage.objective.mesh))
                _towards.lower(average, self.trees["state"].weights, 0.0).compile()
        self.trees["average"] = average

    def _first_state(self, stage: Stage) -> TrainState:
        with self._compiling():
            state = self._stepper.initial_state()
        owners = Owners(stage.vocabulary, stage.users)
        if self._owners is not None:
            old_rows = self._owners.rows_of(owners)
            # Rebound, so that the fresh tables are gone before others are made.
            state = new_rows(self._stepper.to_host(state), old_rows)
            del self.trees["best"]
            return renumbered(self.trees.pop("state"), state, old_rows)
        if not (self._earlier or self._pretrained):
            return state
        fresh = self._stepper.weights_to_host(state.weights)
        if not self._earlier:
            self.trees["pretrained"] = overlaid(fresh, self._pretrained)
            return state._replace(weights=self.trees["pretrained"])
        old_rows = Owners(self._earlier.vocabulary, self._earlier.users).rows_of(owners)
        kept = overlaid(fresh, self._earlier.weights)
        weights = renumbered(kept, new_rows(fresh, old_rows), old_rows)
        return state._replace(weights=weights)

    def _finished(self, stage: Stage) -> bool:
        journal, patience = self.journal, self._config.train.patience
        stale = journal.epoch - journal.best_epoch if stage.watch else 0
        return journal.epoch >= stage.epochs or bool(patience and stale >= patience)

    def _epoch(self, stage: Stage) -> bool:
        """Trains to the end of the current epoch. False, if a signal stopped it."""
        journal, clock = self.journal, time.perf_counter()
        rng = np.random.default_rng([self._config.seed, journal.stage, journal.epoch])
        steps, targets, _ = epoch = stage.epoch(rng)
        updates = stage.cycle[journal.epoch % len(stage.cycle)]
        title = f"{stage.name} epoch {journal.epoch + 1}/{stage.epochs}"
        with self._progress.bar(title, journal.epoch_step, steps) as show:
            for call in calls_of(epoch, journal.epoch_step, stage.objective):
                compiled_before = journal.compile_seconds
                self._steps(call, self._paces(stage, steps), updates)
                self._average(steps)
                began, clock = clock, time.perf_counter()
                compiling = journal.compile_seconds - compiled_before
                journal.epoch_seconds += clock - began - compiling
                done = journal.epoch_step
                show(done, targets * done / steps / journal.epoch_seconds)
                if self._stops(may_save=True):
                    return False
        self._end_epoch(stage, targets)
        return not self._stops(may_save=False)

    def _stops(self, may_save: bool) -> bool:
        """Saves if a snapshot is due or a signal came, to this process or another."""
        if not (snapshots := self._snapshots):
            return False
        signal, due = processes.highest(
            max(self._signals, default=0), may_save and snapshots.due()
        )
        if signal or due:
            snapshots.save(self.journal, self._on_host)
        if signal:
            snapshots.wait()
            step = self.journal.step
            self._progress.note(f"Stopped at step {step}; run again to resume.")
            processes.wait_for_all()
            self._signals.append(signal)
        return bool(signal)

    def _paces(self, stage: Stage, epoch_steps: int) -> np.ndarray:
        """The factors on the learning rate for the next call's steps."""
        journal, ahead = self.journal, np.arange(STEPS_PER_CALL)
        if stage.pace is not None:
            return np.full(STEPS_PER_CALL, stage.pace)
        epochs = journal.epoch + (journal.epoch_step + ahead) / epoch_steps
        return paces(self._config.train, journal.stage_step + ahead, epochs)

    def _steps(self, call: Call, paces: np.ndarray, updates: Updates) -> None:
        journal, steps = self.journal, call.steps
        if updates not in self._stepper.compiled:
            with self._compiling():
                self._stepper.compile(call, updates)
        with self._profiler.call(journal.step):
            self.trees["state"], found = self._stepper(
                self.trees["state"], call, journal.step, paces, updates
            )
            losses = np.asarray(found)
        if not np.isfinite(losses).all():
            step = journal.step + 1 + np.isfinite(losses).argmin()
            raise NotANumberError(f"The loss is NaN at step {step}; {_CURE}.")
        journal.epoch_loss += float(losses.sum())
        journal.epoch_step += steps
        journal.stage_step += steps
        journal.step += steps

    def _average(self, epoch_steps: int) -> None:
        """Moves the average a few times an epoch, not each step: it reads every row."""
        journal, epochs = self.journal, self._config.train.averaging
        calls = max(epoch_steps // (STEPS_PER_CALL * _AVERAGES_PER_EPOCH), 1)
        since_last = (journal.epoch_step - 1) % (calls * STEPS_PER_CALL) + 1
        if not epochs or (
            since_last < calls * STEPS_PER_CALL and journal.epoch_step < epoch_steps
        ):
            return
        # The horizon starts short, so that the first weights are soon forgotten.
        horizon = min(epochs * epoch_steps, journal.stage_step / 4)
        self.trees["average"] = _towards(
            self.trees["average"],
            self.trees["state"].weights,
            min(since_last / horizon, 1.0),
        )

    def _weights(self) -> Any:
        return self.trees["average"] or self.trees["state"].weights

    def _end_epoch(self, stage: Stage, targets: int) -> None:
        journal, monitor = self.journal, self._config.train.monitor or "rmse"
        journal.epoch += 1
        entry: dict[str, Any] = {
            "stage": stage.name,
            "epoch": journal.epoch,
            "step": journal.step,
            "loss": journal.epoch_loss / journal.epoch_step,
            "targets": targets,
            "seconds": journal.epoch_seconds,
        }
        if stage.watch:
            try:
                entry["validation"] = stage.watch(self._weights())
            except NotANumberError as error:
                raise NotANumberError(
                    f"{error} at step {journal.step}; {_CURE}."
                ) from None
            score = entry["validation"][monitor] * (-1 if monitor == "rmse" else 1)
            if score > journal.best_score:
                journal.best_score = score
                journal.best_epoch = journal.epoch
                self.trees["best"] = None  # Its memory is free for the next.
                # A view of the weights themselves would keep steps from reusing them.
                own = _copy_of(self._weights())
                self.trees["best"] = self._stepper.weights_to_host(own)
        journal.epoch_step, journal.epoch_loss, journal.epoch_seconds = 0, 0.0, 0.0
        journal.log.append(entry)
        if self._on_log:
            self._on_log(journal.log)
        self._progress.epoch(entry, stage.epochs, monitor, candidates_of(self._config))

    def _on_host(self) -> dict[str, Any]:
        state, average = self.trees["state"], self.trees["average"]
        return self.trees | {
            "state": self._stepper.to_host(state),
            "average": average and self._stepper.weights_to_host(average),
        }

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.journal.compile_seconds += time.perf_counter() - began
