"""What the benchmarks share: running `seqrec`, and naming the machine."""

import json
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

_GENERATED = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end -->)", re.DOTALL)


class Finished(NamedTuple):
    metrics: dict[str, Any]
    seconds: float
    peak_gigabytes: float


def run_train(*flags: str) -> Finished:
    return run_command("train", *flags)


def kept_run(folder: Path, *flags: str) -> Finished:
    """Trains in `folder`, or recalls the run that it holds, with that run's time."""
    record = folder / "finished.json"
    if not record.exists():
        record.write_text(json.dumps(run_train(*flags, f"--workdir={folder}")))
    return Finished(*json.loads(record.read_text()))


def recipe_run(recipe: str) -> tuple[Path, Finished]:
    """The folder and results of a flagfile under `configs/`, which runs just once."""
    folder = Path("runs/recipes", Path(recipe).name)
    return folder, kept_run(folder, f"--flagfile=configs/{recipe}.cfg")


def rewrite(page: str, tables: Callable[[str], str]) -> None:
    """Replaces the generated part of a page. `tables` gets that part as it stands."""
    os.chdir(Path(__file__).parents[1])  # Recipes name each other from here.
    text = Path(page).read_text(encoding="utf-8")
    text = _GENERATED.sub(lambda found: tables(found[0]), text)
    Path(page).write_text(text, encoding="utf-8")


def run_command(name: str, *flags: str) -> Finished:
    return run_python("-m", "seqrec_jax", name, "--json", *flags)


def run_python(*arguments: str, python: str = sys.executable) -> Finished:
    """A process of its own, timed from start to exit. It may print JSON."""
    command = [python, *arguments]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}")
    unit = 1 if sys.platform == "darwin" else 1024
    seconds = time.perf_counter() - began
    found = json.loads(output) if output.startswith(b"{") else {}
    return Finished(found, seconds, usage.ru_maxrss * unit / 1e9)


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    processor = name[1] if name else platform.processor()
    vectors = " with AVX-512" if "avx512f" in text else ""
    return f"{os.cpu_count()} cores, {processor}{vectors}; jax {version('jax')}"


def print_row(*cells: Any, header: bool = False) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if header:
        print("|---" * len(cells) + "|")
