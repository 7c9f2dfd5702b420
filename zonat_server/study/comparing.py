"""`compare`: more runs of the answer, on fresh seeds that it shares with the user's settings or with the start.

A request is stored, and its runs are planned once the round's answer is confirmed. Any that a new round withdraws are
planned again after that one.
"""

import json
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from zonat_client import limits
from zonat_client.conditions import typed_params
from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Params
from zonat_client.records import Role
from zonat_client.spec import check_name
from zonat_server.optimizers.base import Recommendation, draw_seeds
from zonat_server.store.database import Database
from zonat_server.store.rows import QUEUED, StudyRow, TrialRow
from zonat_server.store.tables import Tables
from zonat_server.study.history import History
from zonat_server.study.learner import CONFIRMATION, Learner
from zonat_server.study.ledger import Ledger
from zonat_server.study.runoff import ADDED, SIDES, confirming, standing
from zonat_server.study.scoring import next_scenarios, scored
from zonat_server.study.space import Space, pack, unpack


class Request(NamedTuple):
    runs: int
    settings: dict[str, bytes]  # rows, as a trial stores its params

    @property
    def size(self) -> int:
        return self.runs * (1 + max(len(self.settings), 1))


def request(learner: Learner, settings: Mapping[str, Params], runs: int) -> Request:
    if len(learner.spec.goals) > 1:
        raise InvalidInputError("compare needs a study with one goal: with several, there is no one answer to compare")
    if not 1 <= runs <= limits.BATCH:
        raise InvalidInputError(f"runs must be from 1 to {limits.BATCH}, not {runs}")
    if len(settings) > limits.COMPARED:
        raise InvalidInputError(f"{len(settings)} settings are past the limit of {limits.COMPARED}")
    rows = {}
    for name, params in settings.items():
        try:
            rows[check_name(name)] = _row(learner.space, params)
        except InvalidInputError as error:
            raise InvalidInputError(f"setting {brief(name)}: {error}") from None
    return Request(runs, rows)


def _row(space: Space, given: Params) -> bytes:
    """A parameter that is left out is at its start."""
    params = typed_params(space.parameters, {**space.all_params(space.start.tolist()), **given})
    if rule := space.broken_rule(params):
        raise InvalidInputError(f"it breaks the rule {brief(rule)}")
    return pack(space.from_params([params]))[0]


def record(ledger: Ledger, asked: Request) -> int:
    study, tables = ledger.study, ledger.tables
    if (count := len(named_settings(tables, study) | asked.settings)) > limits.COMPARED:
        raise InvalidInputError(
            f"{count} settings in one study are past the limit of {limits.COMPARED}; use an earlier name again"
        )
    if study.granted + study.compare_runs + asked.size > limits.BUDGET:
        raise InvalidInputError(f"runs: they would take the budget past its limit of {limits.BUDGET}")
    tables.add_comparison(study.id, asked.runs, json.dumps({name: row.hex() for name, row in asked.settings.items()}))
    study.compare_runs += asked.size
    return asked.size


def take_back(ledger: Ledger, runs: int) -> None:
    """As many of that number as have not been handed out."""
    study = ledger.study
    queued = sum((trial.role, trial.state) == (Role.COMPARE, QUEUED) for trial in ledger.tables.ready_trials(study.id))
    owed = study.compare_runs - study.compare_planned
    runs = min(runs, owed + queued)
    ledger.withdraw(runs - owed)
    study.compare_runs -= runs


def _requests(tables: Tables, study: StudyRow) -> dict[int, Request]:
    return {
        number: Request(runs, {name: bytes.fromhex(row) for name, row in json.loads(settings).items()})
        for number, runs, settings in tables.comparisons(study.id)
    }


def named_settings(tables: Tables, study: StudyRow) -> dict[str, bytes]:
    """A name stands for the latest setting that it was given."""
    return {name: row for each in _requests(tables, study).values() for name, row in each.settings.items()}


def owed_runs(database: Database, learner: Learner, study: StudyRow, found: Recommendation) -> list[TrialRow]:
    """All that were asked for and have no trial yet."""
    space = learner.space
    with database.read() as tables:
        earlier = confirming(tables.confirmation_trials(study.id, study.round))
        past = confirming(tables.confirmations_before(study.id, study.round))
        requests, counts = _requests(tables, study), tables.compared_counts(study.id)
    start, point = pack(np.array([space.domain.start, found.point]))
    if any(trial.role == Role.CONFIRM for trial in earlier):
        noise = History(database, learner, study).noise() if found.noise is None else found.noise
        trials, past = (scored(learner, some, found) for some in (earlier, past))
        point = standing(trials, past, found, noise, start, learner.sign).point
    start_row, row = pack(space.to_rows(unpack([start, point], space.domain.size)))

    groups = []
    for number, owed in _owed(requests, counts, study.compare_runs - study.compare_planned).items():
        asked = requests[number]
        others = [(Role.COMPARE, each, _point(space, each)) for each in asked.settings.values()]
        sides = _distinct(space, [(Role.CONFIRM, row, point), *(others or [(Role.CONFIRM_START, start_row, start)])])
        group = [(ADDED.pack(number, SIDES.index(side)), *rest) for side, *rest in sides]
        # No point runs twice on one seed. The runs that this saves go to the answer alone.
        whole = owed * asked.runs // asked.size
        groups += [group] * whole + [group[:1]] * (owed - whole * len(group))

    seeds = draw_seeds(learner.random(CONFIRMATION, study.batches), len(groups)).tolist()
    scenarios = next_scenarios(learner, found, earlier, point, len(groups))
    return [
        TrialRow(0, 0, at, Role.COMPARE, seed, study.round, params=params, point=place, memo=memo, scenario=scenario)
        for at, (group, seed, scenario) in enumerate(zip(groups, seeds, scenarios, strict=True))
        for memo, params, place in group
    ]


def _owed(requests: dict[int, Request], counts: dict[bytes, int], total: int) -> dict[int, int]:
    """Each request's part of the `total`. What a lowered budget took back is missing from the earliest."""
    planned, owed = Counter[int](), {}
    for memo, count in counts.items():
        planned[ADDED.unpack(memo)[0]] += count
    for number in reversed(requests):
        owed[number] = min(requests[number].size - planned[number], total)
        total -= owed[number]
    return {number: owed[number] for number in requests if owed[number]}


def _point(space: Space, row: bytes) -> bytes:
    return pack(space.to_points(unpack([row], len(space.start))))[0]


def _distinct(space: Space, sides: list[tuple[Role, bytes, bytes]]) -> list[tuple[Role, bytes, bytes]]:
    params = [space.to_params(row) for _, row, _ in sides]
    return [side for at, side in enumerate(sides) if params.index(params[at]) == at]
