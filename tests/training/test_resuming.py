import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import jax
import numpy as np
import pytest

import seqrec_jax as seqrec
from seqrec_jax.config.settings import as_flags
from seqrec_jax.training import checkpoints
from seqrec_jax.training.stepper import Stepper
from tests.logs import (
    RATED_HEADER,
    quick_settings,
    slow,
    tastes,
    train,
    walks,
    write_log,
    write_rows,
)

OPTIONS = {"train.epochs": 2, "train.batch_size": 4}


def assert_same_run(first, second):
    for section in ("validation", "test"):
        assert first.metrics[section] == second.metrics[section]
    for one, other in zip(first.run.states[:2], second.run.states[:2], strict=True):
        assert one.vocabulary.ids == other.vocabulary.ids
        jax.tree.map(np.testing.assert_array_equal, one.weights, other.weights)
    pretrained = first.run.states.pretrained, second.run.states.pretrained
    jax.tree.map(np.testing.assert_array_equal, *pretrained)
    assert [e["loss"] for e in first.run.log] == [e["loss"] for e in second.run.log]


@pytest.mark.parametrize(
    "model",
    ["blend", "s3rec", slow("i-autorec"), slow("hrnn-all"), slow("parallel-rnn")],
)
def test_ctrl_c_at_any_point_changes_nothing(tmp_path, monkeypatch, model, catalogue):
    sessions = [*walks(190), ["i1", "new"], *walks(25, seed=1), ["i2", "newer"]]
    path = write_log(
        tmp_path / "log.csv", sessions, True, np.arange(len(sessions)) % 50
    )
    options = OPTIONS | {"loss.negatives": 8}
    if model in ("s3rec", "parallel-rnn"):  # They have two stages without a refit.
        options["train.refit"] = "none"
    if model == "blend":  # One refit shows that the reranker is kept.
        options["train.refit"] = "validation"
    if model == "parallel-rnn":
        options |= {"data.items": catalogue, "train.schedule": "residual"}
    if model == "i-autorec":  # New users arrive in each refit.
        rows = [(*row, at) for at, row in enumerate(sorted(tastes(30)))]
        path, options = write_rows(path, rows, (*RATED_HEADER, "time")), OPTIONS
    unbroken, calls, step = (
        train(path, model, **options),
        itertools.count(1),
        Stepper.__call__,
    )

    def interrupted(*arguments):
        if next(calls) % 2:
            signal.raise_signal(signal.SIGINT)
        return step(*arguments)

    monkeypatch.setattr(Stepper, "__call__", interrupted)
    for _ in range(50):
        try:
            resumed = train(path, model, workdir=tmp_path / "run", **options)
            break
        except KeyboardInterrupt:
            continue
    assert_same_run(resumed, unbroken)
    steps = [entry["step"] for entry in unbroken.run.log]
    assert resumed.metrics["timing"]["resumed_from_step"] >= steps[-2]
    assert unbroken.metrics["timing"]["resumed_from_step"] == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, slow(signal.SIGTERM)])
def test_a_terminated_command_resumes_exactly(log, tmp_path, number):
    options = OPTIONS | {"train.epochs": 20, "train.patience": 0, "loss.negatives": 8}
    flags = as_flags(quick_settings("gru4rec") | options | {"data": log})
    command = [
        sys.executable,
        "-m",
        "seqrec_jax",
        "train",
        f"--workdir={tmp_path}",
        *flags,
    ]
    with subprocess.Popen(command) as process:
        while not (tmp_path / "log.jsonl").exists() and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(number)
    assert process.returncode == -number
    with pytest.raises(seqrec.UsageError, match="not finished"):
        seqrec.load(tmp_path)
    with pytest.raises(seqrec.UsageError, match="other data"):
        train(
            write_log(tmp_path / "b.csv", walks(seed=1)),
            "gru4rec",
            workdir=tmp_path,
            **options,
        )

    resumed = train(log, "gru4rec", workdir=tmp_path, **options)
    assert resumed.metrics["timing"]["resumed_from_step"] > 0
    assert_same_run(resumed, train(log, "gru4rec", **options))


KILLED = OPTIONS | {"loss.negatives": 8}


def train_and_count(log, folder, killed_at=None, delay=0.0):
    """Saves after every call, and counts what it does to the folder's files.

    The process is killed `delay` seconds after the deed with the number `killed_at`.
    """
    deeds, checkpoints._SAVING_RATIO = itertools.count(), 0

    def note(event, arguments):
        is_own = event.startswith(("open", "os.")) and str(folder) in str(arguments[:1])
        if is_own and next(deeds) == killed_at:
            timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL))
            timer.start()
            if not delay:
                timer.join()

    sys.addaudithook(note)
    train(log, "gru4rec", workdir=folder, **KILLED)
    return next(deeds)


def test_a_run_that_is_killed_at_any_moment_ends_the_same(timed_log, tmp_path, request):
    context, rng = multiprocessing.get_context("forkserver"), np.random.default_rng(0)
    context.set_forkserver_preload([__name__, "seqrec_jax.runs"])
    unbroken = train(timed_log, "gru4rec", **KILLED)
    with context.Pool(1) as pool:
        deeds = pool.apply(train_and_count, (timed_log, tmp_path / "whole"))
    kills, resumed_from = request.config.getoption("kills"), set()
    for number in range(kills):
        folder, at = (
            tmp_path / str(number),
            int(deeds * (number + rng.random()) / kills),
        )
        arguments = timed_log, folder, at, number % 2 * rng.uniform(0, 0.03)
        process = context.Process(target=train_and_count, args=arguments)
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        train(timed_log, "gru4rec", workdir=folder, **KILLED)
        assert_same_run(resumed := seqrec.load(folder), unbroken)
        resumed_from.add(resumed.metrics["timing"]["resumed_from_step"])
    assert len(resumed_from) >= min(kills, 3)
