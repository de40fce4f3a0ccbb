"""What goes wrong around a run gives one clear line, and loses nothing."""

import contextlib
import errno
import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import seqrec_jax as seqrec
from seqrec_jax.config.settings import as_flags
from seqrec_jax.errors import NotANumberError, one_line
from seqrec_jax.parallel import memory
from seqrec_jax.training import checkpoints
from seqrec_jax.training.stepper import Stepper
from tests.logs import quick_settings, train
from tests.training.test_resuming import assert_same_run

OPTIONS = {"train.epochs": 3, "train.batch_size": 16, "train.patience": 0}
FLAGS = as_flags(quick_settings("sasrec") | OPTIONS)


def fit(log, **options):
    return train(log, "sasrec", **OPTIONS | options)


def complaint(found):
    status, _, notes = found
    (line,) = (x for x in notes.splitlines() if x.startswith("seqrec:"))
    assert status and "Traceback" not in notes
    return line


@pytest.fixture(scope="module")
def unbroken(timed_log):
    return fit(timed_log)


@pytest.fixture(scope="module")
def _stopped(timed_log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults") / "run"

    def stop(event):
        if event.values["train/epoch"] == 2:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "_SAVING_RATIO", 0)
        fit(timed_log, workdir=folder, callback=stop)
    return folder


@pytest.fixture
def stopped(_stopped, tmp_path):
    """An unfinished run, with two snapshots."""
    return shutil.copytree(_stopped, tmp_path / "run")


def snapshots(folder):
    return sorted(folder.glob("snapshots/*"), key=lambda path: int(path.name))


def largest_file(folder):
    return max(folder.rglob("*"), key=lambda x: x.is_file() and x.stat().st_size)


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def zeroed(path):
    size = path.stat().st_size
    cut(path)
    os.truncate(path, size)


@pytest.mark.parametrize(
    ("damage", "count"), [(cut, 1), (zeroed, 1), (Path.unlink, 1), (cut, 2)]
)
def test_a_damaged_snapshot_gives_way_to_the_one_before(
    timed_log, stopped, unbroken, damage, count, caplog
):
    older, newest = snapshots(stopped)
    for folder in (newest, older)[:count]:
        damage(largest_file(folder))
    resumed = fit(timed_log, workdir=stopped)
    assert_same_run(resumed, unbroken)
    step = int(older.name) if count == 1 else 0
    assert resumed.metrics["timing"]["resumed_from_step"] == step
    assert f"{newest} is damaged" in caplog.text


def test_any_damaged_file_of_a_finished_run_is_named(unbroken, tmp_path):
    unbroken.save(tmp_path)
    files = [x for x in tmp_path.rglob("*") if x.is_file() and x.stat().st_size]
    files.remove(tmp_path / "config.cfg")  # It is only for people.
    for path, damage in itertools.product(files, (cut, zeroed)):
        whole = path.read_bytes()
        damage(path)
        if path.read_bytes() != whole:
            with pytest.raises(seqrec.UsageError, match="is damaged") as caught:
                seqrec.load(tmp_path)
            assert path.name in str(caught.value)
        path.write_bytes(whole)


@contextlib.contextmanager
def files_of_at_most(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize("foreseen", [False, True])
def test_a_full_disk_keeps_the_last_snapshot(
    timed_log, stopped, unbroken, cli, caplog, foreseen
):
    newest, save = snapshots(stopped)[-1], checkpoints.save_arrays

    def failing(*arguments):
        with files_of_at_most(2000):
            save(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        if foreseen:
            full = shutil.disk_usage(stopped)._replace(free=1000)
            patch.setattr(shutil, "disk_usage", lambda _: full)
        else:
            patch.setattr(checkpoints, "save_arrays", failing)
        found = cli("train", f"--data={timed_log}", f"--workdir={stopped}", *FLAGS)
    assert "make room" in complaint(found) and str(stopped) in complaint(found)
    assert "Traceback" not in caplog.text
    resumed = fit(timed_log, workdir=stopped)
    assert resumed.metrics["timing"]["resumed_from_step"] == int(newest.name)
    assert_same_run(resumed, unbroken)


def test_a_full_disk_is_not_blamed_on_the_log(timed_log):
    with pytest.raises(OSError) as caught, files_of_at_most(2000):
        seqrec.inspect(timed_log)
    assert "make room" in one_line(caught.value)


def test_a_full_disk_keeps_an_earlier_output(unbroken, tmp_path, cli):
    unbroken.save(tmp_path / "run")
    out = tmp_path / "lists.csv"
    flags = f"--workdir={tmp_path}/run", "--items=i1", "--k=50", f"--out={out}"
    cli("recommend", *flags)
    before = out.read_bytes()
    with files_of_at_most(100):
        found = cli("recommend", *flags)
    assert f"({out}); make room" in complaint(found)
    assert out.read_bytes() == before and len(list(tmp_path.iterdir())) == 2


def test_a_read_only_folder_serves_and_refuses_to_train(
    timed_log, stopped, unbroken, tmp_path, cli
):
    unbroken.save(tmp_path / "finished")
    read_only = [str(tmp_path)]

    def refuse(event, arguments):  # Permissions would not stop root.
        opens = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if read_only and opens and str(arguments[0]).startswith(read_only[0]):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), arguments[0])

    sys.addaudithook(refuse)
    try:
        data = f"--data={timed_log}"
        refused = cli("train", data, f"--workdir={stopped}", *FLAGS)
        assert cli("train", data, f"--workdir={tmp_path}/finished", *FLAGS)[0] == 0
        assert cli("evaluate", f"--workdir={tmp_path}/finished")[0] == 0
    finally:
        read_only.clear()
    assert "Read-only file system" in complaint(refused)
    assert len(snapshots(stopped)) == 2


def test_a_second_writer_is_refused(timed_log, tmp_path, unbroken):
    refused = []

    def intrude(event):
        if not refused:
            with pytest.raises(seqrec.UsageError, match="Another command") as caught:
                fit(timed_log, workdir=tmp_path)
            with pytest.raises(seqrec.UsageError, match="Another command"):
                unbroken.save(tmp_path)
            refused.append(caught)

    fit(timed_log, workdir=tmp_path, callback=intrude)
    assert refused
    assert_same_run(seqrec.load(tmp_path), unbroken)


def test_a_closed_pipe_ends_the_command_quietly(timed_log):
    command = [sys.executable, "-m", "seqrec_jax", "inspect", f"--data={timed_log}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as process:
        process.stdout.close()
        assert not process.stderr.read()
    assert process.returncode == 128 + signal.SIGPIPE


@pytest.mark.parametrize("flag", ["--model.dim=1000000", "--train.batch_size=16"])
def test_too_little_memory_is_refused_before_it_runs_out(
    timed_log, cli, monkeypatch, flag
):
    if "batch_size" in flag:  # The weights fit, but not a step.
        monkeypatch.setattr(memory, "host_bytes", lambda: 100_000)
    found = cli("train", f"--data={timed_log}", *FLAGS, flag)
    assert "too little memory (training needs over" in complaint(found)


def test_a_jobs_or_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    (tmp_path / "job/step/task").mkdir(parents=True)
    (tmp_path / "cgroup").write_text("0::/job/step/task\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "cgroup")
    (tmp_path / "job/step/task/memory.max").write_text("max\n")
    assert memory.host_bytes() > 10**8
    for group, limit in (".", 2000), ("job", 1000):
        (tmp_path / group / "memory.max").write_text(f"{limit}\n")
        assert memory.host_bytes() == limit


def test_a_device_that_runs_out_of_memory_gets_one_line(timed_log, cli, monkeypatch):
    monkeypatch.setattr(Stepper, "__call__", lambda *_: jax.numpy.ones(2**46).item(0))
    found = cli("train", f"--data={timed_log}", *FLAGS)
    assert "too little memory" in complaint(found)


@pytest.mark.parametrize(
    ("epoch", "like"),
    [
        (2, {"train.epochs": 2, "train.refit": "none"}),
        (3, {"train.refit": "none"}),
        (-1, {"train.refit": "validation"}),
    ],
)
def test_a_diverging_run_keeps_its_best_state(
    timed_log, unbroken, tmp_path, monkeypatch, epoch, like
):
    expected, step = fit(timed_log, **like), Stepper.__call__
    sound_steps = unbroken.run.log[epoch - 1]["step"]

    def diverging(stepper, state, call, first_step, paces, *others):
        paces = paces * (np.nan if first_step >= sound_steps else 1)
        return step(stepper, state, call, first_step, paces, *others)

    monkeypatch.setattr(Stepper, "__call__", diverging)
    with pytest.raises(NotANumberError, match=f"step {sound_steps + 2};") as caught:
        fit(timed_log, workdir=tmp_path)
    assert str(tmp_path / "best") in str(caught.value)
    for best in caught.value.best, seqrec.load(tmp_path / "best"):
        assert best.config.train.refit == like["train.refit"]
        assert best.metrics["test"] == expected.metrics["test"]
        assert best.recommend(["i1"]) == expected.recommend(["i1"])
