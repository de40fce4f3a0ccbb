import contextlib
import re
import threading
import time
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo as cudnn

import seqrec_jax as seqrec
from seqrec_jax.parallel import backend
from seqrec_jax.training import checkpoints
from seqrec_jax.training.feed import call_of
from seqrec_jax.training.stepper import trace_steps
from tests.logs import train
from tests.training.test_step import setup

ACCELERATORS = {"tpu": ("tpu", {}), "cuda": ("gpu", {"compute_capability": "9.0"})}


@contextlib.contextmanager
def pretending(name, **device):
    """What tracing asks of an accelerator, and of cuDNN."""
    found = SimpleNamespace(
        default_backend=lambda: name, local_devices=lambda: [SimpleNamespace(**device)]
    )
    with (
        mock.patch.object(backend, "jax", found),
        mock.patch.object(cudnn, "check_cudnn_version", lambda: 91900),
    ):
        yield


def lowered(platform, model, **options):
    name, device = ACCELERATORS[platform]
    with pretending(name, **device):
        # A seed of its own, so that no other backend's trace is reused.
        seed = 1000 + len(platform)
        objective, constants, epoch = setup(model, 40, **options, seed=seed)
        traced = trace_steps(objective, constants, call_of(epoch, 0, objective))
        types = {str(x.dtype) for x in jax.tree.leaves(traced.out_info)}
        return traced.lower(lowering_platforms=(platform,)).as_text(), types


@pytest.mark.parametrize("platform", ACCELERATORS)
@pytest.mark.parametrize(
    ("model", "options"),
    [("sasrec", {"loss": "softmax"}), ("gru4rec", {"loss": "bpr-max"}), ("blend", {})],
)
def test_the_step_lowers_for_accelerators(platform, model, options):
    text, types = lowered(platform, model, **options)
    assert re.search(r"dot_general.*bf16", text) and "callback" not in text
    assert types <= {"float32", "int32"}


@pytest.mark.xdist_group("eight_devices")
@pytest.mark.parametrize(("length", "devices"), [(8, 1), (8, 2), (7, 2)])
def test_cuda_fuses_attention_at_the_lengths_that_cudnn_takes(
    on_eight_devices, length, devices
):
    options = {"model.max_length": length, "mesh.data": devices}
    text, _ = on_eight_devices(lowered, "cuda", "bert4rec", **options)
    assert ("__cudnn$fmha" in text) == (length == 8)


def test_a_gpu_without_bfloat16_keeps_float32():
    with pretending("gpu", compute_capability="7.5"):
        assert backend.backend().precision == "float32" and not backend.backend().cudnn


def test_bfloat16_learns_as_float32_does(log):
    half, full = (
        train(log, "sasrec", **precision).run
        for precision in ({"train.precision": "bfloat16"}, {})
    )
    losses = [[entry["loss"] for entry in run.log] for run in (half, full)]
    assert losses[0] != losses[1] and losses[0] == pytest.approx(losses[1], rel=0.02)
    with pytest.raises(seqrec.UsageError, match=r"ignores --train\.precision"):
        train(log, "pop", **{"train.precision": "bfloat16"})


def test_an_accelerator_saves_in_the_background(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "backend", lambda: backend.ACCELERATOR)
    go, save = threading.Event(), checkpoints.save_arrays
    monkeypatch.setattr(checkpoints, "save_arrays", lambda *x: go.wait(60) and save(*x))
    snapshots = checkpoints.Snapshots(tmp_path / "a", time.monotonic())
    journal = checkpoints.Journal(step=3)
    snapshots.save(journal, lambda: {"state": [np.arange(4)]})
    journal.step += 1
    assert not snapshots.due() and snapshots.load() is None
    go.set()
    snapshots.wait()
    saved, trees = snapshots.load()
    assert saved.step == 3 and trees["state"][0].tolist() == [0, 1, 2, 3]

    (tmp_path / "file").touch()
    failing = checkpoints.Snapshots(tmp_path / "file", time.monotonic())
    failing.save(journal, dict)
    with pytest.raises(OSError):
        failing.wait()


def test_a_flag_writes_a_profiler_trace(log, tmp_path):
    train(log, "sasrec", profile=tmp_path)
    (trace,) = tmp_path.rglob("*.xplane.pb")
    assert b"_train_steps" in trace.read_bytes()
