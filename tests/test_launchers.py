"""The launchers, with stand-ins for seqrec and srun. gcloud is only printed."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Uses /proc and bash.")

LAUNCH = Path(__file__).parents[1] / "launch"
LOCAL = [sys.executable, str(LAUNCH / "local.py")]
SWEEP = [sys.executable, str(LAUNCH / "sweep.py")]
SLURM = [str(LAUNCH / "slurm.sh")]
TPU_POD = [str(LAUNCH / "tpu_pod.sh"), "--dry-run"]
SEQREC = [sys.executable, "-m", "seqrec_jax"]
AWKWARD = ["--data=a b", '--x=it\'s "so"', "--y=$(echo z) `echo z` $HOME;*\\", ""]

# Records how it was started. With --hold, it records signals until it is released.
STAND_IN = """
import json, os, signal, sys, time

def record(name, value):
    with open(name, "a") as file:
        file.write(json.dumps(value) + "\\n")

for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: record("signals", number))
cores = sorted(os.sched_getaffinity(0))
record("started", {"arguments": sys.argv[1:], "cores": cores, "pid": os.getpid()})
if any(f"--fail={each}" in sys.argv for each in sys.argv):
    sys.exit(3)
deadline = time.time() + 30
while "--hold" in sys.argv and not os.path.exists("release") and time.time() < deadline:
    time.sleep(0.01)
"""


@pytest.fixture(scope="session")
def compilation_cache():
    """Replaces the shared fixture, which imports JAX."""


@pytest.fixture(autouse=True)
def stand_in(tmp_path, monkeypatch):
    """`python -m seqrec_jax` looks in the working directory first."""
    monkeypatch.chdir(tmp_path)
    Path("seqrec_jax").mkdir()
    Path("seqrec_jax/__init__.py").touch()
    Path("seqrec_jax/__main__.py").write_text(STAND_IN)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name in list(os.environ):
        if name.startswith(("SLURM_", "SEQREC_")):
            monkeypatch.delenv(name)
    yield
    Path("release").touch()


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=20)


def words(line):
    """The arguments that a shell makes of a line."""
    return run("bash", "-c", f"printf '%s\\0' {line}").stdout.split("\0")[:-1]


def printed(*command):
    result = run(*command)
    assert result.returncode == 0, result.stderr
    assert records("started") == []
    return [words(line) for line in result.stdout.splitlines()]


def records(name):
    lines = Path(name).read_text().splitlines() if Path(name).exists() else []
    return [json.loads(line) for line in lines]


def wait_for(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def holding(*command):
    """Starts a launcher in its own process group, and waits for two stand-ins."""
    launcher = subprocess.Popen([*command, "--hold"], start_new_session=True)
    wait_for(lambda: len(records("started")) == 2)
    return launcher


def all_ended():
    for each in records("started"):
        try:
            if Path(f"/proc/{each['pid']}/cmdline").read_bytes():  # Empty in a zombie.
                return False
        except OSError:
            pass
    return True


def script(name, body):
    Path(name).write_text(f"#!/bin/sh\n{body}\n")
    Path(name).chmod(0o755)


@pytest.mark.parametrize(
    "command",
    [
        LOCAL,
        [*LOCAL, "0", "train"],
        [*LOCAL, "2", "export"],
        [*LOCAL, "--gpus=0,1,2", "2", "train"],
        [*SLURM, "--dry-run"],
        [*SLURM, "train"],  # Outside a job.
        [*TPU_POD, "pod", "train", "--seed=1"],
        [*SWEEP, "out", "--over", "seed", "0"],
        [*SWEEP, "out", "--over", "seed", "--", "true"],
        [*SWEEP, "out", "--over", "seed", "0", "--over", "seed", "1", "--", "true"],
        [*SWEEP, "out", "--over", "seed", "0", "--", "true", "--workdir=mine"],
        [*SWEEP, "out", "--over", "seed", "0", "--", "./missing"],
    ],
)
def test_bad_input_gets_the_usage(command):
    result = run(*command)
    assert (result.returncode, result.stdout) == (2, "")
    assert "usage:" in result.stderr


def test_local_prints_a_command_for_each_share_of_the_gpus():
    commands = printed(*LOCAL, "--dry-run", "--gpus=4,5,6,7", "2", "train", *AWKWARD)
    coordinator = commands[0][-3]
    assert coordinator.startswith("--coordinator=127.0.0.1:")
    shared = [*SEQREC, "train", *AWKWARD, coordinator, "--processes=2"]
    assert commands == [
        ["env", "CUDA_VISIBLE_DEVICES=4,5", *shared, "--process=0"],
        ["env", "CUDA_VISIBLE_DEVICES=6,7", *shared, "--process=1"],
    ]


def test_local_divides_the_cores():
    assert run(*LOCAL, "2", "train", *AWKWARD).returncode == 0
    first, second = sorted(records("started"), key=lambda each: each["arguments"])
    assert first["arguments"][:-3] == ["train", *AWKWARD]
    allowed = sorted(os.sched_getaffinity(0))
    assert first["cores"] + second["cores"] == allowed * (1 + (len(allowed) == 1))


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ([signal.SIGINT], [signal.SIGINT]),
        ([signal.SIGINT] * 2, [signal.SIGINT] * 2),
        ([signal.SIGTERM] * 2, [signal.SIGTERM]),
        ([signal.SIGHUP], [signal.SIGTERM]),
    ],
)
def test_local_forwards_a_signal_to_its_group_once(sent, received):
    launcher = holding("env", "--default-signal=HUP", *LOCAL, "2", "train")
    for number in sent:
        os.killpg(launcher.pid, number)
        wait_for(lambda: len(records("signals")) >= 2)
        time.sleep(0.15)  # Time for a surplus signal to arrive.
    wait_for(lambda: len(records("signals")) >= 2 * len(received))
    Path("release").touch()
    launcher.wait(10)
    assert records("signals") == received * 2


def test_local_reports_a_failure_and_ends_the_other_processes(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(LAUNCH))
    hasty = "import local; local.GRACE_S = 0.2; raise SystemExit(local.main())"
    flags = ["--hold", "--fail=--process=1"]
    assert run(sys.executable, "-c", hasty, "2", "train", *flags).returncode == 3
    assert all_ended()


def test_killing_local_ends_its_processes():
    launcher = holding(*LOCAL, "2", "train")
    launcher.kill()
    launcher.wait()
    wait_for(all_ended)


def test_slurm_runs_what_it_prints_and_each_task_gets_its_number(monkeypatch):
    script("scontrol", "echo node7; echo node8")
    script("srun", 'shift; SLURM_NTASKS=2 SLURM_PROCID=1 exec "$@"')
    script("seqrec", f'exec {shlex.join(SEQREC)} "$@"')
    monkeypatch.setenv("SLURM_JOB_ID", "123456")
    monkeypatch.setenv("SLURM_JOB_NODELIST", "node[7-8]")
    given = ["train", *AWKWARD, "--fail=train"]
    [command] = printed(*SLURM, "--dry-run", *given)
    assert run(*command).returncode == run(*SLURM, *given).returncode == 3
    added = ["--coordinator=node7:23456", "--processes=2", "--process=1"]
    assert [each["arguments"] for each in records("started")] == [given + added] * 2


def test_slurm_takes_another_coordinator(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setenv("SEQREC_HOST", "127.0.0.1")
    monkeypatch.setenv("SEQREC_PORT", "5000")
    [command] = printed(*SLURM, "--dry-run", "train")
    assert command[-1] == "--coordinator=127.0.0.1:5000"


def test_tpu_pod_quotes_for_both_shells():
    [[*gcloud, remote]] = printed(*TPU_POD, "pod", "a-zone", "train", *AWKWARD)
    expected = "gcloud compute tpus tpu-vm ssh pod --zone=a-zone --worker=all"
    assert gcloud == expected.split()
    seqrec = ["python3", "-m", "seqrec_jax", "train", *AWKWARD, "--coordinator=auto"]
    assert words(remote.removeprefix("--command=")) == seqrec


def test_sweep_gives_each_combination_its_own_folder():
    grid = ["--over", "seed", "0", "1", "--over", "data", "../a b", "c,d"]
    commands = printed(*SWEEP, "--dry-run", "out", *grid, "--", "seqrec", *AWKWARD)
    assert [command[:-3] for command in commands] == [["seqrec", *AWKWARD]] * 4
    assert [command[-3:] for command in commands] == [
        [f"--seed={seed}", f"--data={data}", f"--workdir=out/data={name},seed={seed}"]
        for seed in "01"
        for data, name in [("../a b", "..%2Fa%20b"), ("c,d", "c%2Cd")]
    ]


def test_sweep_goes_on_after_a_failure_and_reruns_the_same_commands():
    sweep = [*SWEEP, "out", "--over", "seed", "0", "1", "--", *SEQREC, "train"]
    result = run(*sweep, "--fail=--seed=0")
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1] == "sweep: seed=0 failed with status 3"
    assert run(*sweep).returncode == 0
    workdirs = [each["arguments"][-1] for each in records("started")]
    assert workdirs == ["--workdir=out/seed=0", "--workdir=out/seed=1"] * 2


def test_ctrl_c_ends_a_sweep_and_reaches_each_local_process_once():
    sweep = holding(
        *SWEEP, "out", "--over", "seed", "0", "1", "--", *LOCAL, "2", "train"
    )
    os.killpg(sweep.pid, signal.SIGINT)
    wait_for(lambda: len(records("signals")) >= 2)
    time.sleep(0.15)
    Path("release").touch()
    assert sweep.wait(10) == 130
    assert records("signals") == [signal.SIGINT] * 2
    assert len(records("started")) == 2
