"""A problem's terms split into parts, each of which sums up one number of each run in one way."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from zonat_client.errors import InvalidInputError
from zonat_client.limits import FRONT
from zonat_client.spec import StudySpec
from zonat_client.terms import Risk, Sum, real
from zonat_server.optimizers.terms import Measure, Part, Terms

FEWEST_IN_TAIL = 5  # runs of the whole budget
FEWEST_A_SCENARIO = 3


def _split(number: int, term: Sum, sign: float, scenarios: int) -> Iterator[tuple[Part, Sum]]:
    """What is the same in all runs of a point shifts any measure alike, so it needs no part of its own."""
    rest = Sum(tuple((p, sign * w) for p, w in term.parts if not isinstance(p, Risk)), sign * term.constant)
    if rest.outputs or not term.risks:
        yield Part(number, Measure.MEAN), rest
        rest = Sum()
    for risk, weight in ((p, sign * w) for p, w in term.parts if isinstance(p, Risk)):
        measure = Measure.MEAN if risk.measure == "worst" and scenarios < 2 else Measure[risk.measure.upper()]
        level = 1 - risk.level if measure == Measure.QUANTILE and weight < 0 else risk.level
        yield Part(number, measure, level), Sum(((risk, weight), *rest.parts), rest.constant)
        rest = Sum()


class Parts:
    def __init__(self, spec: StudySpec) -> None:
        first, *others = ((goal.term, -1.0 if goal.maximize else 1.0) for goal in spec.problem.goals)
        signed = [first, *((limit.excess, 1.0) for limit in spec.problem.limits), *others]
        by_term = [list(_split(at, *term, len(spec.scenarios))) for at, term in enumerate(signed)]
        split = [own[0] for own in by_term] + [each for own in by_term for each in own[1:]]
        parts, self._sums = zip(*split, strict=True)
        # As in `Problem.measure`, a run that sits on a strict limit exceeds it.
        strict = {at for at, limit in enumerate(spec.problem.limits, 1) if limit.relation == "<"}
        self._zeros = [1e-300 * (part.term in strict) for part in parts]
        self.terms = Terms(parts, len(spec.problem.limits), max(len(spec.scenarios), 1), FRONT if others else 1)
        # Then a trial's value and its excesses say all.
        self.plain = not (others or len(spec.scenarios) > 1 or any(part.measure for part in parts))

    def numbers(self, params: Mapping[str, Any], outputs: Mapping[str, float]) -> list[float]:
        return [real(each, params, outputs) or zero for each, zero in zip(self._sums, self._zeros, strict=True)]


def check_budget(spec: StudySpec) -> None:
    """Refuse a new study whose runs could not show what it asks about."""
    tail = Parts(spec).terms.tail
    if tail < 1 and spec.budget < (needed := math.ceil(round(FEWEST_IN_TAIL / tail, 6))):
        raise InvalidInputError(
            f"budget: a tail of {100 * tail:.6g}% holds about {spec.budget * tail:.2g} of {spec.budget} runs, too few "
            f"to learn from; it needs a budget of at least {needed}, or a level nearer to 0.5"
        )
    if spec.budget < (needed := FEWEST_A_SCENARIO * len(spec.scenarios)):
        raise InvalidInputError(
            f"budget: {len(spec.scenarios)} scenarios need at least {needed} runs, not {spec.budget}"
        )
