"""What the page keeps of a study's trials. Each update reads only those that are new or had not ended."""

import bisect
import math
from array import array
from collections import Counter, deque
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zonat_client.causes import Causes
from zonat_client.client import Study
from zonat_client.handle import PAGE
from zonat_client.records import Role, Status, StudyState, Trial, TrialState
from zonat_server.dashboard.columns import columns, elements

POINTS, POINT_NUMBERS = 6000, 3_000_000  # the most that are kept; past either, the points are thinned evenly
LISTED = 10
GOLDEN = (math.sqrt(5) - 1) / 2  # thinning by its multiples has no period that could match a batch's


class Kind(IntEnum):
    SEARCH = 0
    CENTRE = 1  # a trial of the search, at the method's current point
    CONFIRM = 2
    START = 3
    IMPORTED = 4
    RUNOFF = 5
    COMPARED = 6


KINDS = {
    "centre": Kind.CENTRE,
    Role.RUNOFF: Kind.RUNOFF,
    Role.CONFIRM: Kind.CONFIRM,
    Role.CONFIRM_START: Kind.START,
    Role.IMPORTED: Kind.IMPORTED,
    Role.COMPARE: Kind.COMPARED,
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


def spread_evenly(ids: NDArray[np.float64], most: int) -> NDArray[np.bool_]:
    return ids * GOLDEN % 1 < most / max(len(ids), 1)


class History:
    def __init__(self, study: Study) -> None:
        self._study = study
        self.columns = list(columns(study.parameters))
        self._problem = study.status().spec.problem
        self.open: dict[int, Trial] = {}
        self.causes = Causes()
        self.cause_of: dict[int, int] = {}  # the number of each failed trial's
        self.reissued: deque[Trial] = deque(maxlen=LISTED)
        self.ended_by: Counter[str] = Counter()  # by worker
        self.failed_by: Counter[str] = Counter()
        self._mended: list[int] = []  # refunded trials of a study that is no longer stopped
        self.refunded: set[int] = set()
        self._on_probation: set[int] = set()  # failures before the first success, which may yet be refunded
        self._written_off: set[int] = set()  # refunded without a result, which may yet come after a deadline
        self._ended: set[int] = set()
        self._results = array("d")  # a row for each trial: the fields of `Results`, and then each limit's term
        self._points: dict[int, NDArray[np.float64]] = {}
        self._share = 1.0
        self._last = self._last_planned = 0
        self._gaps: set[int] = set()  # ids after which a trial may yet appear

    def update(self, status: Status) -> None:
        """Imported and enqueued trials overtake planned ones, which leaves gaps. Planned ones go out in order."""
        unsettled = *self.open, *self._on_probation, *self._written_off
        starts = sorted({*(number - 1 for number in unsettled), *self._gaps, self._last})
        planned, reached, gaps = self._last_planned, 0, set()
        for start in starts:
            if start < reached:
                continue
            reached = start
            for trial in self._study.trials(after=start):
                if trial.id > reached + 1 and trial.id > planned:
                    gaps.add(reached)
                reached, known = trial.id, any(trial.id in ids for ids in (self.open, self._ended, self._written_off))
                self._see(trial)
                ahead = bisect.bisect_left(starts, reached)
                if known and ahead < len(starts) and starts[ahead] > reached + PAGE:
                    break
        self._gaps = gaps
        if status.succeeded:
            self._on_probation.clear()
        self._mended = [] if status.state == StudyState.STOPPED else list(self.refunded)

    def _see(self, trial: Trial) -> None:
        if trial.id in self._on_probation and trial.state == TrialState.REFUNDED:
            self._on_probation.remove(trial.id)
            self.refunded.add(trial.id)
        if trial.id in self._ended:
            return
        self._last = max(self._last, trial.id)
        if trial.role not in (Role.IMPORTED, Role.ENQUEUED):
            self._last_planned = max(self._last_planned, trial.id)
        if trial.state in (TrialState.RUNNING, TrialState.WAITING):
            self.open[trial.id] = trial
            return
        self.open.pop(trial.id, None)
        if trial.value is None and not trial.failure:
            self._written_off.add(trial.id)
            return
        self._written_off.discard(trial.id)
        self._ended.add(trial.id)
        kind, value = KINDS.get(trial.role, Kind.SEARCH), math.nan if trial.value is None else trial.value
        self._results.extend((trial.id, kind, trial.group, value, trial.issued_at or 0, trial.finished_at or 0))
        self._results.extend(self._terms(trial))
        if trial.state == TrialState.REFUNDED:
            self.refunded.add(trial.id)
        if trial.state == TrialState.FAILED and kind != Kind.IMPORTED:
            self._on_probation.add(trial.id)
        if trial.failure:
            self.cause_of[trial.id] = self.causes.add(trial).number
        if trial.attempt > 1:
            self.reissued.append(trial)
        if trial.worker:
            self.ended_by[trial.worker] += 1
            self.failed_by[trial.worker] += bool(trial.failure)
        if (kind <= Kind.CENTRE or kind == Kind.IMPORTED) and trial.id * GOLDEN % 1 < self._share:
            self._keep_point(trial)

    def _terms(self, trial: Trial) -> list[float]:
        limits = self._problem.limits
        if trial.value is None or not limits:
            return [math.nan] * len(limits)
        excesses = self._problem.measure(trial.params, trial.outputs).excesses
        return [limit.bound + limit.sign * excess for limit, excess in zip(limits, excesses, strict=True)]

    def _keep_point(self, trial: Trial) -> None:
        pairs = zip(self.columns, elements(self._study.parameters, trial.params), strict=True)
        self._points[trial.id] = np.array([column.number(value) for column, value in pairs], float)
        if len(self._points) > min(POINTS, POINT_NUMBERS // len(self.columns)):
            self._share /= 2
            self._points = {number: row for number, row in self._points.items() if number * GOLDEN % 1 < self._share}

    @property
    def thinned(self) -> bool:
        """Its points are."""
        return self._share < 1

    def _columns(self) -> NDArray[np.float64]:
        table = np.array(self._results).reshape(-1, len(Results._fields) + len(self._problem.limits))
        table = table[~(np.isin(table[:, 0], self._mended) & np.isnan(table[:, Results._fields.index("values")]))]
        return table[np.argsort(table[:, 0], kind="stable")].T

    def results(self) -> Results:
        """Without the failures of an objective that has since been mended."""
        return Results(*self._columns()[: len(Results._fields)])

    def terms(self) -> list[Results]:
        """For each limit, the results with its term as their value."""
        shared, terms = np.split(self._columns(), [len(Results._fields)]) if self._problem.limits else ((), ())
        return [Results(*shared)._replace(values=term) for term in terms]

    def points(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The ids of the searched and imported trials that were kept, and a row for each."""
        ids = sorted(self._points)
        return np.array(ids, float), np.array([self._points[number] for number in ids]).reshape(-1, len(self.columns))
