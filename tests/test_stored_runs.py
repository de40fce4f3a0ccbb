"""Run folders that earlier releases wrote still open, repeat and resume.

Each archive in `stored/` holds a log, the folders trained on it, and `expected.json`:
each run's options and its list after i1, i8, or a study's and a search's rows. They are
never written again.
"""

import json
import tarfile
from pathlib import Path

import pytest

import seqrec_jax as seqrec
from seqrec_jax.standalone import Exported
from tests.logs import ids

FINISHED = [
    *((1, name) for name in ("sasrec", "gru4rec", "item-knn")),
    *((2, name) for name in ("sasrec", "parallel-rnn", "hrnn-all")),
    *((3, name) for name in ("core-trm", "s3rec", "bert4rec", "i-autorec")),
    (4, "blend"),
    *(("4-baselines", name) for name in ("fpmc", "ncf", "sgnn-hn", "hstu")),
    *(("4-baselines", name) for name in ("session-knn", "sequential-rules")),
]


@pytest.fixture
def expected(version, tmp_path, monkeypatch):
    return unpacked(f"format-{version}", tmp_path, monkeypatch)


def unpacked(name, tmp_path, monkeypatch):
    path = Path(__file__).with_name("stored") / f"{name}.tar.gz"
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def assert_recommends(recommender, stored, tolerance):
    found = recommender.recommend(["i1", "i8"], k=5)
    assert ids(found) == ids(stored)
    assert dict(found) == pytest.approx(dict(stored), abs=tolerance)


@pytest.mark.parametrize(("version", "name"), FINISHED)
def test_a_finished_run_serves_evaluates_and_is_saved_again(expected, name, cli):
    loaded = seqrec.load(name)
    assert_recommends(loaded, expected[name]["list"], 1e-5)
    assert loaded.evaluate()["test"] == pytest.approx(loaded.metrics["test"])
    loaded.save("copy")
    assert_recommends(seqrec.load("copy"), expected[name]["list"], 1e-5)
    status, _, notes = cli(
        "train", f"--flagfile={name}/config.cfg", f"--workdir={name}"
    )
    assert status == 0 and "already finished" in notes


@pytest.mark.parametrize(
    ("version", "name"), [(1, "gru4rec"), (2, "sasrec"), (3, "core-trm"), (4, "blend")]
)
def test_a_stopped_run_resumes_to_the_same_model(expected, name):
    options, listed = expected[name].values()
    resumed = seqrec.train("log.csv", workdir=f"{name}-stopped", quiet=True, **options)
    assert resumed.metrics["timing"]["resumed_from_step"] == 48
    assert_recommends(resumed, listed, 1e-3)


@pytest.mark.parametrize("version", ["4-baselines"])
def test_an_export_serves_and_a_newer_one_is_refused(expected):
    assert_recommends(Exported("export"), expected["fpmc"]["list"], 1e-5)
    Path("export/export.json").write_text('{"format_version": 99}')
    with pytest.raises(ValueError, match="format version 99"):
        Exported("export")


def test_a_study_and_a_search_open_and_go_on(tmp_path, monkeypatch):
    stored = unpacked("experiments-1", tmp_path, monkeypatch)
    events, options = [], {"quiet": True, "model": "item-knn"}
    study = seqrec.compare(
        "log.csv", ["pop", "item-knn"], workdir="study", callback=events.append
    )
    assert not events and study.rows == [pytest.approx(x) for x in stored["rows"]]
    search = seqrec.tune("log.csv", trials=4, workdir="search", **options)
    assert search.trials[:-1] == stored["trials"]
    assert "Trial 0 has the defaults" in seqrec.report("search").read_text()
