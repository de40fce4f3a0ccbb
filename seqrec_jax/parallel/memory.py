"""Refuses work that the host cannot hold. Linux would kill it without a word."""

import math
import os
from pathlib import Path
from typing import Any

import jax

from seqrec_jax.parallel.backend import CPU, backend

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def bytes_of(tree: Any) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


def device_bytes(compiled: jax.stages.Compiled) -> int:
    """One device's share of the state and the batches, and its scratch memory."""
    memory: Any = compiled.memory_analysis()
    return memory.argument_size_in_bytes + memory.temp_size_in_bytes


def host_bytes() -> int:
    whole = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(whole, int(limit)) if limit.isdecimal() else whole


def require_memory(size: int) -> None:
    """An accelerator raises an error by itself."""
    if backend() is CPU and size > (there := host_bytes()):
        raise MemoryError(
            f"training needs over {size / 1e9:.1f} GB, and there is {there / 1e9:.1f}"
        )
