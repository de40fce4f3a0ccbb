#!/usr/bin/env python3
"""Runs one seqrec command as several processes on this machine."""

import argparse
import ctypes
import os
import shlex
import signal
import socket
import subprocess
import sys
import time

# After one process fails, the others have this long to say why and to exit.
GRACE_S = 30.0
_PR_SET_PDEATHSIG = 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--dry-run", action="store_true", help="print the commands")
    parser.add_argument("--gpus", metavar="0,1,...", help="use these GPUs, not the CPU")
    parser.add_argument("processes", metavar="N", type=int)
    parser.add_argument("command", choices=["train", "evaluate", "scale"])
    flags = parser.add_argument("flags", nargs=argparse.REMAINDER, help="for seqrec")
    flags.required = False
    options = parser.parse_args()
    count = options.processes
    gpus = [] if options.gpus is None else options.gpus.split(",")
    if count < 1:
        parser.error(f"N is {count}; use 1 or more")
    if len(gpus) % count or not all(gpus) or len(set(gpus)) < len(gpus):
        parser.error(f"--gpus={options.gpus} does not make {count} equal shares")

    seqrec = [sys.executable, "-m", "seqrec_jax", options.command, *options.flags]
    seqrec += [f"--coordinator=127.0.0.1:{_free_port()}", f"--processes={count}"]
    commands = [
        [*_pin(gpus, index, count), *seqrec, f"--process={index}"]
        for index in range(count)
    ]
    if options.dry_run:
        print(*map(shlex.join, commands), sep="\n")
        return 0
    return run(commands, catch_signals())


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _pin(gpus: list[str], index: int, count: int) -> list[str]:
    """The start of a command that confines a process to its GPUs or its cores."""

    def share(names: list[str]) -> str:
        start, stop = index * len(names) // count, (index + 1) * len(names) // count
        return ",".join(names[start : max(stop, start + 1)])

    if gpus:
        return ["env", f"CUDA_VISIBLE_DEVICES={share(gpus)}"]
    prefix = ["env", "JAX_PLATFORMS=cpu"]
    if sys.platform == "linux":
        cores = [str(core) for core in sorted(os.sched_getaffinity(0))]
        prefix += ["taskset", "-c", share(cores)]
    return prefix


def catch_signals() -> list[int]:
    """Returns a list that grows by each signal that is to be passed on."""
    caught: list[int] = []
    signal.signal(signal.SIGINT, lambda *_: caught.append(signal.SIGINT))

    def terminate(*_: object) -> None:
        # Tools such as `timeout` send it twice, and seqrec would then not save.
        if not caught:
            caught.append(signal.SIGTERM)

    signal.signal(signal.SIGTERM, terminate)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Ignored under `nohup`.
        signal.signal(signal.SIGHUP, terminate)
    return caught


def run(commands: list[list[str]], caught: list[int]) -> int:
    """Runs the commands at once, and returns the status of the first that fails."""
    children: list[subprocess.Popen[bytes]] = []
    status, forwarded, deadline = 0, 0, float("inf")
    try:
        for command in commands:
            # In its own session, a process gets Ctrl-C from here and not the terminal.
            children.append(
                subprocess.Popen(command, start_new_session=True, preexec_fn=_tether)
            )
        while time.monotonic() < deadline:
            for number in caught[forwarded:]:
                forwarded += 1
                for child in children:
                    child.send_signal(number)
            codes = [child.poll() for child in children]
            if not status and (code := next(filter(None, codes), 0)):
                status = code if code > 0 else 128 - code
                deadline = time.monotonic() + GRACE_S
            if None not in codes:
                break
            time.sleep(0.05)
    finally:
        for child in children:
            child.kill()
            child.wait()
    return status


def _tether() -> None:
    """Has Linux kill the calling process if the launcher is killed."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


if __name__ == "__main__":
    sys.exit(main())
