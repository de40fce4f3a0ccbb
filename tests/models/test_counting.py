import jax
import numpy as np
import pytest

from seqrec_jax.data.sequences import Sequences
from seqrec_jax.models import counting
from seqrec_jax.models.counting import ItemKnn, Popularity

SESSIONS = Sequences.from_lists([[0, 1, 2], [0, 1], [1, 2]])


def all_scores(model, sequences):
    return model.scores(jax.device_put(model.fit(sequences)), np.arange(model.items))


def test_hand_worked_values():
    assert all_scores(Popularity(3), SESSIONS)[0].tolist() == [2, 3, 2]
    similar = all_scores(ItemKnn(3, shrinkage=0), SESSIONS)
    np.testing.assert_allclose(similar[0], [0, 0.816497, 0.5], atol=1e-5)


@pytest.mark.parametrize("pairs_at_once", [7, 10**6])
def test_item_knn_matches_a_dense_version(monkeypatch, pairs_at_once):
    monkeypatch.setattr(counting, "_PAIRS_AT_ONCE", pairs_at_once)
    rng = np.random.default_rng(0)
    lists = [rng.integers(25, size=rng.integers(0, 9)).tolist() for _ in range(80)]
    counts = np.array([[each.count(item) for item in range(25)] for each in lists])
    scale = (counts.sum(0) + 20.0) ** -0.5
    dense = (counts > 0).T @ (counts > 0).astype(int) * scale * scale[:, None]
    np.fill_diagonal(dense, 0)
    np.put_along_axis(dense, np.argsort(-dense, kind="stable")[:, 4:], 0, axis=1)
    found = all_scores(ItemKnn(25, neighbours=4), Sequences.from_lists(lists))
    np.testing.assert_allclose(found, dense, rtol=1e-5)
