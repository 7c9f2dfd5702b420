"""What a study asks for, as the page states it."""

from typing import NamedTuple

from zonat_client.parsing import DIRECTION
from zonat_client.records import Best, LimitEstimate
from zonat_client.spec import StudySpec
from zonat_client.terms import VALUE, Constraint, Output


class Limit(NamedTuple):
    constraint: Constraint
    estimate: LimitEstimate | None  # at the answer

    @property
    def side(self) -> str:
        sides = ("at most", "at least") if self.constraint.relation == "<=" else ("below", "above")
        return sides[self.constraint.sign < 0]


class Question(NamedTuple):
    maximize: bool
    term: str  # the goal's; empty if the objective is just a value
    one_output: bool  # that term is one output, as it is
    limits: list[Limit]
    rules: list[str]


def question(spec: StudySpec, best: Best | None) -> Question:
    problem, term = spec.problem, DIRECTION.split(spec.goal, 1)[-1].strip()
    (part, weight), *others = problem.goal.parts
    estimates = {each.constraint: each for each in best.limits} if best else {}
    return Question(
        maximize=problem.maximize,
        term="" if term == VALUE else term,
        one_output=isinstance(part, Output) and weight == 1 and not (others or problem.goal.constant),
        limits=[Limit(limit, estimates.get(limit.text)) for limit in problem.limits],
        rules=[rule.text for rule in problem.rules],
    )
