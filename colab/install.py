"""Installs this checkout over the packages that a notebook's machine comes with.

Colab's JAX and Flax are too old, and a newer JAX needs its accelerator's plugin in the
same version. A notebook runs it in its own process, to learn what is already loaded.
"""

import importlib
import subprocess
import sys
from importlib import metadata
from pathlib import Path

PLUGINS = {
    "jax-cuda12-plugin": "jax[cuda12]",
    "jax-cuda13-plugin": "jax[cuda13]",
    "libtpu": "jax[tpu]",
}


def versions() -> dict[str, str]:
    found = reversed(list(metadata.distributions()))  # The first on the path counts.
    return {each.name.lower().replace("_", "-"): each.version for each in found}


def requirements(installed: dict[str, str]) -> list[str]:
    plugins = [extra for name, extra in PLUGINS.items() if name in installed]
    return [f"{Path(__file__).resolve().parents[1]}[experiments]", *plugins]


def replaced_while_loaded(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return [
        name
        for name, version in before.items()
        if after.get(name) != version
        and {name.replace("-", "_"), f"google.{name}"} & sys.modules.keys()
    ]


def main() -> None:
    before = versions()
    command = [sys.executable, "-m", "pip", "install", "-q", *requirements(before)]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise RuntimeError(f"pip could not install seqrec-jax:\n{done.stderr}")
    importlib.invalidate_caches()
    if stale := replaced_while_loaded(before, versions()):
        raise RuntimeError(
            f"Installed. The old {', '.join(stale)} is still in memory: choose "
            "Runtime > Restart session and run all."
        )


if __name__ == "__main__":
    main()
