"""Holds back Ctrl-C and SIGTERM until the loop has saved its place."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def deferred_interrupts(wanted: bool = True) -> Iterator[list[int]]:
    """Collects signals in a list, and delivers the first when the block is left.

    A second signal is not held back.
    """
    caught: list[int] = []
    if not wanted or threading.current_thread() is not threading.main_thread():
        yield caught
        return

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def hold(number: int, frame: object) -> None:
        caught.append(number)
        restore()

    usual = {
        number: signal.signal(number, hold)
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield caught
    finally:
        restore()
    if caught:
        signal.raise_signal(caught[0])
