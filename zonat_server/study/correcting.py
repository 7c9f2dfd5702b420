"""A study whose goal or constraint was misspelt, begun again under its name with the runs that it has."""

import dataclasses
import json
import uuid

from zonat_client.records import EarlierResult, Role, TrialState
from zonat_client.spec import StudySpec
from zonat_server.store.rows import QUEUED, StudyRow, TrialRow, outputs_of
from zonat_server.store.tables import Tables
from zonat_server.study import imports
from zonat_server.study.learner import Learner
from zonat_server.study.ledger import NOBODY, Ledger
from zonat_server.study.measuring import Gauge, lacks_an_output
from zonat_server.study.space import pack, unpack


def is_a_correction(tables: Tables, study: StudyRow, old: StudySpec, new: StudySpec) -> bool:
    """Whether nothing has succeeded, and the new terms drop an output for want of which a run failed."""
    dropped = set(old.problem.outputs) - set(new.problem.outputs)
    if study.succeeded or not dropped:
        return False
    return any(lacks_an_output(trial) and dropped - set(outputs_of(trial)) for trial in tables.all_trials(study.id))


def correct(ledger: Ledger, spec: StudySpec) -> tuple[StudyRow, Learner]:
    """Store it as a new study, so that no process goes on with its old model and no worker with its old terms.

    Its trials keep their ids and are refunded. Those whose outputs serve the new terms become imported results.
    """
    tables, old = ledger.tables, ledger.study
    ledger.refund_all()
    problem = json.loads(tables.problem(old.id)) | {"goal": spec.goal, "constraints": spec.constraints}
    objective, trials = tables.objective(old.id), tables.all_trials(old.id)
    learner = Learner(StudySpec(name=old.name, budget=old.budget, **problem))
    space, gauge = learner.space, Gauge(learner)
    trials = [t for t in trials if t.state != QUEUED or not space.broken_rule(space.to_params(t.params))]

    study = dataclasses.replace(old, uid=uuid.uuid4().hex, imported=0, logged=0, stopped="")
    study.planned = sum(trial.state == QUEUED for trial in trials)
    tables.delete_study(old.id)
    tables.insert_study(study, json.dumps(problem), objective)
    # A new rule may move the start, and the method's coordinates with it.
    points = pack(space.to_points(unpack([trial.params for trial in trials], len(space.start))))
    for trial, point in zip(trials, points, strict=True):
        trial.study, trial.point, trial.memo = study.id, point, b""
        if trial.told_attempt != NOBODY and (trial.value is not None or lacks_an_output(trial)):
            _measure_again(trial, gauge)
    tables.insert_trials(trials)
    imports.count_imported(Ledger(tables, study, ledger.now), [t for t in trials if t.role == Role.IMPORTED])
    tables.update_study(study)
    return study, learner


def _measure_again(trial: TrialRow, gauge: Gauge) -> None:
    result = gauge.result(EarlierResult({}, outputs_of(trial)), trial.params)
    trial.value, trial.failure, trial.message, trial.outputs, trial.excesses = result
    if not result.failure:
        trial.role, trial.state, trial.attempt = Role.IMPORTED, TrialState.SUCCEEDED, 0  # so it uses no budget
    elif trial.role == Role.IMPORTED:
        trial.state = TrialState.FAILED
