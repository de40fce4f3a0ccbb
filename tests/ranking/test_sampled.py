import itertools

import numpy as np
import pytest

import seqrec_jax as seqrec
from seqrec_jax.config.schema import EvalConfig
from seqrec_jax.ranking.histories import Histories
from seqrec_jax.ranking.ranker import NO_ITEM
from seqrec_jax.ranking.sampled import shortlists
from tests.logs import ITEMS, train, walks, write_log

COUNTS = np.array([90, 30, 20, 5, 3, 2])


def drawn(candidates, negatives, target=4, rows=4000):
    """Shortlists after the history (0)."""
    histories = Histories(np.array([0]), np.zeros(rows, int), np.ones(rows, int))
    config, rng = EvalConfig(candidates, negatives), np.random.default_rng(0)
    return shortlists(histories, np.full(rows, target), COUNTS, config, rng)


@pytest.mark.parametrize("candidates", ["uniform", "popular"])
def test_negatives_are_drawn_without_replacement_from_the_unseen(candidates):
    found, free = drawn(candidates, 2), [1, 2, 3, 5]
    weights = COUNTS if candidates == "popular" else np.ones(6)
    total, chances = weights[free].sum(), np.zeros(6)
    for first, second in itertools.permutations(free, 2):
        chance = weights[first] / total * weights[second] / (total - weights[first])
        chances[[first, second]] += chance
    assert (found[:, 0] == 4).all() and (found[:, 1] != found[:, 2]).all()
    shares = np.bincount(found[:, 1:].ravel(), minlength=6) / len(found)
    np.testing.assert_allclose(shares, chances, atol=0.025)
    assert not shares[[0, 4]].any()


def test_too_few_items_or_an_unknown_target_leave_gaps():
    (found,) = drawn("popular", 99, target=-1, rows=1)
    assert found[0] == NO_ITEM and sorted(found[1:]) == [NO_ITEM, 1, 2, 3, 4, 5]


def test_a_random_guess_among_ten_is_in_the_top_five_half_the_time(tmp_path, cli):
    noise = write_log(tmp_path / "noise.csv", walks(3000, follow=0, length=(3, 4)))
    flags = f"--data={noise}", "--model=pop", f"--workdir={tmp_path}/run"
    _, table, _ = cli(
        "train", *flags, "--eval.candidates=uniform", "--eval.negatives=9"
    )
    recommender = seqrec.load(tmp_path / "run")
    assert "ranked among 9 uniform negatives" in table
    assert recommender.metrics["test"]["recall@5"] == pytest.approx(0.5, abs=0.04)
    assert recommender.evaluate()["test"] == recommender.metrics["test"]
    whole = recommender.evaluate(eval={"candidates": "all"})
    assert whole["protocol"]["candidates"] == "all items"
    assert whole["test"]["recall@5"] == pytest.approx(5 / ITEMS, abs=0.03)


@pytest.mark.parametrize(("candidates", "number"), [("uniform", 99), ("popular", 100)])
def test_drawing_every_item_is_ranking_them_all(tmp_path, candidates, number):
    sessions = [*walks(), ["never", "i1"]]
    options = {
        "data.test": write_log(tmp_path / "t.csv", sessions),
        "eval.exclude_seen": True,
    }
    recommender = train(
        write_log(tmp_path / "a.csv", walks(seed=1)), "item-knn", **options
    )
    sampled = recommender.evaluate(eval={"candidates": candidates})
    assert sampled["test"] == recommender.metrics["test"]
    assert sampled["protocol"]["candidates"] == f"{number} {candidates} negatives"


def test_a_constant_scorer_ranks_as_pop_does(tmp_path):
    """Item-kNN scores all items 0 after one that shares no session."""
    log = write_log(tmp_path / "a.csv", [["alone"], *walks()])
    test = write_log(tmp_path / "t.csv", [["alone", f"i{n}"] for n in range(ITEMS)])
    options = {"data.test": test, "eval": {"candidates": "popular", "negatives": 20}}
    constant, pop = (train(log, model, **options) for model in ("item-knn", "pop"))
    assert constant.metrics["test"] == pop.metrics["test"]
    assert constant.metrics["test"]["recall@5"] < 0.5
