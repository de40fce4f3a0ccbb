"""The order of a run: learn, validate, refit, test, and refit again for serving."""

from typing import Any

from jax.sharding import Mesh

from seqrec_jax.config.schema import Config
from seqrec_jax.data.splits import Part
from seqrec_jax.ranking.answers import Answers
from seqrec_jax.ranking.fitted import Fitted, States
from seqrec_jax.training.learners import learner_of
from seqrec_jax.training.loop import Loop
from seqrec_jax.training.material import Material

_LAST_PART = {"none": Part.TRAIN, "validation": Part.VALIDATION, "all": Part.TEST}


def last_part(config: Config) -> Part:
    """The served state has learned the events up to this part."""
    return _LAST_PART[config.train.refit]


def last_part_before_test(config: Config) -> Part:
    """The tested state has learned the events up to this part."""
    return min(last_part(config), Part.VALIDATION)


def fit(material: Material, mesh: Mesh, loop: Loop) -> States:
    """Runs the stages that the loop's journal has yet to finish, and notes the metrics.

    Each part is evaluated by a state that has not learned it.
    """
    config, journal = material.config, loop.journal
    last, before_test = last_part(config), last_part_before_test(config)

    def note_metrics(state: Fitted, part: Part) -> Answers:
        sections, answers = state.evaluate(config, mesh, material.split, part)
        for name, values in sections.items():
            journal.metrics.setdefault(name, {}).update(values)
        return answers

    # Only the tested state outlives its part: with many items, each is large.
    tested, answers, earlier_stages = None, None, 0
    for part in list(Part)[: last + 1]:
        state = weights = None
        learner = learner_of(material, part, mesh, journal)
        stages = learner.stages()
        for stage in stages[journal.stage - earlier_stages :]:
            weights = loop.run(stage)
        earlier_stages += len(stages)
        if stages and weights is None:  # This part was done before the run was resumed.
            continue
        state = learner.fitted(weights)
        if part is Part.TRAIN:
            note_metrics(state, Part.VALIDATION)
        if part is before_test:
            answers = note_metrics(state, Part.TEST)
            tested, loop.trees["tested"] = state, weights
    if tested is None:
        learner = learner_of(material, before_test, mesh, journal)
        tested = learner.fitted(loop.trees["tested"])
    assert state
    return States(tested, state, loop.trees.get("pretrained"), answers)


def validate(material: Material, mesh: Mesh, loop: Loop) -> dict[str, Any]:
    """Only the start of `fit`, up to the validation metrics. Nothing is tested."""
    learner, weights = learner_of(material, Part.TRAIN, mesh, loop.journal), None
    for stage in learner.stages():
        weights = loop.run(stage)
    state = learner.fitted(weights)
    return state.evaluate(material.config, mesh, material.split, Part.VALIDATION)[0]
