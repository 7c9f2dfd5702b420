"""What a study asks for, as the page states it."""

import re
from typing import NamedTuple

from zonat_client.parsing import DIRECTION
from zonat_client.records import Best, LimitEstimate
from zonat_client.spec import StudySpec
from zonat_client.terms import VALUE, Constraint, Goal

SUMMARY = re.compile(r"\b(mean|prob|quantile|cvar|worst)\s*\(")


class Limit(NamedTuple):
    constraint: Constraint
    estimate: LimitEstimate | None  # at the answer

    @property
    def side(self) -> str:
        sides = ("at most", "at least") if self.constraint.relation == "<=" else ("below", "above")
        return sides[self.constraint.sign < 0]


class Aim(NamedTuple):
    """One goal."""

    maximize: bool
    term: str  # empty if the objective is just a value
    bare: bool  # the term does not say that it is a mean
    risky: bool  # it is not the mean of the runs' values


class Question(NamedTuple):
    aims: list[Aim]
    one_output: bool  # the only goal is the mean of one output
    limits: list[Limit]
    rules: list[str]

    @property
    def one_mean(self) -> bool:
        """Only then are there effects, slices and ranges."""
        return len(self.aims) == 1 and not self.aims[0].risky


def _aim(goal: Goal) -> Aim:
    term = DIRECTION.split(goal.text, 1)[-1].strip()
    return Aim(goal.maximize, "" if term == VALUE else term, not SUMMARY.search(term), bool(goal.term.risks))


def question(spec: StudySpec, best: Best | None) -> Question:
    problem = spec.problem
    estimates = {each.constraint: each for each in best.limits} if best else {}
    return Question(
        aims=list(map(_aim, problem.goals)),
        one_output=bool(problem.goal.output) and len(problem.goals) == 1,
        limits=[Limit(limit, estimates.get(limit.text)) for limit in problem.limits],
        rules=[rule.text for rule in problem.rules],
    )
