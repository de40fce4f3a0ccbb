import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import seqrec_jax as seqrec
from seqrec_jax.config import settings
from seqrec_jax.data import sources
from seqrec_jax.experiments import comparison
from seqrec_jax.experiments.folders import Folder
from tests.logs import RATED_HEADER, quick_settings, tastes, train, write_rows

SHARED = {k: v for k, v in quick_settings("gru4rec").items() if k != "model"}


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    """It has tests of its own."""
    monkeypatch.setattr(comparison, "write_if_possible", lambda *_: None)


def compare(log, models=("pop", "gru4rec"), **options):
    return seqrec.compare(log, models, quiet=True, **{"seeds": 2} | SHARED | options)


@pytest.fixture(scope="module")
def kept(timed_log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return compare(timed_log, workdir=folder), folder


def scores(study):
    return [{k: v for k, v in row.items() if k != "train_s"} for row in study.rows]


def test_the_table_describes_the_runs(kept, timed_log):
    study, folder = kept
    best, pop = study.rows
    runs = [seqrec.load(folder / f"runs/gru4rec/seed-{seed}") for seed in (0, 1)]
    for metric in ("ndcg@10", "recall@5", "mrr@20"):
        mean = np.mean([run.metrics["test"][metric] for run in runs])
        assert best[f"{metric}_low"] < best[metric] == pytest.approx(mean)
    assert (best["model"], best["seeds"], pop["seeds"]) == ("gru4rec", 2, 1)
    assert pop["p_value"] < 0.05 and best["p_value"] is None
    assert best["parameters"] == runs[0].metrics["model"]["parameters"]
    alone = train(timed_log, "gru4rec", seed=1, **{"train.refit": "validation"})
    assert (runs[1].config, runs[1].run.hashes) == (alone.config, alone.run.hashes)
    assert runs[1].metrics["test"] == alone.metrics["test"]

    saved = pd.read_csv(folder / "results.csv")
    assert saved["ndcg@10"].tolist() == pytest.approx([best["ndcg@10"], pop["ndcg@10"]])
    for text in (*(x.read_text() for x in folder.glob("results.[mt]*")), repr(study)):
        assert f"{best['ndcg@10']:.4f}" in text
    assert "<td>gru4rec</td>" in study._repr_html_()
    assert "<td>ndcg@10</td>" in runs[0]._repr_html_()


def test_a_stopped_study_resumes_and_reads_once(kept, timed_log, tmp_path, monkeypatch):
    def stop(event):
        if event.run == "gru4rec/seed-1" and event.values.get("train/epoch") == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(timed_log, workdir=tmp_path, callback=stop)
    events, reads, read = [], [], sources.read_source
    monkeypatch.setattr(sources, "read_source", lambda *x: reads.append(x) or read(*x))
    resumed = compare(timed_log, workdir=tmp_path, callback=events.append)
    assert {event.run for event in events} == {"gru4rec/seed-1"} and len(reads) == 1
    assert scores(resumed) == scores(kept[0])


def test_a_study_grows_but_refuses_to_change(kept, timed_log, log, tmp_path):
    folder, events = shutil.copytree(kept[1], tmp_path / "moved"), []
    models = ["gru4rec", "item-knn"]
    grown = compare(timed_log, models, workdir=folder, callback=events.append)
    assert [x.run for x in events] == ["item-knn/seed-0"] and len(grown.rows) == 2
    with pytest.raises(seqrec.UsageError, match=r"--model\.dim was 16"):
        compare(timed_log, workdir=folder, **{"model.dim": 8})
    with pytest.raises(seqrec.UsageError, match="other data"):
        compare(pd.read_csv(log)[:-9], workdir=folder)
    with FileLock(folder / ".lock"), pytest.raises(seqrec.UsageError, match="Another"):
        compare(timed_log, workdir=folder)


def test_flagfiles_shared_flags_and_a_failed_run(cli, timed_log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wild.cfg").write_text("--model=gru4rec\n--train.learning_rate=1e38\n")
    (tmp_path / "=1+1.cfg").write_text("--model=item-knn\n--model.neighbours=3\n")
    shared = SHARED | {"data": timed_log, "model.neighbours": 7}
    status, out, notes = cli(
        "compare",
        "--models=wild.cfg, item-knn,=1+1.cfg",
        *("--seeds=1", "--workdir=study", *settings.as_flags(shared)),
    )
    assert status == 1 and "wild/seed-0 failed" in notes and "Traceback" not in notes
    assert "--model.neighbours applies to item-knn." in notes and "NaN" in out
    rows = csv.DictReader((tmp_path / "study/results.csv").open())
    assert {row["model"] for row in rows} == {"item-knn", "'=1+1"}
    runs = tmp_path.glob("study/runs/*/*/metrics.json")
    assert {seqrec.load(x.parent).config.model.neighbours for x in runs} == {3, 7}


def test_a_study_offers_only_its_finished_runs(kept, tmp_path):
    folder = shutil.copytree(kept[1], tmp_path / "study")
    for path in folder.glob("runs/gru4rec/*/metrics.json"):
        path.unlink()
    study = seqrec.Study.of_folder(Folder("study", folder), kept[0].dataset, {}, {})
    with pytest.raises(seqrec.UsageError, match=r"no finished run; use one of pop\.$"):
        study.recommender("gru4rec")


def test_a_runs_own_flagfile_brings_its_data_but_no_leak(cli, timed_log, tmp_path):
    for name in "ab":
        train(timed_log, "item-knn", workdir=tmp_path / name)
    files = [f"{tmp_path}/{name}/config.cfg" for name in "ab"]
    assert "--train.refit=all" in (tmp_path / "a/config.cfg").read_text()
    study = seqrec.compare(models=[*files, "pop"], seed=7, quiet=True)
    assert [row["model"] for row in study.rows] == [*files, "pop"]
    assert study.rows[1]["p_value"] == 1
    config = study.recommender(files[0]).config
    assert (config.train.refit, config.seed) == ("validation", 7)


def test_one_seed_gives_no_interval(timed_log):
    study = compare(timed_log, seeds=1)
    best, pop = study.rows
    assert best["ndcg@10_low"] is pop["p_value"] is None and pop["ndcg@10_low"]
    assert "at least two seeds" in repr(study)


def test_seeds_share_a_random_split(cli, tmp_path):
    path = write_rows(tmp_path / "ratings.csv", tastes(), RATED_HEADER)
    flags = settings.as_flags(quick_settings("u-autorec") | {"data": path})
    arguments = "--models=u-autorec", "--seeds=2", f"--workdir={tmp_path}/s", "--json"
    (row,) = json.loads(cli("compare", *flags[1:], *arguments)[1])["rows"]
    runs = [seqrec.load(tmp_path / f"s/runs/u-autorec/seed-{n}") for n in (0, 1)]
    first, second = (run.metrics["test"] for run in runs)
    assert first["baseline_rmse"] == second["baseline_rmse"]
    assert row["rmse"] == pytest.approx((first["rmse"] + second["rmse"]) / 2)
    assert runs[1].evaluate()["test"] == pytest.approx(second)
    assert "Held out" in seqrec.report(tmp_path / "s").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Pass --models"),
        ("--models=pop,pop", "pop twice"),
        ("--models=pop,sasrek", "Did you mean sasrec"),
        ("--models=pop,gone.cfg", "no flagfile gone.cfg"),
        ("--models=pop,typo.cfg", "typo.cfg: seqrec train has no flag --model.dimm"),
        ("--models=pop,u-autorec", "no metric in common"),
        ("--models=pop,item-knn --model.heads=2", "ignores --model.heads"),
        ("--models=pop,ignored.cfg", "ignored: --model=pop ignores --model.dim"),
        ("--models=time.cfg,last.cfg", "one --split.method for the whole study"),
        ("--models=pop,sasrec-f", "sasrec-f: --model=sasrec-f needs an item catalogue"),
        ("--models=pop --train.refit=all", "never learns test events"),
        ("--models=pop --seeds=0", "--seeds is 0"),
        ("--models=pop --metrics=auc", "--metrics has 'auc'"),
        ("--models=pop --split.test_share=0", "no test queries"),
        ("--models=pop --workdir=.", "has a results.csv"),
    ],
)
def test_mistakes_come_first(cli, timed_log, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    files = {
        "typo.cfg": "--model.dimm=3",
        "ignored.cfg": "--model=pop\n--model.dim=3",
        "time.cfg": "--split.method=time",
        "last.cfg": "--split.method=leave-one-out",
        "results.csv": "mine",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    status, _, error = cli(
        "compare", f"--data={timed_log}", "--workdir=s", *flags.split()
    )
    assert status == 2 and message in error and error.count("\n") == 1
    assert {path.name for path in tmp_path.iterdir()} == files.keys()
