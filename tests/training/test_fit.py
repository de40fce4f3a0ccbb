from dataclasses import replace

import jax
import numpy as np
import pytest

import seqrec_jax as seqrec
from seqrec_jax.config import settings
from seqrec_jax.config.resolve import resolve
from seqrec_jax.config.schema import FLAGS
from seqrec_jax.data.sources import load_dataset
from seqrec_jax.data.splits import Part
from seqrec_jax.errors import NotANumberError, UsageError
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.ranking.fitted import Fitted
from seqrec_jax.training.checkpoints import Journal
from seqrec_jax.training.learners import learner_of
from seqrec_jax.training.material import Material
from tests.logs import ids, slow, train, walks, write_log

# The pair x, y first occurs among the validation events, and p, q among the test's.
SESSIONS = [
    *walks(480),
    *[["x", "y"]] * 40,
    *walks(45, seed=1),
    *walks(40, seed=2),
    *[["x", "y"], ["p", "q"]] * 20,
]


@pytest.fixture(scope="module")
def drifting(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("logs") / "log.csv", SESSIONS, times=True)


@pytest.mark.parametrize("model", ["sasrec", "item-knn"])
def test_refitting_learns_new_items_and_tests_before_the_test_events(drifting, model):
    runs = {
        refit: train(drifting, model, train={"refit": refit})
        for refit in ("none", "validation", "auto")
    }
    none, validation, everything = runs.values()
    assert [run.metrics["data"]["unknown_test_targets"] for run in runs.values()] == [
        40,
        20,
        20,
    ]
    assert none.metrics["validation"] == validation.metrics["validation"]
    assert (
        everything.metrics["test"]
        == validation.metrics["test"]
        == everything.evaluate()["test"]
    )
    assert "x" not in none.item_ids and "p" not in validation.item_ids
    assert "y" in ids(validation.recommend(["x"], k=3))
    assert "q" in ids(everything.recommend(["p"], k=3))
    assert "i8" in ids(everything.recommend(["i1"], k=5))


@pytest.mark.slow
def test_refitting_does_no_harm_where_nothing_has_changed(optimized):
    small = {"name": "sasrec", "dim": 32, "layers": 1, "max_length": 10}
    without, refitted = (
        seqrec.train(
            "shop", model=small, quiet=True, train={"refit": refit, "epochs": 6}
        ).metrics
        for refit in ("none", "validation")
    )
    assert refitted["test"]["ndcg@10"] > without["test"]["ndcg@10"] - 0.003


@pytest.mark.parametrize("times", [False, True])
def test_other_test_targets_leave_the_tested_weights_alone(tmp_path, times):
    sessions = walks(200)
    changed = [*sessions[:-10], *([*each[:-1], "i0"] for each in sessions[-10:])]
    first, second = (
        train(write_log(tmp_path / "log.csv", each, times), "gru4rec")
        for each in (sessions, changed)
    )
    assert first.metrics["validation"] == second.metrics["validation"]
    assert first.metrics["test"] != second.metrics["test"]
    weights = (run.run.states.tested.weights for run in (first, second))
    jax.tree.map(np.testing.assert_array_equal, *weights)


def test_training_stops_early_and_keeps_the_best_epoch(tmp_path):
    noise = write_log(tmp_path / "log.csv", walks(follow=0))
    run = train(noise, "sasrec", **{"train.epochs": 50, "train.patience": 2})
    scores = [entry["validation"]["ndcg@10"] for entry in run.run.log]
    assert len(scores) == np.argmax(scores) + 3 < 50
    assert run.metrics["validation"]["ndcg@10"] == max(scores)


def test_another_seed_gives_another_model(log):
    first, second = (train(log, "gru4rec", seed=seed) for seed in (0, 1))
    assert first.recommend(["i1"]) != second.recommend(["i1"])


@pytest.mark.slow
@pytest.mark.parametrize("loss", FLAGS["loss"].choices)
def test_each_loss_teaches_gru4rec_at_its_default_rates(log, loss):
    run = seqrec.train(log, model="gru4rec", loss=loss, quiet=True, train={"epochs": 3})
    assert run.metrics["test"]["recall@5"] > 0.8


@pytest.mark.parametrize(
    ("model", "options"),
    [
        slow("sasrec", {"loss": "bpr-max"}),
        slow("sasrec", {"loss": "top1"}),
        ("sasrec", {"loss": "bce", "loss.sampling": "per-position"}),
        ("gru4rec", {"model.cell": "lstm", "model.embedding": "one-hot"}),
        slow(
            "gru4rec",
            {"model.cell": "rnn", "model.embedding_dim": 24, "model.dense_layers": 1},
        ),
    ],
    ids=str,
)
def test_other_combinations_learn(log, model, options):
    assert train(log, model, **options).metrics["test"]["recall@10"] > 0.7


def test_fragments_teach_each_target_once_an_epoch_and_refit(timed_log):
    whole, fragments = (
        train(timed_log, "gru4rec", **{"train.fragments": x}) for x in (False, True)
    )
    assert fragments.run.log[0]["targets"] == whole.run.log[0]["targets"]
    assert fragments.run.log[0]["step"] > 2 * whole.run.log[0]["step"]
    assert fragments.metrics["test"]["recall@10"] > 0.7


def test_nan_stops_the_run_and_names_the_step(log):
    with pytest.raises(
        NotANumberError, match=r"at step 2; lower --train\.learning_rate"
    ):
        train(log, "sasrec", **{"train.learning_rate": 1e30})


def test_a_tiny_log_trains_without_validation(tmp_path):
    path = write_log(tmp_path / "log.csv", ["abc"], times=True)
    run = train(path, "sasrec")
    assert run.metrics["validation"] == run.metrics["test"] == {"queries": 0}
    assert ids(run.recommend(["a", "b"])) == ["c"]


def test_a_log_without_a_next_item_is_refused(tmp_path):
    with pytest.raises(UsageError, match="no next item to learn"):
        train(write_log(tmp_path / "log.csv", ["a", "b", "c"]), "sasrec")


def test_only_a_warm_start_slows_adagrad_down(timed_log):
    dataset = load_dataset(settings.build({"model": "gru4rec", "data": timed_log}))
    config = resolve(dataset.config, dataset.split.statistics(), {})
    afresh = Material(config, dataset.split)
    warm = replace(afresh, earlier=Fitted(afresh.learned(Part.TRAIN).vocabulary, {}))
    mesh = make_mesh(config.mesh)
    paces = [
        learner_of(each, Part.TEST, mesh, Journal()).stages()[0].pace
        for each in (afresh, warm)
    ]
    assert paces == pytest.approx([0.3, 0.1])
