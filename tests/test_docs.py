import re
from pathlib import Path

import pytest

from seqrec_jax.cli.flags import parse_flags
from seqrec_jax.config import settings
from seqrec_jax.config.resolve import check
from seqrec_jax.models.own_checks import checked
from tests.own import resolved

ROOT = Path(__file__).parents[1]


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


def test_links_between_pages_lead_somewhere():
    links = [
        page.parent / target
        for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8"))
    ]
    assert links and [link for link in links if not link.exists()] == []


def test_every_recipe_has_flags_that_its_model_takes(monkeypatch):
    monkeypatch.chdir(ROOT)
    recipes = list(Path("configs").rglob("*.cfg"))
    assert recipes
    for recipe in recipes:
        check(settings.build(parse_flags("train", [f"--flagfile={recipe}"])[1]))
