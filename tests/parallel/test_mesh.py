import signal
from unittest import mock

import numpy as np
import pytest

import seqrec_jax as seqrec
from examples import own_pmap
from seqrec_jax.config.models import MODELS
from seqrec_jax.experiments.costs import exchanged_bytes
from seqrec_jax.parallel.memory import device_bytes
from seqrec_jax.training.feed import call_of
from seqrec_jax.training.stepper import Stepper
from tests.logs import (
    RATED_HEADER,
    ids,
    slow,
    tastes,
    train,
    walks,
    write_log,
    write_rows,
)
from tests.training.test_resuming import assert_same_run
from tests.training.test_step import setup

pytestmark = pytest.mark.xdist_group("eight_devices")
# Seven rows divide among no devices.
BRIEF = {"train.epochs": 1, "train.batch_size": 7, "train.refit": "none"}
REFITTED = {"train.refit": "validation"}


def on(data, model):
    return {"mesh.data": data, "mesh.model": model}


def run_of(*arguments, **options):
    return train(*arguments, **options).run


def assert_alike(run, other):
    for section in ("validation", "test"):
        assert run.metrics[section] == pytest.approx(other.metrics[section], abs=0.005)
    losses = [[entry["loss"] for entry in each.log] for each in (run, other)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


@pytest.mark.parametrize(
    ("model", "mesh", "options"),
    [
        ("blend", (2, 2), {"loss.negatives": 8, "model.shortlist": 16}),
        ("bert4rec", (2, 4), {"loss": "softmax", "model.decoder": "cosine"}),
        slow(
            "s3rec",
            (8, 1),
            {"loss.in_batch": 3, "loss.negatives": 4, "pretrain.epochs": 1},
        ),
        slow("ncf", (2, 3), REFITTED),
        slow(
            "deep-autoencoder", (2, 2), {"train.refeeds": 1, "model.input_dropout": 0.2}
        ),
        (
            "hrnn-all",
            (4, 2),
            {"loss": "bpr-max", "loss.negatives": 16, "model.user_dropout": 0.2}
            | REFITTED,
        ),
        slow(
            "parallel-rnn",
            (2, 3),
            {"loss.sampling": "per-position", "loss.negatives": 2}
            | {"model.bloom": "both", "train.momentum": 0.3},
        ),
    ],
)
def test_any_mesh_gives_the_results_of_one_device(
    tmp_path, catalogue, on_eight_devices, model, mesh, options
):
    options = BRIEF | options
    if MODELS[model].catalogue:
        options["data.items"] = catalogue
    log = write_log(tmp_path / "log.csv", walks(300), True, [*range(50)] * 6)
    if MODELS[model].encodes:
        write_rows(log, tastes(), RATED_HEADER)
    several = on_eight_devices(run_of, log, model, **options, **on(*mesh))
    assert several.metrics["timing"]["mesh"] == list(mesh)
    assert_alike(several, run_of(log, model, **options))


def run_in_tiles(*arguments, **options):
    with mock.patch("seqrec_jax.losses.blocked._layout", return_value=(16, 20)):
        return run_of(*arguments, **options)


def test_tiles_on_a_mesh_give_the_results_of_one_device(log, on_eight_devices):
    options = BRIEF | {"loss": "softmax"}
    tiled = on_eight_devices(run_in_tiles, log, "stamp", **options, **on(2, 2))
    assert_alike(tiled, run_of(log, "stamp", **options))


def interrupted_twice(log, folder, meshes, **options):
    """Stops after the first call on each mesh but the last."""
    step = Stepper.__call__

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return step(*arguments)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    for mesh in meshes[:-1]:
        with (
            mock.patch.object(Stepper, "__call__", interrupted),
            pytest.raises(KeyboardInterrupt),
        ):
            train(log, "gru4rec", workdir=folder, **options, **on(*mesh))
    signal.signal(signal.SIGINT, usual)
    return run_of(log, "gru4rec", workdir=folder, **options, **on(*meshes[-1]))


def served(folder, mesh):
    recommender = seqrec.load(folder, mesh)
    lists = [recommender.recommend(["i3", "i10"], k, deny=["i17"]) for k in (5, 99)]
    return lists, recommender.evaluate(mesh=mesh or {"data": 1})["test"]


def test_a_run_resumes_and_serves_on_another_mesh(tmp_path, on_eight_devices):
    log = write_log(tmp_path / "log.csv", walks(101, length=(20, 40)))
    options = BRIEF | {"train.epochs": 2, "loss": "softmax"}
    unbroken = on_eight_devices(run_of, log, "gru4rec", **options, **on(2, 2))
    same, moved = (
        on_eight_devices(interrupted_twice, log, tmp_path / name, meshes, **options)
        for name, meshes in (("a", [(2, 2)] * 3), ("b", [(2, 2), (4, 1), (1, 1)]))
    )
    assert moved.metrics["timing"]["resumed_from_step"] == 32
    assert_same_run(seqrec.Recommender(same), seqrec.Recommender(unbroken))
    assert_alike(moved, unbroken)

    (lists, metrics), *others = (
        on_eight_devices(served, tmp_path / "a", mesh)
        for mesh in (None, {"data": 4}, {"data": 1, "model": 4})
    )
    assert metrics["queries"] == 101 and len(lists[1]) == 59
    for other_lists, other_metrics in others:
        assert other_metrics == metrics
        assert [*map(ids, other_lists)] == [*map(ids, lists)]


def costs(model, items, mesh, **options):
    objective, constants, epoch = setup(model, items, **options, **on(*mesh))
    compiled = Stepper(objective, constants).compile(call_of(epoch, 0, objective))
    return exchanged_bytes(compiled), device_bytes(compiled)


def test_a_sampled_step_exchanges_as_much_for_any_catalogue(on_eight_devices):
    # At a usual size, where the compiler would split more than it should.
    options = {"loss.negatives": 2048, "train.batch_size": 32, "model.max_length": 50}
    small, large = (
        on_eight_devices(costs, "sasrec", items, (2, 4), **options)
        for items in (12_068, 1_000_000)
    )
    rows = (2 * 32 * 50 + 2048) * 16 * 4  # Gradients, weights and two moments travel.
    assert 4 * rows < small[0] == large[0] < 4.2 * rows
    table = 1_000_000 * 16 * 4  # With its moments, a device holds 3/4 as much.
    assert 0.7 * table < large[1] - small[1] < table


def test_the_exact_softmax_brings_no_table_together(on_eight_devices):
    exchanged, _ = on_eight_devices(costs, "sasrec", 99_999, (1, 4), loss="softmax")
    assert 0 < exchanged < 20_000


def test_our_parts_train_inside_a_users_pmap(on_eight_devices):
    one, four = (on_eight_devices(own_pmap.train, devices) for devices in (1, 4))
    assert four[0] > 4 and four[-1] < 1
    np.testing.assert_allclose(four[:10], one[:10], rtol=1e-3)


@pytest.mark.parametrize("mesh", [(1, 2), (2, 1)])
def test_a_mesh_needs_its_devices(log, mesh):
    with pytest.raises(seqrec.UsageError, match="=2 needs more devices than the 1"):
        train(log, "sasrec", **on(*mesh))
