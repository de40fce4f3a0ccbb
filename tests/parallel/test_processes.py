import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest

import seqrec_jax as seqrec
from seqrec_jax.config.settings import as_flags
from tests.logs import quick_settings, train
from tests.parallel.test_mesh import assert_alike

SHARES = """
import sys
import numpy as np
from seqrec_jax.cli.cluster import joined

address, _, process = (flag.partition("=")[2] for flag in sys.argv[1:])
with joined(address, 2, int(process)):
    from seqrec_jax.parallel.processes import require_same
    from seqrec_jax.training.feed import calls_of
    from tests.training.test_step import setup

    objective, _, epoch = setup("gru4rec", 10, **{"train.window": 2})

    def noted(*part):
        batches = epoch.batches(*part)
        print("built", *batches.sources[batches.weights > 0], flush=True)
        return batches

    list(calls_of(epoch._replace(batches=noted), 0, objective))
    require_same(process, "They differ.")
"""


@contextlib.contextmanager
def two_processes(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--processes=2"
    both = [
        subprocess.Popen(
            [sys.executable, *arguments, *cluster, f"--process={number}"],
            env=os.environ | {"JAX_PLATFORMS": "cpu"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for number in range(2)
    ]
    try:
        yield both
    finally:
        for process in both:
            process.kill()
            process.communicate()


def outcome(process):
    output, errors = process.communicate(timeout=200)
    return process.returncode, output, errors


def test_each_process_builds_its_own_share_and_no_event_twice():
    with two_processes("-c", SHARES) as both:
        statuses, _, errors = zip(*map(outcome, both), strict=True)
    lines = [[x for x in each.splitlines() if x.startswith("built")] for each in errors]
    assert lines == [["built 0 1 2"], ["built 4 5 7"]]
    assert statuses[0] == 2 or statuses[1] == 2
    assert "seqrec: They differ." in "".join(errors)


def test_two_processes_stop_together_and_resume_to_the_results_of_one(log, tmp_path):
    options = {"train.epochs": 6, "train.patience": 0, "train.batch_size": 15}
    options |= {"loss": "bpr-max", "loss.negatives": 8}
    flags = as_flags(quick_settings("gru4rec") | options | {"data": log})
    command = "-m", "seqrec_jax", "train", "--json", f"--workdir={tmp_path}", *flags

    def stopped(number, *mesh):
        (tmp_path / "log.jsonl").unlink(missing_ok=True)
        with two_processes(*command, *mesh) as both:
            while not (tmp_path / "log.jsonl").exists() and both[0].poll() is None:
                time.sleep(0.005)
            both[1].send_signal(number)
            return [*map(outcome, both)]

    first, second = stopped(signal.SIGTERM, "--mesh.model=2")
    assert first[0] == second[0] == -signal.SIGTERM
    assert "Stopped at step" in first[2] and "epoch" not in second[2]

    first, _ = stopped(signal.SIGKILL)
    assert first[0] == 1 and "Traceback" not in first[2]
    assert first[2].endswith("process has stopped; run the same command to resume.\n")

    with two_processes(*command) as both:
        first, second = map(outcome, both)
    assert (first[0], second[0], second[1]) == (0, 0, "")
    timing = json.loads(first[1])["timing"]
    assert timing["mesh"] == [2, 1] and timing["resumed_from_step"] > 0
    assert_alike(seqrec.load(tmp_path).run, train(log, "gru4rec", **options).run)


@pytest.mark.parametrize(
    "flags",
    [
        ["--processes=2"],
        ["--coordinator=127.0.0.1", "--processes=2", "--process=0"],
        ["--coordinator=127.0.0.1:1234", "--processes=2"],
        ["--coordinator=127.0.0.1:1234", "--processes=2", "--process=2"],
    ],
)
def test_an_incomplete_cluster_is_refused(cli, flags):
    status, _, errors = cli("train", *flags)
    assert status == 2 and "--processes=" in errors and errors.count("\n") == 1
