"""`zonat work`: one worker without Ray."""

import dataclasses
import math
import signal
from contextlib import suppress
from typing import Annotated

import typer

from zonat_client import limits
from zonat_client.client import Client, Study
from zonat_client.commands.answer import counted
from zonat_client.commands.options import SameObjective, StudyPath, Target
from zonat_client.commands.output import note
from zonat_client.errors import NotFoundError
from zonat_client.farm.leases import CALL_SECONDS, LEASE_SECONDS, WAIT_SECONDS, Leases, patiently, unique_name
from zonat_client.farm.loop import echo, raise_if_stopped
from zonat_client.farm.loop import work as work_on
from zonat_client.farm.signals import Interrupted, interruptible
from zonat_client.objectives.processes import Supervisor
from zonat_client.spec import StudySpec
from zonat_client.study_file import read_study_file

Lease = Annotated[
    float,
    typer.Option(
        metavar="SECONDS",
        min=1,
        max=limits.LEASE_SECONDS,
        help="A trial is run again elsewhere once its worker is silent this long.",
    ),
]


def open_target(target: Target) -> Client:
    """With calls that give up soon, so that the user hears of a missing server while we wait for it."""
    return dataclasses.replace(target, wait=CALL_SECONDS).open(create=True)


def join(client: Client, spec: StudySpec, same_objective: bool, wait: float) -> Study:
    def register() -> Study:
        before = spec.budget
        with suppress(NotFoundError):
            before = client.study(spec.name).status().budget
        study = client.register(spec, same_objective=same_objective)
        if before < spec.budget:
            note(f"The study's budget is raised from {before:,} to {spec.budget:,}.")
        return study

    return patiently(register, wait, for_storage=False)


def work(
    file: StudyPath,
    target: Target,
    max_trials: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after this many trials.")] = None,
    max_time: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Begin no trial after this long.")
    ] = None,
    lease: Lease = LEASE_SECONDS,
    same_objective: SameObjective = False,
) -> None:
    """Run a study's trials one at a time, without Ray, until it is finished. Any number can share a study."""
    study_file = read_study_file(file, to_run=True)
    assert study_file.objective
    wait = WAIT_SECONDS if target.wait is None else target.wait
    try:
        with interruptible(), open_target(target) as client:
            study = join(client, study_file.spec, same_objective, wait)
            with Leases(study, unique_name(), lease, wait) as leases:
                count, status = 0, leases.status()
                if not status.finished:
                    where = target.address or target.path
                    note(f"Working on {study.name!r} at {where}: {status.evaluations:,} of {status.budget:,} done.")
                    if status.note:
                        note(status.note)
                    with Supervisor() as supervisor, study_file.objective.start(supervisor, echo) as evaluate:
                        seconds = math.inf if max_time is None else max_time
                        count = work_on(leases, evaluate, max_trials or math.inf, seconds)
                        status = leases.status()
    except Interrupted as interruption:
        note("Stopped. Any unfinished trial goes to another worker.")
        raise typer.Exit(0 if interruption.number == signal.SIGTERM else 128 + interruption.number) from None
    raise_if_stopped(status)
    state = "is finished" if status.finished else f"has {status.evaluations:,} of {status.budget:,} done"
    note(f"Ran {counted(count, 'trial')}. {study.name!r} {state}.")
