"""The files of a run. `docs/runs.md` describes the format."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from seqrec_jax.config import settings
from seqrec_jax.config.models import find_model, pretrains
from seqrec_jax.config.schema import Config
from seqrec_jax.data.traits import Traits
from seqrec_jax.data.vocabulary import Vocabulary
from seqrec_jax.errors import UsageError
from seqrec_jax.files import (
    read_json,
    reading,
    replacing,
    sole_writer,
    write_atomically,
)
from seqrec_jax.migrations import FORMAT_VERSION, upgraded
from seqrec_jax.ranking.answers import Answers
from seqrec_jax.ranking.fitted import Fitted, States
from seqrec_jax.training.array_files import load_arrays, save_arrays

_LIBRARIES = (
    "seqrec-jax",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "orbax-checkpoint",
    "numpy",
)
_ENTRIES = (
    "config.cfg",
    "metrics.json",
    "log.jsonl",
    "snapshots",
    "tested",
    "served",
    "pretrained",
)
_SAMPLE = "learned_sample.json"
_ANSWERS = "tested/answers.npz"
_FREE_TO_CHANGE = (
    # These say where a run happens, not what it is.
    *("data", "data.test", "data.items", "mesh.data", "mesh.model", "train.precision"),
    # The hash of the events covers these.
    *("data.event_column", "data.date_column"),
)


class Hashes(NamedTuple):
    """Fingerprints of what a run depends on, beside its settings.

    Attributes:
      data: Of the events as read.
      catalogue: Of the item catalogue, if the model reads one.
      code: Of a user's own encoder and loss, by the library versions that traced them.
    """

    data: str
    catalogue: str | None
    code: dict[str, str]


@dataclass(frozen=True)
class Run:
    """A finished run, in memory.

    Attributes:
      config: The resolved settings.
      hashes: Of its other inputs.
      states: The tested and the served weights, with their vocabularies.
      metrics: The contents of `metrics.json`.
      log: An entry for each epoch.
      learned_sample: Hashes of some of the events that the tested state learned.
      served_sample: As `learned_sample`, of the served state. Old folders may lack it.
    """

    config: Config
    hashes: Hashes
    states: States
    metrics: dict[str, Any]
    log: list[dict[str, Any]]
    learned_sample: list[int]
    served_sample: list[int] | None


class Results(NamedTuple):
    """What tables and plots need of a finished run."""

    config: Config
    hashes: Hashes
    metrics: dict[str, Any]
    log: list[dict[str, Any]]
    answers: Answers | None


def _hashes(manifest: dict[str, Any]) -> Hashes:
    code = manifest.get("code_hash", {})
    return Hashes(manifest["data_hash"], manifest["catalogue_hash"], code)


def differences(
    saved: settings.Settings, had: Hashes, flat: settings.Settings, has: Hashes
) -> str | None:
    """What sets a saved run apart from this one, to end a sentence; with the cure."""
    # Whether users are hashed depends on the model, so it is compared first.
    if saved["model"] == flat["model"] and had.data != has.data:
        return (
            "on other data: the file, or how it is read, has changed. Pass a new "
            "--workdir."
        )
    for name in {"model": None} | flat | saved:
        if name not in _FREE_TO_CHANGE and flat.get(name) != saved.get(name):
            return (
                f"with another configuration: --{name} was {saved.get(name)} and is "
                f"now {flat.get(name)}. Pass the same flags, or a new --workdir."
            )
    if had.catalogue != has.catalogue:
        return (
            "with another item catalogue. Pass the same --data.items, or a new "
            "--workdir."
        )
    if any(had.code.get(key, code) != code for key, code in has.code.items()):
        return "of your encoder or loss before its code changed. Pass a new --workdir."
    return None


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.snapshots = self.path / "snapshots"

    @property
    def started(self) -> bool:
        return (self.path / "run.json").exists()

    @property
    def finished(self) -> bool:
        return self.started and (self.path / "metrics.json").exists()

    @contextlib.contextmanager
    def claimed(self, config: Config, hashes: Hashes) -> Iterator[None]:
        """Marks a new or an unfinished folder as this run's, and keeps others out."""
        self.check(config, hashes)  # Before a lock is put among someone else's files.
        with sole_writer(self.path):
            self.check(config, hashes)
            if self.finished:
                raise UsageError(
                    f"Another command has just finished the run in {self.path}; run "
                    "this one again for its results."
                )
            self._mark(config, hashes)
            yield

    def _mark(self, config: Config, hashes: Hashes) -> None:
        flat = settings.flatten(config)
        manifest = {
            "format_version": FORMAT_VERSION,
            "versions": {name: metadata.version(name) for name in _LIBRARIES},
            "data_hash": hashes.data,
            "catalogue_hash": hashes.catalogue,
            "code_hash": hashes.code,
            "config": flat,
        }
        self._write("run.json", json.dumps(manifest, indent=2))
        self._write("config.cfg", *settings.as_flags(flat))

    def check(self, config: Config, hashes: Hashes) -> None:
        """Refuses a folder that holds another run, or files that it would replace."""
        if self.started:
            saved, flat = self._manifest(), settings.flatten(config)
            if found := differences(saved["config"], _hashes(saved), flat, hashes):
                raise UsageError(f"{self.path} holds a run {found}")
        else:
            for name in _ENTRIES:
                if (self.path / name).exists():
                    raise UsageError(
                        f"{self.path} is not a run folder, and its {name} would be "
                        "overwritten. Pass a new --workdir."
                    )

    def write_log(self, log: list[dict[str, Any]]) -> None:
        self._write("log.jsonl", *map(json.dumps, log))

    def write(self, run: Run) -> None:
        """Finishes a claimed folder."""
        tested, served, pretrained, answers = run.states
        if pretrained is not None:
            save_arrays(self.path / "pretrained", pretrained)
        self._write_state("tested", tested)
        if served is not tested:
            self._write_state("served", served)
            if run.served_sample is not None:
                self._write(f"served/{_SAMPLE}", json.dumps(run.served_sample))
        self._write(f"tested/{_SAMPLE}", json.dumps(run.learned_sample))
        if answers is not None:
            arrays = {k: v for k, v in answers._asdict().items() if v is not None}
            with replacing(self.path / _ANSWERS) as draft, draft.open("wb") as file:
                np.savez_compressed(file, **arrays)
        self.write_log(run.log)
        # Last of all, since it marks the run as finished.
        self._write("metrics.json", json.dumps(run.metrics, indent=2))

    def results(self) -> Results:
        """All but the model. It needs none of the user's code."""
        if not self.started:
            raise UsageError(
                f"{self.path} holds no run; check --workdir, or train first."
            )
        manifest = self._manifest()
        if not self.finished:
            raise UsageError(
                f"The run in {self.path} is not finished; repeat its train command."
            )
        answers, log = None, self.path / "log.jsonl"
        if (path := self.path / _ANSWERS).exists():
            with reading(path), path.open("rb") as file:
                answers = Answers(**np.load(file, allow_pickle=False))
        with reading(log):
            entries = list(map(json.loads, log.read_text().splitlines()))
        config, metrics = settings.build(manifest["config"]), self._read("metrics.json")
        return Results(config, _hashes(manifest), metrics, entries, answers)

    def read(self) -> Run:
        config, hashes, metrics, log, answers = self.results()
        has_traits = bool(hashes.catalogue or config.model.bloom_rows)
        by_item = find_model(config.model.name).encodes == "items"
        has_users = bool(by_item or config.model.users)
        tested = served = self._read_state("tested", has_traits, has_users)
        if config.train.refit == "all":
            served = self._read_state("served", has_traits, has_users)
        pretrained = (
            load_arrays(self.path / "pretrained") if pretrains(config) else None
        )
        sample = f"{'tested' if served is tested else 'served'}/{_SAMPLE}"
        return Run(
            config,
            hashes,
            States(tested, served, pretrained, answers),
            metrics,
            log,
            self._read(f"tested/{_SAMPLE}"),
            self._read(sample) if (self.path / sample).exists() else None,
        )

    def _manifest(self) -> dict[str, Any]:
        manifest = self._read("run.json")
        version = manifest.get("format_version")
        if version not in range(1, FORMAT_VERSION + 1):
            raise UsageError(
                f"{self.path} has format version {version}, and this seqrec-jax reads "
                f"up to version {FORMAT_VERSION}; upgrade seqrec-jax."
            )
        return upgraded(manifest)

    def _write_state(self, name: str, state: Fitted) -> None:
        self._write_vocabulary(f"{name}/vocabulary.json", state.vocabulary)
        if state.users:
            self._write_vocabulary(f"{name}/users.json", state.users)
        save_arrays(self.path / name / "weights", state.weights)
        if traits := state.traits.present():
            save_arrays(self.path / name / "traits", traits)

    def _read_state(self, name: str, has_traits: bool, has_users: bool) -> Fitted:
        vocabulary = self._read_vocabulary(f"{name}/vocabulary.json")
        users = self._read_vocabulary(f"{name}/users.json") if has_users else None
        traits = load_arrays(self.path / name / "traits") if has_traits else {}
        weights = load_arrays(self.path / name / "weights")
        return Fitted(vocabulary, weights, Traits(**traits), users)

    def _write_vocabulary(self, name: str, vocabulary: Vocabulary) -> None:
        ids, counts = vocabulary.ids, vocabulary.counts.tolist()
        self._write(name, json.dumps({"ids": ids, "counts": counts}))

    def _read_vocabulary(self, name: str) -> Vocabulary:
        saved = self._read(name)
        return Vocabulary(saved["ids"], np.array(saved["counts"]))

    def _write(self, name: str, *lines: str) -> None:
        write_atomically(self.path / name, "".join(f"{line}\n" for line in lines))

    def _read(self, name: str) -> Any:
        return read_json(self.path / name)
