import re
from pathlib import Path

import pytest

from seqrec_jax.cli.flags import parse_flags
from seqrec_jax.config import settings
from seqrec_jax.config.resolve import check

ROOT = Path(__file__).parents[1]


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    assert names["lists"]["sequence_id"].tolist() == list("111222")
    assert names["maps"].shape == (2, 2, 2, 2)
    assert names["value"] == pytest.approx(1.61, abs=0.2)  # log(5), before training.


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
