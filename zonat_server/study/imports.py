"""Points that the user brings: results of earlier runs, and points to be run."""

from collections.abc import Sequence

from zonat_client.conditions import typed_params
from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Params, Scalar
from zonat_client.records import EarlierResult, Role, TrialState
from zonat_server.optimizers.base import LARGEST_SEED, draw_seeds
from zonat_server.store.rows import DUE_ENQUEUED, TrialRow
from zonat_server.study.budget import search_room
from zonat_server.study.learner import ENQUEUED, Learner
from zonat_server.study.ledger import Ledger
from zonat_server.study.measuring import Gauge, lacks_an_output
from zonat_server.study.space import pack


def given_trials(learner: Learner, points: Sequence[Params]) -> list[TrialRow]:
    space, checked = learner.space, []
    for number, params in enumerate(points, 1):
        try:
            checked.append(typed_params(space.parameters, params))
        except InvalidInputError as error:
            raise InvalidInputError(f"point {number}: {error}") from None
    rows = space.from_params(checked)
    return [
        TrialRow(0, 0, group, Role.ENQUEUED, 0, due=DUE_ENQUEUED, params=params, point=point)
        for group, (params, point) in enumerate(zip(pack(rows), pack(space.to_points(rows)), strict=True))
    ]


def enqueued_trials(learner: Learner, points: Sequence[Params]) -> list[TrialRow]:
    trials, space = given_trials(learner, points), learner.space
    for number, trial in enumerate(trials, 1):
        if rule := space.broken_rule(space.to_params(trial.params)):
            raise InvalidInputError(f"point {number}: it breaks the rule {brief(rule)}")
    return trials


def imported_trials(learner: Learner, earlier: Sequence[EarlierResult], now: float) -> list[TrialRow]:
    trials, gauge = given_trials(learner, [result.params for result in earlier]), Gauge(learner)
    for trial, result in zip(trials, earlier, strict=True):
        if not 0 <= result.seed <= LARGEST_SEED:
            raise InvalidInputError(f"point {trial.grp + 1}: seed must be from 0 to {LARGEST_SEED}, not {result.seed}")
        trial.value, trial.failure, trial.message, trial.outputs, trial.excesses = gauge.result(result, trial.params)
        trial.state = TrialState.FAILED if trial.failure else TrialState.SUCCEEDED
        trial.role, trial.seed, trial.due, trial.finished_at = Role.IMPORTED, result.seed, None, now
        trial.scenario = _scenario(learner.spec.scenarios, result.scenario, trial.grp + 1)
    return trials


def _scenario(scenarios: Sequence[Scalar], given: Scalar | None, number: int) -> int:
    if given in scenarios or (given is None and not scenarios):
        return scenarios.index(given) if scenarios else 0
    allowed = f"one of {brief(list(scenarios))}" if scenarios else "left out, as the study has none"
    raise InvalidInputError(f"point {number}: scenario must be {allowed}, not {brief(given)}")


def record(ledger: Ledger, trials: Sequence[TrialRow]) -> int:
    first = ledger.add(trials)
    count_imported(ledger, trials)
    return first


def count_imported(ledger: Ledger, trials: Sequence[TrialRow]) -> None:
    study = ledger.study
    study.imports_pending |= bool(trials)
    # A run from before an output existed says nothing of where runs fail.
    ledger.tables.append_log(study, [trial.id for trial in trials if not lacks_an_output(trial)])
    study.imported += len(trials)


def enqueue(ledger: Ledger, learner: Learner, trials: Sequence[TrialRow], repeat: bool) -> int:
    """Returns the first point's id, which is an earlier trial's if it is not run again. Scenarios take turns."""
    study, first = ledger.study, None
    if trials and not repeat:
        distinct = {trial.params: trial for trial in trials}
        earlier = {params: ledger.tables.enqueued_as(study.id, params) for params in distinct}
        first = earlier[trials[0].params]
        trials = [trial for params, trial in distinct.items() if not earlier[params]]
    if trials and not study.frozen:
        ledger.withdraw(len(trials) - search_room(study))
    if len(trials) > (room := max(0, search_room(study))):
        remedy = "raise its budget" if study.budget == study.granted else "put off its deadline"
        raise InvalidInputError(f"study {study.name!r} has budget for {room} more search trials; {remedy}")
    seeds = draw_seeds(learner.random(ENQUEUED, study.last_trial), len(trials)).tolist()
    for at, (trial, seed) in enumerate(zip(trials, seeds, strict=True)):
        trial.seed, trial.scenario = seed, (study.last_trial + at) % max(len(learner.spec.scenarios), 1)
    added = ledger.add(trials)
    return first or added
