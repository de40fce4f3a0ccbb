"""Runs each model's recipe on each benchmark, and rewrites `docs/leaderboard.md`.

python benchmarks/leaderboard.py

A recipe is `MODEL-BENCHMARK.cfg` under `configs/`. Runs are kept under `runs/recipes/`,
so the same command resumes. Remove that folder to measure afresh.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from claims.results import title
from harness import machine, recipe_run, rewrite

from seqrec_jax.config.models import MODELS
from seqrec_jax.run_folder import RunFolder

# Each table's metrics. The first orders it.
BOARDS = {
    "beauty": ("recall@10", "ndcg@10"),
    "diginetica": ("recall@20", "mrr@20"),
}
_PUBLISHED = re.compile(r"^# Published: (.*)", re.MULTILINE)


def budget(folder: Path) -> str:
    """The epochs that it ran; and whether their limit, not validation, stopped it."""
    config, _, _, log, _ = RunFolder(folder).results()
    epochs = sum(entry["stage"].startswith("train") for entry in log)
    if not epochs:
        return ""
    return f"{epochs}, its limit" if epochs == config.train.epochs else str(epochs)


def rows(benchmark: str) -> Iterator[list[str]]:
    for model in MODELS:
        for path in Path("configs").rglob(f"{model}-{benchmark}.cfg"):
            recipe = str(path.relative_to("configs").with_suffix(""))
            folder, run = recipe_run(recipe)
            test = run.metrics["test"]
            scores = " / ".join(f"{test[name]:.4f}" for name in BOARDS[benchmark])
            published = "".join(_PUBLISHED.findall(path.read_text()))
            link = f"[`{model}`](../{path.as_posix()})"
            yield [link, scores, published, budget(folder), f"{run.seconds:.0f}"]


def tables() -> Iterator[str]:
    for benchmark, metrics in BOARDS.items():
        yield f"\n## `{benchmark}`\n"
        scores = " / ".join(map(title, metrics))
        yield f"| model | {scores} | published | epochs | seconds |"
        yield "|---" * 5 + "|"
        for cells in sorted(rows(benchmark), key=lambda cells: cells[1], reverse=True):
            yield f"| {' | '.join(cells)} |"
    yield f"\nMeasured on {machine()}.\n"


if __name__ == "__main__":
    rewrite("docs/leaderboard.md", lambda _: "\n".join(tables()))
