import csv
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import seqrec_jax as seqrec
from seqrec_jax.cli.flags import parse_flags
from seqrec_jax.cli.reference import reference_page
from seqrec_jax.config import settings
from seqrec_jax.config.resolve import check
from tests.logs import ids, quick_settings, train, write_log

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    sessions = [["a,b", "007", "=1", "x", "x"], ["a,b", "007", "7", "x", "x"]]
    train(write_log(folder / "log.csv", sessions), "item-knn", workdir=folder / "run")
    return f"--workdir={folder / 'run'}"


def test_a_runs_flagfile_repeats_it(cli, timed_log, tmp_path):
    flags = settings.as_flags(
        quick_settings("gru4rec") | {"data": timed_log, "seed": 3}
    )
    status, first, notes = cli("train", *flags, f"--workdir={tmp_path}/a")
    assert status == 0 and "ndcg@10" in first and "recommends" in first
    assert "targets/s" in notes and "seen items are excluded" in notes
    flagfile = f"--flagfile={tmp_path}/a/config.cfg"
    assert cli("train", flagfile, f"--workdir={tmp_path}/b")[1] == first

    status, again, notes = cli("train", *flags, f"--workdir={tmp_path}/a")
    assert (status, again) == (0, first) and "finished" in notes
    evaluated = json.loads(cli("evaluate", f"--workdir={tmp_path}/a", "--json")[1])
    assert evaluated["test"] == seqrec.load(tmp_path / "a").metrics["test"]


def test_a_later_flag_overrides_a_flagfile(tmp_path):
    (tmp_path / "a.cfg").write_text("# A comment\n--model.dim=8\n--seed=1\n")
    _, given = parse_flags(
        "train", ["--seed=5", f"--flagfile={tmp_path}/a.cfg", "--model.dim=4"]
    )
    assert given == {"seed": 1, "model.dim": 4}


def test_recommend_prints_csv_with_ids_as_typed(cli, run):
    status, out, _ = cli("recommend", run, '--items=unknown,"a,b"', "--k=2")
    rows = list(csv.reader(out.splitlines()))
    assert (status, rows[0]) == (0, ["rank", "item_id", "score"])
    assert [row[:2] for row in rows[1:]] == [["1", "007"], ["2", "=1"]]
    assert float(rows[1][2]) == pytest.approx(2 / 22)


def test_allow_and_deny_files(cli, run, tmp_path):
    (tmp_path / "allow").write_bytes("\ufeff7\r\n007\r\n\r\n=1\r\n".encode())
    (tmp_path / "deny").write_text("007")
    out = cli(
        "recommend",
        run,
        "--items=",
        f"--allow={tmp_path}/allow",
        f"--deny={tmp_path}/deny",
    )[1]
    assert [row[1] for row in csv.reader(out.splitlines()[1:])] == ["=1", "7"]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_recommend_for_a_whole_log(cli, run, tmp_path, name):
    (tmp_path / "new.tsv").write_text("Visitor\tSKU\n01\t7\n1\tnew\n01\t007\n")
    out = tmp_path / name
    assert cli("recommend", run, f"--data={tmp_path}/new.tsv", f"--out={out}", "--k=2")[
        :2
    ] == (0, "")
    found = pd.read_csv(out, dtype=str) if name == "out.csv" else pd.read_parquet(out)
    loaded = seqrec.load(run.partition("=")[2])
    assert list(found) == ["sequence_id", "rank", "item_id", "score"]
    assert found["sequence_id"].tolist() == ["01", "01", "1", "1"]
    assert found["item_id"].tolist() == ids(
        loaded.recommend(["7", "007"], 2) + loaded.recommend([], 2)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "use one of train"),
        ("train --quiet", "has no flag --quiet. See seqrec train --help."),
        ("train --model.dimm=3", "Did you mean --model.dim?"),
        ("train --model=gru4rec --model.heads=2", "ignores --model.heads"),
        ("train --model.dim=wide", "--model.dim"),
        ("train log.csv", "--name=value"),
        ("train --flagfile=missing.cfg", "missing.cfg"),
        ("train --data=missing.csv", "no file or benchmark missing.csv"),
        ("train --mesh.data=999", "more devices"),
        ("evaluate", "--workdir"),
        ("evaluate --workdir=missing", "holds no run"),
        ("evaluate RUN --model=pop", "a run of item-knn"),
        ("evaluate RUN --model.dim=3", "no flag --model.dim"),
        ("recommend RUN", "--items"),
        ("recommend RUN --items=7 --k=0", "from 1 to"),
        ("recommend RUN --items=7 --allow=missing.txt", "missing.txt"),
        ("recommend RUN --items=7 --out=a.xlsx", ".parquet"),
        ("recommend RUN --data=a.csv --out=./a.csv", "overwrite the input"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(cli, run, arguments, message):
    status, out, errors = cli(
        *(run if each == "RUN" else each for each in arguments.split())
    )
    assert (status, out) == (2, "")
    assert message in errors and errors.count("\n") == 1


@pytest.mark.parametrize(
    "arguments", [["--help"], ["train", "--help"], ["train", "--model=x"]]
)
def test_help_and_mistakes_do_not_wait_for_jax(arguments):
    run = f"import sys, seqrec_jax.cli.main as m; m.main({arguments})"
    code = f"{run}; print(*sys.modules)"
    modules = (
        subprocess.check_output([sys.executable, "-c", code], text=True)
        .splitlines()[-1]
        .split()
    )
    assert "absl.flags" in modules and "jax" not in modules


def test_training_does_not_wait_for_scipys_sparse_matrices():
    code = "import sys, seqrec_jax.runs; print('scipy.sparse' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_the_flag_reference_is_current():
    assert (ROOT / "docs/flags.md").read_text() == reference_page() + "\n"


@pytest.mark.parametrize(
    "recipe", sorted((ROOT / "configs").rglob("*.cfg")), ids=lambda p: p.name
)
def test_each_recipe_is_valid(recipe, monkeypatch):
    monkeypatch.chdir(ROOT)
    config = settings.build(parse_flags("train", [f"--flagfile={recipe}"])[1])
    check(config)
    assert recipe.stem.startswith(f"{config.model.name}-{config.data.source}")
