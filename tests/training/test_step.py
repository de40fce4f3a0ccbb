import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from seqrec_jax.config import settings
from seqrec_jax.config.defaults import Statistics
from seqrec_jax.config.resolve import resolve
from seqrec_jax.data.packing import Batch, training_windows
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.models.build import build_model
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.parallel.random import hashed_key
from seqrec_jax.training.objective import NextItemObjective
from seqrec_jax.training.optimizers import adagrad, make_optimizer
from seqrec_jax.training.sparse import Rows
from seqrec_jax.training.step import Stepper, train_step
from tests.logs import quick_settings

SEQUENCES = Sequences.from_lists([[5, 6, 5, 7], [7, 7, 8], [9, 5]])


def setup(model, items, **options):
    options = (
        quick_settings(model) | {"loss.negatives": 8, "train.batch_size": 2} | options
    )
    config = resolve(settings.build(options), Statistics(items, 6, 3, 3, 0.0), {})
    objective = NextItemObjective(
        build_model(config.model, items), config, make_mesh(config.mesh)
    )
    windows = training_windows(SEQUENCES, 8)
    batches = objective.batches(SEQUENCES.items, windows, np.random.default_rng(0))
    return objective, Stepper(objective, np.ones(items)), batches


def test_adagrad_with_momentum_by_hand():
    optimizer, weight, seen = (
        optax.chain(adagrad(0.5), optax.scale(-0.1)),
        jnp.array(1.0),
        [],
    )
    moments = optimizer.init(weight)
    for _ in range(2):
        change, moments = optimizer.update(jnp.array(2.0), moments)
        seen.append(weight := weight + change)
    np.testing.assert_allclose(seen, [0.9, 0.779289], atol=1e-5)


def test_rows_sum_duplicates_and_leave_the_others_alone():
    tree = {"tables": {"t": jnp.arange(6.0)}, "params": jnp.array(1.0)}
    used, (first, second) = Rows.select((jnp.array([4, 1, 4]), jnp.array([[1]])), 6)
    small = used.read(tree)
    assert small["tables"]["t"][first].tolist() == [4, 1, 4]
    changed = small["tables"]["t"].at[first].add(10).at[second].add(100)
    written = used.write(tree, {"tables": {"t": changed}, "params": 2.0})
    assert written["tables"]["t"].tolist() == [0, 111, 2, 3, 24, 5]
    assert written["params"] == 2.0


@pytest.mark.parametrize("model", ["sasrec", "gru4rec"])
def test_a_sparse_step_equals_the_dense_one(model):
    dropouts = {"model.dropout": 0.0, "model.input_dropout": 0.0}
    dropouts |= {"model.attention_dropout": 0.0} if model == "sasrec" else {}
    # Without draws, the step's negatives are known. Adam would magnify rounding.
    options = {"loss.negatives": 0, "loss.in_batch": 8, "train.optimizer": "adagrad"}
    objective, stepper, batches = setup(model, 40, **dropouts, **options)
    state, key = stepper.initial_state(), hashed_key(0)
    batch, sampler = Batch(*(x[0] for x in batches)), objective.sampler(np.ones(40))
    sparse, _ = jax.jit(train_step, static_argnums=0)(
        objective, state, batch, sampler, key
    )

    ids = objective.ids(batch, sampler, key)
    loss = jax.jit(jax.grad(objective.loss, has_aux=True))
    gradients, _ = loss(state.weights, ids, ids, batch, state.carry, sampler, key)
    optimizer = make_optimizer(objective.config.train)
    changes, _ = optimizer.update(gradients, state.moments, state.weights)
    assert np.abs(changes["tables"]["table"]["vectors"][5]).max() > 1e-4
    dense = optax.apply_updates(state.weights, changes)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), sparse.weights, dense
    )


@pytest.mark.parametrize("model", ["sasrec", "gru4rec"])
def test_a_sparse_step_copies_no_table(model):
    _, stepper, batches = setup(model, 300_000, **{"train.momentum": 0.5})
    stepper.compile(stepper.to_devices(stepper.initial_state()), batches)
    assert stepper.compiled.memory_analysis().temp_size_in_bytes < 300_000 * 16 * 4 / 5
