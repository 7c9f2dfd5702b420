"""A study's page, kept up to date at a small share of the processor's time."""

import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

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
from zonat_server.dashboard.question import Question, question
from zonat_server.dashboard.rationing import Rationed
from zonat_server.dashboard.trend import Trend, trend
from zonat_server.study.space import Space, pack

TRACKS = 120
ROWS = 1000


class Row(NamedTuple):
    column: Column
    value: Scalar | None  # the recommended one; None if there is none, or if the answer does not use this parameter

    @property
    def at_bound(self) -> bool:
        return not self.column.fixed and not self.column.choices and self.value in (self.column.low, self.column.high)


@dataclass(frozen=True, eq=False)
class Trials:
    status: Status
    results: Results
    terms: list[Results]  # of each limit
    trend: Trend | None
    health: Health


@dataclass(frozen=True, eq=False)
class Findings:
    best: Best | None
    question: Question
    rows: list[Row]
    effects: Effects | None


def _with_moved_start(columns: list[Column], status: Status) -> list[Column]:
    """The gain is measured from the start that keeps the rules."""
    if not status.note:
        return columns
    space = Space(status.spec.parameters, status.spec.problem)
    starts = elements(status.spec.parameters, space.to_params(pack(space.start[None])[0]))
    return [each if start is None else each._replace(start=start) for each, start in zip(columns, starts, strict=True)]


class View:
    """Threads may share it."""

    def __init__(self, client: Client, name: str) -> None:
        self._study = client.study(name)
        self._history = History(self._study)
        self._columns = _with_moved_start(self._history.columns, self._study.status())
        self._trials, self._model = Rationed(self._read_trials), Rationed(self._read_model)
        self._progress, self._tracks = Rationed(self._draw_progress), Rationed(self._draw_tracks)
        self._lock = threading.Lock()

    def _read_trials(self, status: Status) -> Trials:
        self._history.update(status)
        results = self._history.results()
        terms, found = self._history.terms(), trend(results, status.spec.problem.maximize)
        return Trials(status, results, terms, found, health(status, self._history, results))

    def _read_model(self, status: Status) -> Findings:
        columns = self._columns
        try:
            best = self._study.best()
        except NoAnswerError:
            return Findings(None, question(status.spec, None), [Row(column, None) for column in columns], None)
        rows = [Row(*pair) for pair in zip(columns, elements(self._study.parameters, best.params), strict=True)]
        return Findings(best, question(status.spec, best), rows, listed(self._study.distribution().effects))

    @staticmethod
    def _draw_progress(trials: Trials, model: Findings) -> charts.Progress | None:
        return charts.progress(trials.results, model.best, list(zip(model.question.limits, trials.terms, strict=True)))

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
            question=model.question,
            effects=model.effects,
            rows=model.rows[:ROWS],
            unlisted=len(model.rows[ROWS:]),
            chart=progress,
            tracks=tracks,
            untracked=sum(not row.column.fixed for row in model.rows) - len(tracks),
            headline=headline,
        )
