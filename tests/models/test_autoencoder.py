import jax
import numpy as np
import optax
import pytest
from scipy import sparse

from seqrec_jax import losses
from seqrec_jax.config import settings
from seqrec_jax.config.defaults.common import Statistics
from seqrec_jax.config.resolve import resolve
from seqrec_jax.config.schema import FLAGS
from seqrec_jax.data.packing import ALL
from seqrec_jax.data.traits import NO_TRAITS
from seqrec_jax.models.autoencoder import Autoencoder, deep_autoencoder
from seqrec_jax.models.build import build_model
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.parallel.random import hashed_key
from seqrec_jax.training import ratings
from seqrec_jax.training.entries import Entries
from seqrec_jax.training.step import Constants, train_step
from seqrec_jax.training.stepper import Stepper
from tests.models.test_encoders import random_weights


def test_the_masked_error_by_hand():
    rated, predicted = np.array([5.0, 0, 3]), np.array([4.0, 2, 1])
    value, slope = jax.value_and_grad(losses.masked_squared_error)(
        predicted, rated, where=rated != 0
    )
    assert (value, value**0.5) == pytest.approx((2.5, 1.581139))
    assert slope.tolist() == [-1, 0, -2]


@pytest.mark.parametrize(("tied", "parameters"), [(False, 80), (True, 48)])
def test_parameter_counts(tied, parameters):
    model = deep_autoencoder(6, dim=4, layers=2, code_dim=2, tied=tied)
    weights = random_weights(model, np.zeros((1, 6)))
    assert sum(leaf.size for leaf in jax.tree.leaves(weights)) == parameters


def test_a_tied_decoder_has_the_encoders_weights_and_its_own_biases():
    model, x = Autoencoder(6, (4, 2), "tanh", tied=True), np.arange(6.0)[None]
    weights = random_weights(model, x)
    own, first = weights["params"], weights["tables"]["inputs"]
    code = np.tanh(
        np.tanh(x @ first + own["bias_0"]) @ own["encoder_1"] + own["bias_1"]
    )
    hidden = np.tanh(code @ own["encoder_1"].T + own["bias_2"])
    expected = hidden @ first.T + weights["tables"]["bias"]
    np.testing.assert_allclose(model.apply(weights, x), expected, atol=1e-5)


@pytest.mark.parametrize("activation", FLAGS["model.activation"].choices)
def test_the_last_layer_can_reach_every_rating(activation):
    last = Autoencoder(1, (1,), activation).last_activation
    assert last(np.float32(0.5)) < 1 and last(np.float32(5.5)) > 5
    assert (last(np.float32(-3)) == -3) == (activation in ("sigmoid", "tanh"))


def random_matrix(rows, columns, density):
    rng = np.random.default_rng(0)
    dense = rng.integers(1, 6, (rows, columns)) * (
        rng.random((rows, columns)) < density
    )
    dense[:, 0] = 3  # No row is empty.
    return sparse.csr_array(np.float32(dense))


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_sparse_products_have_the_dense_values_and_gradients(backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    matrix, rng = random_matrix(70, 9, 0.4).tocoo(), np.random.default_rng(0)
    rows, columns, values = (np.pad(x, (0, 5)) for x in (*matrix.coords, matrix.data))
    entries, dense = (
        Entries(*map(jax.numpy.asarray, (rows, columns, values > 0)), (70, 9)),
        matrix.toarray(),
    )

    def own(first, last):
        return (
            entries.scores(entries.product(jax.numpy.asarray(values), first), last)
            @ values
        )

    def plain(first, last):
        return (dense @ first @ last.T * dense).sum()

    tables = rng.normal(size=(2, 9, 4)).astype("f4")
    found, wanted = (
        jax.jit(jax.value_and_grad(f, (0, 1)))(*tables) for f in (own, plain)
    )
    jax.tree.map(lambda *x: np.testing.assert_allclose(*x, rtol=1e-3), found, wanted)


def test_an_epoch_has_each_row_once_and_fits_its_entries():
    matrix = random_matrix(50, 30, np.linspace(0, 1, 50)[:, None] ** 3)
    batches = ratings.epoch_of(matrix, 8, np.random.default_rng(0)).batches(ALL, ALL)
    assert sorted(batches.rows[batches.weights > 0]) == list(range(50))
    assert batches.weights.sum() == matrix.nnz
    assert batches.weights.sum(1).max() <= ratings.most_entries(matrix, 8)


@pytest.mark.parametrize(
    ("columns", "density", "refeeds", "l2"), [(9, 0.5, 2, 3.0), (300, 0.03, 0, 0.0)]
)
def test_a_step_is_plain_gradient_descent(columns, density, refeeds, l2):
    matrix = random_matrix(5, columns, density)
    given = {
        "model": {
            "name": "deep-autoencoder",
            "dim": 4,
            "dropout": 0,
            "input_dropout": 0,
        },
        "train": {"optimizer": "sgd", "momentum": 0, "batch_size": 6},
        "train.refeeds": refeeds,
        "train.l2": l2,
    }
    config = resolve(settings.build(given), Statistics(columns, 9, 3, 3, 0.0), {})
    model, entries = build_model(config.model, columns), ratings.most_entries(matrix, 6)
    objective = ratings.RatingObjective(model, config, make_mesh(config.mesh), entries)
    assert bool(objective.sparse_items) == (columns == 300)
    arrays = ratings.Matrix(matrix.indptr, matrix.indices, matrix.data)
    constants, updates = Constants(arrays, NO_TRAITS), (None,) * (1 + refeeds)
    state = Stepper(objective, constants).initial_state()
    batches = ratings.epoch_of(matrix, 6, np.random.default_rng(0)).batches(ALL, ALL)
    found, _ = jax.jit(train_step, static_argnums=(0, 1))(
        objective,
        updates,
        state,
        jax.tree.map(lambda x: x[0], batches),
        constants,
        hashed_key(0),
    )

    @jax.jit
    def descend(weights, x, where):
        def loss(weights):
            squares = sum((w**2).sum() for w in jax.tree.leaves(weights) if w.ndim == 2)
            error = (where * (model.apply(weights, x) - x) ** 2).sum() / where.sum()
            return error + l2 / 2 * squares / matrix.nnz

        change = optax.tree.scale(-config.train.learning_rate, jax.grad(loss)(weights))
        return optax.apply_updates(weights, change), model.apply(weights, x)

    weights, x = state.weights, matrix.toarray()
    for where in (x > 0, *[np.ones(x.shape, bool)] * refeeds):
        weights, x = descend(weights, x, where)
    jax.tree.map(
        lambda *x: np.testing.assert_allclose(*x, atol=1e-5), found.weights, weights
    )
