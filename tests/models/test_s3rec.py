import jax
import numpy as np
import pytest
from scipy.special import expit, logsumexp

import seqrec_jax as seqrec
from seqrec_jax import losses
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.data.timelines import Track
from seqrec_jax.data.traits import Traits
from seqrec_jax.data.vocabulary import Vocabulary
from seqrec_jax.models.s3rec import Views
from seqrec_jax.parallel.random import hashed_key
from seqrec_jax.training.material import Learned
from seqrec_jax.training.stages import pretraining_stage
from tests.logs import train, walks, write_log
from tests.models.test_encoders import random_weights, row
from tests.training.test_step import first_batch, setup

LISTS = [[0, 1, 2, 3, 4, 5], [6, 7], [8, 9, 10], [11]]
# Item i has the attributes i % 2 and 2 + i % 3, but item 9 has none.
TRAITS = Traits(
    np.stack([np.arange(12) % 2, 2 + np.arange(12) % 3], axis=1),
    np.float32(np.arange(12) != 9)[:, None].repeat(2, axis=1),
)
OBJECTIVES = ("aap", "mip", "map", "sp")


def pretraining(**options):
    """The objective, its sampler, and the first batch."""
    options |= {f"model.{x}dropout": 0 for x in ("", "input_", "attention_")}
    usual, *_ = setup("s3rec", 12, **options)
    vocabulary = Vocabulary(list(map(str, range(12))), np.ones(12))
    learned = Learned(vocabulary, TRAITS, Track.apart(Sequences.from_lists(LISTS)))
    stage = pretraining_stage(usual.config, usual.model, learned, usual.mesh)
    batch = first_batch(stage.epoch(np.random.default_rng(0)))
    return stage.objective, stage.constants.sampler, batch


def test_the_pairwise_loss_by_hand():
    def loss(pos, neg):
        return losses.contrastive_loss(pos, np.array([neg]), where=np.array([True]))

    assert loss(2.0, -1.0) == pytest.approx(0.433303, abs=1e-6)
    assert loss(1e3, -1e3) == pytest.approx(0.313262, abs=1e-6)


def test_masks_and_spans_are_drawn_as_specified():
    objective, sampler, batch = pretraining()
    keys = jax.random.split(hashed_key(0), 500)
    tasks = jax.jit(jax.vmap(lambda key: objective.task(batch, sampler, key)))(keys)
    own = (batch.items < 6) & (batch.weights > 0)
    masked, span, others = (np.asarray(x)[:, own] for x in tasks[2:])
    np.testing.assert_allclose(masked.mean(0), [0.2] * 5 + [1], atol=0.06)
    spans = {tuple(np.flatnonzero(each)) for each in span}
    assert spans == {tuple(range(a, a + n)) for n in (1, 2, 3) for a in range(7 - n)}
    assert (others == np.arange(6))[~span].all() and set(others[span]) == set(range(12))
    assert (np.diff(others)[span[:, 1:] & span[:, :-1]] == 1).all()
    padding = batch.weights == 0
    assert not (np.asarray(tasks.masked | tasks.span)[:, padding]).any()


def test_every_prefix_can_be_an_example():
    objective, *_ = pretraining(**{"pretrain.prefixes": True, "model.max_length": 4})
    starts, lengths, _ = objective.windows(Sequences.from_lists(LISTS))
    assert starts.tolist() == [0, 0, 0, 1, 2, 6, 8, 8]
    assert lengths.tolist() == [2, 3, 4, 4, 4, 2, 2, 3]


def by_loops(model, weights, task, negatives, paper):
    """Each objective's sum, a sequence and a position at a time."""
    own, vectors = weights["params"], weights["tables"]["table"]["vectors"]
    task, sums = jax.tree.map(np.asarray, task), dict.fromkeys(OBJECTIVES, 0.0)

    def mapped(name, x):
        return x @ own[name]["kernel"] + own[name].get("bias", 0)

    def pairwise(query, true, false):
        return -np.log(expit(expit(query @ true) - expit(query @ false)))

    @jax.jit
    def encode(items, hidden):
        batch = row(np.arange(len(items)))._replace(
            items=items[None], weights=hidden[None]
        )
        return model.apply(weights, Views(batch)).masked[0]

    for items in map(np.array, LISTS[:3]):
        at = np.isin(task.batch.items, items) & (task.batch.weights > 0)
        masked, span = task.masked[at], task.span[at]
        for item, hidden, state, (false,) in zip(
            items, masked, encode(items, masked), negatives[at], strict=True
        ):
            if hidden:
                assert false not in items
                sums["mip"] += pairwise(mapped("mip", state), *vectors[[item, false]])
            name = "map" if hidden else "aap"
            query = vectors[item] if paper and not hidden else state
            logits = np.float64(own["attribute_vectors"] @ mapped(name, query))
            has = np.isin(np.arange(5), TRAITS.terms[item])
            bce = -np.log(np.where(has, expit(logits), expit(-logits))).sum()
            info_nce = logsumexp(expit(logits)) - expit(logits)[has].mean()
            sums[name] += (info_nce if paper else bce) * (item != 9)
        context = mapped("sp", encode(items, span)[-1])
        segments = (encode(x, ~span)[-1] for x in (items, task.others[at]))
        sums["sp"] += pairwise(context, *segments)
    return sums


@pytest.mark.parametrize(
    ("form", "scales"),
    [("code", (0.2, 1, 3, 0.5)), ("paper", (0.2, 1, 3, 0)), ("code", (0, 0, 0, 1))],
)
def test_the_objectives_match_plain_loops(form, scales):
    options = {f"pretrain.{k}": v for k, v in zip(OBJECTIVES, scales, strict=True)}
    objective, sampler, batch = pretraining(**options, **{"pretrain.form": form})
    key, weights = hashed_key(1), random_weights(objective.model, Views(row([1])))
    task = jax.jit(objective.task)(batch, sampler, key)
    ids = jax.jit(objective.ids)(task, sampler, key)
    found, _ = jax.jit(objective.loss)(
        weights, TRAITS, ids, ids, task, (), sampler, key
    )
    sums = by_loops(
        objective.model, weights, task, np.asarray(ids.negatives), form == "paper"
    )
    assert found == pytest.approx(np.dot(scales, list(sums.values())) / 11, rel=1e-4)


@pytest.fixture(scope="module")
def source(log, catalogue, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    train(log, "s3rec", workdir=folder, **{"data.items": catalogue})
    return folder


@pytest.mark.xdist_group("s3rec")
class TestFineTuning:
    def test_without_pretraining_it_is_sasrec(self, log):
        options = {"loss": "bce", "loss.sampling": "per-position", "train.epochs": 1}
        plain = train(log, "sasrec", **options)
        own = train(log, "s3rec", **options, **{"pretrain.epochs": 0})
        weights = (each.run.states.tested.weights for each in (plain, own))
        jax.tree.map(np.testing.assert_array_equal, *weights)

    def test_another_run_starts_from_the_pretrained_weights(
        self, source, log, tmp_path
    ):
        first = seqrec.load(source).run
        assert [x["stage"] for x in first.log[1:3]] == ["pretrain", "train"]
        options = {"train.learning_rate": 1e-12, "train.epochs": 1, "seed": 4}
        seqrec.train(log, model="s3rec", warm_start=source, workdir=tmp_path, **options)
        second = seqrec.load(tmp_path).run
        assert [x["stage"] for x in second.log] == ["train"]
        for weights in (second.states.tested.weights, second.states.pretrained):
            close = jax.tree.map(np.allclose, weights, first.states.pretrained)
            assert all(jax.tree.leaves(close))
        moved = first.states.pretrained["params"]["encoder"]["norm"]["bias"]
        assert np.abs(moved).max() > 1e-3

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"model.dim": 8}, "trained with --model.dim=16"),
            ({"data.min_length": 4}, "another split"),
            ({"model": "sasrec"}, "trained with --model=s3rec"),
        ],
    )
    def test_it_must_fit_the_pretrained_run(self, source, log, options, message):
        with pytest.raises(seqrec.UsageError, match=message):
            seqrec.train(log, warm_start=source, **{"model": "s3rec"} | options)

    def test_on_other_data_it_continues_without_pretraining(self, source, tmp_path):
        other = write_log(tmp_path / "other.csv", walks(seed=1))
        seqrec.train(other, warm_start=source, workdir=tmp_path / "run", quiet=True)
        run = seqrec.load(tmp_path / "run").run
        assert {x["stage"] for x in run.log} == {"train"}
        assert run.states.pretrained is None

    def test_attribute_objectives_need_a_catalogue(self, log):
        with pytest.raises(seqrec.UsageError, match="needs an item catalogue"):
            train(log, "s3rec", **{"pretrain.aap": 1})
