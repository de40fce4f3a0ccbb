"""Tries a user's own code on made-up rows: in training, a leak raises no error."""

import functools
import hashlib
import re
from dataclasses import replace
from typing import Any

import flax
import jax
import jax.numpy as jnp
import numpy as np

from seqrec_jax.config.own_code import code_of, is_own
from seqrec_jax.config.schema import Config
from seqrec_jax.data.packing import NEW_SEQUENCE, Batch
from seqrec_jax.errors import UsageError
from seqrec_jax.models.build import build_model
from seqrec_jax.models.next_item import Encoder, NextItemModel, blank_batch
from seqrec_jax.parallel.random import hashed_key

_ROWS, _SHORTEST = 2, 8
_PROBED_ITEMS = 5  # So few that they repeat.
_FUTURE = "sees later events; let a state read only its own position and earlier ones"
_TARGETS = "reads batch.targets, which are the answers; do not use them"
_HIDDEN = (
    "is not causal, yet reads the items to predict; hide those where batch.weights > 0"
)
_NEIGHBOURS = (
    "sees other sequences in its row; mask by batch.positions (see causal_mask), or "
    "forget the state where batch.resets > 0"
)
_OTHER_ROWS = "mixes the rows of a batch; treat each by itself"
_PLACE = "depends on where a sequence lies in its row; count by batch.positions"
_NUMBERS = (
    "reads the numbers in batch.items, which training renumbers; only compare them"
)


def checked(config: Config) -> dict[str, str]:
    """A hash of the user's code as traced, by library versions. Empty, without any."""
    programs = []
    if is_own(config.model.name):
        length = max(config.model.max_length or 0, _SHORTEST)
        model = build_model(replace(config.model, max_length=length), _PROBED_ITEMS)
        assert isinstance(model, NextItemModel)
        shape = _ROWS, length, config.model.dim
        programs.append(_encoder(str(config.model.name), model.encoder, shape))
    if config.loss.name and is_own(config.loss.name):
        programs.append(_loss(config.loss.name))
    text = re.sub(r"0x[0-9a-f]+", "", "".join(programs))
    versions = f"jax {jax.__version__}, flax {flax.__version__}"
    return {versions: hashlib.sha256(text.encode()).hexdigest()} if programs else {}


def _loss(name: str) -> str:
    scores = jnp.zeros(3), jnp.zeros((3, 4))
    where = jnp.ones((3, 4), bool)
    try:
        traced = jax.jit(code_of("loss", name)).trace(*scores, where=where)
    except TypeError as error:
        raise UsageError(
            f"--loss={name} must be a JAX function of (pos, neg, *, where): {error}"
        ) from error
    if getattr(traced.out_info, "shape", None) != (3,):
        raise UsageError(f"--loss={name} must return one loss for each of pos.")
    return str(traced.jaxpr)


@functools.cache
def _encoder(name: str, encoder: Encoder, shape: tuple[int, int, int]) -> str:
    rng, causal = np.random.default_rng(0), getattr(encoder, "causal", True)
    (rows, length, _), columns = shape, np.arange(shape[1])
    # Each row has three sequences, and the middle one of the first row is watched.
    start, middle, end = length // 4, length // 2, length - length // 4

    def laid_out(*starts: int) -> np.ndarray:
        firsts = np.maximum.accumulate(columns * np.isin(columns, starts))
        return np.tile(columns - firsts, (rows, 1)).astype(np.int32)

    def drawn() -> dict[str, Any]:
        items, targets = rng.integers(_PROBED_ITEMS, size=(2, rows, length), dtype="i4")
        vectors = rng.normal(size=shape).astype(np.float32)
        return {"vectors": vectors, "items": items, "targets": targets}

    counted = np.tile(causal | (columns % 3 == 1), (rows, 1)).astype(np.float32)
    usual = drawn() | {"positions": laid_out(start, end), "weights": counted}
    other = drawn()

    def changed(where: np.ndarray) -> dict[str, Any]:
        where = np.broadcast_to(where, (rows, length))
        return {k: np.where(where.T, x.T, usual[k].T).T for k, x in other.items()}

    traced, run = _prober(name, encoder, usual, rng)
    first = run(usual)
    if not np.isfinite(first).all():
        raise UsageError(f"--model={name} gives states that are NaN or infinite.")

    def require_same(fault: str, changes: dict[str, Any], until: int = end) -> None:
        if _differ(run(usual | changes)[:, start:until], first[:, start:until]):
            raise UsageError(f"--model={name} {fault}.")

    require_same(_TARGETS, {"targets": other["targets"]})
    require_same(_OTHER_ROWS, changed(np.arange(rows)[:, None] > 0))
    if causal:
        for cut in (start + 1, middle, end - 1):
            require_same(_FUTURE, changed((columns >= cut) & (columns < end)), cut)
        require_same(_FUTURE, {"positions": laid_out(start, middle)}, middle)
    else:
        require_same(_HIDDEN, changed(counted > 0))
    require_same(_NEIGHBOURS, changed((columns < start) | (columns >= end)))
    require_same(_NUMBERS, {"items": _PROBED_ITEMS - 1 - usual["items"]})
    moved = {k: np.roll(x, -start, axis=1) for k, x in usual.items()}
    if _differ(run(moved)[0, : end - start], first[0, start:end]):
        raise UsageError(f"--model={name} {_PLACE}.")
    return traced


def _differ(states: np.ndarray, others: np.ndarray) -> bool:
    return not np.abs(states - others).max() <= 1e-4 * np.abs(others).max()


def _prober(
    name: str, encoder: Encoder, example: dict[str, Any], rng: np.random.Generator
) -> tuple[str, Any]:
    """The encoder's program as text; and a function that gives its first row's states,
    without and with dropout."""

    def arguments(row: dict[str, Any]) -> tuple[Any, ...]:
        resets = (row["positions"] == 0).astype(jnp.int8) * NEW_SEQUENCE
        batch = Batch(
            row["items"], row["targets"], row["weights"], row["positions"], resets
        )
        return row["vectors"], batch, encoder.initial_carry(_ROWS)

    @jax.jit
    def initial(row: dict[str, Any]) -> Any:
        return encoder.init_with_output(hashed_key(0), *arguments(row), False)

    @jax.jit
    def states(weights: Any, row: dict[str, Any]) -> jax.Array:
        rngs = {"dropout": hashed_key(0)}
        with jax.default_matmul_precision("highest"):
            both = [
                encoder.apply(weights, *arguments(row), train, rngs=rngs)[0][0]
                for train in (False, True)
            ]
        return jnp.stack(both)

    start = initial.trace(example)
    (found, shapes), wanted = start.out_info, example["vectors"].shape
    if not isinstance(found, tuple) or found[0].shape != wanted:
        raise UsageError(
            f"--model={name} must return (states, carry), with states shaped as its "
            "vectors are."
        )
    if others := shapes.keys() - {"params"}:
        raise UsageError(
            f"--model={name} has variables in {min(others)}; keep only params, as "
            "LayerNorm does."
        )
    # Weights that start at 0 would hide a leak.
    weights = jax.tree.map(
        lambda x: rng.normal(0, np.prod(x.shape[:-1]) ** -0.5, x.shape).astype(x.dtype),
        shapes,
    )
    text = str(start.jaxpr) + str(states.trace(weights, example).jaxpr)
    return text, lambda row: np.asarray(states(weights, row))


def require_fitting(name: str, model: Any, weights: Any, traits: Any) -> None:
    """Refuses an encoder that has changed since these weights were trained."""
    wanted = jax.eval_shape(model.init, hashed_key(0), blank_batch(), traits=traits)
    if jax.tree.map(np.shape, wanted) != jax.tree.map(np.shape, weights):
        raise UsageError(
            f"--model={name} has other weights than this run's encoder had; name the "
            "class as it was in training."
        )
