"""Runs recipes from `configs/`, or a model's defaults, and prints a table.

python benchmarks/recipes.py configs/*.cfg
python benchmarks/recipes.py sasrec:beauty gru4rec:diginetica
"""

import sys
import tempfile

from harness import machine, print_row, run_train

_METRICS = ("recall@10", "ndcg@10", "recall@20", "mrr@20", "rmse")


def flags_of(run: str) -> list[str]:
    if run.endswith(".cfg"):
        return [f"--flagfile={run}"]
    model, _, data = run.partition(":")
    return [f"--model={model}", f"--data={data}"]


def main(runs: list[str]) -> None:
    print(machine(), end="\n\n")
    print_row("run", *_METRICS, "seconds", "peak GB", header=True)
    for run in runs:
        with tempfile.TemporaryDirectory() as folder:
            metrics, seconds, peak = run_train(*flags_of(run), f"--workdir={folder}")
        test = metrics["test"]
        scores = (f"{test[name]:.4f}" if name in test else "" for name in _METRICS)
        print_row(f"`{run}`", *scores, f"{seconds:.0f}", f"{peak:.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
