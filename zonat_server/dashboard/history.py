"""What the page keeps of a study's trials. Each update reads only those that are new or had not ended."""

import bisect
import math
import re
from array import array
from collections import Counter, deque
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zonat_client.client import Study
from zonat_client.handle import PAGE
from zonat_client.records import Role, Status, Trial, TrialState
from zonat_server.dashboard.columns import columns, elements

POINTS, POINT_NUMBERS = 6000, 3_000_000  # the most that are kept; past either, the points are thinned evenly
CAUSES = 200  # distinct ones; further failures are counted by their kind alone
LISTED = 10
GOLDEN = (math.sqrt(5) - 1) / 2  # thinning by its multiples has no period that could match a batch's


class Kind(IntEnum):
    SEARCH = 0
    CENTRE = 1  # a trial of the search, at the method's current point
    CONFIRM = 2
    START = 3
    IMPORTED = 4
    RUNOFF = 5


KINDS = {
    "centre": Kind.CENTRE,
    Role.RUNOFF: Kind.RUNOFF,
    Role.CONFIRM: Kind.CONFIRM,
    Role.CONFIRM_START: Kind.START,
    Role.IMPORTED: Kind.IMPORTED,
}


class Results(NamedTuple):
    """The trials that have ended, in order of id. A failure's value is NaN."""

    ids: NDArray[np.float64]
    kinds: NDArray[np.float64]
    groups: NDArray[np.float64]
    values: NDArray[np.float64]
    issued: NDArray[np.float64]
    finished: NDArray[np.float64]

    def where(self, chosen: NDArray[np.bool_]) -> "Results":
        return Results(*(column[chosen] for column in self))

    @property
    def searched(self) -> "Results":
        return self.where((self.kinds <= Kind.CENTRE) & ~np.isnan(self.values))


@dataclass
class Cause:
    """Failures that differ only in their numbers."""

    key: int  # stays the same while the page is open
    latest: Trial
    count: int = 0


def headline(message: str) -> str:
    """The line that says what went wrong: the first, but in a traceback the last."""
    lines = message.strip().split("\n")
    return lines[-1 if "Traceback" in lines[0] else 0].strip()[:200]


def spread_evenly(ids: NDArray[np.float64], most: int) -> NDArray[np.bool_]:
    return ids * GOLDEN % 1 < most / max(len(ids), 1)


class History:
    def __init__(self, study: Study) -> None:
        self._study = study
        self.columns = list(columns(study.parameters))
        self._problem = study.status().spec.problem
        self.open: dict[int, Trial] = {}
        self.causes: dict[tuple[str, str], Cause] = {}
        self.reissued: deque[Trial] = deque(maxlen=LISTED)
        self.ended_by: Counter[str] = Counter()  # by worker
        self.failed_by: Counter[str] = Counter()
        self.refunded = 0
        self._on_probation: set[int] = set()  # failures before the first success, which may yet be refunded
        self._ended: set[int] = set()
        self._results = array("d")  # a row for each trial: the fields of `Results`, and then each limit's term
        self._points: dict[int, NDArray[np.float64]] = {}
        self._share = 1.0
        self._last = self._last_planned = 0
        self._gaps: set[int] = set()  # ids after which a trial may yet appear

    def update(self, status: Status) -> None:
        """Imported and enqueued trials overtake planned ones, which leaves gaps. Planned ones go out in order."""
        starts = sorted({*(number - 1 for number in (*self.open, *self._on_probation)), *self._gaps, self._last})
        planned, reached, gaps = self._last_planned, 0, set()
        for start in starts:
            if start < reached:
                continue
            reached = start
            for trial in self._study.trials(after=start):
                if trial.id > reached + 1 and trial.id > planned:
                    gaps.add(reached)
                reached, known = trial.id, trial.id in self.open or trial.id in self._ended
                self._see(trial)
                ahead = bisect.bisect_left(starts, reached)
                if known and ahead < len(starts) and starts[ahead] > reached + PAGE:
                    break
        self._gaps = gaps
        if status.succeeded:
            self._on_probation.clear()

    def _see(self, trial: Trial) -> None:
        if trial.id in self._on_probation and trial.state == TrialState.REFUNDED:
            self._on_probation.remove(trial.id)
            self.refunded += 1
        if trial.id in self._ended:
            return
        self._last = max(self._last, trial.id)
        if trial.role not in (Role.IMPORTED, Role.ENQUEUED):
            self._last_planned = max(self._last_planned, trial.id)
        if trial.state in (TrialState.RUNNING, TrialState.WAITING):
            self.open[trial.id] = trial
            return
        self.open.pop(trial.id, None)
        self._ended.add(trial.id)
        if trial.value is None and not trial.failure:  # withdrawn when the objective was replaced
            return
        kind, value = KINDS.get(trial.role, Kind.SEARCH), math.nan if trial.value is None else trial.value
        self._results.extend((trial.id, kind, trial.group, value, trial.issued_at or 0, trial.finished_at or 0))
        self._results.extend(self._terms(trial))
        self.refunded += trial.state == TrialState.REFUNDED
        if trial.state == TrialState.FAILED and kind != Kind.IMPORTED:
            self._on_probation.add(trial.id)
        if trial.failure:
            self._count_failure(trial)
        if trial.attempt > 1:
            self.reissued.append(trial)
        if trial.worker:
            self.ended_by[trial.worker] += 1
            self.failed_by[trial.worker] += bool(trial.failure)
        if kind <= Kind.CENTRE and trial.id * GOLDEN % 1 < self._share:
            self._keep_point(trial)

    def _terms(self, trial: Trial) -> list[float]:
        limits = self._problem.limits
        if trial.value is None or not limits:
            return [math.nan] * len(limits)
        excesses = self._problem.measure(trial.params, trial.outputs).excesses
        return [limit.bound + limit.sign * excess for limit, excess in zip(limits, excesses, strict=True)]

    def _count_failure(self, trial: Trial) -> None:
        key = str(trial.failure), re.sub(r"-?\d[\d.]*(e[-+]?\d+)?", "#", headline(trial.message))
        if key not in self.causes and len(self.causes) >= CAUSES:
            key = key[0], "#"
        cause = self.causes.setdefault(key, Cause(len(self.causes), trial))
        cause.count += 1
        cause.latest = max(cause.latest, trial, key=lambda other: other.id)

    def _keep_point(self, trial: Trial) -> None:
        pairs = zip(self.columns, elements(self._study.parameters, trial.params), strict=True)
        self._points[trial.id] = np.array([column.number(value) for column, value in pairs], float)
        if len(self._points) > min(POINTS, POINT_NUMBERS // len(self.columns)):
            self._share /= 2
            self._points = {number: row for number, row in self._points.items() if number * GOLDEN % 1 < self._share}

    def _columns(self) -> NDArray[np.float64]:
        table = np.array(self._results).reshape(-1, len(Results._fields) + len(self._problem.limits))
        return table[np.argsort(table[:, 0], kind="stable")].T

    def results(self) -> Results:
        return Results(*self._columns()[: len(Results._fields)])

    def terms(self) -> list[Results]:
        """For each limit, the results with its term as their value."""
        shared, terms = np.split(self._columns(), [len(Results._fields)]) if self._problem.limits else ((), ())
        return [Results(*shared)._replace(values=term) for term in terms]

    def points(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The ids of the search trials that were kept, and a row for each."""
        ids = sorted(self._points)
        return np.array(ids, float), np.array([self._points[number] for number in ids]).reshape(-1, len(self.columns))
