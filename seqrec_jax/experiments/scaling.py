"""`scale`: how fast a model trains over devices, widths, lengths and catalogues."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax

from seqrec_jax.config import settings
from seqrec_jax.config.models import find_model
from seqrec_jax.config.resolve import check, resolve
from seqrec_jax.config.scaling import OVER_DEVICES, STUDIES, Plan
from seqrec_jax.config.schema import Config, MeshConfig
from seqrec_jax.config.settings import Settings
from seqrec_jax.data.sources import Dataset, load_dataset, with_source
from seqrec_jax.data.splits import Part
from seqrec_jax.errors import UsageError
from seqrec_jax.experiments.timing import Timing, product_rate, timed
from seqrec_jax.experiments.workload import generated_log
from seqrec_jax.parallel.backend import backend
from seqrec_jax.parallel.mesh import first_devices
from seqrec_jax.preparation import prepared, statistics_of
from seqrec_jax.training.checkpoints import Journal
from seqrec_jax.training.learners import learner_of
from seqrec_jax.training.progress import Progress
from seqrec_jax.training.stages import Stage

Row = dict[str, Any]

_USUAL_LENGTH = 50
_FEWEST_TARGETS, _FEWEST_STEPS = 200_000, 32  # In an epoch of a generated log.


def scale(data: Any = None, *, quiet: bool = False, **options: Any) -> list[Row]:
    """Times training steps, and returns a row for each point of each study.

    Args:
      data: As for `train`. By default each row gets a generated log of its own shape.
      quiet: Show no progress.
      **options: The flags of `seqrec scale`: `model="sasrec"`, `devices=[1, 2]`.
    """
    names = {each.name for each in dataclasses.fields(Plan)}
    plan = Plan(**{k: options.pop(k) for k in names & options.keys()})
    asked, table = with_source(settings.build(settings.from_user(options)), data)
    check(asked)
    work = _Work(asked, table, plan, data is None and "data" not in options)
    progress = Progress(quiet or jax.process_index() > 0)
    # All are planned first, so that a mistake does not wait for the timings.
    points = [
        (study, *point) for study in work.studies() for point in work.points(study)
    ]
    precision = asked.train.precision or backend().precision
    peak = 1e12 * plan.peak_tflops if plan.peak_tflops else product_rate(precision)

    @functools.cache
    def timing(config: Config, items: int) -> Timing | None:
        return timed(work.stage(config, items), plan.seconds)

    rows = []
    for number, (study, config, items) in enumerate(points, 1):
        progress.note(f"Timing {number} of {len(points)}: {study}")
        if found := timing(config, items):
            rows.append(_row(study, config, items, found, peak))
    return _with_efficiency(rows)


class _Work:
    """Settings that are not given come from one log, so they are alike in all rows."""

    def __init__(self, asked: Config, table: Any, plan: Plan, generated: bool) -> None:
        entry, name = find_model(asked.model.name), asked.model.name
        if entry.counts:
            raise UsageError(f"--model={name} takes no steps; name a neural model.")
        if generated and entry.encodes:
            raise UsageError(f"--model={name} needs ratings; pass --data.")
        self._asked, self._plan, self._generated = asked, plan, generated
        if generated:
            length = asked.model.max_length or _USUAL_LENGTH
            self._dataset = self._generate(plan.catalogues[0], length, _FEWEST_TARGETS)
        else:
            self._dataset = load_dataset(asked, table)
        self._statistics = statistics_of(self._dataset.config, self._dataset.split)

    def studies(self) -> list[str]:
        chosen = self._plan.studies
        if chosen and "catalogue" in chosen and not self._generated:
            raise UsageError("The catalogue study makes its own logs; remove --data.")
        skipped = {
            "catalogue": not self._generated,
            "length": self._resolved({}).model.max_length is None,
            **dict.fromkeys(("weak", "table"), self._devices() == [1]),
        }
        return list(chosen or (name for name in STUDIES if not skipped.get(name)))

    def points(self, study: str) -> Iterator[tuple[Config, int]]:
        plan, items, mesh = self._plan, self._statistics.items, self._asked.mesh
        usual = self._resolved({"mesh.data": mesh.data or 1})
        if study == "catalogue":
            yield from ((usual, size) for size in plan.catalogues)
        elif study not in OVER_DEVICES:
            name = "model.dim" if study == "width" else "model.max_length"
            for size in plan.widths if study == "width" else plan.lengths:
                yield self._resolved({name: size, "mesh.data": usual.mesh.data}), items
        else:
            for count in self._devices():
                shape = (1, count) if study == "table" else (count, 1)
                rows = (usual.train.batch_size or 1) * (count if study == "weak" else 1)
                changed = dataclasses.replace(usual, mesh=MeshConfig(*shape))
                yield settings.replace(changed, {"train.batch_size": rows}), items

    def stage(self, config: Config, items: int) -> Stage:
        split = self._dataset.split
        if self._generated:
            assert config.model.max_length and config.train.batch_size
            length = config.model.max_length
            step = config.train.batch_size * (config.train.window or length)
            targets = max(_FEWEST_STEPS * step, _FEWEST_TARGETS)
            split = self._generate(items, length, targets).split
        material = prepared(config, split, self._statistics).material
        mesh = first_devices(config.mesh)
        return learner_of(material, Part.TRAIN, mesh, Journal()).stages()[-1]

    def _devices(self) -> list[int]:
        most = jax.device_count()
        doubling = {*(2**power for power in range(most.bit_length())), most}
        chosen = sorted(self._plan.devices or doubling)
        if chosen[-1] > most:
            raise UsageError(
                f"--devices asks for {chosen[-1]}, and there are {most}; lower it, or "
                "pass --simulate=N."
            )
        return chosen

    def _resolved(self, changes: Settings) -> Config:
        config = settings.replace(self._dataset.config, changes)
        return resolve(config, self._statistics, self._dataset.protocol)

    def _generate(self, items: int, length: int, targets: int) -> Dataset:
        return load_dataset(
            *with_source(self._asked, generated_log(items, length, targets))
        )


def _row(study: str, config: Config, items: int, found: Timing, peak: float) -> Row:
    devices = config.mesh.data * config.mesh.model
    on_cpu = jax.default_backend() == "cpu"
    # A process's CPU devices share its cores, and so its peak.
    sharing = jax.local_device_count() if on_cpu else 1
    return {
        "study": study,
        "device": "simulated cpu" if sharing > 1 else jax.devices()[0].device_kind,
        "devices": devices,
        "mesh": f"{config.mesh.data}x{config.mesh.model}",
        "rows": config.train.batch_size,
        "width": config.model.dim,
        "length": config.model.max_length,
        "items": items,
        "targets_per_s": found.targets_per_s,
        "step_ms": found.step_ms,
        "efficiency": None,
        "mb_per_device": found.device_bytes / 1e6,
        "mb_exchanged": found.exchanged_bytes / 1e6,
        "share_of_peak": found.flops_per_s / (peak * -(-devices // sharing)),
    }


def _with_efficiency(rows: list[Row]) -> list[Row]:
    """The rate of each device, over that in its study's first row."""
    for _, study in itertools.groupby(rows, lambda row: row["study"]):
        rates = [(row, row["targets_per_s"] / row["devices"]) for row in study]
        for row, rate in rates:
            row["efficiency"] = rate / rates[0][1]
    return rows
