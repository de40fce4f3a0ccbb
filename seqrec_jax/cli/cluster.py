"""A command's devices: those of several processes, or simulated ones."""

import contextlib
import os
import re
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from seqrec_jax.errors import UsageError, explain, is_explained

# JAX ends a process when another has been silent for this long.
_SILENT_SECONDS = 30
_MOST_SIMULATED = 256
_LOST = re.compile(r"gloo|nccl|coordinat|DEADLINE_EXCEEDED|UNAVAILABLE", re.IGNORECASE)


@contextlib.contextmanager
def joined(
    coordinator: str | None, processes: int | None, process: int | None
) -> Iterator[bool]:
    """Says whether this is the process that prints."""
    if (coordinator, processes, process) == (None, None, None):
        yield True
        return
    arguments = _arguments(coordinator, processes, process)
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        # Otherwise Gloo's thread pushes the sender off its core, and spins on its lock.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    import jax

    from seqrec_jax.parallel.processes import is_writer

    # It would swallow SIGTERM, on which the training loop saves and stops.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(**arguments, heartbeat_timeout_seconds=_SILENT_SECONDS)
    # Gloo announces each connection on standard output, which is for results.
    results = os.dup(1)
    os.dup2(2, 1)
    # On the way out JAX waits for the others, which may be waiting for this one.
    try:
        yield is_writer()
    except KeyboardInterrupt:
        os._exit(130)
    except Exception as error:
        os._exit(_reported(error))
    os.dup2(results, 1)


def simulate_devices(count: int) -> None:
    if not 1 <= count <= _MOST_SIMULATED:
        raise UsageError(
            f"--simulate is {count}; it must be from 1 to {_MOST_SIMULATED}."
        )
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", count)


def _arguments(
    coordinator: str | None, processes: int | None, process: int | None
) -> dict[str, Any]:
    if (coordinator, processes, process) == ("auto", None, None):
        return {}
    address = re.fullmatch(r"(.+):([0-9]{1,5})", coordinator or "")
    if not (address and 0 < int(address[2]) < 2**16) or None in (processes, process):
        raise UsageError(
            "Several processes need --coordinator=HOST:PORT, --processes=N and "
            "--process=I; or only --coordinator=auto."
        )
    if process not in range(processes or 0):
        raise UsageError(
            f"--process is {process}; it must be at least 0 and below "
            f"--processes={processes}."
        )
    on_loopback = re.fullmatch(r"localhost|127(\.\d+){3}|\[::1\]", address[1])
    return {
        "coordinator_address": coordinator,
        "coordinator_bind_address": coordinator if on_loopback else None,
        "num_processes": processes,
        "process_id": process,
        "cluster_detection_method": "deactivate",
    }


def _reported(error: Exception) -> int:
    if is_explained(error):
        return explain(error)
    if _LOST.search(str(error)):
        lost = "seqrec: Another process has stopped; run the same command to resume."
        print(lost, file=sys.stderr, flush=True)
    else:
        traceback.print_exception(error)
    return 1
