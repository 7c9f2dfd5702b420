"""Results that a study holds already. Counted twice, they would look like twice the evidence."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from zonat_client.records import EarlierResult, Trial, TrialState
from zonat_client.terms import VALUE


def _identity(run: EarlierResult | Trial, needed: Sequence[str]) -> tuple:
    point = tuple(tuple(value) if isinstance(value, list) else value for value in run.params.values())
    given = run.outputs if isinstance(run, Trial) else run.value
    outputs = given if isinstance(given, dict) else {} if given is None else {VALUE: given}
    numbers = (outputs.get(name, math.nan) for name in needed)
    return point, run.seed, run.scenario, *(number if math.isfinite(number) else None for number in numbers)


def split_repeats(
    results: Sequence[EarlierResult], trials: Iterable[Trial], needed: Sequence[str]
) -> tuple[list[EarlierResult], list[EarlierResult]]:
    """The new results, and those that match a trial in parameters, seed, scenario and outputs, one to one."""
    held = Counter(_identity(t, needed) for t in trials if t.state in (TrialState.SUCCEEDED, TrialState.FAILED))
    new, repeated = list[EarlierResult](), list[EarlierResult]()
    for result in results:
        held[identity := _identity(result, needed)] -= 1
        (new if held[identity] < 0 else repeated).append(result)
    return new, repeated
