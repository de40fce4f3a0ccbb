"""`load`: from a run folder to a recommender."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from seqrec_jax.config import settings
from seqrec_jax.config.own_code import Own, code_of, is_own
from seqrec_jax.errors import UsageError
from seqrec_jax.models.own_checks import require_fitting
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.recommender import Recommender
from seqrec_jax.run_folder import RunFolder


def load(
    path: str | os.PathLike[str],
    mesh: Mapping[str, int] | None = None,
    model: Any = None,
) -> Recommender:
    """Opens a finished run folder. It needs neither the data nor the same devices.

    Lists are made on one device, or on a `mesh` such as `{"data": 2, "model": 4}`. A
    folder imports no code, so a run of your own encoder needs it again as `model`.
    """
    devices = (
        make_mesh(settings.build({"mesh": mesh}).mesh, local=True) if mesh else None
    )
    run = RunFolder(path).read()
    saved = run.config.model.name
    named = settings.from_user({"model": model}).get("model", saved)
    if named.rpartition(":")[2] != saved.rpartition(":")[2]:  # A class may move.
        raise UsageError(f"{path} holds a run of {saved}, not of --model={named}.")
    if is_own(saved):
        own = Own.of("model", code_of("model", named), saved)
        run = replace(run, config=settings.replace(run.config, {"model": own}))
        _, weights, traits, _ = state = run.states.tested
        require_fitting(named, state.model(run.config), weights, traits)
    return Recommender(run, devices)
