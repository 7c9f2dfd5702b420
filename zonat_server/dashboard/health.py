"""How the farm is doing."""

import heapq
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zonat_client.causes import Cause
from zonat_client.records import Status, Trial, TrialState
from zonat_server.dashboard.history import LISTED, History, Kind, Results

RECENT = 200  # results from which the pace and the share of failures are taken
CHANCE = 1e-3  # a streak of successes less likely than this, at the earlier rate of failure, shows a mended fault
PAUSE = 5  # a silence this many times the longest recent run, and of over a minute, was a break in the work


class Worker(NamedTuple):
    name: str
    ended: int
    failed: int


@dataclass(frozen=True)
class Health:
    recent: int  # results, since the last failure if that was mended
    recent_failures: int
    run_seconds: float | None  # the median
    per_second: float | None
    last_result: float | None
    patience: float  # seconds; a longer silence is out of the ordinary
    running: list[Trial]  # the oldest
    workers_running: int
    waiting: int
    refunded: int
    overdue: int  # running trials whose lease has run out
    causes: list[Cause]  # the commonest
    past_causes: set[int]  # the numbers of those that no recent trial had
    other_failures: int
    reissued: list[Trial]  # the latest
    failing_workers: list[Worker]

    @property
    def failing(self) -> bool:
        return self.recent_failures * 10 > self.recent


def _since_mended(recent: Results) -> Results:
    failures = np.flatnonzero(np.isnan(recent.values))
    if not len(failures):
        return recent
    before = failures[-1] + 1
    mended = (1 - len(failures) / (before + 1)) ** (len(recent.ids) - before) < CHANCE
    return recent.where(np.arange(len(recent.ids)) >= before) if mended else recent


def health(status: Status, history: History, results: Results) -> Health:
    own = results.where(results.kinds != Kind.IMPORTED)
    recent = Results(*(column[np.argsort(own.finished, kind="stable")[-RECENT:]] for column in own))
    running = [trial for trial in history.open.values() if trial.state == TrialState.RUNNING]
    judged, causes = _since_mended(recent), history.causes.commonest()
    failed = judged.ids[np.isnan(judged.values)].astype(int).tolist()
    # While they are counted they keep their order, or a reader would lose the one that they had opened.
    listed = causes[:LISTED] if status.finished else sorted(causes[:LISTED], key=lambda cause: cause.number)
    again = [*history.reissued, *(t for t in history.open.values() if t.attempt > 1 or t.state == TrialState.WAITING)]
    workers = [Worker(name, history.ended_by[name], failed) for name, failed in history.failed_by.items() if failed]
    return Health(
        recent=len(judged.ids),
        recent_failures=len(failed),
        run_seconds=float(np.median(recent.finished - recent.issued)) if len(recent.ids) else None,
        per_second=_pace(recent),
        last_result=float(recent.finished[-1]) if len(recent.ids) else None,
        patience=_patience(recent),
        running=heapq.nsmallest(LISTED, running, key=lambda trial: trial.issued_at or 0),
        workers_running=len({trial.worker for trial in running} - {""}),
        waiting=len(history.open) - len(running),
        refunded=len(history.refunded),
        overdue=max(0, len(running) - status.running),
        causes=listed,
        past_causes={cause.number for cause in listed} - {history.cause_of[number] for number in failed},
        other_failures=sum(cause.count for cause in causes[LISTED:]),
        reissued=heapq.nlargest(LISTED, again, key=lambda trial: trial.id),
        failing_workers=heapq.nlargest(LISTED, workers, key=lambda w: w.failed) if len(history.ended_by) > 1 else [],
    )


def _patience(recent: Results) -> float:
    return max(60, PAUSE * (recent.finished - recent.issued).max(initial=0))


def _pace(recent: Results) -> float | None:
    if len(recent.ids) < 2:
        return None
    # A wave of results may end together, so they took at least the time of one run.
    gaps = np.diff(recent.finished)
    worked = gaps[gaps <= _patience(recent)]
    seconds = max(worked.sum(), np.median(recent.finished - recent.issued))
    return len(worked) / seconds if len(worked) and seconds > 0 else None
