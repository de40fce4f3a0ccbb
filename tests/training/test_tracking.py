import jax
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import (
    EventAccumulator,
)
from tensorboard.util.tensor_util import make_ndarray

from seqrec_jax.config import settings
from seqrec_jax.config.models import MODELS
from tests.logs import RATED_HEADER, slow, tastes, train, write_rows


def test_a_callback_and_tensorboard_get_the_log_and_the_results(log, tmp_path):
    events = []
    run = train(log, "gru4rec", callback=events.append, tensorboard=tmp_path).run
    *epochs, last = events
    losses = [(entry["step"], entry["loss"]) for entry in run.log]
    assert [(event.step, event.values["train/loss"]) for event in epochs] == losses
    assert last.values["test/mrr@20"] == run.metrics["test"]["mrr@20"]

    board = EventAccumulator(str(tmp_path / "gru4rec")).Reload()
    written = [
        (x.step, make_ndarray(x.tensor_proto)) for x in board.Tensors("train/loss")
    ]
    assert written == [(step, pytest.approx(loss)) for step, loss in losses]
    assert {"validation/ndcg@10", "test/ndcg@10"} <= set(board.Tags()["tensors"])


@pytest.mark.parametrize("model", ["gru4rec", slow("deep-autoencoder"), "blend"])
def test_another_seed_and_other_knobs_compile_nothing(log, tmp_path, model):
    split = {}
    if MODELS[model].encodes:
        log, split = write_rows(tmp_path / "r.csv", tastes(), RATED_HEADER), {"seed": 0}
    first, compiled = train(log, model, split=split), []
    knobs = {
        name: 0.9 * value
        for name, value in settings.flatten(first.config).items()
        if name.endswith(("dropout", "rate", "boost", "momentum", "averaging"))
    }

    def note(event, seconds, **details):
        if event.endswith(
            ("jaxpr_to_mlir_module_duration", "backend_compile_duration")
        ):
            compiled.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        second = train(log, model, seed=1, split=split, **knobs, train={"epochs": 2})
        assert compiled == [] and second.run.log[0]["loss"] != first.run.log[0]["loss"]
        jax.jit(lambda x: x + 1)(1)
        assert compiled  # The listener does hear.
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
