"""Runs the recipes behind `docs/findings.md`, and rewrites that page's tables.

python benchmarks/findings.py

Runs are kept under `runs/findings/`, so the same command resumes. Remove that folder to
measure afresh.
"""

import functools
import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from claims import autoencoders, bert4rec, core, recurrent, s3rec
from claims.results import Finding, Result, title
from harness import machine, run_command

_PAGE = Path("docs/findings.md")
_GENERATED = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end -->)", re.DOTALL)
PAPERS = {
    "The recurrent models": recurrent.FINDINGS,
    "BERT4Rec": bert4rec.FINDINGS,
    "CORE": core.FINDINGS,
    "S3-Rec": s3rec.FINDINGS,
    "The deep autoencoder": autoencoders.FINDINGS,
}
OPEN = [*s3rec.OPEN, *core.OPEN]


@functools.cache
def metrics_of(recipe: str, folder: str, evaluate: str | None) -> dict[str, Any]:
    """The run's own metrics, or those under another flag, which are kept beside it."""
    if evaluate is None:
        flags = f"--flagfile=configs/{recipe}.cfg", f"--workdir={folder}"
        return run_command("train", *flags).metrics
    own, kept = metrics_of(recipe, folder, None), Path(f"{folder}{evaluate}.json")
    if not kept.exists():
        again = run_command("evaluate", f"--workdir={folder}", evaluate).metrics
        kept.write_text(json.dumps(again))
    return own | json.loads(kept.read_text())


def result_of(recipe: str, finding: Finding) -> Result:
    folder = f"runs/findings/{Path(recipe).name}"
    return Result(folder, metrics_of(recipe, folder, finding.evaluate), finding.metric)


def verdict(parts: dict[str, bool]) -> str:
    failed = [name for name, held in parts.items() if not held]
    if len(failed) == len(parts):
        return "**No**."
    return f"**Partly**: not for {', nor '.join(failed)}." if failed else "**Yes**."


def cells(finding: Finding) -> Iterator[str]:
    results = [result_of(recipe, finding) for recipe in finding.recipes.values()]
    figures = [
        f"[{label}](../configs/{recipe}.cfg) {result.score:.4f}"
        + (f" ({finding.beside(result)})" if finding.beside else "")
        for (label, recipe), result in zip(
            finding.recipes.items(), results, strict=True
        )
    ]
    candidates = results[0].metrics["protocol"]["candidates"]
    measure = f"{title(finding.metric)} ± {results[0].noise:.3f}"
    yield finding.claim
    yield "<br>".join([f"`{finding.data}`, {candidates}, {measure}", *figures])
    if finding.parts:
        yield f"{verdict(finding.parts(*results))} {finding.caveat}".strip()


def tables() -> Iterator[str]:
    numbers = itertools.count(1)
    for paper, findings in PAPERS.items():
        yield f"\n## {paper}\n"
        yield "| | published claim | our test figures | held |\n|---|---|---|---|"
        yield from (f"| {next(numbers)} | {' | '.join(cells(x))} |" for x in findings)
    yield "\n## What the papers left open\n\n| question | our test figures |\n|---|---|"
    yield from (f"| {' | '.join(cells(finding))} |" for finding in OPEN)
    yield f"\nMeasured on {machine()}.\n"


def main() -> None:
    os.chdir(Path(__file__).parents[1])  # Recipes name each other from here.
    text, page = "\n".join(tables()), _PAGE.read_text(encoding="utf-8")
    _PAGE.write_text(_GENERATED.sub(lambda _: text, page), encoding="utf-8")


if __name__ == "__main__":
    main()
