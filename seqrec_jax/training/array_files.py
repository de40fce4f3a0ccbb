"""Trees of arrays on disk, by Orbax. They are read back whole, or not at all."""

import errno
import logging
import os
import re
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from seqrec_jax.files import reading, seal, verify
from seqrec_jax.parallel.memory import bytes_of

# Each of Orbax's threads logs the traceback of an error that is then raised as well.
logging.getLogger("absl").addFilter(lambda x: "_SignalingThread" not in str(x.msg))


def _checkpointer() -> ocp.Checkpointer:
    """Of this process alone. Copying or compressing a table would triple its memory."""
    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(own, {own})
    arrays = ocp.type_handlers.NumpyHandler(deepcopy_host_arrays=False)
    handler = ocp.PyTreeCheckpointHandler(
        use_compression=False,
        multiprocessing_options=alone,
        type_handler_registry=ocp.type_handlers.create_type_handler_registry(
            (np.ndarray, arrays), (jax.Array, ocp.type_handlers.ArrayHandler())
        ),
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def save_arrays(path: Path, tree: Any) -> None:
    """Saves nested dictionaries of arrays. The folder appears whole or not at all."""
    tree = jax.tree.map(np.asarray, tree)
    path.parent.mkdir(parents=True, exist_ok=True)
    if bytes_of(tree) > shutil.disk_usage(path.parent).free:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
    chunks = jax.tree.map(lambda _: ocp.SaveArgs(chunk_byte_size=2**25), tree)
    try:
        with _checkpointer() as checkpointer:
            arguments = ocp.args.PyTreeSave(tree, chunks)
            checkpointer.save(path.absolute(), arguments, force=True)
    except ValueError as error:  # As which TensorStore reports the system's errors.
        if not (found := re.search(r"os_error_code='(\d+)'", str(error))):
            raise
        raise OSError(int(found[1]), os.strerror(int(found[1])), str(path)) from None
    seal(path)


def load_arrays(path: Path) -> Any:
    verify(path)  # Orbax would take the zeros of a half-written file for weights.
    with reading(path), _checkpointer() as checkpointer:
        return checkpointer.restore(path.absolute())
