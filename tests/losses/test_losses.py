import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import expit, log_expit, softmax

from seqrec_jax.data.sequences import Sequences
from seqrec_jax.losses import (
    Candidates,
    NegativeSampler,
    PositionSampler,
    bce_loss,
    blocked_loss,
    bpr_loss,
    bpr_max_loss,
    full_softmax_loss,
    gbce_beta,
    softmax_loss,
    top1_loss,
    top1_max_loss,
    with_activation,
)
from seqrec_jax.parallel.random import hashed_key

POS, NEG, ALL = jnp.array(2.0), jnp.array([1.0, 0.0, -1.0]), jnp.ones(3, bool)
LOSSES = [
    softmax_loss,
    functools.partial(bpr_max_loss, penalty=0.5, elu=0.7),
    functools.partial(bce_loss, beta=0.6),
    bpr_loss,
    with_activation(top1_loss, "tanh"),
    top1_max_loss,
]
close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5)


def test_hand_worked_values():
    close(softmax_loss(POS, NEG, where=ALL), 0.440190)
    log_q = jnp.log(jnp.array([0.1, 0.4, 0.3, 0.2]))
    close(softmax_loss(POS - log_q[0], NEG - log_q[1:], where=ALL), 0.150121)
    close(bpr_max_loss(POS, NEG, where=ALL, penalty=0.0), 0.238705)
    close(bpr_max_loss(POS, NEG, where=ALL), 0.993977)
    close(bce_loss(POS, NEG, where=ALL), 2.446599)
    close(gbce_beta(3, 11), 0.475)
    close(bce_loss(POS, NEG, where=ALL, beta=gbce_beta(3, 11)), 2.379961)
    close(bpr_loss(POS, NEG, where=ALL), 0.162926)
    close(top1_loss(POS, NEG, where=ALL), 0.799229)
    close(top1_max_loss(POS, NEG, where=ALL), 0.886865)


def test_gbce_is_bce_without_calibration_or_with_every_item_as_a_negative():
    assert gbce_beta(3, 11, calibration=0) == gbce_beta(256, 11) == 1


@pytest.mark.parametrize(
    ("plain", "with_max"),
    [
        (bpr_loss, functools.partial(bpr_max_loss, penalty=0)),
        (top1_loss, top1_max_loss),
    ],
)
def test_with_one_negative_a_max_loss_is_its_plain_form(plain, with_max):
    pos, neg = jnp.array([2.0, -1.0]), jnp.array([[0.5], [3.0]])
    close(*(loss(pos, neg, where=neg < 9) for loss in (plain, with_max)))


def top1_costs(pos, neg):
    return expit(neg - pos) + expit(neg**2)


@pytest.mark.parametrize(
    ("loss", "plain"),
    [
        (bce_loss, lambda pos, neg: -log_expit(pos) - log_expit(-neg).sum()),
        (bpr_loss, lambda pos, neg: -log_expit(pos - neg).mean()),
        (top1_loss, lambda pos, neg: top1_costs(pos, neg).mean()),
        (top1_max_loss, lambda pos, neg: softmax(neg) @ top1_costs(pos, neg)),
    ],
)
def test_each_loss_matches_a_plain_version_in_value_and_gradient(loss, plain):
    found = jax.value_and_grad(lambda s: loss(s[0], s[1:], where=jnp.ones(7, bool)))
    for scores in np.random.default_rng(0).normal(size=(3, 8)) * [[0], [1], [8]]:
        steps = [(scores + d, scores - d) for d in 1e-5 * np.eye(8)]
        slopes = [(plain(a[0], a[1:]) - plain(b[0], b[1:])) / 2e-5 for a, b in steps]
        value, gradient = found(jnp.asarray(scores))
        close(value, plain(scores[0], scores[1:]))
        close(gradient, slopes, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "activate"),
    [
        ("linear", lambda x: x),
        ("tanh", jnp.tanh),
        ("relu", jax.nn.relu),
        ("leaky-relu", jax.nn.leaky_relu),
        ("selu", jax.nn.selu),
        ("elu", functools.partial(jax.nn.elu, alpha=0.5)),
    ],
)
def test_a_final_activation_is_applied_to_every_score(name, activate):
    loss = with_activation(top1_loss, name, depth=0.5)
    assert_same_value_and_gradients(
        lambda pos, neg: loss(pos, neg, where=ALL),
        lambda pos, neg: top1_loss(activate(pos), activate(neg), where=ALL),
        (-POS, NEG + 0.3),
    )


def plain_bpr_max(pos, neg, penalty, elu):
    """In float64, one target at a time."""
    if elu:
        pos, neg = (
            np.where(x > 0, x, elu * np.expm1(np.minimum(x, 0))) for x in (pos, neg)
        )
    log_w = neg - np.logaddexp.reduce(neg)
    wins = np.logaddexp.reduce(log_w - np.logaddexp(0, neg - pos))
    return -wins + penalty * np.exp(log_w) @ neg**2


@pytest.mark.parametrize("elu", [0.0, 0.7])
@pytest.mark.parametrize("spread", [1.0, 8.0])
def test_bpr_max_matches_a_plain_version_in_value_and_gradient(elu, spread):
    rng = np.random.default_rng(0)
    for scores in rng.normal(size=(6, 8)) * spread:
        value, gradient = jax.value_and_grad(
            lambda s: bpr_max_loss(
                s[0], s[1:], where=jnp.ones(7, bool), penalty=0.5, elu=elu
            )
        )(jnp.asarray(scores))

        def plain(s):
            return plain_bpr_max(s[0], s[1:], 0.5, elu)

        close(value, plain(scores))
        slopes = [
            (plain(scores + d) - plain(scores - d)) / 2e-5 for d in 1e-5 * np.eye(8)
        ]
        close(gradient, slopes, atol=1e-3)


@pytest.mark.parametrize("loss", LOSSES)
def test_masked_scores_do_not_matter(loss):
    where = jnp.array([[True, False, True, True], [False] * 4])
    neg = jnp.where(where, jnp.array([1.0, 0.0, 0.0, -1.0]), jnp.nan)
    pos = jnp.array([2.0, 1.0])
    close(loss(pos, neg, where=where), [loss(POS, NEG, where=ALL), 0.0])
    d_pos, d_neg = jax.grad(lambda *s: loss(*s, where=where).sum(), (0, 1))(pos, neg)
    assert d_pos[1] == 0 and not d_neg[~where].any() and d_neg[where].all()


@pytest.mark.parametrize("loss", LOSSES)
def test_huge_scores_stay_finite(loss):
    found = jax.value_and_grad(lambda *s: loss(*s, where=ALL), (0, 1))
    for pos in (-300.0, 300.0):
        assert all(np.isfinite(x).all() for x in jax.tree.leaves(found(pos, 200 * NEG)))


def test_bpr_max_lifts_a_target_however_far_behind():
    value, slope = jax.value_and_grad(bpr_max_loss)(
        -200.0, jnp.zeros(3), where=ALL, penalty=0.0
    )
    close([value, slope], [200, -1])


def problem():
    rng = np.random.default_rng(0)
    arrays = tuple(jnp.asarray(rng.normal(size=s)) for s in ((23, 4), (11, 4), (11,)))
    return (
        arrays,
        jnp.asarray(rng.integers(11, size=23)),
        jnp.asarray(rng.integers(2, size=23) * 0.5),
    )


def assert_same_value_and_gradients(first, second, arrays):
    results = (
        jax.jit(jax.value_and_grad(lambda a, f=f: 3 * f(*a)))(arrays)
        for f in (first, second)
    )
    jax.tree.map(close, *results)


@pytest.mark.parametrize("loss", [softmax_loss, full_softmax_loss])
@pytest.mark.parametrize("block", [1, 5, 100])
def test_the_whole_catalogue_gives_the_exact_softmax(block, loss):
    arrays, targets, weights = problem()

    def blocked(queries, table, bias):
        own = Candidates(targets, table[targets], bias[targets])
        everything = Candidates(jnp.arange(11), table, bias)
        return blocked_loss(loss, queries, own, everything, weights, block=block)

    def dense(queries, table, bias):
        logits = queries @ table.T + bias
        return weights @ optax.softmax_cross_entropy_with_integer_labels(
            logits, targets
        )

    assert_same_value_and_gradients(blocked, dense, arrays)


@pytest.mark.parametrize(("skip", "biased"), [(False, True), (True, False)])
def test_tiles_give_the_exact_softmax(skip, biased, monkeypatch):
    monkeypatch.setattr("seqrec_jax.losses.blocked._layout", lambda *_: (10, 4))
    arrays, targets, weights = problem()

    def tiled(queries, table, bias):
        own, every = (
            Candidates(ids, table[ids], bias[ids] if biased else None)
            for ids in (targets, jnp.arange(11))
        )
        task = queries, own, every, weights
        return blocked_loss(full_softmax_loss, *task, skip_unweighted=skip)

    def dense(queries, table, bias):
        logits = jax.nn.log_softmax(queries @ table.T + biased * bias)
        return -weights @ logits[np.arange(23), targets]

    assert_same_value_and_gradients(tiled, dense, arrays)


def test_a_cpu_holds_only_a_tile_of_a_large_catalogues_scores():
    queries, items = 512, 1_000_000

    def loss(states, table):
        own = Candidates(jnp.zeros(queries, int), table[:queries])
        every = Candidates(jnp.arange(items), table)
        return blocked_loss(full_softmax_loss, states, own, every, jnp.ones(queries))

    shapes = (jax.ShapeDtypeStruct((n, 2), jnp.float32) for n in (queries, items))
    compiled = jax.jit(jax.grad(loss, (0, 1))).lower(*shapes).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4 * 16 * items


@pytest.mark.parametrize("loss", LOSSES)
def test_blocks_mask_accidental_hits_and_idle_negatives(loss):
    arrays, targets, weights = problem()
    negatives = jnp.array([3, -1, 3, 7, 0])

    def blocked(queries, table, _):
        own, others = (Candidates(ids, table[ids]) for ids in (targets, negatives))
        return blocked_loss(loss, queries, own, others, weights, block=5)

    def dense(queries, table, _):
        scores, where = (
            queries @ table.T,
            (negatives != targets[:, None]) & (negatives >= 0),
        )
        return weights @ loss(
            scores[np.arange(23), targets], scores[:, negatives], where=where
        )

    assert_same_value_and_gradients(blocked, dense, arrays)


def test_each_query_can_have_its_own_negatives():
    arrays, targets, weights = problem()
    negatives = np.random.default_rng(1).integers(-1, 11, (23, 4))

    def blocked(queries, table, bias):
        own, others = (Candidates(x, table[x], bias[x]) for x in (targets, negatives))
        return blocked_loss(bce_loss, queries, own, others, weights)

    def dense(queries, table, bias):
        scores, rows = queries @ table.T + bias, np.arange(23)
        where = (negatives != targets[:, None]) & (negatives >= 0)
        others = scores[rows[:, None], negatives]
        return weights @ bce_loss(scores[rows, targets], others, where=where)

    assert_same_value_and_gradients(blocked, dense, arrays)


def test_a_position_draws_uniformly_from_outside_its_sequence():
    lists = [[8, 0, 3, 3, 4], [], [1], [*range(9)], [7, 6, 5, 4, 3, 2, 1, 0]]
    sequences = Sequences.from_lists(lists)
    sampler = PositionSampler.from_sequences(sequences, items=9, draws=8000)
    drawn = sampler(hashed_key(0), jnp.arange(len(sequences.items)))
    for owner, row in zip(sequences.owners(), np.asarray(drawn), strict=True):
        items, counts = np.unique(row, return_counts=True)
        assert items.tolist() == (sorted({*range(9)} - {*lists[owner]}) or [-1])
        close(counts / 8000, 1 / len(items), atol=0.02)


def test_the_exact_softmax_never_holds_all_scores():
    queries, items = 8192, 50_000

    def loss(states, table):
        own = Candidates(jnp.zeros(queries, int), table[:queries])
        everything = Candidates(jnp.arange(items), table)
        return blocked_loss(softmax_loss, states, own, everything, jnp.ones(queries))

    shapes = (
        jax.ShapeDtypeStruct((rows, 16), jnp.float32) for rows in (queries, items)
    )
    compiled = jax.jit(jax.grad(loss, (0, 1))).lower(*shapes).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4 * queries * items / 20


def test_negatives_are_drawn_by_count_to_the_power_alpha():
    sampler = NegativeSampler.from_counts(np.array([1, 4, 9]), 60_000, alpha=0.5)
    drawn = sampler(hashed_key(0), jnp.zeros(1, int), jnp.ones(1, bool))
    close(np.bincount(drawn) / 60_000, [1 / 6, 1 / 3, 1 / 2], atol=0.01)
    close(np.exp(sampler.log_q_V), [10_000, 20_000, 30_000])


def test_in_batch_negatives_are_real_targets_and_count_in_log_q():
    sampler = NegativeSampler.from_counts(np.array([1, 3]), 2, alpha=0.0, in_batch=4)
    targets = jnp.arange(8).reshape(4, 2)
    assert sampler(hashed_key(0), targets, targets != 4)[:4].tolist() == [0, 2, -1, 6]
    close(np.exp(sampler.log_q_V), [1 + 1, 1 + 3])


@pytest.mark.parametrize("weighted", [[], [4], [0, 2, 3, 7, 8, 10]])
def test_skipping_unweighted_queries_changes_nothing(weighted):
    rng, targets = np.random.default_rng(0), jnp.arange(11) % 7
    arrays = [rng.normal(size=shape).astype("f4") for shape in [(11, 3), (7, 3)]]
    weights = jnp.where(np.isin(np.arange(11), weighted), jnp.arange(1.0, 12), 0)

    def loss(skip, queries, table):
        own, every = (
            Candidates(targets, table[targets]),
            Candidates(jnp.arange(7), table),
        )
        options = {"block": 4, "skip_unweighted": skip}
        return blocked_loss(softmax_loss, queries, own, every, weights, **options)

    run = jax.jit(jax.value_and_grad(loss, (1, 2)), static_argnums=0)
    found, wanted = run(True, *arrays), run(False, *arrays)
    jax.tree.map(lambda *x: np.testing.assert_allclose(*x, atol=1e-4), found, wanted)
