"""`zonat work`: one worker without Ray."""

import dataclasses
import math
import signal
from functools import partial
from pathlib import Path

import click

from zonat_client import limits
from zonat_client.client import Client, Study
from zonat_client.commands import joining
from zonat_client.commands.answer import fetch, print_answer
from zonat_client.commands.options import (
    Seconds,
    Target,
    file_argument,
    json_option,
    same_objective_option,
    with_target,
)
from zonat_client.commands.output import note
from zonat_client.errors import NoAnswerError
from zonat_client.farm.leases import CALL_SECONDS, LEASE_SECONDS, WAIT_SECONDS, Leases, patiently, unique_name
from zonat_client.farm.loop import echo, raise_if_stopped
from zonat_client.farm.loop import work as work_on
from zonat_client.farm.signals import Interrupted, interruptible
from zonat_client.objectives.processes import Supervisor
from zonat_client.sentences import counted
from zonat_client.spec import StudySpec
from zonat_client.study_file import read_study_file

lease_option = click.option(
    "--lease",
    type=Seconds(1, limits.LEASE_SECONDS),
    default=LEASE_SECONDS,
    metavar="SECONDS",
    help=f"A trial is run again elsewhere once its worker is silent this long; by default {LEASE_SECONDS:g}.",
)


def open_target(target: Target) -> Client:
    """With calls that give up soon, so that the user hears of a missing server while we wait for it."""
    return dataclasses.replace(target, wait=min(target.patience(), CALL_SECONDS)).open(create=True)


def _join(client: Client, spec: StudySpec, same_objective: bool, written_at: float) -> Study:
    before = joining.stored_status(client, spec.name)
    # Only an edit can ask for more: not the file from which `zonat run --budget` made a smaller study.
    is_old = before and written_at <= before.created_at
    study = joining.join(client, joining.with_budget(spec, 1) if is_old else spec, same_objective, before)
    if joining.own_budget(status := study.status()) < spec.budget:
        joining.note_kept_budget(status, spec.budget)
    return study


@click.command()
@file_argument
@click.option("--max-trials", type=click.IntRange(min=1), metavar="N", help="Stop after this many trials.")
@click.option("--max-time", type=Seconds(min=0), metavar="SECONDS", help="Begin no trial after this long.")
@lease_option
@same_objective_option
@json_option
@with_target
def work(
    file: Path,
    max_trials: int | None,
    max_time: float | None,
    lease: float,
    same_objective: bool,
    as_json: bool,
    target: Target,
) -> None:
    """Run a study's trials one at a time, without Ray, and print the answer.

    Any number of workers can share a study.
    """
    written_at = file.stat().st_mtime if file.is_file() else 0.0
    study_file = read_study_file(file, to_run=True)
    assert study_file.objective
    wait = target.patience(WAIT_SECONDS)
    try:
        with interruptible(), open_target(target) as client:
            join = partial(_join, client, study_file.spec, same_objective, written_at)
            study = patiently(join, wait, for_storage=False)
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
            raise_if_stopped(status)
            state = "is finished" if status.finished else f"has {status.evaluations:,} of {status.budget:,} done"
            note(f"Ran {counted(count, 'trial')}. {study.name!r} {state}.")
            if status.finished:
                print_answer(patiently(partial(fetch, study), wait), as_json)
    except NoAnswerError as error:  # no fault of this worker's, which a scheduler would start again
        note(f"There is no answer: {error}")
    except Interrupted as interruption:
        note("Stopped. Any unfinished trial goes to another worker.")
        raise click.exceptions.Exit(0 if interruption.number == signal.SIGTERM else 128 + interruption.number) from None
