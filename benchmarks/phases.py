"""Runs one line of Python, and prints as JSON where its time went.

A thread samples the main one's stack, so the library needs no timers of its own.
"""

import collections
import contextlib
import functools
import json
import re
import sys
import threading
import time
import traceback
from types import CodeType

# Patterns of `file:function`. One of the first two counts at any depth; of the others,
# the innermost frame decides.
_ANYWHERE = {
    "import": r"<frozen importlib",
    "compiling": r"/jax/.*:\w*(trace_to_jaxpr|trace_for_jit|lower|compil)",
}
_INNERMOST = {
    "reading": r"/(data/sources|loading|preparation|inspection/\w+)\.py",
    "training": r"/(training/(fit|loop|reranking)|experiments/timing)\.py",
    "batching": r"/(data/packing|training/feed)\.py",
    "ranking": r"/(ranking/\w+|recommender|reevaluation)\.py",
    "saving": r"/(training/checkpoints|exporting|cli/output|report/\w+)\.py|:write$",
}
PHASES = (
    *("import", "reading", "compiling", "batching"),
    *("training", "ranking", "saving", "other"),
)
_EVERY = 0.01


@functools.cache
def _marks(code: CodeType) -> set[str]:
    place = f"{code.co_filename}:{code.co_name}"
    rules = _ANYWHERE | (_INNERMOST if "/seqrec_jax/" in place else {})
    return {name for name, pattern in rules.items() if re.search(pattern, place)}


def phase_of(stack: list[CodeType]) -> str:
    found = [name for code in stack for name in sorted(_marks(code))]
    return next((x for x in _ANYWHERE if x in found), found[0] if found else "other")


def main(line: str, began: float) -> None:
    """`began` is when the process was started, by `time.time`."""
    seconds: dict[str, float] = collections.defaultdict(float)
    done, sampled = threading.Event(), threading.get_ident()

    def sample(last: float) -> None:
        while not done.wait(_EVERY):
            frames = traceback.walk_stack(sys._current_frames()[sampled])
            stack, now = [frame.f_code for frame, _ in frames], time.time()
            seconds[phase_of(stack)] += now - last
            names = {code.co_qualname for code in stack}
            if "Loop._steps" in names and "Stepper.compile" not in names:
                seconds.setdefault("first step", now - began)
            last = now

    sampler = threading.Thread(target=sample, args=(began,), daemon=True)
    sampler.start()
    with contextlib.redirect_stdout(sys.stderr):
        exec(line, {})
    done.set()
    sampler.join()
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
