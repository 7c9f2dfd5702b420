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
    return point, run.seed, *(number if math.isfinite(number) else None for number in numbers)


def split_repeats(
    results: Sequence[EarlierResult], trials: Iterable[Trial], needed: Sequence[str]
) -> tuple[list[EarlierResult], list[EarlierResult]]:
    """The new results, and those that match a trial in parameters, seed and needed outputs. Each matches once."""
    identities = [_identity(result, needed) for result in results]
    offered = set(identities)
    finished = (_identity(t, needed) for t in trials if t.state in (TrialState.SUCCEEDED, TrialState.FAILED))
    held = Counter(identity for identity in finished if identity in offered)
    new: list[EarlierResult] = []
    repeated: list[EarlierResult] = []
    for result, identity in zip(results, identities, strict=True):
        held[identity] -= 1
        (new if held[identity] < 0 else repeated).append(result)
    return new, repeated
