"""Running a stored trial again on this machine. Nothing is stored."""

import dataclasses
import logging
import tempfile
from pathlib import Path
from typing import NamedTuple

from zonat_client.errors import InvalidInputError, NotFoundError, brief
from zonat_client.farm.loop import echo
from zonat_client.handle import StudyHandle
from zonat_client.objectives.base import Objective
from zonat_client.objectives.files import TRIAL_FOLDER
from zonat_client.objectives.folders import make_workdir
from zonat_client.objectives.processes import Supervisor
from zonat_client.records import Failure, Outputs, Trial
from zonat_client.spec import StudySpec
from zonat_client.terms import VALUE

logger = logging.getLogger(__name__)


class Replay(NamedTuple):
    trial: Trial  # as it is stored
    value: float | None  # of the first goal's term, as a trial's
    outputs: Outputs
    failure: Failure | None
    message: str
    folder: Path | None  # None: the function ran in the study file's folder


def _check_against(stored: StudySpec, spec: StudySpec) -> None:
    if lacking := [name for name in spec.parameters if name not in stored.parameters]:
        raise InvalidInputError(f"the trials of study {stored.name!r} have no value for {brief(lacking)[1:-1]}")
    if spec.scenarios and not stored.scenarios:
        raise InvalidInputError(f"the trials of study {stored.name!r} have no scenario")
    changed = sorted({part for part, _ in stored.objective.items() ^ spec.objective.items()})
    if stored.objective and changed:
        news = "The objective has changed since the study ran it (%s), so the value may differ."
        logger.warning(news, ", ".join(changed[:5]) + ", ..." * (len(changed) > 5))


def _empty_folder(into: Path) -> Path:
    """Nothing of the user's is written over, and no old file passes for this run's result."""
    try:
        into.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(into.iterdir()):
            raise InvalidInputError(f"{into} is not empty; replay into a new folder")
    except OSError as error:
        raise InvalidInputError(f"cannot make the folder {into}: {error.strerror}") from None
    return into.absolute()


def replay(
    study: StudyHandle, spec: StudySpec, objective: Objective, trial_id: int, into: Path | None = None
) -> Replay:
    """With the trial's parameters, seed and scenario. `spec` and `objective` are the study file's of today."""
    trial = next(study.trials(after=trial_id - 1), None) if trial_id > 0 else None
    if not trial or trial.id != trial_id:
        raise NotFoundError(f"study {study.name!r} has no trial {trial_id}")
    _check_against(stored := study.status().spec, spec)
    if into:
        into = _empty_folder(into)
    elif objective.runs_in_a_folder:
        make_workdir(objective.workdir)
        into = Path(tempfile.mkdtemp(prefix=f"{TRIAL_FOLDER}{trial.id}-replay-", dir=objective.workdir)).absolute()
    objective = dataclasses.replace(objective, into=into, needed=study.needed, has_scenarios=bool(stored.scenarios))
    with Supervisor() as supervisor, objective.start(supervisor, echo) as evaluate:
        result = evaluate(trial)
    outputs = {VALUE: result.value} if isinstance(result.value, float | int) else result.value or {}
    value = None if result.failure else stored.problem.measure(trial.params, outputs)[0][0]
    return Replay(trial, value, outputs, result.failure, result.message, into)
