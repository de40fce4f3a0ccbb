"""What each part of `blend` is worth: the validation scores without it.

python benchmarks/ablations.py reranking beauty rsc15-100k foursquare-nyc
python benchmarks/ablations.py network beauty rsc15-100k

`reranking` takes the networks that `blend.py` keeps, and fits only the reranker again.
`network` trains afresh for each row.
"""

import argparse
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
from blend import METRICS, folder_of, pair, run
from harness import machine, print_row

import seqrec_jax as seqrec
from seqrec_jax.data.sources import load_dataset
from seqrec_jax.data.splits import Part
from seqrec_jax.models.evidence import evidence
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.ranking import blended
from seqrec_jax.ranking.blended import COUNTS, RERANKER
from seqrec_jax.training.reranking import examples, fit_reranker

Rows = Iterator[tuple[str, dict[str, float]]]

_NETWORKS = (
    "--model.state_weight=0",
    "--model.candidate_dropout=0",
    "--model.dim=64",
)


def network(data: str) -> Rows:
    yield "As it is", run(data).metrics["validation"]
    for flag in _NETWORKS:
        yield f"`{flag}`", run(data, flag).metrics["validation"]


def reranking(data: str) -> Rows:
    yield "All of it", run(data).metrics["validation"]
    kept = seqrec.load(folder_of(data)).run
    config, state, mesh = kept.config, kept.states.tested, make_mesh(kept.config.mesh)
    if config.train.refit != "none":
        raise SystemExit(f"The network of {data} has learned its validation events.")
    split, kinds = load_dataset(config).split, []

    def scored(weights: Any) -> dict[str, float]:
        changed = state._replace(weights=weights)
        return changed.evaluate(config, mesh, split, Part.VALIDATION)[0]["validation"]

    def noting_kinds(*arguments: Any) -> Any:
        found = evidence(*arguments)
        kinds[:] = [name for name, x in found.items() for _ in range(x.shape[-1])]
        return found

    with mock.patch.object(blended, "evidence", noting_kinds):
        found = examples(state.ranker(config, mesh), split, config.seed)
    assert found
    for kind in dict.fromkeys(kinds):
        blind = found._replace(features=found.features * (np.array(kinds) != kind))
        reranker = fit_reranker(blind, config.seed)
        yield f"Without the {kind}", scored(state.weights | {RERANKER: reranker})
    weights = dict(state.weights)
    for part, name in (RERANKER, "No reranker"), (COUNTS, "The network alone"):
        del weights[part]
        yield name, scored(weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=("reranking", "network"))
    parser.add_argument("benchmarks", nargs="+")
    asked = parser.parse_args()
    rows_of = reranking if asked.table == "reranking" else network
    columns = {data: dict(rows_of(data)) for data in asked.benchmarks}
    print(machine(), end="\n\n")
    print_row("", *(f"`{data}`" for data in columns), header=True)
    for row in max(columns.values(), key=len):
        cells = (
            pair([found[row][name] for name in METRICS[data]]) if row in found else ""
            for data, found in columns.items()
        )
        print_row(row, *cells)


if __name__ == "__main__":
    main()
