"""The results of finished runs on one split, with their uncertainty."""

import functools
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from seqrec_jax.config.models import find_model, reads_ratings
from seqrec_jax.config.schema import RANKING_METRICS, Config
from seqrec_jax.config.studies import metrics_named
from seqrec_jax.data.sources import IN_MEMORY, Dataset, has_catalogue, load_catalogue
from seqrec_jax.data.splits import Part
from seqrec_jax.errors import UsageError
from seqrec_jax.experiments import uncertainty
from seqrec_jax.experiments.folders import Folder
from seqrec_jax.experiments.uncertainty import Scores
from seqrec_jax.files import write_atomically
from seqrec_jax.loading import load
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.ranking.answers import Answers
from seqrec_jax.ranking.metrics import gains
from seqrec_jax.recommender import Recommender
from seqrec_jax.run_folder import Results, RunFolder
from seqrec_jax.summary import in_words
from seqrec_jax.text_tables import Table, as_csv

_FEWEST_USERS = 30  # Fewer are likely no people, but sites or a placeholder.


def is_seeded(config: Config) -> bool:
    """Whether another seed gives other scores."""
    return not find_model(config.model.name).counts or config.eval.candidates != "all"


def titles_of(dataset: Dataset, listing: Any = None) -> dict[str, str]:
    config = dataset.config
    is_gone = config.data.items == IN_MEMORY and listing is None
    if is_gone or not has_catalogue(config.data):
        return {}
    return load_catalogue(config, dataset.split.events.item_ids, listing).titles()


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What `compare` found. It prints, and shows in a notebook, as its table.

    Attributes:
      results: Each model's finished runs.
      metrics: The table's. The first is the one that is tested.
      dataset: The split that all were trained and tested on.
      titles: The items', if there is a catalogue.
      recommender: Opens a model's first run, given its label.
      failures: Why a run is missing, by its folder.
      over_seeds: False where it describes one trained model, and not its recipe.
    """

    results: dict[str, list[Results]]
    metrics: tuple[str, ...]
    dataset: Dataset
    titles: dict[str, str]
    recommender: Callable[[str], Recommender]
    failures: dict[str, str] = field(default_factory=dict)
    over_seeds: bool = True

    @classmethod
    def of_folder(
        cls,
        folder: Folder,
        dataset: Dataset,
        titles: dict[str, str],
        models: Mapping[str, str],
    ) -> "Study":
        """`models` names the user's own encoders again, by label."""
        manifest = folder.manifest()
        assert manifest
        finished: dict[str, list[RunFolder]] = {}
        failures = {}
        for label, names in manifest["runs"].items():
            for name in names:
                if (run := RunFolder(folder.path / "runs" / name)).finished:
                    finished.setdefault(label, []).append(run)
                else:
                    failures[name] = manifest["failures"].get(
                        name, "It has yet to run."
                    )

        def recommender(label: str) -> Recommender:
            if label not in finished:
                cure = f"use one of {', '.join(finished)}" if finished else "none has"
                raise UsageError(f"{label} has no finished run; {cure}.")
            # Through `folder`, which keeps a temporary one alive.
            path = folder.path / finished[label][0].path.relative_to(folder.path)
            return load(path, model=models.get(label))

        results = {k: [run.results() for run in runs] for k, runs in finished.items()}
        metrics = tuple(manifest["metrics"])
        return cls(results, metrics, dataset, titles, recommender, failures)

    @classmethod
    def of_run(
        cls, recommender: Recommender, dataset: Dataset, titles: dict[str, str]
    ) -> "Study":
        run, config = recommender.run, recommender.config
        if not (answers := run.states.answers):
            mesh = make_mesh(Config().mesh)
            _, answers = run.states.tested.evaluate(
                config, mesh, dataset.split, Part.TEST
            )
        results = Results(config, run.hashes, run.metrics, run.log, answers)
        metrics = metrics_named(None, reads_ratings(config.model))
        return cls(
            {config.model.name: [results]},
            metrics,
            dataset,
            titles,
            lambda _: recommender,
            over_seeds=False,
        )

    @property
    def rated(self) -> bool:
        return self.metrics == ("rmse",)

    @functools.cached_property
    def clusters(self) -> tuple[np.ndarray, str]:
        """Each test query's user, or else its sequence; and which of the two."""
        split = self.dataset.split
        owners = split.events.sequences.owners()[split.queries(Part.TEST)]
        users = split.events.users()[owners]
        if split.events.user_ids and len(np.unique(users)) >= _FEWEST_USERS:
            return users, "users"
        return owners, "sequences"

    def scores(self, label: str, metric: str, where: Any = slice(None)) -> Scores:
        """Of all test queries, or of the chosen ones."""
        runs = self.results[label]
        values = (_values(run.answers, metric, where) for run in runs)
        seeded = self.over_seeds and is_seeded(runs[0].config)
        return Scores.of(values, self.clusters[0][where], seeded)

    @functools.cached_property
    def rows(self) -> list[dict[str, Any]]:
        """Those of `results.csv`, best first. None stands for what cannot be known."""
        first, sign = self.metrics[0], 1 if self.rated else -1
        tested = {label: self.scores(label, first) for label in self.results}
        labels = sorted(tested, key=lambda label: sign * tested[label].mean)
        p_values = uncertainty.against_best([tested[x] for x in labels], 0)
        rows = []
        for label, p_value in zip(labels, p_values, strict=True):
            runs = self.results[label]
            row: dict[str, Any] = {"model": label, "seeds": len(runs)}
            for metric in dict.fromkeys(
                self.metrics + RANKING_METRICS * (not self.rated)
            ):
                scores = self.scores(label, metric)
                mean, reach = scores.mean, uncertainty.half_width(scores)
                ends = {f"{metric}_low": mean - reach, f"{metric}_high": mean + reach}
                row |= {metric: mean} | ends
            row |= {
                "difference": tested[label].mean - tested[labels[0]].mean,
                "p_value": p_value,
                "train_s": float(np.mean([seconds_of(run) for run in runs])),
                "parameters": runs[0].metrics.get("model", {}).get("parameters"),
            }
            rows.append({k: None if v != v else v for k, v in row.items()})
        return rows

    @property
    def labels(self) -> list[str]:
        """The models that have a finished run, best first."""
        return [row["model"] for row in self.rows]

    def table(self) -> Table:
        def estimate(row: dict[str, Any], metric: str) -> str:
            mean, high = row[metric], row[f"{metric}_high"]
            return f"{mean:.4f}" + ("" if high is None else f" ± {high - mean:.4f}")

        def tested(row: dict[str, Any]) -> list[str]:
            if row is self.rows[0]:
                return ["best", ""]
            p = row["p_value"]
            text = "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
            return [f"{row['difference']:+.4f}", text]

        first, *others = self.metrics
        header = [
            "model",
            first,
            "vs best",
            "p",
            *others,
            "seeds",
            "time",
            "parameters",
        ]
        rows = [
            [
                *(row["model"], estimate(row, first), *tested(row)),
                *(estimate(row, metric) for metric in others),
                *(str(row["seeds"]), f"{row['train_s']:,.1f} s"),
                f"{row['parameters'] or 0:,}",
            ]
            for row in self.rows
        ]
        best = np.argmin if self.rated else np.argmax
        bold = [
            (int(best([row[metric] for row in self.rows])), header.index(metric))
            for metric in self.metrics
            if len(rows) > 1
        ]
        return Table(header, rows, self._note(), bold)

    def _note(self) -> str:
        notes = []
        if self.results:
            protocol = next(iter(self.results.values()))[0].metrics["protocol"]
            clusters, kind = self.clusters
            notes.append(
                f"{len(clusters):,} test queries of {len(np.unique(clusters)):,} "
                f"{kind}; {in_words(protocol)}. Intervals are 95%, over seeds and "
                f"{kind}. p is of a paired test of {self.metrics[0]} against the best, "
                "with Holm's correction for all pairs."
            )
        seeds = [len(x) for x in self.results.values() if is_seeded(x[0].config)]
        if 1 in seeds:
            notes.append("Intervals and tests need at least two seeds.")
        elif 2 in seeds:
            notes.append(
                "With only two seeds, even a large gap may not be significant."
            )
        notes += [f"{name} is missing: {why}" for name, why in self.failures.items()]
        return " ".join(notes)

    def write_tables(self, folder: str | os.PathLike[str]) -> None:
        """As `results.csv`, `results.md` and `results.tex`."""
        table = self.table()
        texts = {"md": f"{table.markdown()}\n", "tex": f"{table.latex()}\n"}
        for suffix, text in (texts | {"csv": as_csv(self.rows)}).items():
            write_atomically(Path(folder, f"results.{suffix}").expanduser(), text)

    def __repr__(self) -> str:
        return self.table().markdown()

    def _repr_html_(self) -> str:
        return self.table().html()


def seconds_of(run: Results) -> float:
    """Only a study's first seed compiles its steps, so that time is left out."""
    timing = run.metrics["timing"]
    return timing["total_s"] - timing["compile_s"]


def _values(answers: Answers | None, metric: str, where: Any) -> np.ndarray:
    """A value for each query, whose mean is the metric."""
    assert answers
    if metric != "rmse":
        return gains(metric, answers.ranks_Q[where])
    squares = np.square(answers.errors_Q[where])
    root = math.sqrt(squares.mean())
    # The tangent of the square root, which carries each query's share of the noise.
    return (squares / root + root) / 2 if root else squares
