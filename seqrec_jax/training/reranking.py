"""Fits `blend`'s reranker on validation events: the network knows the rest too well."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from seqrec_jax.data.splits import Part, Split
from seqrec_jax.models.reranker import FOLDS, Reranker
from seqrec_jax.parallel.mesh import padded, to_host
from seqrec_jax.parallel.random import hashed_key
from seqrec_jax.ranking.blended import BlendScorer, folds_of
from seqrec_jax.ranking.evaluation import Queries
from seqrec_jax.ranking.histories import CHEAP_POSITIONS
from seqrec_jax.ranking.ranker import Ranker

_MOST_LISTED = 2_000_000  # Items on all shortlists together, which bounds the memory.
_BATCH, _EPOCHS, _STEPS = 64, 6, (100, 1200)
_STEPS_PER_CALL = 25
_RATE, _ADAM = 0.01, optax.scale_by_adam(b2=0.99)
# On the sum of all losses, so that few queries leave the mixture nearly as it is.
_PENALTY = 25.0


class Examples(NamedTuple):
    """The queries whose target is on the shortlist; `places` says where."""

    features: Any
    mixed: Any
    places: Any
    folds: Any


def examples(ranker: Ranker, split: Split, seed: int) -> Examples | None:
    """From a sample of the validation queries. None, if there is not one."""
    queries = Queries.of(split, Part.VALIDATION, ranker.vocabulary, ranker.reading)
    scorer, histories = ranker.scorer, queries.histories
    folds = folds_of(queries, split)
    assert isinstance(scorer, BlendScorer)
    usable = np.flatnonzero(
        (histories.ends > histories.starts) & (queries.targets >= 0)
    )
    most = _MOST_LISTED // max(scorer.scores.size, 64)
    chosen = np.sort(np.random.default_rng(seed).permutation(usable)[:most])
    if not len(chosen):
        return None
    size, found = 0, None
    histories = histories.take(chosen).cheapened(
        scorer.reader.length, scorer.network.model, CHEAP_POSITIONS
    )
    for rows, block in ranker.in_blocks(scorer.evidence, histories):
        (items, _, mixed), features = jax.tree.map(to_host, block)
        own = chosen[rows]
        is_target = items[: len(own)] == queries.targets[own, None]
        hit, places = np.nonzero(is_target & (mixed[: len(own)] > 0))
        some = features[hit], mixed[hit], places, folds[own[hit]]
        # Filled in place, as these are the largest arrays of many a run.
        found = found or [np.empty((len(chosen), *x.shape[1:]), x.dtype) for x in some]
        for whole, part in zip(found, some, strict=True):
            whole[size : size + len(hit)] = part
        size += len(hit)
    return Examples(*(whole[:size] for whole in found)) if found and size else None


def fit_reranker(found: Examples, seed: int) -> dict[str, Any]:
    """The features' `centre` and `scale`, and the weights of each fold's reranker."""
    rng, size = np.random.default_rng(seed), len(found.places)
    sample = found.features[rng.permutation(size)[:1000]]
    centre, spread = (f(sample, (0, 1), np.float64) for f in (np.mean, np.std))
    # A feature that never varied has no weight, whatever it turns out to be later.
    scale = (spread > 0) / np.maximum(spread, 0.05)
    own = {"centre": centre.astype(np.float32), "scale": scale.astype(np.float32)}
    steps = int(np.clip(size * _EPOCHS // _BATCH, *_STEPS))
    fitted = []
    for fold in range(FOLDS):
        others = np.flatnonzero(found.folds != fold)
        passes = [rng.permutation(others) for _ in range(_EPOCHS)]
        batches = np.resize(np.concatenate(passes), (steps, _BATCH))
        fitted.append(_fit(found, own, batches, len(others), seed, fold))
    return own | {"folds": jax.tree.map(lambda *each: np.stack(each), *fitted)}


def _fit(
    found: Examples, own: Any, batches: np.ndarray, queries: int, seed: int, fold: int
) -> Any:
    """In calls of one shape, so that other examples need no other program."""
    state = _first_state(np.uint32(seed), fold, found.features[:1], found.mixed[:1])
    rates = np.linspace(_RATE, 0, len(batches), endpoint=False, dtype=np.float32)
    for start in range(0, len(batches), _STEPS_PER_CALL):
        some = np.s_[start : start + _STEPS_PER_CALL]
        rows, own_rates = padded((batches[some], rates[some]), _STEPS_PER_CALL)
        gathered = Examples(*(each[rows] for each in found))
        state = _steps(jax.block_until_ready(state), gathered, own_rates, own, queries)
    return state[0]


@jax.jit
def _first_state(seed: Any, fold: int, features: jax.Array, mixed: jax.Array) -> Any:
    weights = Reranker().init(
        hashed_key(seed, fold), features.astype(jnp.float32), mixed
    )
    return weights, _ADAM.init(weights)


@jax.jit
def _steps(
    state: Any, batches: Examples, rates: jax.Array, own: Any, queries: int
) -> Any:
    def loss(weights: Any, batch: Examples) -> jax.Array:
        features = (batch.features - own["centre"]) * own["scale"]
        logs_BxK: Any = Reranker().apply(weights, features, batch.mixed)
        fit = -logs_BxK[jnp.arange(_BATCH), batch.places].mean()
        return queries * fit + _PENALTY * optax.tree.norm(weights, squared=True)

    def step(carried: Any, given: Any) -> tuple[Any, None]:
        (weights, moments), (batch, rate) = carried, given
        changes, moments = _ADAM.update(jax.grad(loss)(weights, batch), moments)
        return (optax.tree.add_scale(weights, -rate, changes), moments), None

    return jax.lax.scan(step, state, (batches, rates))[0]
