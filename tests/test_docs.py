import re
import shlex
import shutil
from pathlib import Path

import pytest

from seqrec_jax.cli.flags import parse_flags
from seqrec_jax.config import settings
from seqrec_jax.config.own_code import is_own
from seqrec_jax.config.resolve import check
from seqrec_jax.models.own_checks import checked
from tests.logs import quick_settings, walks, write_rows
from tests.own import resolved

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))


def run_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    names = {"__name__": __name__}
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return names


def test_the_python_examples_run(tmp_path, monkeypatch):
    names = run_examples("python.md", tmp_path, monkeypatch)
    assert names["lists"]["sequence_id"].tolist() == list("111222")
    assert names["maps"].shape == (2, 2, 2, 2)
    assert names["value"] == pytest.approx(1.61, abs=0.2)  # log(5), before training.


def test_the_experiments_examples_run(tmp_path, monkeypatch):
    names = run_examples("experiments.md", tmp_path, monkeypatch)
    assert [row["model"] for row in names["study"].rows] == ["kNN", "kNN, 5", "Popular"]
    assert "Cedar" in Path("study.html").read_text("utf-8")
    assert len(names["search"].trials) == 3 and names["values"]["test/ndcg@10"] > 0.3


def test_the_own_code_passes_its_checks(tmp_path, monkeypatch):
    names = run_examples("own-code.md", tmp_path, monkeypatch)
    assert checked(resolved(model=names["Recent"], loss=names["hinge"]))


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    lines = re.findall(r"^seqrec (.*)", "".join(blocks).replace("\\\n", ""), re.M)
    return [shlex.split(line, comments=True) for line in lines]


def test_every_command_has_flags_that_it_and_its_model_take():
    commands = [each for page in PAGES for each in commands_of(page)]
    assert len(commands) > 30
    for name, *flags in commands:
        _, given = parse_flags(name, [x for x in flags if "flagfile" not in x])
        if name in ("train", "tune", "scale") and not is_own(given.get("model")):
            check(settings.build(given))


@pytest.mark.parametrize("page", ["guide", "serving", "evaluation", "runs"])
def test_the_commands_on_ones_own_log_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clicks = [(at, x) for at, each in enumerate(walks(900)) for x in each]
    rows = [(at, f"sku-{x[1:]}", 10**9 + n) for n, (at, x) in enumerate(clicks)]
    for name in "clicks", "clicks-1", "sessions":
        write_rows(f"{name}.csv", rows[:3000])
    for name in "next-week", "clicks-2":
        write_rows(f"{name}.csv", rows[3000:])
    write_rows("until-this-week.csv", rows)
    Path("sold-out.txt").write_text("sku-8\n")
    small = settings.as_flags(quick_settings("core-ave") | {"train.epochs": 1})
    if page != "guide":
        cli("train", "--data=clicks.csv", "--workdir=run", *small)
        shutil.copytree("run", "last-week")
    commands = commands_of(ROOT / f"docs/{page}.md")
    for command in commands:
        status, output, errors = cli(*command, *small * (command[0] == "train"))
        assert status == 0, errors
        assert output or Path("lists.parquet").exists()
    assert commands


def test_links_between_pages_lead_somewhere():
    links = [
        page.parent / target
        for page in (*PAGES, ROOT / "CONTRIBUTING.md")
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))
    ]
    assert links and [link for link in links if not link.exists()] == []


def test_every_recipe_has_flags_that_its_model_takes(monkeypatch):
    monkeypatch.chdir(ROOT)
    recipes = list(Path("configs").rglob("*.cfg"))
    assert recipes
    for recipe in recipes:
        check(settings.build(parse_flags("train", [f"--flagfile={recipe}"])[1]))
