import json
import shutil
import sys

import flax.linen as nn
import jax.numpy as jnp
import pytest

import seqrec_jax as seqrec
from seqrec_jax.models.own_checks import checked
from tests import own
from tests.logs import ids
from tests.own import resolved

NAME = "tests.own:Decay"
QUICK = {"train.epochs": 4, "loss.negatives": 16, "quiet": True}


@pytest.fixture(scope="module")
def run(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / "run"
    seqrec.train(log, model=own.Decay, loss=own.hinge, workdir=folder, **QUICK)
    return folder


def test_an_encoder_and_a_loss_learn_and_serve(run, log, cli):
    loaded = seqrec.load(run, model=own.Decay)
    assert loaded.metrics["test"]["recall@5"] > 0.8
    assert ids(loaded.recommend(["i1"], k=1)) == ["i8"]
    flags = f"--workdir={run}", f"--model={NAME}"
    assert "1,i8," in cli("recommend", *flags, "--items=i1")[1]
    again = json.loads(cli("evaluate", *flags, "--json")[1])
    assert again["test"] == loaded.metrics["test"]
    status, _, notes = cli("train", f"--flagfile={run}/config.cfg", f"--workdir={run}")
    assert status == 0 and "already finished" in notes


@pytest.mark.parametrize("command", ["recommend", "evaluate", "export", "warm"])
def test_a_folder_imports_nothing(run, log, cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "planted.py").write_text("from tests.own import Decay")
    manifest = shutil.copytree(run, tmp_path / "run") / "run.json"
    manifest.write_text(manifest.read_text().replace(NAME, "planted:Decay"))
    arguments = {
        "recommend": ("recommend", "--workdir=run", "--items=i1"),
        "warm": ("train", "--warm_start=run", f"--data={log}"),
    }.get(command, (command, "--workdir=run"))
    status, _, error = cli(*arguments)
    assert status == 2 and "again with --model=planted:Decay" in error
    assert "planted" not in sys.modules


def test_a_module_in_the_current_folder_is_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*filter(None, sys.path)])
    (tmp_path / "beside_me.py").write_text("from tests.own import Decay as Mine")
    assert resolved(model="beside_me:Mine").model.name.code is own.Decay


def test_changed_code_is_not_taken_for_the_old(run, log):
    class Decay(own.Decay):
        @nn.compact
        def __call__(self, x, batch, carry, train):
            return nn.Dense(self.dim)(x), carry

    def hinge(pos, neg, *, where):
        return 2 * own.hinge(pos, neg, where=where)

    for new, old in ((Decay, own.Decay), (hinge, own.hinge)):
        new.__module__, new.__qualname__ = old.__module__, old.__qualname__
    for model, loss in ((Decay, own.hinge), (own.Decay, hinge)):
        with pytest.raises(seqrec.UsageError, match="before its code changed"):
            seqrec.train(log, model=model, loss=loss, workdir=run, **QUICK)
    with pytest.raises(seqrec.UsageError, match="other weights"):
        seqrec.load(run, model=Decay)
    # Or JAX would reuse the step that it compiled for the old one.
    assert resolved(loss=hinge) != resolved(loss=own.hinge) == resolved(loss=own.hinge)


def test_fields_become_flags():
    model = resolved(model=own.Decay, **{"model.dropout": 0.4}).model
    assert (model.dim, model.dropout, model.heads) == (16, 0.4, None)
    with pytest.raises(seqrec.UsageError, match=r"ignores --model\.layers"):
        resolved(model=own.Decay, **{"model.layers": 3})


def test_a_bidirectional_encoder_passes_and_trains_as_bert4rec():
    config = resolved(model=own.Bidirectional)
    assert checked(config) and config.train.mask_share


def _gated_by_zero(x, batch, train):
    return x + nn.Dense(x.shape[-1], kernel_init=nn.initializers.zeros)(x[:, ::-1])


def _next_position(x, batch, train):
    return x * jnp.roll(batch.positions, -1, axis=1)[..., None]


FAULTS = [
    (own.SeesAhead, "sees later events"),
    (own.SeesNeighbours, "sees other sequences"),
    (own.SeesHidden, "reads the items to predict"),
    (_gated_by_zero, "sees later events"),
    (_next_position, "sees later events"),
    (lambda x, batch, train: jnp.roll(x, -train, 1), "sees later events"),
    (lambda x, batch, train: x * batch.targets[..., None], "batch.targets"),
    (lambda x, batch, train: x * batch.items[..., None], "renumbers"),
    (lambda x, batch, train: x - x.mean(0), "mixes the rows"),
    (lambda x, batch, train: x + jnp.arange(x.shape[1])[:, None], "lies in its row"),
    (lambda x, batch, train: x[..., :3], "shaped as its vectors"),
    (lambda x, batch, train: nn.BatchNorm(not train)(x), "batch_stats"),
    (lambda x, batch, train: jnp.log(x), "NaN"),
]


@pytest.mark.parametrize(("encoder", "message"), FAULTS, ids=range(len(FAULTS)))
def test_a_faulty_encoder_is_refused(encoder, message):
    model = encoder if isinstance(encoder, type) else own.encoder_of(encoder)
    with pytest.raises(seqrec.UsageError, match=message):
        checked(resolved(model=model))


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--model=nowhere.at_all:Thing", "cannot be imported"),
        ("--model=tests.own:Missing", "cannot be imported"),
        ("--model=tests.own:hinge", "subclass of seqrec_jax.Encoder"),
        ("--loss=tests.own:encoder_of", "function of (pos, neg, *, where)"),
    ],
)
def test_a_wrong_name_gets_one_line(cli, log, flag, message):
    status, _, error = cli("train", f"--data={log}", flag)
    assert status == 2 and message in error and error.count("\n") == 1
