"""The order of a run: learn, validate, refit, test, and refit again for serving."""

import time
from typing import Any, NamedTuple

from jax.sharding import Mesh

from seqrec_jax.config.schema import Config
from seqrec_jax.data.splits import Part, Split
from seqrec_jax.models.build import build_model
from seqrec_jax.models.counting import CountingModel
from seqrec_jax.ranking.evaluation import evaluate
from seqrec_jax.ranking.fitted import Fitted
from seqrec_jax.training.loop import Loop
from seqrec_jax.training.stages import main_stage, refit_stage

_LAST_PART = {"none": Part.TRAIN, "validation": Part.VALIDATION, "all": Part.TEST}


class States(NamedTuple):
    """The state that was tested, and the one that serves. Often they are the same."""

    tested: Fitted
    served: Fitted


def last_part_before_test(config: Config) -> Part:
    """The tested state has learned the events up to this part."""
    return min(_LAST_PART[config.train.refit], Part.VALIDATION)


def fit(config: Config, split: Split, mesh: Mesh, loop: Loop) -> States:
    """Runs the stages that the loop's journal has yet to finish, and notes the metrics.

    Each part is evaluated by a state that has not learned it.
    """
    journal, last = loop.journal, _LAST_PART[config.train.refit]
    before_test = last_part_before_test(config)
    for part in list(Part)[journal.stage : last + 1]:
        fitted = _learn(config, split, part, mesh, loop)
        for held_out, after in (
            (Part.VALIDATION, Part.TRAIN),
            (Part.TEST, before_test),
        ):
            if part == after:
                report = evaluate(fitted.ranker(config, mesh), split, held_out)
                for section, values in report.items():
                    journal.metrics.setdefault(section, {}).update(values)
        if part == before_test:
            loop.trees["tested"] = fitted.weights
    if last == before_test:
        return States(fitted, fitted)
    return States(Fitted(split.learned(before_test)[0], loop.trees["tested"]), fitted)


def _learn(config: Config, split: Split, part: Part, mesh: Mesh, loop: Loop) -> Fitted:
    began = time.perf_counter()
    vocabulary, sequences = split.learned(part)
    model = build_model(config.model, len(vocabulary))
    if isinstance(model, CountingModel):
        fitted = Fitted(vocabulary, model.fit(sequences))
        entry: dict[str, Any] = {
            "stage": f"count-{part.name.lower()}",
            "targets": int((sequences.positions() > 0).sum()),
            "seconds": time.perf_counter() - began,
        }
        loop.journal.log.append(entry)
        return fitted
    if part is Part.TRAIN:
        stage = main_stage(config, split, vocabulary, sequences, mesh)
    else:
        is_new = split.parts[split.parts <= part] == part
        name = f"refit-{part.name.lower()}"
        stage = refit_stage(
            name, config, vocabulary, sequences, is_new, loop.journal.best_epoch
        )
    return Fitted(vocabulary, loop.run(model, stage))
