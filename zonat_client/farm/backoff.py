"""A worker that fails again and again backs off while others work.

A machine with a missing library or a full disk fails at once, and would spend the whole budget before a sound one had
finished a trial. Backing off costs only time if the failures were the points' own.
"""

import logging
import time

from zonat_client.causes import headline
from zonat_client.objectives.base import Result

FAILURES_IN_A_ROW = 5
LONGEST_BACKOFF = 3600.0
REPORTED_AT = FAILURES_IN_A_ROW + 3

logger = logging.getLogger(__name__)


class Backoff:
    def __init__(self) -> None:
        self._failures, self._until = 0, 0.0

    def record(self, result: Result) -> None:
        if result.failure and self.is_active():  # it ran as nobody else was working, so the failure is hardly its own
            return
        self._failures = self._failures + 1 if result.failure else 0
        doublings = min(self._failures - FAILURES_IN_A_ROW, 20)
        self._until = time.monotonic() + min(2.0**doublings, LONGEST_BACKOFF) if doublings >= 0 else 0.0
        if self._failures == REPORTED_AT:
            news = "A worker failed %d trials in a row, and backs off while others work: %s"
            logger.warning(news, REPORTED_AT, headline(result.failure, result.message))

    def is_active(self) -> bool:
        return time.monotonic() < self._until
