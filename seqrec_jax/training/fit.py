"""The order of a run: learn, validate, refit, test, and refit again for serving."""

from typing import Any

from jax.sharding import Mesh

from seqrec_jax.config.schema import Config
from seqrec_jax.data.splits import Part
from seqrec_jax.errors import NotANumberError
from seqrec_jax.ranking.answers import Answers
from seqrec_jax.ranking.fitted import Fitted, States
from seqrec_jax.training.checkpoints import Journal
from seqrec_jax.training.learners import learner_of
from seqrec_jax.training.loop import Loop
from seqrec_jax.training.material import Material

_LAST_PART = {"none": Part.TRAIN, "validation": Part.VALIDATION, "all": Part.TEST}


class DivergedError(NotANumberError):
    """With the best `weights` before it, if any. They have learned up to `part`."""

    def __init__(self, cause: object, part: Part = Part.TRAIN, weights: Any = None):
        super().__init__(str(cause))
        self.part, self.weights = part, weights

    @property
    def refit(self) -> str:
        """The `train.refit` of a run that ends with those weights."""
        return list(_LAST_PART)[self.part]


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

    # Only the tested state outlives its part: with many items, each is large.
    tested, answers, earlier_stages = None, None, 0
    for part in list(Part)[: last + 1]:
        state = weights = None
        learner = learner_of(material, part, mesh, journal)
        stages = learner.stages()
        for stage in stages[journal.stage - earlier_stages :]:
            try:
                weights = loop.run(stage)
            except NotANumberError as error:
                best = loop.trees.get("best" if stage.watch else "tested")
                raise DivergedError(error, Part(max(part - 1, 0)), best) from None
        earlier_stages += len(stages)
        if stages and weights is None:  # This part was done before the run was resumed.
            continue
        state = learner.fitted(weights)
        if part is Part.TRAIN:
            _note_metrics(state, material, mesh, journal, Part.VALIDATION)
        if part <= before_test:
            loop.trees["tested"] = weights
        if part is before_test:
            answers = _note_metrics(state, material, mesh, journal, Part.TEST)
            tested = state
    if tested is None:
        learner = learner_of(material, before_test, mesh, journal)
        tested = learner.fitted(loop.trees["tested"])
    assert state
    return States(tested, state, loop.trees.get("pretrained"), answers)


def salvage(error: DivergedError, material: Material, mesh: Mesh, loop: Loop) -> States:
    """The run as if it had ended with its best state, and refitted no further."""
    journal = loop.journal
    state = learner_of(material, error.part, mesh, journal).fitted(error.weights)
    if error.part is Part.TRAIN:
        _note_metrics(state, material, mesh, journal, Part.VALIDATION)
    answers = _note_metrics(state, material, mesh, journal, Part.TEST)
    return States(state, state, loop.trees.get("pretrained"), answers)


def _note_metrics(
    state: Fitted, material: Material, mesh: Mesh, journal: Journal, part: Part
) -> Answers:
    sections, answers = state.evaluate(material.config, mesh, material.split, part)
    for name, values in sections.items():
        journal.metrics.setdefault(name, {}).update(values)
    return answers


def validate(material: Material, mesh: Mesh, loop: Loop) -> dict[str, Any]:
    """Only the start of `fit`, up to the validation metrics. Nothing is tested."""
    learner, weights = learner_of(material, Part.TRAIN, mesh, loop.journal), None
    for stage in learner.stages():
        weights = loop.run(stage)
    state = learner.fitted(weights)
    return state.evaluate(material.config, mesh, material.split, Part.VALIDATION)[0]
