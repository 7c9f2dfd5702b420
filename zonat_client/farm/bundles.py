"""How many trials an actor gets at once: one, unless a trial takes far less time than the calls that it needs."""

import math
from collections import deque

from zonat_client import limits
from zonat_client.records import Trial

BUNDLE_SECONDS = 0.02
LARGEST_BUNDLE = 16
BUDGET_SHARE = 0.01  # that bundles may have out at once. What is out teaches the search nothing.


class Bundles:
    """Holds the trials that were asked for and are with no actor."""

    def __init__(self) -> None:
        self.waiting: deque[Trial] = deque()
        self._seconds = math.inf  # a running mean of a trial's time
        self._largest = 1

    def plan(self, workers: int, budget: int) -> None:
        """A lone worker gets one trial at a time, so that timing cannot change its run."""
        out = min(BUDGET_SHARE * budget, limits.BATCH)  # all may come back at once, and are told in one call
        self._largest = 1 if workers == 1 else min(int(out / workers), LARGEST_BUNDLE)

    def observe(self, seconds: float) -> None:
        self._seconds = seconds if self._seconds == math.inf else 0.8 * self._seconds + 0.2 * seconds

    def size(self) -> int:
        return max(1, min(int(BUNDLE_SECONDS / (self._seconds or 1e-9)), self._largest))

    def take(self) -> list[Trial]:
        """A trial that was lost goes alone: if it kills its actor again, no other is blamed with it."""
        bundle = [self.waiting.popleft()]
        while self.waiting and len(bundle) < self.size() and not (bundle[0].lost or self.waiting[0].lost):
            bundle.append(self.waiting.popleft())
        return bundle
