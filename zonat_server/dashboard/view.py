"""A study's page, kept up to date at a small share of the processor's time."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from zonat_client.client import Client
from zonat_client.errors import NoAnswerError
from zonat_client.parameters import Scalar
from zonat_client.records import Best, Distribution, Effect, Status
from zonat_server.dashboard import charts
from zonat_server.dashboard.columns import Column, elements
from zonat_server.dashboard.health import Health, health
from zonat_server.dashboard.history import History, Results, last_line
from zonat_server.dashboard.markup import render
from zonat_server.dashboard.trend import Trend, trend

T = TypeVar("T")

REST = 50  # each of the three parts of the work waits this many times as long as it took
TRACKS = 120
ROWS = 1000
EFFECTS = 12


class Rationed(Generic[T]):
    """A result that is made again only when its basis has changed and its maker has rested."""

    def __init__(self, make: Callable[[Status], T]) -> None:
        self._make = make
        self._made: tuple[Status, T] | None = None
        self._cost = self._rested_at = 0.0

    def get(self, status: Status) -> T:
        """A change of state, the first trial or the first success is shown at once."""
        if self._made:
            basis, result = self._made
            if basis == status or (_phase(basis) == _phase(status) and time.monotonic() < self._rested_at):
                return result
        began = time.thread_time()
        self._made = status, self._make(status)
        cost = time.thread_time() - began
        # The lesser of two, as one turn may have had to load a library or read a long history.
        self._rested_at, self._cost = time.monotonic() + REST * min(cost, self._cost), cost
        return self._made[1]


def _phase(status: Status) -> tuple[object, ...]:
    return status.state, status.budget, status.imported > 0, status.evaluations > 0, status.succeeded > 0


class Row(NamedTuple):
    column: Column
    value: Scalar | None  # the recommended one

    @property
    def at_bound(self) -> bool:
        return not self.column.fixed and not self.column.choices and self.value in (self.column.low, self.column.high)


@dataclass(frozen=True)
class Trials:
    status: Status
    results: Results
    trend: Trend | None
    health: Health


@dataclass(frozen=True)
class Model:
    best: Best | None
    distribution: Distribution | None

    def effects(self, joint: bool) -> list[Effect]:
        effects = self.distribution.effects if self.distribution else []
        return [effect for effect in effects if (len(effect.parameters) > 1) == joint][:EFFECTS]


@dataclass(frozen=True)
class Pictures:
    progress: charts.Progress | None
    tracks: list[charts.Track]
    untracked: int


class View:
    """Threads may share it."""

    def __init__(self, client: Client, name: str) -> None:
        self._study = client.study(name)
        self._history = History(self._study)
        self._trials, self._model = Rationed(self._read_trials), Rationed(self._read_model)
        self._pictures = Rationed(self._draw)
        self._lock = threading.Lock()

    def _read_trials(self, status: Status) -> Trials:
        self._history.update(status)
        results = self._history.results()
        maximize = status.spec.goal == "maximize"
        return Trials(status, results, trend(results, maximize), health(status, self._history, results))

    def _read_model(self, status: Status) -> Model:
        try:
            return Model(self._study.best(), self._study.distribution())
        except NoAnswerError:
            return Model(None, None)

    def _rows(self, best: Best | None) -> list[Row]:
        values: list[Any] = elements(best.params) if best else [None] * len(self._history.columns)
        return [Row(*pair) for pair in zip(self._history.columns, values, strict=True)]

    def _draw(self, status: Status) -> Pictures:
        model, results = self._model.get(status), self._trials.get(status).results
        rows = self._rows(model.best)
        free = [at for at, row in enumerate(rows) if not row.column.fixed]
        effects = model.distribution.effects if model.distribution else []
        strong = {name for effect in effects for name in effect.parameters}
        shown = sorted(sorted(free, key=lambda at: rows[at].column.name not in strong)[:TRACKS])
        ids, points = self._history.points()
        tracks = charts.tracks(
            ids, [rows[at].column for at in shown], points[:, shown], [rows[at].value for at in shown]
        )
        return Pictures(charts.progress(results, model.best), tracks, len(free) - len(shown))

    def html(self, home: str | None = None) -> str:
        """With the address of the list of studies, a page that keeps itself fresh; without, one to save."""
        with self._lock:
            status = self._study.status()
            trials, model, pictures = self._trials.get(status), self._model.get(status), self._pictures.get(status)
        rows = self._rows(model.best)
        return render(
            "study.html",
            home=home,
            now=time.time(),
            status=trials.status,
            trend=trials.trend,
            health=trials.health,
            model=model,
            best=model.best,
            rows=rows[:ROWS],
            unlisted=len(rows[ROWS:]),
            pictures=pictures,
            last_line=last_line,
        )
