import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from seqrec_jax.data.packing import whole_windows
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.data.timelines import Track
from seqrec_jax.models.bert4rec import bert4rec
from seqrec_jax.parallel.random import hashed_key
from seqrec_jax.training.cloze import hide, mask_counts
from tests.models.test_encoders import random_weights, row
from tests.training.test_step import NO_TRAITS, first_batch, setup

MODEL = bert4rec(20, 8, max_length=9, inner_dim=8)


def hiding(batch, *columns):
    return batch._replace(weights=np.isin([np.arange(batch.items.size)], columns) * 1.0)


def cloze(lists, **options):
    """The objective, and the first batch of an epoch."""
    options |= {"loss": "softmax", "model.max_length": 12, "train.batch_size": 50}
    objective, *_ = setup("bert4rec", 20, **options)
    sequences = Sequences.from_lists(lists)
    windows, rng = objective.windows(sequences), np.random.default_rng(0)
    return objective, first_batch(objective.epoch(Track.apart(sequences), windows, rng))


def test_how_many_items_are_hidden():
    assert mask_counts(np.array([10, 2, 200]), 0.2).tolist() == [2, 1, 40]
    assert mask_counts(np.array([10, 2, 200]), 0.2, most=1).tolist() == [1, 1, 1]


def test_each_sequence_hides_its_share_afresh_and_evenly():
    options = {"train.mask_share": 0.2, "train.last_item_share": 0}
    _, batch = cloze([range(10), [10, 11]], **options)
    keys = jax.random.split(hashed_key(0), 400)
    drawn = jax.jit(jax.vmap(lambda key: hide(batch, key).weights))(keys)
    assert not drawn[:, 1:].any()
    assert (drawn[:, 0, :10].sum(1) == 2).all() and (drawn[:, 0, 10:].sum(1) == 1).all()
    np.testing.assert_allclose(drawn[:, 0].mean(0), [0.2] * 10 + [0.5] * 2, atol=0.08)


def test_last_item_examples_hide_only_the_last_item():
    options = {"train.mask_share": 0.5, "train.last_item_share": 0.1}
    _, batch = cloze([range(12)] * 30, **options)
    hidden = np.asarray(hide(batch, hashed_key(0)).weights)
    assert sorted(hidden.sum(1)) == [0] * 17 + [1] * 3 + [6] * 30
    assert hidden[hidden.sum(1) == 1, -1].all()


def test_a_long_history_is_cut_anywhere_and_hides_the_item_at_each_cut():
    options = {"train.mask_share": 0.1, "train.last_item_share": 0}
    _, batch = cloze([range(20)] * 25, **options)
    task = jax.tree.map(np.asarray, hide(batch, hashed_key(0)))
    ends = (task.positions > 0) & (np.roll(task.positions, -1, axis=1) == 0)
    cuts = ends & (task.items < 19)
    assert (ends.sum(), cuts.sum()) == (50, 25)
    assert task.weights[cuts].all() and not task.weights[ends].all()
    assert len(set(task.items[cuts])) > 6
    assert (np.diff(task.items)[task.positions[:, 1:] > 0] == 1).all()


def test_windows_slide_back_from_the_end():
    sequences = Sequences.from_lists([range(9), [1], [2, 3]])
    starts, lengths, _ = whole_windows(sequences, 4, 2)
    assert (starts.tolist(), lengths.tolist()) == ([0, 1, 3, 5, 10], [3, 4, 4, 4, 2])
    with_new = whole_windows(sequences, 4, 2, where=np.arange(12) == 6)
    assert with_new.starts.tolist() == [3, 5]


def test_the_loss_is_the_mean_over_hidden_items():
    objective, batch = cloze(
        [range(12), [5, 3, 9]] * 30,
        **{"model.dropout": 0, "model.input_dropout": 0, "model.attention_dropout": 0},
    )
    task, model = hide(batch, hashed_key(0)), objective.model
    ids, weights = objective.ids(task, None, None), random_weights(model, task)

    @jax.jit
    def loss(weights):
        arguments = ids, ids, task, (), None, hashed_key(0)
        return objective.loss(weights, NO_TRAITS, *arguments)[0]

    vectors, bias = model.apply(weights, method="candidates")
    hidden = np.asarray(task.weights) > 0
    logs = log_softmax(model.apply(weights, task)[0][hidden] @ vectors.T + bias, axis=1)
    expected = -logs[np.arange(len(logs)), task.items[hidden]].mean()
    assert loss(weights) == pytest.approx(expected, rel=1e-5)
    assert loss(jax.tree.map(np.zeros_like, weights)) == pytest.approx(np.log(20))


def test_a_position_sees_its_whole_sequence_but_no_other_and_no_hidden_item():
    weights, apply = random_weights(MODEL, row([1])), jax.jit(MODEL.apply)

    def states(*sequences):
        return apply(weights, hiding(row(*sequences), 1))[0][0, :3]

    usual = states([1, 2, 3], [4, 5])
    np.testing.assert_array_equal(states([1, 9, 3], [4, 5]), usual)
    np.testing.assert_allclose(states([1, 2, 3], [7], [8]), usual, atol=1e-6)
    assert not np.allclose(states([1, 2, 9], [4, 5])[0], usual[0], atol=1e-3)


@pytest.mark.parametrize(
    ("switch", "gone"),
    [("positions", "positions"), ("feed_forward", "'up'"), ("layer_norm", "norm")],
)
def test_an_ablation_removes_its_weights(switch, gone):
    def names(**options):
        model = bert4rec(20, 8, max_length=9, **options)
        return str(random_weights(model, row([1]))["params"]["encoder"])

    assert gone in names() and gone not in names(**{switch: False})


def test_without_residuals_nothing_bypasses_the_blocks():
    batch = hiding(row([1, 2, 3]))
    weights = random_weights(MODEL, batch)
    weights["params"]["encoder"]["block_1"]["down"]["kernel"] *= 0
    ablated = bert4rec(20, 8, max_length=9, inner_dim=8, residuals=False)
    assert np.ptp(ablated.apply(weights, batch)[0][0], axis=0).max() < 1e-5
    assert np.ptp(MODEL.apply(weights, batch)[0][0], axis=0).max() > 1e-2
