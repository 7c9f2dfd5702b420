"""A study's progress on standard error: live on a terminal, and otherwise a line now and then."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from zonat_client.client import Study
from zonat_client.commands.answer import has_details, standing
from zonat_client.commands.output import note, one_line
from zonat_client.errors import NoAnswerError, ZonatError
from zonat_client.records import Best, Status, StudyState
from zonat_client.sentences import chance, figure

LIVE_SECONDS = 0.25
FIRST_LINE_SECONDS, LONGEST_SILENCE = 5.0, 300.0
ESTIMATE_SECONDS = 2.0
ESTIMATE_SHARE = 0.04  # of the time. An estimate takes a fit, and asks wait for it.
PACE_POINTS = 200
SHOWN = 4  # outputs, and as many limits
NOTHING_FEASIBLE = "nothing feasible so far"


def _estimates(best: Best) -> list[str]:
    """The limits that are least likely to hold come first."""
    goals = [f"{one_line(goal.goal)}: {figure(goal.value, goal.interval)} at the knee" for goal in best.goals]
    lines = goals or [f"estimate {figure(best.value, best.interval)}"]
    if has_details(best):
        lines += (f"{name} {figure(each.value, each.interval)}" for name, each in list(best.outputs.items())[:SHOWN])
        limits = sorted(best.limits, key=lambda limit: limit.probability)[:SHOWN]
        lines += (f"{one_line(limit.constraint)}: {standing(limit)}" for limit in limits)
        lines += [f"feasibility {chance(best.feasibility)}"] * (len(best.limits) > 1)
    return lines


class Meter:
    def __init__(self, study: Study, clock: Callable[[], float] = time.monotonic) -> None:
        self._study, self._clock = study, clock
        self._pace: deque[tuple[float, int]] = deque(maxlen=PACE_POINTS)
        self._best: Best | None = None
        self._estimated_at, self._next_estimate = -1, 0.0

    def observe(self) -> Status:
        status = self._study.status()
        # The pace is counted from the first running trial, so that Ray's start is no part of it.
        if status.evaluations != self._pace[-1][1] if self._pace else status.running:
            self._pace.append((self._clock(), status.evaluations))
        return status

    def _time_left(self, status: Status) -> str:
        if len(self._pace) < 2 or (gained := self._pace[-1][1] - self._pace[0][1]) <= 0:
            return ""
        seconds = (self._pace[-1][0] - self._pace[0][0]) / gained * (status.budget - status.evaluations)
        if status.until is not None and status.until > time.time():
            seconds = min(seconds, status.until - time.time())
        return f"{timedelta(seconds=round(min(seconds, 1e10)))} left"

    def _current_best(self, status: Status) -> Best | None:
        if (began := self._clock()) >= self._next_estimate and status.succeeded != self._estimated_at:
            with suppress(NoAnswerError):
                self._best = self._study.best()
            self._estimated_at = status.succeeded
            self._next_estimate = began + max(ESTIMATE_SECONDS, (self._clock() - began) / ESTIMATE_SHARE)
        return self._best

    def lines(self, status: Status) -> list[str]:
        counts = f"{status.evaluations:,}/{status.budget:,} done, {status.running:,} running, {status.failed:,} failed"
        phase = status.state if status.state in (StudyState.CONFIRMING, StudyState.PAUSED) else ""
        left = "" if status.state == StudyState.PAUSED else self._time_left(status)
        first = ", ".join(filter(None, (counts, phase, left)))
        if not (best := self._current_best(status)):
            return [first]
        return [NOTHING_FEASIBLE] * (not best.feasible) + [first, *_estimates(best)]


def _keep_showing(meter: Meter, live: Live | None, ended: threading.Event) -> None:
    silence, last_line = FIRST_LINE_SECONDS, time.monotonic()
    while not ended.wait(LIVE_SECONDS if live else 1.0):
        with suppress(ZonatError, ValueError, OSError):  # the pool reports on the server; the channel may be closed
            status = meter.observe()
            if live:
                bar = ProgressBar(status.budget, status.evaluations)
                live.update(Group(*map(Text, meter.lines(status)), bar), refresh=True)
            elif time.monotonic() - last_line >= silence and (lines := meter.lines(status)) and not ended.is_set():
                note(", ".join(lines) if len(lines) <= 2 else "\n  ".join(lines))
                silence, last_line = min(1.25 * silence, LONGEST_SILENCE), time.monotonic()


@contextmanager
def showing_progress(study: Study) -> Iterator[None]:
    with ExitStack() as stack:
        live, ended = None, threading.Event()
        # What an objective prints passes through this console, and must stay text.
        console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        if sys.stderr.isatty() and console.is_interactive:
            live = stack.enter_context(Live(console=console, auto_refresh=False, transient=True))
        thread = threading.Thread(target=_keep_showing, args=(Meter(study), live, ended), daemon=True)
        thread.start()
        stack.callback(thread.join, 5.0)
        stack.callback(ended.set)
        yield
