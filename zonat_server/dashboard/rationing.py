"""Keeping a page's work to a small share of the processor's time."""

import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

REST = 60  # each part of the work waits this many times as long as it took


class Rationed(Generic[T]):
    """A result that is made again only when its arguments have changed and its maker has rested."""

    def __init__(self, make: Callable[..., T]) -> None:
        self._make = make
        self._made: tuple[object, tuple[Any, ...], T] | None = None
        self._cost = self._rested_at = 0.0

    def get(self, phase: object, *arguments: Any) -> T:
        """A new `phase` ends the rest."""
        if self._made:
            made_in, made_from, result = self._made
            if made_in == phase and (made_from == arguments or time.monotonic() < self._rested_at):
                return result
        began = time.thread_time()
        self._made = phase, arguments, self._make(*arguments)
        cost = time.thread_time() - began
        # The lesser of two, as one turn may have had to load a library or read a long history.
        self._rested_at, self._cost = time.monotonic() + REST * min(cost, self._cost), cost
        return self._made[2]
