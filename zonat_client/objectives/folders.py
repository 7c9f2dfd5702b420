"""A trial's own folder: made with the objective's files in it, searched for files to keep, and left if it failed."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from zonat_client.objectives.base import LoadError, Objective, Result
from zonat_client.objectives.files import TRIAL_FOLDER, digest
from zonat_client.objectives.kept import collect
from zonat_client.objectives.output import Tail
from zonat_client.objectives.processes import Supervisor
from zonat_client.objectives.retention import retain
from zonat_client.objectives.supervisor import remove
from zonat_client.records import Trial

Streams = Mapping[str, Tail]  # "stdout" and "stderr"
Run = Callable[[Trial, Path], tuple[Result, Streams]]


def make_workdir(workdir: Path | None) -> None:
    try:
        if workdir:
            workdir.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LoadError(f"objective.workdir: cannot make {workdir}: {error.strerror}") from None


def _write(streams: Streams, folder: Path) -> None:
    for name, stream in streams.items():
        (folder / f"zonat-{name}.txt").write_bytes(stream.data)


class TrialFolders:
    def __init__(self, objective: Objective, supervisor: Supervisor, run: Run, identity: object = None) -> None:
        self._objective, self._supervisor, self._run = objective, supervisor, run
        # In the folders' names, so that one objective's failures never push out another's.
        self._tag = digest(repr((identity, objective.files.fingerprint())).encode())[:6]
        make_workdir(objective.workdir)

    def evaluate(self, trial: Trial) -> Result:
        objective = self._objective
        if objective.into:
            objective.files.place_in(objective.into)
            result, streams = self._run(trial, objective.into)
            _write(streams, objective.into)
            return result
        folder = self._supervisor.scratch(f"{TRIAL_FOLDER}{trial.id}-{self._tag}-", objective.workdir)
        objective.files.place_in(folder)
        result, streams = self._run(trial, folder)
        if objective.keep:
            result = result._replace(kept=collect(folder, objective.keep, objective.files.watched))
        if result.failure:
            cause, line_end, rest = result.message.partition("\n")
            result = result._replace(message=f"{cause}\n{self._leave(folder, streams)}{line_end}{rest}")
        else:
            remove(folder)
        self._supervisor.disown(folder)
        return result

    def _leave(self, folder: Path, streams: Streams) -> str:
        try:
            _write(streams, folder)
            retain(folder, f"{TRIAL_FOLDER}*-{self._tag}-*")
        except OSError as error:  # if it has filled the disk, every later trial would fail too
            remove(folder)
            return f"Its folder could not be kept on {os.uname().nodename}: {error}"
        return f"Its folder is kept on {os.uname().nodename}: {folder}"
