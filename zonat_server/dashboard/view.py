"""A study's page, kept up to date at a small share of the processor's time."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from zonat_client.client import Client
from zonat_client.errors import NoAnswerError
from zonat_client.parameters import Scalar
from zonat_client.records import Best, Status
from zonat_server.dashboard import charts
from zonat_server.dashboard.columns import Column, elements
from zonat_server.dashboard.effects import Effects, listed
from zonat_server.dashboard.health import Health, health
from zonat_server.dashboard.history import History, Results, headline
from zonat_server.dashboard.markup import render
from zonat_server.dashboard.trend import Trend, trend

T = TypeVar("T")

REST = 60  # each of the four parts of the work waits this many times as long as it took
TRACKS = 120
ROWS = 1000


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


class Row(NamedTuple):
    column: Column
    value: Scalar | None  # the recommended one

    @property
    def at_bound(self) -> bool:
        return not self.column.fixed and not self.column.choices and self.value in (self.column.low, self.column.high)


@dataclass(frozen=True, eq=False)
class Trials:
    status: Status
    results: Results
    trend: Trend | None
    health: Health


@dataclass(frozen=True, eq=False)
class Findings:
    best: Best | None
    rows: list[Row]
    effects: Effects | None


class View:
    """Threads may share it."""

    def __init__(self, client: Client, name: str) -> None:
        self._study = client.study(name)
        self._history = History(self._study)
        self._trials, self._model = Rationed(self._read_trials), Rationed(self._read_model)
        self._progress, self._tracks = Rationed(self._draw_progress), Rationed(self._draw_tracks)
        self._lock = threading.Lock()

    def _read_trials(self, status: Status) -> Trials:
        self._history.update(status)
        results = self._history.results()
        maximize = status.spec.goal == "maximize"
        return Trials(status, results, trend(results, maximize), health(status, self._history, results))

    def _read_model(self, _: Status) -> Findings:
        columns = self._history.columns
        try:
            best = self._study.best()
        except NoAnswerError:
            return Findings(None, [Row(column, None) for column in columns], None)
        rows = [Row(*pair) for pair in zip(columns, elements(best.params), strict=True)]
        return Findings(best, rows, listed(self._study.distribution().effects))

    @staticmethod
    def _draw_progress(trials: Trials, model: Findings) -> charts.Progress | None:
        return charts.progress(trials.results, model.best)

    def _draw_tracks(self, _: Trials, model: Findings) -> list[charts.Track]:
        rows, strong = model.rows, model.effects.names if model.effects else ()
        free = [at for at, row in enumerate(rows) if not row.column.fixed]
        shown = sorted(sorted(free, key=lambda at: rows[at].column.name not in strong)[:TRACKS])
        ids, points = self._history.points()
        return charts.tracks(ids, [rows[at].column for at in shown], points[:, shown], [rows[at].value for at in shown])

    def html(self, home: str | None = None) -> str:
        """With the address of the list of studies, a page that keeps itself fresh; without, one to save."""
        with self._lock:
            status = self._study.status()
            phase = status.state, status.budget, status.imported > 0, status.evaluations > 0, status.succeeded > 0
            trials, model = self._trials.get(phase, status), self._model.get(phase, status)
            progress, tracks = self._progress.get(phase, trials, model), self._tracks.get(phase, trials, model)
        return render(
            "study.html",
            home=home,
            now=time.time(),
            status=trials.status,
            trend=trials.trend,
            health=trials.health,
            best=model.best,
            effects=model.effects,
            rows=model.rows[:ROWS],
            unlisted=len(model.rows[ROWS:]),
            chart=progress,
            tracks=tracks,
            untracked=sum(not row.column.fixed for row in model.rows) - len(tracks),
            headline=headline,
        )
