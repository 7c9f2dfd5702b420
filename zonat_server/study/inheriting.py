"""A new study that starts from an earlier one.

The search always begins at the earlier answer. The earlier results are taken over only if they are of the same
function, and where no hash can tell, a few are run again to see.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from zonat_client.conditions import typed_params
from zonat_client.errors import brief
from zonat_client.parameters import Bool, Choice, Parameter, Params
from zonat_client.records import EarlierResult, Failure, Role
from zonat_server.arrays import Array
from zonat_server.store.database import Database
from zonat_server.store.rows import DUE_ENQUEUED, StudyRow, TrialRow, outputs_of
from zonat_server.store.tables import Tables
from zonat_server.study import imports
from zonat_server.study.learner import Learner
from zonat_server.study.ledger import NOBODY, Ledger
from zonat_server.study.measuring import lacks_an_output
from zonat_server.study.space import Space, pack

MOST_RESULTS = 50_000  # the latest; no model holds as many
CHECKS, BUDGET_A_CHECK = 4, 8
CHANGED = "the objective has changed"
# Standard errors by which checks may depart: from all the earlier runs of a point, and from those on their own seeds.
# Both are estimated from a handful of runs.
FROM_THE_MEAN, FROM_THEIR_TWINS = 4.0, 7.0
MOST_VARIATION = 0.25


@dataclass(frozen=True)
class Legacy:
    results: list[TrialRow]
    checks: list[TrialRow]
    record: dict[str, Any]  # stored with the definition
    batches: int


def legacy(database: Database, study: StudyRow, old: Learner, new: Learner, same_objective: bool, now: float) -> Legacy:
    """It only reads the earlier study."""
    with database.read() as tables:
        objective, trials = tables.objective(study.id), tables.latest_results(study.id, MOST_RESULTS)
    trials = [trial for trial in trials if trial.failure != Failure.LOST]
    known = same_objective or bool(objective and new.spec.objective)
    why = _other_function(old, new) or CHANGED * (known and not same_objective and objective != new.spec.objective)
    results = [] if why else _results(old, new, trials, now)
    record: dict[str, Any] = {"from": study.name, "results": 0, "checks": []}
    if not any(trial.value is not None for trial in trials):
        return Legacy([], [], record | {"note": f"Study {study.name!r} has no result to start from."}, study.batches)
    if not any(result.value is not None for result in results):
        why, results = why or "none is within the bounds and has the outputs that are needed", []

    if old.spec.goals == new.spec.goals or not (guide := _best_run(old, new, trials)):
        guide = _answer(database, study, old, trials)
    record["origin"] = _nearest(new.space, guide)
    checks: list[TrialRow] = []
    if results and not known:
        record["checks"], checks, results = _set_aside_checks(new, results)
    record["results"] = len(results)
    record["note"] = _note(record, why, len(trials) - len(results) - len(checks))
    return Legacy(results, checks, record, study.batches)


def _note(record: dict[str, Any], why: str, left_out: int = 0) -> str:
    if why:
        return f"The search begins at the answer of {record['from']!r}, whose results do not count: {why}."
    others = f"; {left_out:,} lie outside its bounds or scenarios, or lack an output" * bool(left_out)
    return f"It starts from {record['results']:,} results of {record['from']!r}{others}."


def _other_function(old: Learner, new: Learner) -> str:
    """Why the earlier values are of another function than the new ones, whatever the objective."""
    before, after = old.spec.parameters, new.spec.parameters
    for name in {**before, **after}:
        if name not in before or name not in after:
            return f"parameter {brief(name)} was {'added' if name in after else 'dropped'}"
        if before[name].size != after[name].size:
            return f"parameter {brief(name)} has another size"
    return "only one of the two has scenarios" * (bool(old.spec.scenarios) != bool(new.spec.scenarios))


def _as_earlier(old: Learner, trial: TrialRow, params: Params) -> EarlierResult:
    """A run that failed by the old terms alone is measured again."""
    outputs = outputs_of(trial)
    failed = trial.failure and not (outputs and (lacks_an_output(trial) or trial.failure == Failure.NON_FINITE))
    scenario = old.spec.scenarios[trial.scenario] if old.spec.scenarios else None
    failure = Failure(trial.failure) if trial.failure and failed else None
    return EarlierResult(params, outputs or None, trial.seed, failure, trial.message, scenario)


def _results(old: Learner, new: Learner, trials: list[TrialRow], now: float) -> list[TrialRow]:
    earlier = []
    for trial in trials:
        params = old.space.to_params(trial.params)
        try:
            fits = typed_params(new.space.parameters, params).keys() == params.keys()
        except ValueError:
            continue
        result = _as_earlier(old, trial, params)
        if fits and result.scenario in (new.spec.scenarios or [None]):
            earlier.append(result)
    return [trial for trial in imports.imported_trials(new, earlier, now) if not lacks_an_output(trial)]


def _answer(database: Database, study: StudyRow, old: Learner, trials: list[TrialRow]) -> Params:
    confirmed = [t for t in trials if (t.role, t.round) == (Role.CONFIRM, study.round) and t.value is not None]
    if confirmed:
        return old.space.to_params(confirmed[-1].params)
    with old.turn:
        point = old.recommendation(database, study).point
    return old.space.params_at(point)


def _best_run(old: Learner, new: Learner, trials: list[TrialRow]) -> Params | None:
    """By the new terms, of which the earlier answer says nothing."""
    problem, ranked = new.spec.problem, []
    defaults = new.space.to_params(pack(new.space.start[None])[0])
    for trial in trials:
        if set(problem.outputs) <= (outputs := outputs_of(trial)).keys():
            params = old.space.to_params(trial.params)
            read = defaults | _nearest(new.space, params) if problem.reads_parameters else {}
            values, excesses = problem.measure(read, outputs)
            if math.isfinite(values[0]):
                ranked.append((sum(not excess <= 0 for excess in excesses), new.sign * values[0], trial.params))
    return old.space.to_params(min(ranked)[-1]) if ranked else None


def _nearest(space: Space, params: Params) -> Params:
    """Those that the space has, each as near as its bounds allow. Grids and rules are left to `origin`."""
    found = {name: _within(space.parameters[name], params[name]) for name in params.keys() & space.parameters.keys()}
    return {name: value for name, value in found.items() if value is not None}


def _within(parameter: Parameter, value: Any) -> Any:
    if isinstance(parameter, Choice | Bool):
        try:
            return parameter.typed(value)
        except ValueError:
            return None
    given, numbers = value if isinstance(value, list) else [value], []
    for at, axis in enumerate(parameter.axes()):
        usable = at < len(given) and not isinstance(given[at], str) and (given[at] > 0 or not parameter.log)
        numbers.append(min(max(given[at], axis.low), axis.high) if usable else axis.start)
    return numbers if parameter.size else numbers[0]


def origin(tables: Tables, study: StudyRow, learner: Learner) -> Array | None:
    """Where the search begins. A parameter with `when` keeps its start, which also stands for its absence."""
    space, params = learner.space, tables.inheritance(study.id).get("origin", {})
    params = {name: value for name, value in params.items() if not space.parameters[name].when}
    return space.domain.snap(space.to_points(space.from_params([params])))[0] if params else None


def _set_aside_checks(
    learner: Learner, results: list[TrialRow]
) -> tuple[list[dict[str, Any]], list[TrialRow], list[TrialRow]]:
    """What each check should give, the checks, and the other results. Points that ran most tell their noise."""
    repeats = defaultdict(list)
    for result in results:
        if result.value is not None:
            repeats[result.params, result.scenario].append(result)
    space, by_repeats = learner.space, sorted(repeats.values(), key=len, reverse=True)
    points = list(
        islice((runs for runs in by_repeats if not space.broken_rule(space.to_params(runs[0].params))), CHECKS)
    )
    chosen = [(at, run) for at, runs in enumerate(points) for run in runs[-1 if at else 1 - CHECKS :]]
    chosen = chosen[: np.clip((learner.spec.budget - (learner.spec.confirm or 0)) // BUDGET_A_CHECK, 1, CHECKS)]
    values = [np.array([run.value for run in runs]) for runs in points]
    noises = [each.std(ddof=len(each) > 1) for each in values]
    expected, checks = [], []
    for group, (at, run) in enumerate(chosen):
        mean, first = values[at].mean(), values[0].mean()
        # Noise often grows with the level, and one or two runs cannot show it.
        noise = max(noises[at], noises[0], min(noises[0] * abs(mean / (first or 1)), MOST_VARIATION * abs(mean)))
        expected.append({"point": at, "twin": run.value, "mean": mean, "runs": len(values[at]), "noise": noise})
        trial = TrialRow(0, 0, group, Role.ENQUEUED, run.seed or 1, due=DUE_ENQUEUED, scenario=run.scenario)
        trial.params, trial.point = run.params, run.point
        checks.append(trial)
    twins = {id(run) for _, run in chosen}  # or a seeded run would count twice
    return expected, checks, [result for result in results if id(result) not in twins]


def inherit(ledger: Ledger, legacy: Legacy) -> None:
    study = ledger.study
    study.batches, study.checking = legacy.batches, bool(legacy.checks)  # under one seed too, new runs get new seeds
    imports.record(ledger, legacy.results)
    ledger.add(legacy.checks)
    ledger.tables.set_inheritance(study.id, legacy.record)


def check(ledger: Ledger) -> None:
    """Once the checks are in, drop the inherited results unless they agree."""
    study = ledger.study
    record = ledger.tables.inheritance(study.id)
    expected = dict(enumerate(record["checks"], record["results"] + 1))
    trials = ledger.tables.standings(study.id, list(expected)).values()
    if study.succeeded and all(trial.due is None for trial in trials):
        study.checking = False
        if not (checks := [(trial.value, expected[trial.id]) for trial in trials if trial.value is not None]):
            disown(ledger, "none could be run again, to see that the objective is the same")
        elif not _agree(checks):
            disown(ledger, "run again, they gave other values")


def _agree(checks: list[tuple[float, dict[str, Any]]]) -> bool:
    if all(math.isclose(value, expected["twin"]) for value, expected in checks):
        return True
    changes = np.array([value - expected["twin"] for value, expected in checks])
    if len(checks) > 2 and abs(changes.mean()) > FROM_THEIR_TWINS * changes.std(ddof=1) / math.sqrt(len(checks)):
        return False
    # The objective has noise that its seed does not fix.
    for point, earlier in {expected["point"]: expected for _, expected in checks}.items():
        values = [value for value, expected in checks if expected["point"] == point]
        error = earlier["noise"] * math.sqrt(1 / len(values) + 1 / earlier["runs"])
        if abs(np.mean(values) - earlier["mean"]) > FROM_THE_MEAN * error:
            return False
    return True


def disown(ledger: Ledger, why: str) -> None:
    """The inherited results are of another function after all. The search still begins at their answer."""
    study, tables = ledger.study, ledger.tables
    record = tables.inheritance(study.id)
    study.checking = False
    if count := record["results"]:
        tables.refund_first(study.id, count, NOBODY)
        tables.set_inheritance(study.id, record | {"results": 0, "checks": [], "note": _note(record, why)})
        tables.renumber_study(study, logged_after=count)
        study.imported -= count
        study.imports_pending = bool(study.imported)
