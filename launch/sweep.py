#!/usr/bin/env python3
"""Runs a command once for each combination of flag values, each in its own workdir."""

import argparse
import itertools
import shlex
import sys
from pathlib import Path
from urllib.parse import quote

from local import catch_signals, run

_USAGE = "%(prog)s [--dry-run] DIR --over FLAG VALUE... [--over ...] -- COMMAND..."


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, usage=_USAGE, allow_abbrev=False
    )
    parser.add_argument("--dry-run", action="store_true", help="print the commands")
    parser.add_argument("folder", metavar="DIR", type=Path, help="holds the workdirs")
    parser.add_argument(
        "--over",
        action="append",
        nargs="+",
        required=True,
        metavar=("FLAG", "VALUE"),
        help="a flag, without its dashes, and its values",
    )
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options, command = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    grid = {flag: dict.fromkeys(values) for flag, *values in options.over}
    if not command:
        parser.error("give a command after --, such as: seqrec train")
    if len(grid) < len(options.over) or not all(grid.values()):
        parser.error("name each flag once, with its values: --over seed 0 1")
    if "workdir" in grid or any(each.split("=")[0] == "--workdir" for each in command):
        parser.error("leave out --workdir; each run gets its own under DIR")

    caught, failed = catch_signals(), []
    for values in itertools.product(*grid.values()):
        pairs = [f"{flag}={value}" for flag, value in zip(grid, values, strict=True)]
        # Sorted, so that the order of --over does not matter on a rerun.
        name = ",".join(quote(pair, safe="=") for pair in sorted(pairs))
        workdir = options.folder / name
        full = [*command, *(f"--{pair}" for pair in pairs), f"--workdir={workdir}"]
        if options.dry_run:
            print(shlex.join(full))
            continue
        print(f"sweep: {name}", file=sys.stderr)
        try:
            if status := run([full], caught):
                failed.append(f"sweep: {name} failed with status {status}")
        except OSError as error:
            parser.error(f"cannot run {command[0]}: {error.strerror}")
        if caught:
            return 128 + caught[0]
    for line in failed:
        print(line, file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
