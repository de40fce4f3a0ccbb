import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from seqrec_jax.config import settings
from seqrec_jax.config.defaults.common import Statistics
from seqrec_jax.config.resolve import resolve
from seqrec_jax.config.schema import MeshConfig, TrainConfig
from seqrec_jax.data.bloom import bloom_codes
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.data.timelines import Track
from seqrec_jax.data.traits import NO_TRAITS, Traits
from seqrec_jax.models.build import build_model
from seqrec_jax.models.next_item import subnet_of
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.parallel.random import hashed_key
from seqrec_jax.training.feed import call_of
from seqrec_jax.training.next_item import Ids, loss_function
from seqrec_jax.training.optimizers import adagrad, make_optimizer, paces
from seqrec_jax.training.schedules import ALL_AT_ONCE, phases
from seqrec_jax.training.sparse import Rows
from seqrec_jax.training.stages import objective_of
from seqrec_jax.training.step import Constants, train_step
from seqrec_jax.training.stepper import Stepper
from tests.logs import quick_settings, slow

MESH = make_mesh(MeshConfig(data=1), local=True)
SEQUENCES = Sequences.from_lists([[5, 6, 5, 7], [7, 7, 8], [9, 5]])


def setup(model, items, traits=NO_TRAITS, **options):
    usual = {"train.batch_size": 2} | (
        {} if "loss" in options else {"loss.negatives": 8}
    )
    config = settings.build(quick_settings(model) | usual | options)
    config = resolve(config, Statistics(items, 6, 3, 3, 0.0), {})
    objective = objective_of(
        build_model(config.model, items, traits), config, make_mesh(config.mesh)
    )
    windows = objective.windows(SEQUENCES)
    epoch = objective.epoch(Track.apart(SEQUENCES), windows, np.random.default_rng(0))
    constants = Constants(objective.sampler(np.ones(items), SEQUENCES), traits)
    return objective, constants, epoch


def first_batch(epoch):
    return jax.tree.map(lambda x: x[0], epoch.batches(np.s_[:1], np.s_[:]))


def random_traits(items, terms=500, codes=None):
    rng = np.random.default_rng(0)
    return Traits(
        rng.integers(terms, size=(items, 3), dtype=np.int32),
        rng.random((items, 3), np.float32),
        rng.normal(size=(items, 2)).astype(np.float32),
        codes and bloom_codes(list(map(str, range(items))), codes, 4, seed=0),
    )


def first_step(objective, constants, epoch, updates=ALL_AT_ONCE, state=None):
    """The states before and after."""
    state = state or Stepper(objective, constants).initial_state()
    batch, step = (
        first_batch(epoch),
        jax.jit(train_step, static_argnums=(0, 1)),
    )
    return state, step(objective, updates, state, batch, constants, hashed_key(0))[0]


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
    small = used.read(tree, MESH)
    assert small["tables"]["t"][first].tolist() == [4, 1, 4]
    changed = small["tables"]["t"].at[first].add(10).at[second].add(100)
    written = used.write(tree, {"tables": {"t": changed}, "params": 2.0}, MESH)
    assert written["tables"]["t"].tolist() == [0, 111, 2, 3, 24, 5]
    assert written["params"] == 2.0


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("sasrec", {"model.attention_dropout": 0.0}),
        slow("gru4rec", {}),
        slow("gru4rec", {"model.bloom_rows": 16}),
        ("parallel-rnn", {"model.bloom": "input", "model.bloom_rows": 400}),
    ],
)
def test_a_sparse_step_equals_the_dense_one(model, options):
    traits = random_traits(40, codes=options.get("model.bloom_rows"))
    # Without draws, the step's negatives are known. Adam would magnify rounding.
    options = options | {
        "loss.negatives": 0,
        "loss.in_batch": 8,
        "train.optimizer": "adagrad",
    }
    options |= {"model.dropout": 0.0, "model.input_dropout": 0.0}
    objective, constants, epoch = setup(model, 40, traits, **options)
    state, sparse = first_step(objective, constants, epoch)

    batch, sampler, key = (
        first_batch(epoch),
        constants.sampler,
        hashed_key(0),
    )
    ids = objective.ids(batch, sampler, key)
    loss = jax.jit(jax.grad(objective.loss, has_aux=True))
    gradients, _ = loss(
        state.weights, traits, ids, ids, batch, state.carry, sampler, key
    )
    optimizer = make_optimizer(objective.config.train)
    changes, _ = optimizer.update(gradients, state.moments, state.weights)
    for tables in changes.values():
        assert max(np.abs(leaf).max() for leaf in jax.tree.leaves(tables)) > 1e-3
    dense = optax.apply_updates(state.weights, changes)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), sparse.weights, dense
    )


@pytest.mark.parametrize("size", [3, 1000])
def test_a_row_that_a_step_does_not_use_is_not_written(size):
    tree = {"tables": jnp.arange(float(size))}
    used, _ = Rows.select(jnp.array([2, 2, 0, 2]), size)
    written = used.write(tree, {"tables": used.read(tree, MESH)["tables"] + 10}, MESH)
    assert written["tables"][:3].tolist() == [10, 1, 12]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        slow("sasrec", {}),
        ("gru4rec", {}),
        ("gru4rec", {"model.bloom_rows": 300_000, "loss.sampling": "per-position"}),
        ("parallel-rnn", {"train.schedule": "interleaved"}),
    ],
)
def test_a_sparse_step_copies_no_table(model, options):
    traits = random_traits(300_000, 1_000_000, options.get("model.bloom_rows"))
    objective, constants, epoch = setup(
        model, 300_000, traits, **options, **{"train.momentum": 0.5}
    )
    (phase,) = phases(objective.model, objective.config.train.schedule)
    stepper, updates = Stepper(objective, constants), phase.cycle[0]
    compiled = stepper.compile(call_of(epoch, 0, objective), updates)
    temporary = compiled.memory_analysis().temp_size_in_bytes
    assert temporary < 300_000 * 16 * 4 / 3


def leaves_by_subnet(state):
    found = {}
    for path, leaf in jax.tree.leaves_with_path(state[:2]):
        found.setdefault(subnet_of(jax.tree_util.keystr(path)), []).append(leaf)
    return found


@pytest.mark.parametrize("form", ["parallel", slow("shared-output")])
def test_a_frozen_subnet_stays_bit_identical(form):
    options = {"model.form": form, "model.embedding": "separate", "loss": "softmax"}
    options |= {"train.momentum": 0.5, "train.weight_decay": 0.1}
    problem = setup("parallel-rnn", 40, random_traits(40), **options)
    _, moving = first_step(*problem)
    before, after = map(leaves_by_subnet, first_step(*problem, (1,), moving))
    for subnet in (None, 0, 1, 2):
        same = list(map(np.array_equal, before[subnet], after[subnet]))
        assert set(same) == {subnet in (0, 2)}


def test_interleaved_subnets_see_each_others_updates_but_advance_once():
    problem = setup("parallel-rnn", 40, random_traits(40)._replace(vectors=None))
    start, interleaved = first_step(*problem, (0, 1))
    _, first = first_step(*problem, (0,), start)
    _, second = first_step(*problem, (1,), first._replace(carry=start.carry))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), interleaved, second
    )


def test_the_learning_rate_warms_up_decays_and_halves():
    steps = np.array([0, 1, 4, 8])
    rising = TrainConfig(epochs=4, warmup_steps=2, linear_decay=True)
    assert paces(rising, steps, steps / 4).tolist() == [0.5, 15 / 16, 0.75, 0.5]
    assert paces(TrainConfig(halvings="1,2"), steps, steps / 4).tolist() == [
        1,
        1,
        0.5,
        0.25,
    ]


def test_gradients_are_clipped_by_their_norm():
    config = TrainConfig(
        optimizer="sgd", learning_rate=1.0, momentum=0.0, clip_norm=1.0
    )
    optimizer, slopes = make_optimizer(config), {"params": jnp.array([3.0, 4.0])}
    changes, _ = optimizer.update(slopes, optimizer.init(slopes))
    np.testing.assert_allclose(changes["params"], [-0.6, -0.8])


def test_accidental_hits_count_only_where_the_mask_is_off():
    def loss(mask_hits):
        options = {"loss": "bpr", "loss.negatives": 1, "loss.in_batch": 0}
        objective, constants, epoch = setup(
            "gru4rec", 40, **options, **{"loss.mask_hits": mask_hits}
        )
        state, batch = (
            Stepper(objective, constants).initial_state(),
            first_batch(epoch),
        )
        ids = Ids(batch.items, np.full_like(batch.items, 7), np.array([7]))
        arguments = ids, ids, batch, state.carry, None, hashed_key(0)
        return jax.jit(objective.loss)(state.weights, NO_TRAITS, *arguments)[0]

    assert (loss(True), loss(False)) == pytest.approx((0, np.log(2)), abs=1e-5)


@pytest.mark.parametrize("loss", ["bce", "gbce"])
def test_a_binary_loss_does_not_start_by_pushing_every_score_down(loss):
    config = resolve(settings.build({"loss": loss}), Statistics(9000, 6, 3, 3, 0.0), {})
    function, neg = loss_function(config.loss, 9000, 256), jnp.zeros(256)
    slope = jax.grad(lambda shift: function(shift, neg + shift, where=neg == 0))(0.0)
    assert abs(slope) < 1e-4  # Without the prior odds it is about 128.
