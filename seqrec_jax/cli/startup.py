"""Importing and compiling are most of a short command's time."""

import atexit
import contextlib
import gc
import os
from pathlib import Path


def spare_the_collector() -> None:
    """Modules and traced programs are millions of objects that last to the end."""
    gc.set_threshold(100_000, 20, 100)
    atexit.register(gc.freeze)


def compile_less() -> None:
    """For a process that is ours alone: a library call leaves JAX's settings be."""
    import jax

    # Noting each operation's source lines is a tenth of a short run.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    _keep_compiled_programs()


def _keep_compiled_programs() -> None:
    """Never in a run folder: a compiled program is code, and folders are passed on."""
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    # There may be no home to write in.
    with contextlib.suppress(OSError, RuntimeError):
        folder = Path.home() / ".cache/seqrec/programs"
        if jax.config.values["jax_compilation_cache_dir"] is None:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                compilation_cache.set_cache_dir(str(folder))
                jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
                jax.config.update("jax_compilation_cache_max_size", 2**30)
                compilation_cache.reset_cache()
