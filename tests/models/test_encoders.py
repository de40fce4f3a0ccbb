import jax
import jax.numpy as jnp
import numpy as np
import pytest

from seqrec_jax.data.packing import Batch
from seqrec_jax.models.attention import Block, causal_mask, sasrec
from seqrec_jax.models.recurrent import GRU, gru4rec

MODELS = [sasrec(20, 8, max_length=9, inner_dim=8), gru4rec(20, 8, layers=2)]


def row(*sequences):
    items = np.concatenate(sequences)[None]
    positions = np.concatenate([np.arange(len(each)) for each in sequences])[None]
    return Batch(items, items, np.ones(items.shape), positions, positions == 0)


def random_weights(module, *arguments):
    """Large enough for every input to matter."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: module.init(jax.random.key(0), *arguments))
    return jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype("f4"), shapes)


@pytest.mark.parametrize("model", MODELS)
def test_each_position_sees_just_its_own_prefix(model):
    sequences = [1, 2, 3], [4], [5, 6, 7, 1]
    weights, apply = random_weights(model, row([1])), jax.jit(model.apply)
    packed = apply(weights, row(*sequences))[0][0]
    prefixes = [each[: at + 1] for each in sequences for at in range(len(each))]
    alone = [apply(weights, row(prefix))[0][0, -1] for prefix in prefixes]
    np.testing.assert_allclose(packed, alone, atol=1e-5)
    assert not np.allclose(packed[0], packed[-1], atol=1e-3)


def test_a_session_runs_on_into_the_next_batch():
    model, whole = MODELS[1], row([1, 2], [3, 4, 5, 6])
    weights = random_weights(model, whole)
    _, carry = model.apply(weights, Batch(*(x[:, :3] for x in whole)))
    later, _ = model.apply(weights, Batch(*(x[:, 3:] for x in whole)), carry)
    np.testing.assert_allclose(later, model.apply(weights, whole)[0][:, 3:], atol=1e-6)


def test_the_gru_has_the_papers_reset_gate():
    logits = [np.log(p / (1 - p)) for p in (0.75, 0.75, 0.5, 0.75)]
    weights = {
        "gates": jnp.zeros((2, 4)),
        "update": jnp.array([[0.0, 1.0], [1.0, 0.0]]),
        "inputs": {"kernel": jnp.zeros((1, 6)), "bias": jnp.array([*logits, 0, 0])},
    }
    inputs = jnp.array([[1.0, -1.0]]), jnp.zeros((1, 1, 1)), jnp.zeros((1, 1), bool)
    state, _ = GRU().apply({"params": weights}, *inputs)
    np.testing.assert_allclose(state, [[-0.226362, 0.096588]], atol=1e-5)


@pytest.mark.parametrize("length", [5, 301])
def test_a_block_is_the_textbook_post_norm_block(length):
    x = np.random.default_rng(1).normal(size=(2, length, 8)).astype("f4")
    visible = causal_mask(np.tile(np.arange(length), (2, 1)))
    block = Block(heads=2, inner_dim=6, dropout=0.5, attention_dropout=0.5)
    weights = random_weights(block, x, visible, False)
    p = weights["params"]

    def dense(x, layer):
        return x @ layer["kernel"] + layer["bias"]

    def norm(x, layer):
        return jax.nn.standardize(x, epsilon=0) * layer["scale"] + layer["bias"]

    qkv = np.split(dense(x, p["attention"]["qkv"]).reshape(2, length, 6, 4), 3, axis=2)
    mixed = jax.nn.dot_product_attention(*qkv, is_causal=True).reshape(x.shape)
    y = norm(x + dense(mixed, p["attention"]["out"]), p["attention_norm"])
    y = norm(
        y + dense(jax.nn.gelu(dense(y, p["up"])), p["down"]), p["feed_forward_norm"]
    )
    np.testing.assert_allclose(block.apply(weights, x, visible, False), y, atol=1e-4)
