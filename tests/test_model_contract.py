"""What every next-item model in the table of names must do."""

import dataclasses
import shutil

import jax
import numpy as np
import pytest

import seqrec_jax as seqrec
from seqrec_jax.config import settings
from seqrec_jax.config.models import MODELS
from seqrec_jax.ranking.metrics import metrics_of
from seqrec_jax.standalone import Exported
from tests.logs import ITEMS, ids, train, walks, write_log

# Their parts pass in their kin, and `models/` checks their own equations.
VARIANTS = "sasrec-f", "hrnn-init", "bpr-mf", "niser", "gc-san"
TRAIN = walks()
# Repeats, an unknown item as target and in a history, and more than `max_length` items.
TEST = [
    *walks(30, seed=1),
    ["i1", "i1", "i8", "i1"],
    ["i3", "never", "i10"],
    ["never", "i0", "i7"],
    *walks(1, seed=2, length=(20, 21)),
]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(
            x, marks=[pytest.mark.xdist_group(x), *[pytest.mark.slow] * (x in VARIANTS)]
        )
        for x, entry in MODELS.items()
        if not entry.encodes
    ],
)
def model(request):
    return request.param


@pytest.fixture(scope="module")
def fit(model, tmp_path_factory, catalogue):
    def fit(test=TEST, sessions=TRAIN, **options):
        folder = tmp_path_factory.mktemp(model)
        options["data.test"] = write_log(folder / "test.csv", test)
        if MODELS[model].catalogue:
            options["data.items"] = catalogue
        # Sessions fall to users at random, so a user's own vector could learn nothing.
        users = None if MODELS[model].personal else np.arange(len(sessions)) % 200
        log = write_log(folder / "train.csv", sessions, users=users)
        return train(log, model, **options)

    return fit


@pytest.fixture(scope="module")
def recommender(fit):
    return fit(eval={"exclude_seen": False})


@pytest.fixture(scope="module")
def excluding(recommender):
    """The same weights, where seen items are excluded."""
    config = settings.replace(recommender.config, {"eval.exclude_seen": "true"})
    run = dataclasses.replace(recommender.run, config=config)
    metrics = seqrec.Recommender(run).evaluate()
    return seqrec.Recommender(dataclasses.replace(run, metrics=metrics))


def test_learns_a_planted_pattern(recommender, model):
    first, second = (ids(recommender.recommend([item])) for item in ("i1", "i2"))
    if first == second:  # It does not look at the history, so it can only count.
        assert first == recommender.item_ids[:10]
    elif model == "session-pop":  # All that it knows is that items come again.
        assert first == [*dict.fromkeys(["i1", *recommender.item_ids])][:10]
    else:
        assert recommender.metrics["test"]["recall@10"] > 0.7


def test_scores_at_chance_where_there_is_nothing_to_learn(fit):
    noise = fit(
        walks(700, seed=5, follow=0), walks(follow=0), eval={"exclude_seen": False}
    )
    assert noise.metrics["test"]["recall@10"] == pytest.approx(10 / ITEMS, abs=0.03)


@pytest.mark.parametrize("which", ["recommender", "excluding"])
def test_metrics_are_those_of_the_recommended_lists(which, request, model):
    recommender, ranks, new = request.getfixturevalue(which), [], []
    for session in TEST:
        for at, target in enumerate(session[1:], 1):
            listed = ids(recommender.recommend(session[:at], k=20))
            ranks.append(listed.index(target) + 1 if target in listed else np.inf)
            new.append(target not in session[:at])
    assert recommender.metrics["test"] == pytest.approx(metrics_of(ranks))
    assert recommender.metrics["data"]["unknown_test_targets"] == 1
    if which == "recommender":
        on_new = metrics_of(np.array(ranks)[new])
        assert recommender.metrics["test_new"] == pytest.approx(on_new)
    else:
        assert "test_new" not in recommender.metrics


def test_test_targets_do_not_reach_the_weights(fit, recommender):
    other = fit(walks(50, seed=9, follow=0), eval={"exclude_seen": False})
    assert other.metrics["validation"] == recommender.metrics["validation"]
    assert other.item_ids == recommender.item_ids
    weights = (each.run.states.tested.weights for each in (other, recommender))
    jax.tree.map(np.testing.assert_array_equal, *weights)


def test_a_sequence_scores_in_a_log_as_it_does_alone(recommender, tmp_path):
    (table,) = recommender.recommend_all(write_log(tmp_path / "log.csv", TEST), k=ITEMS)
    for number, session in enumerate(TEST):
        own = table["sequence_id"] == f"s{number}"
        found = dict(zip(table["item_id"][own], table["score"][own], strict=True))
        alone = recommender.recommend(session, k=ITEMS)
        assert found == pytest.approx(dict(alone), abs=1e-4)


def test_a_long_history_is_cut_but_wholly_excluded(recommender, excluding):
    history = [f"i{item}" for item in range(40)]
    recent = history[-(recommender.config.model.max_length or 40) :]
    assert recommender.recommend(history) == recommender.recommend(recent)
    assert sorted(ids(excluding.recommend(history, k=1000))) == sorted(
        f"i{item}" for item in range(40, ITEMS)
    )


def test_a_large_k_gives_each_item_once_in_order(recommender):
    found = recommender.recommend(["i1"], k=1000)
    assert sorted(ids(found)) == sorted(recommender.item_ids)
    order = [(-score, recommender.item_ids.index(item)) for item, score in found]
    assert order == sorted(order)


def test_allow_and_deny_lists_filter_without_reordering(recommender):
    everything = ids(recommender.recommend(["i1"], k=ITEMS))
    found = recommender.recommend(
        ["i1"], allow=["i3", "i4", "i8", "never"], deny=["i4"]
    )
    assert ids(found) == [item for item in everything if item in ("i3", "i8")]
    assert recommender.recommend(["i1"], allow=[]) == []


@pytest.mark.parametrize("history", [[], ["never", "nor"]])
def test_no_known_item_gives_popular_items_and_says_so(recommender, history, caplog):
    assert ids(recommender.recommend(history, k=3)) == recommender.item_ids[:3]
    assert "popular" in caplog.text


def test_unknown_items_are_skipped_and_counted(recommender, caplog):
    assert recommender.recommend(["i1", "?", "i8", "!"]) == recommender.recommend(
        ["i1", "i8"]
    )
    assert "2 unknown of 4" in caplog.text


def test_a_saved_run_can_be_moved(recommender, tmp_path):
    recommender.save(tmp_path / "first")
    loaded = seqrec.load(shutil.move(tmp_path / "first", tmp_path / "second"))
    assert loaded.recommend(["i1", "i8"]) == recommender.recommend(["i1", "i8"])
    assert (loaded.metrics, loaded.config) == (recommender.metrics, recommender.config)


def test_attention_maps_look_only_where_the_model_may(recommender, model):
    history = ["never", *(f"i{item}" for item in range(12))]
    if not recommender.config.model.heads or model == "hstu":  # It has no softmax.
        with pytest.raises(seqrec.UsageError, match="no attention"):
            recommender.attention(history)
        return
    read, maps = recommender.attention(history)
    assert read == ([*history[-7:], None] if model == "bert4rec" else history[-8:])
    assert maps.shape == (1, 2, 8, 8)
    np.testing.assert_allclose(maps.sum(-1), 1, atol=1e-5)
    assert np.triu(maps, 1).any() == (model == "bert4rec")


def test_an_export_gives_the_same_lists_and_vectors(excluding, tmp_path, model):
    excluding.export(tmp_path / "export", k=ITEMS)
    exported, filters = Exported(tmp_path / "export"), {"deny": ["i15", "never"]}
    for history in [], ["never"], *TEST[-4:]:
        found = exported.recommend(history, ITEMS, **filters)
        expected = excluding.recommend(history, ITEMS, **filters)
        assert ids(found) == ids(expected)
        assert dict(found) == pytest.approx(dict(expected), abs=1e-5)
    if excluding.config.loss.name and model not in ("blend", "ncf"):
        vectors = np.load(tmp_path / "export/vectors.npy")
        scores = vectors @ exported.query_vector(TEST[-1])
        by_item = dict(zip(exported.item_ids, scores, strict=True))
        assert {x: by_item[x] for x in ids(found)} == pytest.approx(
            dict(found), abs=1e-4
        )
