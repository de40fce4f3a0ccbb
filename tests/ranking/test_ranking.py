import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from seqrec_jax.config import settings
from seqrec_jax.config.schema import Config, MeshConfig
from seqrec_jax.data.sources import load_dataset
from seqrec_jax.data.splits import Part
from seqrec_jax.data.vocabulary import Vocabulary
from seqrec_jax.errors import NotANumberError
from seqrec_jax.parallel.memory import device_bytes
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.ranking import blocks, ranker
from seqrec_jax.ranking.evaluation import Queries
from seqrec_jax.ranking.histories import Histories
from seqrec_jax.ranking.metrics import metrics_of
from seqrec_jax.ranking.top_k import pack_mask, top_k, top_k_in_tiles
from seqrec_jax.ranking.vectors import by_vectors
from tests.logs import train, write_log


def test_hand_worked_metrics():
    found = metrics_of([3, 1, 2, 4], cutoffs=[3, 100])
    expected = {
        "recall@3": 0.75,
        "mrr@3": 0.458333,
        "ndcg@3": 0.532732,
        "mrr@100": 0.520833,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("items", "k"), [(1, 1), (31, 31), (33, 5), (1000, 20), (1000, 900), (70_000, 20)]
)
@pytest.mark.parametrize("levels", [2, 40, 10**6])
def test_top_k_is_a_stable_sort_of_the_unmasked(items, k, levels):
    rng = np.random.default_rng(0)
    scores = rng.integers(levels, size=(6, items)) * rng.choice([-1.0, 1.0], (6, items))
    scores[0] = -np.abs(scores[0]) * np.where(
        scores[0] == 0, rng.choice([-1, 1], items), 1
    )
    masked = rng.random((6, items)) < np.linspace(0, 1, 6)[:, None]
    mask = np.array([pack_mask(each) for each in masked])
    values, found = jax.jit(top_k, static_argnums=2)(scores.astype("f4"), mask, k)
    for row in range(6):
        order = np.argsort(-scores[row], kind="stable")
        expected = order[~masked[row][order]][:k]
        assert (
            np.asarray(found[row])[np.isfinite(values[row])].tolist()
            == expected.tolist()
        )
        assert values[row][: len(expected)].tolist() == scores[row][expected].tolist()


class FixedScorer:
    reader = None

    def __init__(self, scores_V):
        self.arrays = jnp.asarray(scores_V)
        self.scores = lambda scores_V, last_B, seen: scores_V + 0.0 * last_B[:, None]

    def queries(self, histories):
        return histories.items[histories.ends - 1]


def evaluate_fixed(path, make_scores, exclude_seen=False):
    split = load_dataset(settings.build({"data": path})).split
    vocabulary = split.learned(Part.TRAIN)[0]
    scorer, mesh = FixedScorer(make_scores(len(vocabulary))), make_mesh(MeshConfig())
    queries = Queries.of(split, Part.TEST, vocabulary, "separate")
    ranks = queries.ranks(
        ranker.Ranker(scorer, vocabulary, exclude_seen, mesh), Config()
    )
    return queries.report(ranks, split, Part.TEST, exclude_seen)


@pytest.mark.parametrize("exclude_seen", [False, True])
@pytest.mark.parametrize("which", ["log", "timed_log"])
def test_a_constant_scorer_gets_the_metrics_of_pop(request, which, exclude_seen):
    path = request.getfixturevalue(which)
    pop = train(
        path, "pop", eval={"exclude_seen": exclude_seen}, train={"refit": "none"}
    )
    assert evaluate_fixed(path, np.ones, exclude_seen)["test"] == pop.metrics["test"]


def test_one_nan_score_is_an_error(log):
    with pytest.raises(NotANumberError):
        evaluate_fixed(log, lambda items: np.append(np.ones(items - 1), np.nan))


@pytest.mark.parametrize("sessions", [1, 3, 1031])
def test_every_query_counts_once_whatever_the_blocks(tmp_path, monkeypatch, sessions):
    monkeypatch.setattr(ranker, "_HISTORIES_AT_ONCE", 1030)
    path = write_log(tmp_path / "log.csv", ["aabab"] * (sessions - 1) + ["aabaa"])
    found = evaluate_fixed(path, np.ones)["test"]
    assert found["queries"] == sessions
    assert found["mrr@5"] == pytest.approx((1 + (sessions - 1) / 2) / sessions)


def test_an_excluded_target_is_a_miss(tmp_path):
    path = write_log(tmp_path / "log.csv", ["abca", "cdab"])
    assert evaluate_fixed(path, np.ones, exclude_seen=True)["test"]["recall@20"] == 0.5


@pytest.mark.parametrize(("items", "k"), [(64, 5), (129, 20), (300, 290)])
def test_tiles_give_the_lists_of_the_whole(items, k):
    rng = np.random.default_rng(0)
    scores = jnp.asarray(rng.integers(5, size=(4, items)), float)
    mask = np.array([pack_mask(each) for each in rng.random((4, items)) < 0.02])

    def tile(first, size):
        return jax.lax.dynamic_slice_in_dim(scores, first, size, axis=1)

    found = jax.jit(lambda: top_k_in_tiles(tile, items, 64, mask, k))()
    jax.tree.map(np.testing.assert_array_equal, found, top_k(scores, mask, k))


def test_memory_is_set_by_the_block_and_not_by_queries_times_items(monkeypatch):
    items, each, sizes = 1_000_000, np.arange(100_000), []

    def measured(*arguments):
        program = on_blocks.lower(*arguments).compile()
        sizes.extend([device_bytes(program), tracemalloc.get_traced_memory()[1]])
        raise InterruptedError

    on_blocks, vectors = blocks._on_blocks, np.ones((items, 2), np.float32)
    monkeypatch.setattr(blocks, "_on_blocks", measured)
    vocabulary = Vocabulary([""] * items, np.ones(items))
    usual = ranker.Ranker(None, vocabulary, False, make_mesh(MeshConfig()))
    lists = by_vectors(usual, vectors, vectors).lists(
        Histories(each, each, each + 1), 20
    )
    tracemalloc.start()
    with pytest.raises(InterruptedError):
        next(lists)
    tracemalloc.stop()
    assert max(sizes) < 200e6  # All the scores would take 400 GB.
