import jax
import jax.numpy as jnp
import numpy as np
import pytest

import seqrec_jax as seqrec
from seqrec_jax.config import settings
from seqrec_jax.config.defaults.common import Statistics
from seqrec_jax.config.resolve import resolve
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.data.sources import load_dataset
from seqrec_jax.data.splits import Part
from seqrec_jax.data.traits import NO_TRAITS, Traits
from seqrec_jax.models import counts as counting
from seqrec_jax.models.evidence import Query, Shortlist, evidence, mixture
from seqrec_jax.models.reranker import FOLDS
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.ranking.blended import RERANKER, cross_fitted_ranks, folds_of
from seqrec_jax.ranking.evaluation import Queries
from seqrec_jax.training.reranking import Examples, fit_reranker
from tests.logs import ITEMS, ids, train, walks, write_log


def count(lists, neighbours=64):
    sequences = Sequences.from_lists(lists)
    arrival, items = np.arange(len(sequences.items)), sequences.items.max() + 1
    return counting.count(sequences, arrival, items, neighbours)


@pytest.mark.parametrize("at_once", [7, 10_000])
def test_pairs_match_a_plain_loop(at_once, monkeypatch):
    monkeypatch.setattr(counting, "_EVENTS_AT_ONCE", at_once)
    rng = np.random.default_rng(0)
    lists = [
        [*range(20)],
        *(rng.integers(20, size=n) for n in rng.integers(15, size=30)),
    ]
    expected = np.zeros((20, 20, 4))
    for items in lists:
        for at, item in enumerate(items):
            for step, later in enumerate(items[at + 1 : at + 9], 1):
                if later != item:
                    expected[item, later] += step == 1, 0, step**-0.5, 0
                    expected[later, item] += 0, step == 1, 0, step**-0.5
    expected /= np.sqrt(np.bincount(np.concatenate(lists)) + 4)[:, None, None]
    counted, found = count(lists), np.zeros_like(expected)
    np.add.at(found, (np.arange(20)[:, None], counted.neighbours), counted.pairs)
    np.testing.assert_allclose(found, expected, rtol=2e-3)


def test_only_the_strongest_neighbours_are_kept():
    counted = count([[0, 1]] + [[0, 2]] * 5 + [[0, 3]] * 3 + [[4]], neighbours=2)
    assert counted.neighbours[0].tolist() == [2, 3]
    np.testing.assert_allclose(counted.shares[0], np.array([10, 6]) / 22, rtol=1e-3)
    assert not counted.shares[4].any()


def test_sequences_without_pairs_count_nothing():
    counted = count([[0, 0], [1]])
    assert not counted.pairs.any() and counted.repeat_share == 1
    assert np.isfinite(counted.facts).all()


def test_the_mixture_gives_repeats_their_share_of_the_training_targets():
    counted = jax.device_put(count([[0, 0], [1, 2]]))
    found = mixture(jnp.full((1, 3), 1 / 3), jnp.array([[1, 0, -1]]), counted)
    near = 0.5 * 0.3 * (1 / 1.6) * (2 / 6)
    expected = 0.5 * 0.7 / 3 + np.array([0.5 / 3, 0.5 * 2 / 3, near])
    np.testing.assert_allclose(found[0], expected, rtol=1e-3)


def evidence_after(history, traits=NO_TRAITS):
    counted = jax.device_put(count([[0, 1], [0, 1], [2, 3], [3, 0]]))
    query = Query(None, jnp.array([history]), jnp.array([2]))
    listed = Shortlist(jnp.array([[1, 3, 0]]), *jnp.full((2, 1, 3), 0.1))
    kinds = jax.jit(evidence)(query, listed, counted, jnp.eye(4), traits)
    return {kind: np.array(features[0]) for kind, features in kinds.items()}


def test_evidence_is_of_the_history_and_not_of_its_padding():
    traits = Traits(
        np.array([[1, 0], [1, 2], [2, 0], [0, 0]]), np.tri(4, 2)[[0, 1, 0, 0]]
    )
    found = evidence_after([0, 2, 0], traits)
    jax.tree.map(
        np.testing.assert_allclose, found, evidence_after([0, 2, 0, -1], traits)
    )
    # Item 1 came right after the last item twice, and 3 came right before it once.
    right_after, right_before = np.expm1(found["neighbours"][:, :2].T) / 8 * 7**0.5
    np.testing.assert_allclose(
        [right_after, right_before], [[2, 0, 0], [0, 1, 0]], 1e-3
    )
    assert found["repeats"][:, :3].tolist() == [[0, 0, 0], [0, 0, 0], [1, 0, 1]]
    assert found["terms"].tolist() == [[1, 2], [0, 0], [1, 1]]


def test_a_folds_reranker_never_sees_its_targets():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 5, 2)).astype(np.float16)
    folds, places = np.arange(400) % FOLDS, features[..., 0].argmax(1)
    found = Examples(features, np.full((400, 5), 0.2), places, folds)
    other = found._replace(places=np.where(folds == 0, 0, places))
    first, second = (
        fit_reranker(x, 0)["folds"]["params"]["direct"] for x in (found, other)
    )
    assert (first[:, 0] > 3 * abs(first[:, 1])).all()
    assert (first == second).all(1).tolist() == [True, False, False, False]


@pytest.fixture(scope="module")
def returning(tmp_path_factory):
    """Sequences that end by going back three items, which training events never do."""
    lists = [list(dict.fromkeys(each)) for each in walks(follow=0, length=(5, 7))]
    lists = [[*each, *each[-3:-1]] for each in lists]
    path = write_log(tmp_path_factory.mktemp("logs") / "log.csv", lists)
    return path, train(path, "blend", eval={"exclude_seen": False})


def test_the_reranker_learns_what_only_validation_shows(returning):
    _, recommender = returning
    alone = max(entry["validation"]["ndcg@10"] for entry in recommender.run.log)
    assert recommender.metrics["test"]["ndcg@10"] > max(0.8, alone + 0.2)


def test_validation_is_scored_by_the_reranker_of_each_fold(returning):
    path, recommender = returning
    config, state = recommender.config, recommender.run.states.tested
    split, mesh = (
        load_dataset(settings.build({"data": path})).split,
        make_mesh(config.mesh),
    )
    queries = Queries.of(split, Part.VALIDATION, state.vocabulary, "separate")
    ranks = cross_fitted_ranks(state.ranker(config, mesh), queries, split, config)
    assert recommender.metrics["validation"]["mrr@20"] == pytest.approx(
        np.mean(1 / ranks)
    )

    weights = jax.tree.map(np.array, state.weights)
    weights[RERANKER]["folds"]["params"]["direct"][1] *= -50
    ranker = state._replace(weights=weights).ranker(config, mesh)
    changed = cross_fitted_ranks(ranker, queries, split, config) != ranks
    assert set(folds_of(queries, split)[changed]) == {1}


def test_it_runs_without_validation_events_and_on_fewer_items_than_a_shortlist(
    tmp_path,
):
    path = write_log(tmp_path / "log.csv", [["a", "b", "c"]] * 20, times=True)
    options = {"split.validation_share": 0, "train.refit": "none", "train.epochs": 1}
    recommender = seqrec.train(path, quiet=True, **options)
    assert recommender.config.model.name == "blend"
    assert RERANKER not in recommender.run.states.tested.weights
    assert ids(recommender.recommend(["a"])) == ["b", "c"]
    assert recommender.recommend(["a", "b", "c"]) == []


def chosen(data, protocol=None, **given):
    return resolve(settings.build(given), data, protocol or {})


def test_settings_follow_the_statistics():
    data = Statistics(10_000, 100_000, 500, 300, 0.0)
    sparse, dense = chosen(data), chosen(data._replace(targets=5_000_000))
    assert (sparse.model.dim, sparse.model.layers) == (256, 1)
    assert (dense.model.dim, dense.model.layers) == (128, 2)
    assert sparse.model.candidate_dropout > dense.model.candidate_dropout
    assert sparse.train.epochs > dense.train.epochs
    assert chosen(data._replace(items=1_000_000)).model.dim == 64
    assert chosen(data._replace(items=ITEMS)).loss.name == "softmax"


def test_a_protocols_length_is_a_limit():
    data = Statistics(10_000, 100_000, 500, 300, 0.0)
    repeating = data._replace(repeat_share=0.5)
    assert chosen(data, {"model.max_length": 200}).model.max_length == 50
    assert chosen(repeating).model.max_length == 200
    assert chosen(repeating, {"model.max_length": 50}).model.max_length == 50


@pytest.mark.parametrize(("users", "reading"), [(600, "separate"), (100, "joined")])
def test_sessions_are_joined_where_users_come_back(tmp_path, users, reading):
    path = write_log(tmp_path / "log.csv", walks(), True, np.arange(600) % users)
    first = load_dataset(settings.build({"data": path}))
    config = resolve(first.config, first.split.statistics(), {})
    assert config.model.sessions == reading
    assert load_dataset(config).fingerprint == first.fingerprint
