import jax
import jax.numpy as jnp
import numpy as np
import pytest

from seqrec_jax.models.attention import sasrec
from seqrec_jax.models.core import bare_table, graft
from seqrec_jax.parallel.random import hashed_key
from tests.models.test_encoders import random_weights, row
from tests.training.test_step import Stepper, setup

AVE = graft(bare_table(20, 8))
TRM = graft(sasrec(20, 8, max_length=9, inner_dim=8))


def last_query(model, weights, items):
    return model.apply(weights, row(items))[0][0, -1]


def test_core_ave_by_hand():
    model, weights = graft(bare_table(2, 2)), {"tables": {"table": {}}}
    weights["tables"]["table"]["vectors"] = 3 * np.eye(2, dtype="f4")
    vectors, bias = model.apply(weights, method="candidates")
    logits = vectors @ last_query(model, weights, [0, 0, 1])
    assert bias is None
    np.testing.assert_allclose(logits, [12.777531, 6.388766], rtol=1e-6)
    assert -jax.nn.log_softmax(logits)[1] == pytest.approx(6.390445, rel=1e-6)


@pytest.mark.parametrize("model", [AVE, TRM])
def test_one_item_repeated_encodes_to_that_item(model):
    weights = random_weights(model, row([1]))
    vectors, _ = model.apply(weights, method="candidates")
    found = last_query(model, weights, [4, 4, 4]) * 0.07
    np.testing.assert_allclose(found, vectors[4], atol=1e-6)


@pytest.mark.parametrize(("model", "ordered"), [(AVE, False), (TRM, True)])
def test_only_core_ave_ignores_order(model, ordered):
    weights = random_weights(model, row([1]))
    one, other = (last_query(model, weights, x) for x in ([1, 2, 3], [3, 1, 2]))
    assert np.allclose(one, other, atol=1e-4) != ordered


def test_the_encodings_follow_their_formulas():
    plain, batch = sasrec(20, 8, max_length=9, inner_dim=8), row([3, 1, 2])
    weights = random_weights(graft(plain, "concatenation"), batch)
    own, items = weights["params"]["pooling"], weights["tables"]["table"]["vectors"]
    states = plain.apply(weights, batch)[0][0]
    mean = jax.nn.softmax(states @ own["weigh"]["kernel"][:, 0]) @ items[[3, 1, 2]]
    expected = {
        "consistent": mean,
        "mixture": 0.3 * states[-1] + 0.7 * mean,
        "concatenation": np.append(states[-1], mean) @ own["mix"]["kernel"]
        + own["mix"]["bias"],
    }
    for encoding, query in expected.items():
        model = graft(plain, encoding, "dot", mixture=0.3)
        found = last_query(model, weights, [3, 1, 2])
        np.testing.assert_allclose(found, query, atol=1e-5)


def test_a_target_has_the_same_dropout_as_its_copy_among_the_candidates():
    objective, constants, _ = setup("core-ave", 40, loss="softmax")
    weights = Stepper(objective, constants).initial_state().weights

    def vectors(ids):
        arguments = weights, constants.traits, hashed_key(0), None, ids, ids
        return objective._candidates(*arguments).vectors

    every = vectors(jnp.arange(40))
    np.testing.assert_array_equal(vectors(jnp.array([7, 3])), every[np.array([7, 3])])
    assert np.mean(every == 0) == pytest.approx(0.2, abs=0.05)
    np.testing.assert_allclose(np.linalg.norm(every, axis=1), 1, atol=1e-5)
