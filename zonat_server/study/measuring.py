"""From what a run gave to what is stored: its goal's value and its limits' excesses, or a failure that says why."""

import math
import struct

from zonat_client import limits
from zonat_client.errors import InvalidInputError, brief
from zonat_client.numbers import MISSING, missing_outputs
from zonat_client.records import EarlierResult, Failure, Outcome, Outputs
from zonat_client.terms import VALUE, Output, Sum
from zonat_server.store.rows import Result, TrialRow, outputs_text
from zonat_server.study.learner import Learner

_ONE_NUMBER = Sum(((Output(VALUE), 1.0),))


def lacks_an_output(trial: TrialRow | Result) -> bool:
    return trial.failure == Failure.ERROR and trial.message.startswith(MISSING)


class Gauge:
    def __init__(self, learner: Learner) -> None:
        self._spec, self._problem, self._space = learner.spec, learner.spec.problem, learner.space
        self._plain = self._problem.terms == [_ONE_NUMBER]
        self.reads_parameters = self._problem.reads_parameters

    def result(self, run: Outcome | EarlierResult, params: bytes = b"") -> Result:
        given = run.value
        if run.failure:
            text = outputs_text(given) if isinstance(given, dict) else None
            return Result(None, run.failure, limits.shorten(run.message), text)
        if given is None:
            raise InvalidInputError("a result needs a value, outputs or a failure")
        if isinstance(given, dict):
            if len(given) != 1 or VALUE not in given:
                return self._measured(given, params)
            given = given[VALUE]
        if not math.isfinite(given):
            return Result(None, Failure.NON_FINITE, f"the value was {given}")
        if self._plain:
            return Result(given)
        result = self._measured({VALUE: given}, params)
        return result._replace(outputs=None) if result.value == given else result

    def _measured(self, outputs: Outputs, params: bytes) -> Result:
        problem, text = self._problem, outputs_text(outputs)
        missing = missing_outputs(self._spec, outputs)
        if odd := [name for name in problem.outputs if not math.isfinite(outputs.get(name, 0.0))]:
            # First, as a run that diverges may give up on its other outputs, and that is no bug.
            causes = [f"the output {brief(name)} was {outputs[name]}" for name in odd]
            return Result(None, Failure.NON_FINITE, limits.shorten("; ".join(filter(None, [*causes, missing]))), text)
        if missing:
            return Result(None, Failure.ERROR, missing, text)
        values, excesses = problem.measure(self._space.to_params(params) if self.reads_parameters else {}, outputs)
        for number, limit in zip((*values, *excesses), (*[None] * len(values), *problem.limits), strict=True):
            if not math.isfinite(number):
                term = brief(limit.text) if limit else "the goal"
                return Result(None, Failure.NON_FINITE, f"the term of {term} was {number}", text)
        return Result(values[0], None, "", text, struct.pack(f"<{len(excesses)}d", *excesses))
