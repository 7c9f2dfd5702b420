"""Results that a study holds already. Counted twice, they would look like twice the evidence."""

from collections import Counter
from collections.abc import Iterable, Sequence

from zonat_client.records import EarlierResult, Trial, TrialState


def _identity(run: EarlierResult | Trial) -> tuple:
    point = tuple(tuple(value) if isinstance(value, list) else value for value in run.params.values())
    return point, run.seed, run.value


def split_repeats(
    results: Sequence[EarlierResult], trials: Iterable[Trial]
) -> tuple[list[EarlierResult], list[EarlierResult]]:
    """The new results, and those that match a trial in parameters, seed and value. A trial matches only once."""
    identities = list(map(_identity, results))
    offered = set(identities)
    finished = (_identity(trial) for trial in trials if trial.state in (TrialState.SUCCEEDED, TrialState.FAILED))
    held = Counter(identity for identity in finished if identity in offered)
    new: list[EarlierResult] = []
    repeated: list[EarlierResult] = []
    for result, identity in zip(results, identities, strict=True):
        held[identity] -= 1
        (new if held[identity] < 0 else repeated).append(result)
    return new, repeated
