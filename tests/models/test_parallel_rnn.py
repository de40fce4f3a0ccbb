import itertools
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

import seqrec_jax as seqrec
from seqrec_jax.models.next_item import subnet_of
from seqrec_jax.models.parallel_rnn import first_subnets, parallel_rnn
from seqrec_jax.models.recurrent import gru4rec
from seqrec_jax.models.tables import TermTable
from seqrec_jax.training.loop import Loop
from seqrec_jax.training.stepper import Stepper
from tests.logs import ITEMS, ids, train, walks, write_log
from tests.models.test_encoders import random_weights, row
from tests.training.test_step import random_traits

TRAITS = random_traits(20, terms=30)._replace(vectors=None)
BATCH = row([1, 2, 3], [4, 5])


def weights_of(model):
    return random_weights(model, BATCH, None, False, TRAITS)


def scores(model, weights):
    vectors, bias = model.apply(weights, None, TRAITS, method="candidates")
    return model.apply(weights, BATCH, traits=TRAITS)[0] @ vectors.T + bias


def test_a_term_table_is_a_product_with_the_dense_features():
    table, dense = TermTable(30, 4, scale=1), np.zeros((20, 30))
    weights = random_weights(table, None, TRAITS)
    np.add.at(dense, (np.arange(20)[:, None], TRAITS.terms), TRAITS.term_weights)
    expected = dense @ weights["term_tables"]["vectors"]
    for items in (np.array([[3, 1]]), np.arange(50) % 20):
        np.testing.assert_allclose(
            table.apply(weights, items, TRAITS), expected[items], atol=1e-5
        )


def test_without_feature_output_weights_it_is_the_id_only_model():
    model = parallel_rnn(20, TRAITS, 8, embedding="one-hot")
    weights = weights_of(model)
    tables = weights["tables"]
    alone = {
        "params": {"encoder": weights["params"]["encoder"]["subnets_0"]},
        "tables": tables | {k: tables[k]["subnets_0"] for k in ("table", "outputs")},
    }
    expected = scores(gru4rec(20, 4, embedding="one-hot"), alone)
    assert not np.allclose(scores(model, weights), expected, atol=1e-3)
    np.testing.assert_allclose(
        scores(first_subnets(model, 1), weights), expected, atol=1e-5
    )
    tables["outputs"]["subnets_1"]["vectors"] *= 0
    np.testing.assert_allclose(scores(model, weights), expected, atol=1e-5)


def test_the_forms_combine_the_same_two_states():
    def model(form, weight):
        return parallel_rnn(20, TRAITS, 8, form, weight, embedding="separate")

    weights = weights_of(model("parallel", 1.0))

    def states(*form):
        return model(*form).apply(weights, BATCH, traits=TRAITS)[0]

    of_ids, of_features = np.split(states("parallel", 1.0), 2, axis=-1)
    np.testing.assert_allclose(
        states("shared-output", 0.5), of_ids + of_features / 2, atol=1e-6
    )
    interacting = np.append(of_ids, 2 * of_features * of_ids, axis=-1)
    np.testing.assert_allclose(states("interaction", 2.0), interacting, atol=1e-6)


@pytest.fixture(scope="module")
def listing():
    angles = np.arange(ITEMS) * 2 * np.pi / ITEMS * np.arange(1, 5)[:, None]
    return pd.DataFrame(
        {
            "item_id": [f"i{item}" for item in range(ITEMS)],
            "kind": [f"a{item % 10}|b{item // 10}" for item in range(ITEMS)],
            "thumbnail": np.vstack([np.sin(angles), np.cos(angles)]).T.tolist(),
        }
    )


@pytest.mark.parametrize(
    "options",
    [
        {"model.form": "features-only", "model.embedding": "one-hot"},
        {"model.form": "concatenated"},
        {"model.form": "shared-output", "train.schedule": "interleaved"},
        {"model.form": "interaction", "train.schedule": "simultaneous"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_each_form_and_schedule_learns_a_planted_pattern(log, listing, options):
    run = train(
        log, "parallel-rnn", **options, **{"data.items": listing, "model.dim": 48}
    )
    assert run.metrics["test"]["recall@10"] > 0.7


def test_alternating_training_gives_each_epoch_to_the_next_subnet(
    log, listing, monkeypatch
):
    turns, step = [], Stepper.__call__
    monkeypatch.setattr(Stepper, "__call__", lambda *x: turns.append(x[-1]) or step(*x))
    run = train(log, "parallel-rnn", **{"data.items": listing, "model.dim": 48})
    assert [turn for turn, _ in itertools.groupby(turns)] == [(0,), (1,), (2,)] * 2
    assert run.metrics["test"]["recall@10"] > 0.7


def test_residual_training_leaves_each_finished_subnet_alone(log, listing, monkeypatch):
    kept, run_stage = [], Loop.run
    monkeypatch.setattr(Loop, "run", lambda *x: kept.append(run_stage(*x)) or kept[-1])
    options = {"data.items": listing, "train.schedule": "residual", "model.dim": 48}
    run = train(log, "parallel-rnn", **options)
    assert run.metrics["test"]["recall@10"] > 0.7
    assert len(kept) == 3 and run.run.log[-1]["stage"] == "train-subnet-3"
    for stage in (1, 2):
        pairs = jax.tree.map(np.array_equal, kept[stage - 1], kept[stage])
        for path, same in jax.tree.leaves_with_path(pairs):
            assert same == (subnet_of(jax.tree_util.keystr(path)) not in (None, stage))


@pytest.mark.slow
def test_features_find_a_pattern_that_rare_ids_hide(tmp_path):
    """Any item of one kind is followed by any of the next; each occurs a few times."""
    rng = np.random.default_rng(0)
    kinds = (rng.integers(60, size=(400, 1)) + np.arange(5)) % 60
    log = write_log(tmp_path / "log.csv", kinds * 10 + rng.integers(10, size=(400, 5)))
    listed = pd.DataFrame({"sku": range(1, 601), "kind": np.arange(1, 601) // 10})
    brief = {"quiet": True, "train.epochs": 8, "model.dim": 32}
    alone = seqrec.train(log, model="gru4rec", **brief).metrics
    brief["data.items"] = listed
    helped = seqrec.train(log, model="parallel-rnn", **brief).metrics
    assert helped["test"]["recall@10"] > alone["test"]["recall@10"] + 0.1
    assert helped["data"]["catalogue_columns"] == {"kind": "numbers"}


def test_a_run_keeps_its_features_and_refuses_other_ones(catalogue, tmp_path):
    items, folder = shutil.copy(catalogue, tmp_path / "items.csv"), tmp_path / "run"
    log = write_log(tmp_path / "log.csv", [*walks(99), ["i1", "new"]], times=True)
    options = {"data.items": items, "workdir": folder, "train.epochs": 1}
    run = train(log, "parallel-rnn", **options)
    assert run.metrics["data"]["items_not_in_catalogue"] == 1
    items.write_text(items.read_text() + "unknown,c1,5\n")
    assert train(log, "parallel-rnn", **options).metrics == run.metrics
    items.write_text(items.read_text().replace("i1,c1", "i1,c2"))
    with pytest.raises(seqrec.UsageError, match="another item catalogue"):
        train(log, "parallel-rnn", **options)
    items.unlink()
    loaded = seqrec.load(folder)
    assert loaded.evaluate()["test"] == run.metrics["test"]
    assert "new" in ids(loaded.recommend(["i1"], k=99))
    assert loaded.recommend(["new"]) == run.recommend(["new"])


def test_a_missing_catalogue_is_named(log):
    with pytest.raises(
        seqrec.UsageError, match=r"needs an item catalogue.*data\.items"
    ):
        train(log, "parallel-rnn")
