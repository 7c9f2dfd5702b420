"""A study's page, kept up to date at a small share of the processor's time."""

import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zonat_client.client import Client
from zonat_client.errors import NoAnswerError
from zonat_client.records import Best, Slice, Status
from zonat_server.dashboard import failures, front, progress, settings
from zonat_server.dashboard.drawing import Chart
from zonat_server.dashboard.effects import Effects, listed
from zonat_server.dashboard.health import Health, health
from zonat_server.dashboard.history import History, Kind, Results
from zonat_server.dashboard.markup import render
from zonat_server.dashboard.question import Question, question
from zonat_server.dashboard.rationing import Rationed
from zonat_server.dashboard.settings import Row
from zonat_server.dashboard.slices import slice_chart

DRAWN = 120  # parameters
ROWS, FRONT_ROWS = 1000, 100


@dataclass(frozen=True, eq=False)
class Trials:
    status: Status
    results: Results
    terms: list[Results]  # of each limit
    health: Health


@dataclass(frozen=True, eq=False)
class Findings:
    best: Best | None
    question: Question
    rows: list[Row]
    effects: Effects
    slices: dict[str, Slice]
    answers: list[front.Answer]
    pairs: list[front.Pair]


class Drawn(NamedTuple):
    """The charts of one parameter."""

    track: progress.Track
    slice: Chart | None


class View:
    """Threads may share it."""

    def __init__(self, client: Client, name: str) -> None:
        self._study = client.study(name)
        self._history = History(self._study)
        self._columns = settings.with_moved_start(self._history.columns, self._study.status())
        self._free = [at for at, column in enumerate(self._columns) if not column.fixed]
        self._trials, self._model = Rationed(self._read_trials), Rationed(self._read_model)
        self._progress, self._parameters = Rationed(self._draw_progress), Rationed(self._draw_parameters)
        self._failures = Rationed(self._locate_failures)
        self._lock = threading.Lock()

    def _read_trials(self, status: Status) -> Trials:
        self._history.update(status)
        results = self._history.results()
        return Trials(status, results, self._history.terms(), health(status, self._history, results))

    def _rows(self, best: Best | None) -> list[Row]:
        return settings.rows(self._columns, self._study.parameters, best)

    def _read_model(self, status: Status) -> Findings:
        goals = len(status.spec.goals)
        try:
            best, distribution = self._study.best(), self._study.distribution()
            answers = self._study.front() if goals > 1 else []
        except NoAnswerError:
            best, distribution, answers = None, None, []
        return Findings(
            best=best,
            question=question(status.spec, best),
            rows=self._rows(best),
            effects=listed(distribution.effects if distribution else [], len(self._free)),
            slices={each.name: each for each in distribution.slices} if distribution else {},
            answers=[front.Answer(each, self._rows(each), each.params == (best and best.params)) for each in answers],
            pairs=front.pairs(answers, goals),
        )

    @staticmethod
    def _draw_progress(trials: Trials, model: Findings) -> progress.Progress:
        terms = list(zip(model.question.limits, trials.terms, strict=True))
        return progress.progress(trials.results, model.best, terms)

    def _draw_parameters(self, trials: Trials, model: Findings) -> list[Drawn]:
        ids, points = self._history.points()
        searched = np.isin(ids, trials.results.ids[trials.results.kinds <= Kind.CENTRE])
        strongest = sorted(self._free, key=lambda at: self._columns[at].name not in model.effects.names)[:DRAWN]
        drawn = []
        for at in sorted(strongest):
            row, found = model.rows[at], model.slices.get(self._columns[at].name)
            track = progress.track(ids[searched], row.column, points[searched, at], row.value)
            drawn.append(Drawn(track, slice_chart(row, found, model.question.aims[0].maximize) if found else None))
        return drawn

    def _locate_failures(self, trials: Trials) -> failures.Failures | None:
        return failures.locate(self._history, trials.results, trials.health.causes)

    def html(self, home: str | None = None) -> str:
        """With the address of the list of studies, a page that keeps itself fresh; without, one to save."""
        with self._lock:
            status = self._study.status()
            begun = status.imported > 0, status.evaluations > 0, status.succeeded > 0
            phase = status.state, status.budget, status.until, *begun
            trials, model = self._trials.get(phase, status), self._model.get(phase, status)
            chart, drawn = self._progress.get(phase, trials, model), self._parameters.get(phase, trials, model)
            located = self._failures.get(phase, trials)
        return render(
            "study.html",
            home=home,
            live=bool(home) and not status.finished,  # and so it keeps room for what is still to come
            now=time.time(),
            status=trials.status,
            health=trials.health,
            located=located,
            best=model.best,
            question=model.question,
            effects=model.effects,
            rows=model.rows,
            front=model.answers,
            pairs=model.pairs,
            progress=chart,
            drawn=drawn,
            undrawn=len(self._free) - len(drawn),
            empty=Chart(),
            most_rows=ROWS,
            most_front_rows=FRONT_ROWS,
        )
