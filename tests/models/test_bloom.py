import jax
import numpy as np
import pytest

import seqrec_jax as seqrec
from seqrec_jax.data.traits import NO_TRAITS, Traits
from seqrec_jax.models.recurrent import gru4rec
from seqrec_jax.models.tables import Bloom
from seqrec_jax.parallel.random import hashed_key
from tests.logs import ids, slow, train, walks, write_log
from tests.models.test_encoders import random_weights, row
from tests.training.test_step import first_batch, setup


def softmax_loss_of(objective, weights, traits, batch):
    scored = objective.ids(batch, None, hashed_key(0))
    arguments = scored, scored, batch, None, None, hashed_key(0)
    return float(jax.jit(objective.loss)(weights, traits, *arguments)[0])


def test_hand_worked_scores_and_loss():
    traits = Traits(codes=np.array([[0, 1], [1, 2], [2, 3]]))
    sizes = {"model.bloom_rows": 4, "model.bloom_hashes": 2}
    objective, *_ = setup("gru4rec", 3, traits, loss="softmax", **sizes)
    model, batch = objective.model, row([0])
    weights = random_weights(model, batch, None, False, traits)
    weights["code_tables"]["table"]["vectors"] *= 0
    weights["code_tables"]["head"]["bias"] = np.log(np.float32([0.4, 0.3, 0.2, 0.1]))
    _, bias = model.apply(weights, None, traits, method="candidates")
    np.testing.assert_allclose(np.exp(bias), [0.12, 0.06, 0.02], atol=1e-6)
    assert softmax_loss_of(objective, weights, traits, batch) == pytest.approx(
        1.060132, abs=1e-5
    )


def test_identity_hashing_is_the_full_softmax():
    plain, _, epoch = setup("gru4rec", 10, loss="softmax")
    batch, traits = first_batch(epoch), Traits(codes=np.arange(10)[:, None])
    sizes = {"model.bloom_rows": 10, "model.bloom_hashes": 1}
    hashed, *_ = setup("gru4rec", 10, traits, loss="softmax", **sizes)
    weights = random_weights(plain.model, batch)
    same = {"params": weights["params"], "code_tables": weights["tables"]}
    assert softmax_loss_of(hashed, same, traits, batch) == pytest.approx(
        softmax_loss_of(plain, weights, NO_TRAITS, batch), abs=1e-5
    )


@pytest.mark.parametrize(
    ("side", "rows"),
    [
        ("none", [50, 50]),
        ("input", [7, 50, 50]),
        ("output", [7, 7, 50]),
        ("both", [7, 7]),
    ],
)
def test_only_the_chosen_side_is_compressed(side, rows):
    traits = Traits(codes=np.zeros((50, 2), int))
    model = gru4rec(50, 4, bloom=Bloom(side, 7))
    weights = random_weights(model, row([1]), None, False, traits)
    del weights["params"]
    assert sorted(map(len, jax.tree.leaves(weights))) == rows


@pytest.mark.parametrize(
    ("model", "side", "loss"),
    [
        ("sasrec", "both", "sampled-softmax"),
        slow("sasrec", "output", "softmax"),
        slow("gru4rec", "input", "bpr-max"),
    ],
)
def test_a_compressed_model_learns_a_planted_pattern(log, model, side, loss):
    run = train(log, model, loss=loss, **{"model.bloom": side, "model.bloom_rows": 30})
    assert run.metrics["test"]["recall@10"] > 0.7


def test_codes_survive_new_items_and_saving(tmp_path):
    sessions = [*walks(500), *[["i1", "new"], *walks(1, seed=1)] * 20]
    log = write_log(tmp_path / "log.csv", sessions, times=True)
    run = train(log, "gru4rec", workdir=tmp_path / "run", **{"model.bloom_rows": 30})
    loaded = seqrec.load(tmp_path / "run")
    assert run.metrics["model"]["table_parameters"] == 30 * 17
    assert loaded.recommend(["i1"]) == run.recommend(["i1"])
    assert "new" in loaded.item_ids and "i9" in ids(loaded.recommend(["i2"]))
    tested, served = (
        dict(zip(state.vocabulary.ids, state.traits.codes.tolist(), strict=True))
        for state in loaded.run.states[:2]
    )
    assert tested.items() < served.items()
