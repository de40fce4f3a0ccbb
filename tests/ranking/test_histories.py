import numpy as np
import pytest

import seqrec_jax as seqrec
from seqrec_jax.data.sequences import Sequences, offsets_of
from seqrec_jax.models.attention import sasrec
from seqrec_jax.ranking import scorers
from seqrec_jax.ranking.histories import Histories
from seqrec_jax.training import reranking, stages
from tests.logs import quick_settings, walks, write_log

LENGTH = 20
MODEL = sasrec(1, 8, max_length=LENGTH)


def every_prefix(lengths):
    sequences = Sequences(
        np.zeros(sum(lengths), np.int32), offsets_of(np.array(lengths))
    )
    return Histories.within(sequences, sequences.owners(), np.arange(sum(lengths)) + 1)


def items_read(histories):
    windows, window, last = histories.windows(LENGTH, MODEL)
    assert (windows.starts[window] + last + 1 == histories.ends).all()
    assert (last < windows.lengths[window]).all() and windows.lengths.max() <= LENGTH
    return last + 1


@pytest.mark.parametrize("stride", [1, 2, 5])
def test_a_stride_costs_only_a_long_historys_oldest_items(stride):
    lengths = [3, 20, 21, 24, 333, 1, 100]
    exact = every_prefix(lengths)
    full = np.minimum(exact.ends - exact.starts, LENGTH)
    lost = full - items_read(exact._replace(stride=stride))
    assert (lost.min(), lost.max()) == (0, stride - 1)
    assert not lost[exact.ends - exact.starts <= LENGTH].any()
    assert not lost[np.cumsum(lengths) - 1].any()


def test_a_stride_divides_the_positions_to_encode():
    exact = every_prefix([1019])
    assert exact.positions(LENGTH, MODEL) == 1000 * LENGTH
    assert exact._replace(stride=5).positions(LENGTH, MODEL) == 201 * LENGTH


def test_no_reported_metric_comes_from_strides(tmp_path, monkeypatch):
    strides, queries = [], scorers.NeuralScorer.queries

    def noted(scorer, histories):
        strides.append(histories.stride)
        return queries(scorer, histories)

    monkeypatch.setattr(scorers.NeuralScorer, "queries", noted)
    for module in stages, reranking:
        monkeypatch.setattr(module, "CHEAP_POSITIONS", 0)
    log = write_log(tmp_path / "log.csv", walks(60, length=(50, 51)), times=True)
    given = {"train.epochs": 2, "train.refit": "none", "split.validation_share": 0.3}
    seqrec.train(log, quiet=True, **quick_settings("blend") | given)
    # Two epochs and the reranker's examples; then validation's folds, and the test.
    assert strides == [2] * 3 + [1] * 5
