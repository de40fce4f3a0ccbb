"""Scores a finished run again, under other settings or on other data."""

import dataclasses
from typing import Any

from seqrec_jax.config import settings
from seqrec_jax.config.models import reads_ratings
from seqrec_jax.config.resolve import eval_settings, excludes_seen, refuse_unread
from seqrec_jax.config.schema import Config, MeshConfig, SplitConfig
from seqrec_jax.config.settings import Settings
from seqrec_jax.data import overlap
from seqrec_jax.data.benchmarks import BENCHMARKS
from seqrec_jax.data.sources import load_dataset, read_sessions, with_source
from seqrec_jax.data.splits import Part, Split, by_sequence
from seqrec_jax.errors import UsageError
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.ranking.evaluation import protocol_of
from seqrec_jax.run_folder import Run


def evaluate_again(run: Run, source: Any, given: Settings) -> dict[str, Any]:
    """The tested state's test metrics. See `Recommender.evaluate`."""
    for name in given:
        section = name.partition(".")[0]
        if section not in ("data", "split", "eval", "mesh") or name == "data.items":
            raise UsageError(f"Evaluation ignores --{name}; remove it.")
    if given.get("eval.exclude_seen") == "auto":
        usual = excludes_seen(run.metrics["data"]["repeat_share"])
        given = given | {"eval.exclude_seen": usual}
    if "eval.candidates" in given:  # Another protocol has its own number of negatives.
        given = {"eval.negatives": None} | given
    asked = settings.replace(run.config, given)
    refuse_unread(asked)
    given = given | eval_settings(asked)
    split, config = _test_split(
        run, given.get("data") if source is None else source, given
    )
    report, _ = run.states.tested.evaluate(
        config, make_mesh(config.mesh), split, Part.TEST
    )
    protocol = protocol_of(config) | {"refit": run.config.train.refit}
    return report | {"protocol": protocol}


def _test_split(run: Run, source: Any, given: Settings) -> tuple[Split, Config]:
    """The events to test on, and the settings that chose them."""
    saved = dataclasses.replace(run.config, mesh=MeshConfig())
    config, table = with_source(saved, source)
    is_other = table is not None or config.data.source != saved.data.source
    is_benchmark = config.data.source in BENCHMARKS
    if is_other:
        config = settings.replace(config, {"data.test": None, "train.refit": "none"})
    if is_other and is_benchmark:  # It brings its own sessions.
        own = BENCHMARKS[config.data.source].protocol
        cuts = {k: v for k, v in own.items() if k.startswith("data.")}
        config = settings.replace(config, {"data.session_gap": None} | cuts)
    if "split.method" in given or "data.test" in given or (is_other and is_benchmark):
        config = dataclasses.replace(config, split=SplitConfig())
    config = settings.replace(config, given)

    # A test file's ratings are predicted from those of the run's own data.
    rated = reads_ratings(config.model)
    if rated and is_other and not is_benchmark and config.split.method is None:
        config = dataclasses.replace(config, split=SplitConfig())
    if "data.test" in given and rated:
        split, config, *_ = load_dataset(config, table)
    elif "data.test" in given:
        only = {"data": given["data.test"], "data.test": None}
        split = _all_queries(settings.replace(config, only), None)
    elif is_other and not (is_benchmark or rated) and config.split.method is None:
        split = _all_queries(config, table)
    else:
        split, config, *_ = dataset = load_dataset(config, table)
        is_same = dataset.fingerprint == run.hashes.data
        if (is_same or source is None) and config.cuts != saved.cuts:
            raise UsageError(
                "Another split of the run's own data could test on events that the "
                "model has learned; remove the --split and filter flags."
            )
        if is_same:
            return split, config
        if source is None:
            raise UsageError(
                f"{saved.data.source} has changed since this run; to score the run on "
                "it as it is now, name it with --data."
            )
    _refuse_learned_targets(run, split)
    return split, config


def _all_queries(config: Config, table: Any) -> Split:
    return by_sequence(read_sessions(config.data, table).train, 0, 0)


def _refuse_learned_targets(run: Run, split: Split) -> None:
    queries = split.queries(Part.TEST)
    learned = overlap.share_learned(run.learned_sample, split.events, queries)
    if learned > overlap.BY_CHANCE:
        raise UsageError(
            f"The model has learned about {learned:.0%} of these test targets, so the "
            "metrics would flatter it; pass events that it has not seen."
        )
