import csv

import jax
import numpy as np
import pytest

import seqrec_jax as seqrec
from seqrec_jax.config import settings
from seqrec_jax.data.sources import load_dataset
from seqrec_jax.experiments import costs, scaling_report
from seqrec_jax.experiments.workload import generated_log
from seqrec_jax.training.stages import Stage
from tests.logs import quick_settings
from tests.training.test_step import setup

QUICK = {"model": "core-ave", "model.dim": 8, "model.max_length": 4, "seconds": 0.01}
QUICK |= {"loss.negatives": 8, "train.batch_size": 32}


def test_a_generated_log_trains_on_every_item_in_full_rows():
    split = load_dataset(settings.build({}), generated_log(1000, 7)).split
    found = split.statistics()
    assert (found.items, found.longest_history, found.targets) == (1000, 7, 1001)


@pytest.mark.parametrize(("items", "tile"), [(40, None), (48, 16)])
def test_flops_by_hand(items, tile, monkeypatch):
    monkeypatch.setattr("seqrec_jax.losses.blocked._layout", lambda *_: (8, tile))
    options = {"loss": "softmax", "model.max_length": 4, "model.dim": 8}
    objective, constants, epoch = setup("sasrec", items, **options)
    stage = Stage("", objective, constants, None, None, 1)
    inner = quick_settings("sasrec")["model.inner_dim"]
    a_position = 4 * 8 * 8 + 2 * 8 * inner + 2 * 4 * 8 + items * 8
    # Two rows of four; a product has two more for its gradients.
    assert costs.step_flops(stage, epoch) == pytest.approx(6 * 8 * a_position, rel=0.01)


def exchanged_in_a_loop():
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("a",))

    def summed(x):
        return jax.lax.fori_loop(0, 5, lambda _, x: x * jax.lax.psum(x, "a"), x)

    spec = jax.sharding.PartitionSpec("a")
    function = jax.shard_map(summed, mesh=mesh, in_specs=spec, out_specs=spec)
    return costs.exchanged_bytes(jax.jit(function).lower(np.ones((2, 3, 7))).compile())


@pytest.mark.xdist_group("eight_devices")
def test_exchanged_bytes_by_hand(on_eight_devices):
    assert on_eight_devices(exchanged_in_a_loop) == 5 * 3 * 7 * 4


@pytest.mark.xdist_group("eight_devices")
def test_a_study_over_simulated_devices(on_eight_devices):
    plan = {"studies": "strong,weak,table", "devices": [1, 2], "catalogues": [20_000]}
    rows = on_eight_devices(seqrec.scale, quiet=True, **QUICK, **plan)
    shapes = [(row["mesh"], row["rows"] // rows[0]["rows"]) for row in rows]
    assert shapes[1::2] == [("2x1", 1), ("2x1", 2), ("1x2", 1)]
    one, two, *_, split = rows
    assert one["mb_exchanged"] == 0 < two["mb_exchanged"]
    assert two["efficiency"] == pytest.approx(
        two["targets_per_s"] / one["targets_per_s"] / 2
    )
    assert (
        one["mb_per_device"] - split["mb_per_device"] > 0.5 * 3 * 20_000 * 8 * 4 / 2e6
    )
    assert {row["device"] for row in rows} == {"simulated cpu"}
    assert "Simulated devices" in scaling_report.table(rows).markdown()


def test_the_command_writes_a_table_and_plots(cli, tmp_path):
    flags = *settings.as_flags(QUICK), "--catalogues=5000,9000", "--studies=catalogue"
    status, output, _ = cli("scale", f"--workdir={tmp_path}", *flags)
    assert status == 0 and output == (tmp_path / "scaling.md").read_text()
    rows = list(csv.DictReader((tmp_path / "scaling.csv").read_text().splitlines()))
    assert [(x["items"], x["device"]) for x in rows] == [
        ("5000", "cpu"),
        ("9000", "cpu"),
    ]
    assert all(float(row["share_of_peak"]) > 0 for row in rows)
    assert (tmp_path / "scaling.png").read_bytes().startswith(b"\x89PNG")
    status, _, errors = cli("scale", f"--workdir={tmp_path}", *flags)
    assert status == 2 and "would be overwritten" in errors


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--devices=1,x", "whole numbers"),
        ("--devices=2", "--simulate=N"),
        ("--studies=depth", "some of strong"),
        ("--seconds=0", "above 0"),
        ("--simulate=0", "from 1 to"),
        ("--model=pop", "takes no steps"),
        ("--model=u-autorec", "pass --data"),
        ("--data=shop --studies=catalogue", "remove --data"),
    ],
)
def test_a_mistake_is_named(cli, flags, message):
    status, _, errors = cli("scale", *flags.split())
    assert status == 2 and message in errors
