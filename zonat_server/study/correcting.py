"""A study whose goal or constraint was misspelt, begun again under its name with the runs that it has."""

import json
import uuid

from zonat_client.records import EarlierResult, Role, TrialState
from zonat_client.spec import StudySpec
from zonat_server.store.rows import QUEUED, StudyRow, TrialRow, outputs_of
from zonat_server.store.tables import Tables
from zonat_server.study import imports
from zonat_server.study.budget import search_end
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


def correct(ledger: Ledger, spec: StudySpec) -> Learner:
    """Store it as a new study, so that no process goes on with its old model and no worker with its old terms.

    Its trials keep their ids and are refunded. Those whose outputs serve the new terms become imported results.
    """
    tables, study = ledger.tables, ledger.study
    ledger.refund_all()
    problem = json.loads(tables.problem(study.id)) | {"goal": spec.goal, "constraints": spec.constraints}
    learner = Learner(StudySpec(name=study.name, budget=study.budget, **problem))
    space, gauge, trials = learner.space, Gauge(learner), tables.all_trials(study.id)
    trials = [t for t in trials if t.state != QUEUED or not space.broken_rule(space.to_params(t.params))]

    study.uid, study.imported, study.stopped = uuid.uuid4().hex, 0, ""
    study.planned, study.search_end = sum(trial.state == QUEUED for trial in trials), search_end(learner, study)
    tables.delete_trials(study.id)
    tables.renumber_study(study, logged_after=study.last_trial)
    tables.set_problem(study.id, json.dumps(problem))
    # A new rule may move the start, and the method's coordinates with it.
    points = pack(space.to_points(unpack([trial.params for trial in trials], len(space.start))))
    for trial, point in zip(trials, points, strict=True):
        trial.study, trial.point, trial.memo = study.id, point, b""
        if trial.told_attempt != NOBODY and (trial.value is not None or lacks_an_output(trial)):
            _measure_again(trial, gauge)
    tables.insert_trials(trials)
    imports.count_imported(ledger, [t for t in trials if t.role == Role.IMPORTED and t.told_attempt != NOBODY])
    return learner


def _measure_again(trial: TrialRow, gauge: Gauge) -> None:
    result = gauge.result(EarlierResult({}, outputs_of(trial)), trial.params)
    trial.value, trial.failure, trial.message, trial.outputs, trial.excesses = result
    if not result.failure:
        trial.role, trial.state, trial.attempt = Role.IMPORTED, TrialState.SUCCEEDED, 0  # so it uses no budget
    elif trial.role == Role.IMPORTED:
        trial.state = TrialState.FAILED
