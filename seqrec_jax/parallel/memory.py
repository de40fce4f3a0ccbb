"""Refuses work that the host cannot hold. Linux would kill it without a word."""

import math
from pathlib import Path
from typing import Any

import jax
import psutil

from seqrec_jax.parallel.backend import CPU, backend

_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def bytes_of(tree: Any) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


def device_bytes(compiled: jax.stages.Compiled) -> int:
    """One device's share of the state and the batches, and its scratch memory."""
    memory: Any = compiled.memory_analysis()
    return memory.argument_size_in_bytes + memory.temp_size_in_bytes


def host_bytes() -> int:
    """A container limits the root group; SLURM, a group above this process's own."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    own = [Path(line.removeprefix("0::/")) for line in lines if line.startswith("0::/")]
    files = (_GROUPS / x / "memory.max" for path in own for x in (path, *path.parents))
    limits = [file.read_text().strip() for file in files if file.exists()]
    return min(
        [psutil.virtual_memory().total, *map(int, filter(str.isdecimal, limits))]
    )


def require_memory(size: int) -> None:
    """An accelerator raises an error by itself."""
    if backend() is CPU and size > (there := host_bytes()):
        raise MemoryError(
            f"training needs over {size / 1e9:.1f} GB, and there is {there / 1e9:.1f}"
        )
