"""Ending in good order when a user or a scheduler says so."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

REPEAT_SECONDS = 2.0


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@contextmanager
def interruptible() -> Iterator[None]:
    """SIGINT, SIGTERM and SIGHUP raise `Interrupted`.

    One that follows at once is dropped, so as not to break off the clean-up: a scheduler or `timeout` signals both
    the process and its group.
    """
    first: list[float] = []

    def interrupt(number: int, _: object) -> None:
        first.append(time.monotonic())
        if len(first) == 1 or first[-1] - first[0] > REPEAT_SECONDS:
            raise Interrupted(number)

    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    numbers = [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]
    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def signals_postponed() -> Iterator[None]:
    """Python's handlers of those signals run when the block has ended, or at a later signal if the block hangs.

    Any handler that the block installs is taken away again.
    """
    caught: list[tuple[int, float]] = []
    in_main = threading.current_thread() is threading.main_thread()  # they run in no other
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if in_main else ()
    before = {number: handler for number in numbers if (handler := signal.getsignal(number)) is not None}

    def postpone(number: int, _: object) -> None:
        caught.append((number, time.monotonic()))
        if caught[-1][1] - caught[0][1] > REPEAT_SECONDS:
            raise Interrupted(number)

    for number, handler in before.items():
        if callable(handler):
            signal.signal(number, postpone)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0][0])
