"""The trade-off between several goals: a chart for each pair of them."""

import hashlib
import itertools
from typing import NamedTuple

from zonat_client.records import Best, GoalEstimate, Interval
from zonat_server.dashboard import scales
from zonat_server.dashboard.drawing import Chart
from zonat_server.dashboard.settings import Row


class Answer(NamedTuple):
    best: Best
    rows: list[Row]
    knee: bool

    @property
    def key(self) -> str:
        """By which an open page finds the reader's choice again, when the front has changed."""
        return hashlib.sha256(repr(self.best.params).encode()).hexdigest()[:12]


class Pair(NamedTuple):
    across: int  # which goal
    down: int
    chart: Chart


def _ends(goal: GoalEstimate) -> Interval:
    return goal.interval or (goal.value, goal.value)


def pairs(front: list[Best], goals: int) -> list[Pair]:
    drawn = []
    for across, down in itertools.combinations(range(goals), 2):
        chart = Chart()
        if front:
            chart.x = scales.linear([_ends(best.goals[across]) for best in front], scales.FLAT)
            chart.y = scales.linear([_ends(best.goals[down]) for best in front], scales.TALL)
        for number, best in enumerate(front, 1):
            x, y = best.goals[across], best.goals[down]
            chart.point(number, x.value, y.value, _ends(x), _ends(y))
        drawn.append(Pair(across, down, chart))
    return drawn
