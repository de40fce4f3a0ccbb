"""What every rating model must do."""

import csv
import io

import jax
import numpy as np
import pytest

import seqrec_jax as seqrec
from seqrec_jax.config.models import MODELS
from tests.logs import RATED_HEADER, ids, tastes, train, write_rows

ROWS = tastes()
TRAIN, TEST = ROWS[300:], [*ROWS[:300], ("u1", "never", 2), ("nobody", "i1", 2)]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(name, marks=pytest.mark.xdist_group(name))
        for name, entry in MODELS.items()
        if entry.encodes
    ],
)
def fit(request, tmp_path_factory):
    def fit(rows=TRAIN, test=TEST, **options):
        folder = tmp_path_factory.mktemp(request.param)
        options["data.test"] = write_rows(folder / "test.csv", test, RATED_HEADER)
        path = write_rows(folder / "train.csv", rows, RATED_HEADER)
        return train(path, request.param, **{"train.epochs": 40} | options)

    return fit


@pytest.fixture(scope="module")
def recommender(fit):
    return fit()


def predictions(recommender, path):
    (table,) = recommender.recommend_all(path, k=100)
    pairs = zip(table["sequence_id"], table["item_id"], strict=True)
    return dict(zip(pairs, table["score"], strict=True))


def test_learns_tastes_that_biases_cannot(recommender):
    test = recommender.metrics["test"]
    assert test["rmse"] < 0.6 * test["baseline_rmse"]
    assert test["queries"] == len(TEST)
    assert recommender.metrics["data"]["unknown_test_targets"] == 2


def test_does_not_beat_the_mean_where_there_is_nothing_to_learn(fit):
    noise = np.random.default_rng(0).permutation([rating for *_, rating in ROWS])
    rows = [(*row[:2], rating) for row, rating in zip(ROWS, noise, strict=True)]
    found = fit(rows[300:], rows[:300]).metrics["test"]
    assert 0.98 < found["rmse"] / noise[:300].std() < 1.1


def test_the_rmse_is_that_of_the_recommended_scores(recommender, tmp_path):
    known = write_rows(tmp_path / "known.csv", ROWS[:300], RATED_HEADER)
    scores = predictions(recommender, recommender.config.data.source)
    errors = [scores[user, item] - rating for user, item, rating in ROWS[:300]]
    found = recommender.evaluate(**{"data.test": known})["test"]
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))), abs=1e-5)
    assert not scores.keys() & {row[:2] for row in TRAIN}


def test_ratings_of_zero_and_below_are_ratings(fit, recommender):
    assert {0, -2} < {rating for *_, rating in TRAIN}
    doubled = ([(*x[:2], 2 * x[2] + 6) for x in rows] for rows in (TRAIN, TEST))
    found, usual = fit(*doubled).metrics["test"], recommender.metrics["test"]
    assert found["rmse"] == pytest.approx(2 * usual["rmse"], rel=1e-5)


def test_test_ratings_do_not_reach_the_weights(fit, recommender):
    other = fit(test=[(user, item, -rating) for user, item, rating in TEST])
    weights = (each.run.states.tested.weights for each in (other, recommender))
    jax.tree.map(np.testing.assert_array_equal, *weights)


def test_learned_ratings_are_refused_as_a_test(recommender, tmp_path):
    learned = write_rows(tmp_path / "learned.csv", TRAIN[:200], RATED_HEADER)
    with pytest.raises(seqrec.UsageError, match="has learned"):
        recommender.evaluate(**{"data.test": learned})


def test_a_new_user_gets_items_of_their_taste(recommender, tmp_path):
    evens, odds = ([f"i{n}" for n in range(first, 24, 2)] for first in (0, 1))
    rated = dict.fromkeys(evens, -2) | dict.fromkeys(odds, 2)
    found = recommender.recommend(rated, k=5)
    assert [int(item[1:]) % 2 for item in ids(found)] == [1] * 5
    path = write_rows(
        tmp_path / "new.csv", [("new", *x) for x in rated.items()], RATED_HEADER
    )
    scores = predictions(recommender, path)
    assert {item: scores["new", item] for item, _ in found} == pytest.approx(
        dict(found)
    )
    liked = recommender.recommend([*evens, "i0", "?"], k=5)
    assert liked == recommender.recommend(dict.fromkeys(evens, 2), k=5)
    assert [int(item[1:]) % 2 for item in ids(liked)] == [0] * 5
    assert ids(recommender.recommend([], k=3)) == recommender.item_ids[:3]
    with pytest.raises(seqrec.UsageError, match="rating of i1"):
        recommender.recommend({"i1": float("nan")})


def test_a_saved_run_serves_and_evaluates_from_the_command_line(
    recommender, tmp_path, cli
):
    recommender.save(tmp_path)
    source = recommender.config.data.source
    _, lists, _ = cli(
        "recommend", f"--workdir={tmp_path}", f"--data={source}", "--k=100"
    )
    rows = csv.DictReader(io.StringIO(lists))
    found = {(x["sequence_id"], x["item_id"]): float(x["score"]) for x in rows}
    assert found == pytest.approx(predictions(recommender, source))
    _, table, _ = cli("evaluate", f"--workdir={tmp_path}")
    assert "held-out ratings" in table
    for name in ("rmse", "baseline_rmse"):
        assert f"{recommender.metrics['test'][name]:.4f}" in table


def test_users_who_arrive_after_a_time_split_are_learned_in_full(tmp_path):
    rows = [(*row, at) for at, row in enumerate(sorted(ROWS))]
    path = write_rows(tmp_path / "timed.csv", rows, (*RATED_HEADER, "time"))
    recommender = train(
        path,
        "i-autorec",
        **{"train.epochs": 40, "train.patience": 0, "split.validation_share": 0},
    )
    late = {user for user, *_ in rows[-300:]}
    agree = [
        (score > 0) == ((int(user[1:]) + int(item[1:])) % 2 == 0)
        for (user, item), score in predictions(recommender, path).items()
        if user in late
    ]
    assert np.mean(agree) > 0.95
    assert sum(x["stage"] == "refit-test" for x in recommender.run.log) == 40
