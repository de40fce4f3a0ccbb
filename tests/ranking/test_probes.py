import numpy as np
import pytest

from seqrec_jax.data.sequences import Sequences
from tests.logs import ids, train, walks, write_log

TEST = [["i1"] * 7, ["i2", "i9", "i2", "i16"]]


def test_times_seen():
    sequences = Sequences.from_lists([[4, 2, 4, 4, 2], [], [4, 4]])
    assert sequences.times_seen().tolist() == [0, 0, 1, 2, 1, 0, 1]


@pytest.mark.parametrize("model", ["core-ave", "gru4rec"])
def test_the_probes_describe_the_model(model, tmp_path):
    options = {"data.test": write_log(tmp_path / "t.csv", TEST), "train.refit": "none"}
    options |= {"eval": {"probes": True, "exclude_seen": False}}
    recommender = train(write_log(tmp_path / "a.csv", walks()), model, **options)
    found = recommender.metrics["probes"]
    groups = [f"target_seen_{n}" for n in ("0", "1", "2", "3-4", "5+")]
    assert [found[group]["queries"] for group in groups] == [2, 2, 1, 2, 2]
    assert found[groups[0]]["mrr@20"] == recommender.metrics["test_new"]["mrr@20"]
    after, others = found["alike_after_repeat"], found["other_queries"]
    assert (after["queries"], others["queries"]) == (5, 4)
    hits = ["i1" in ids(recommender.recommend(["i1"] * n, k=20)) for n in range(2, 7)]
    assert after["recall@20"] == pytest.approx(np.mean(hits))
    repeated = found["one_item_times_10"]
    if model == "core-ave":
        assert repeated["cosine"] == pytest.approx(1, abs=1e-5)
        assert repeated["drifted"] == after["drifted"] == 0
    else:
        assert repeated["cosine"] < 0.99
