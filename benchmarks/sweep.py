"""Times commands and models on generated logs, and rewrites `docs/sweep.md`.

python benchmarks/sweep.py
python benchmarks/sweep.py models --models=blend,sasrec --logs=long,million

Logs and times are kept in `runs/sweep/`, so the same command resumes. Delete its
`times/` after changing the code.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import machine, rewrite, run_python
from phases import PHASES

from seqrec_jax.config import settings
from seqrec_jax.config.models import MODELS
from seqrec_jax.config.settings import Settings
from seqrec_jax.files import write_atomically

KEPT = Path("runs/sweep").absolute()
Times = dict[str, float]


class Shape(NamedTuple):
    events: int
    items: int
    length: int = 8  # Of a session. A user has four.
    held_out: float = 0.1
    known_by: float = 0.8  # Every item has occurred after this share of the events.


SIZES = {
    "tiny": Shape(2000, 200),
    "usual": Shape(100_000, 5000),
    "large": Shape(1_000_000, 5000),
}
LOGS = SIZES | {
    "wide": Shape(100_000, 50_000),
    "pairs": Shape(100_000, 5000, length=2),
    "long": Shape(100_000, 5000, length=5000),
    "few": Shape(100_000, 50),
    "growing": Shape(100_000, 20_000, known_by=1.0),
    "million": Shape(1_250_000, 1_000_000, held_out=0.002),
}
# Every model meets the other logs. `growing` matters only to a refit.
_ONLY = {"wide": ("blend", "sasrec", "gru4rec", "item-knn"), "growing": ()}
_LOADED = "seqrec.load('{run}')"
# Each command's flags, and the same in Python. `{log}` and `{run}` are paths.
COMMANDS = {
    "--help": ("--help", None),
    "inspect": ("inspect --data={log}", "seqrec.inspect('{log}')"),
    "train": (
        "train --data={log} --train.epochs=3 --workdir={out}",
        "seqrec.train('{log}', train=dict(epochs=3), workdir='{out}')",
    ),
    "evaluate": ("evaluate --workdir={run}", f"{_LOADED}.evaluate()"),
    "recommend --items": (
        "recommend --workdir={run} --items=sku-1,sku-7",
        f"{_LOADED}.recommend(['sku-1', 'sku-7'])",
    ),
    "recommend --data": (
        "recommend --workdir={run} --data={log} --out={out}.csv",
        f"list({_LOADED}.recommend_all('{{log}}'))",
    ),
    "export": ("export --workdir={run} --out={out}", f"{_LOADED}.export('{{out}}')"),
    "report": (
        "report --workdir={run} --out={out}.html",
        "seqrec.report('{run}', '{out}.html')",
    ),
    "compare": (
        "compare --data={log} --models=sasrec,item-knn --seeds=2 --train.epochs=1",
        "seqrec.compare('{log}', 'sasrec,item-knn', seeds=2, train=dict(epochs=1))",
    ),
    "tune": (
        "tune --data={log} --model=sasrec --trials=2 --train.epochs=1",
        "seqrec.tune('{log}', model='sasrec', trials=2, train=dict(epochs=1))",
    ),
    "scale": (
        "scale --data={log} --model=sasrec --studies=strong --seconds=1",
        "seqrec.scale('{log}', model='sasrec', studies=['strong'], seconds=1)",
    ),
}


def generated(name: str) -> Path:
    """Skewed clicks, of which a quarter follow from the one before."""
    folder, (events, items, length, _, known_by) = KEPT / name, LOGS[name]
    if not folder.exists():
        rng, each = np.random.default_rng(0), np.arange(events)
        clicks = (items * rng.random(events) ** 3).astype(int)
        follows = (rng.random(events) < 0.5) & (each % 2 == 1)
        clicks = np.where(follows, (np.roll(clicks, 1) * 7 + 1) % items, clicks)
        clicks[rng.permutation(int(known_by * events))[:items]] = np.arange(items)
        sessions, ids = each // length, "sku-" + pd.Series(range(items), dtype=str)
        log = {
            "user_id": sessions % -(-sessions.max() // 4),
            "session_id": sessions,
            "item_id": ids.to_numpy()[clicks],
            "timestamp": 1_700_000_000 + 10 * each,
            "rating": 1 + (clicks + rng.integers(2, size=events)) % 5,
        }
        kinds = {"item_id": ids, "kind": [f"k{item % 40}" for item in range(items)]}
        folder.mkdir(parents=True)
        pd.DataFrame(kinds).to_csv(folder / "items.csv", index=False)
        pd.DataFrame(log).to_csv(folder / "log.csv", index=False)
    return folder / "log.csv"


def as_command(*flags: str) -> str:
    return f"from seqrec_jax.cli.main import main; assert main({flags}) == 0"


def timed(line: str, home: Path) -> Times:
    """In a process of its own. Compiled programs are kept under `home`."""
    os.environ["HOME"], script = str(home), Path(__file__).with_name("phases.py")
    run = run_python(str(script), line, str(time.time()))
    known = sum(run.metrics.get(phase, 0) for phase in PHASES[:-1])
    whole = {"all": run.seconds, "other": run.seconds - known, "GB": run.peak_gigabytes}
    return run.metrics | whole


def record_of(*names: str) -> Path:
    return KEPT / "times" / f"{'_'.join(names)}.json"


def time_command(command: str, log: str, way: str, scratch: Path) -> Times:
    """The run that later commands open is `train`'s. Only `again` finds programs."""
    flags, call = COMMANDS[command]
    paths = {"log": generated(log), "run": KEPT / log / "run", "out": scratch / "out"}
    line = as_command(*flags.format(**paths).split())
    if way == "Python":
        line = f"import seqrec_jax as seqrec; {call}".format(**paths)
    home = KEPT / "home"
    if way != "again":
        shutil.rmtree(home, ignore_errors=True)
    times = timed(line, home)
    if command == "train" and not paths["run"].exists():
        shutil.move(paths["out"], paths["run"])
    return times


def time_model(model: str, log: str, scratch: Path) -> Times:
    entry, path, share = MODELS[model], generated(log), LOGS[log].held_out
    given: Settings = {"data": path, "model": model, "workdir": scratch / "run"}
    given |= {"split.test_share": share, "split.validation_share": share}
    given |= {"train.refit": "none"} | ({} if entry.counts else {"train.epochs": 1})
    if entry.catalogue and not entry.blends:
        given["data.items"] = path.with_name("items.csv")
    if entry.pretrains:
        given["pretrain.epochs"] = 1
    times = timed(as_command("train", *settings.as_flags(given)), scratch)
    epochs = pd.read_json(scratch / "run/log.jsonl", lines=True)
    return times | {"epoch": epochs.seconds.iloc[-1]}


def time_default(model: str, log: str, scratch: Path) -> Times:
    """A whole run, with its refits; and the percentage that is not learning."""
    flags = f"--model={model}", f"--data={generated(log)}", f"--workdir={scratch}/run"
    times = timed(as_command("train", *flags), scratch)
    around = sum(times.get(phase, 0) for phase in ("batching", "ranking", "saving"))
    return times | {"% around": 100 * around / times["all"]}


def ways_of(command: str, log: str) -> tuple[str, ...]:
    if COMMANDS[command][1] is None:  # It reads no log.
        return ("first",) if log == "tiny" else ()
    # On the large log, compiling is too small a part to time twice.
    return ("first", "Python") if log == "large" else ("first", "again", "Python")


class Table(NamedTuple):
    """A row's first two names are a command or a model, and a log."""

    timer: Callable[..., Times]
    titles: tuple[str, ...]
    rows: list[tuple[str, ...]]
    last_figure: str


TABLES = {
    "commands": Table(
        time_command,
        ("command", "log", "way"),
        [(x, log, way) for log in SIZES for x in COMMANDS for way in ways_of(x, log)],
        "first step",
    ),
    "defaults": Table(
        time_default,
        ("model", "log"),
        [
            *(("blend", log) for log in (*SIZES, "long", "growing")),
            *((model, "usual") for model in ("sasrec", "gru4rec")),
        ],
        "% around",
    ),
    "models": Table(
        time_model,
        ("model", "log"),
        [(model, log) for log in LOGS for model in _ONLY.get(log, MODELS)],
        "epoch",
    ),
}


def tables() -> Iterator[str]:
    for table, (_, names, rows, last) in TABLES.items():
        columns = "all", *PHASES, "GB", last
        yield f"\n## {table.title()}\n"
        yield f"| {' | '.join([*names, *columns])} |"
        yield "|---" * (len(names) + len(columns)) + "|"
        for row in rows:
            if record_of(table, *row).exists():
                times = json.loads(record_of(table, *row).read_text())
                digits = {x: 2 if x in ("GB", "epoch") else 1 for x in times}
                cells = (
                    f"{times[x]:.{digits[x]}f}" if x in times else "" for x in columns
                )
                yield f"| {' | '.join([f'`{row[0]}`', *row[1:], *cells])} |"
    yield f"\nMeasured on {machine()}.\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=TABLES)
    for name, known in ("command", COMMANDS), ("model", MODELS), ("log", LOGS):
        parser.add_argument(f"--{name}s", dest=name, default=",".join(known))
    asked = vars(parser.parse_args())
    for table in asked["tables"] or TABLES:
        timer, titles, rows, _ = TABLES[table]
        for row in rows:
            wanted = all(row[n] in asked[titles[n]].split(",") for n in (0, 1))
            if wanted and not record_of(table, *row).exists():
                with tempfile.TemporaryDirectory() as scratch:
                    times = timer(*row, Path(scratch))
                write_atomically(record_of(table, *row), json.dumps(times))
                print(*row, *(f"{k} {x:.2f}," for k, x in times.items()), flush=True)
    rewrite("docs/sweep.md", lambda _: "\n".join(tables()))


if __name__ == "__main__":
    main()
