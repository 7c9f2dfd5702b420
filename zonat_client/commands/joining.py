"""Opening a study from its file. The same command is often run again, and must then undo no steering."""

import shlex
from contextlib import suppress

import click

from zonat_client.client import Client, Study
from zonat_client.commands.output import note
from zonat_client.commands.until import Until
from zonat_client.errors import InvalidInputError, NotFoundError
from zonat_client.records import Status
from zonat_client.sentences import moment
from zonat_client.spec import StudySpec, check_name

from_option = click.option("--from", "old", metavar="OLD", help="Start a changed problem from that study's results.")


def starting_from(spec: StudySpec, old: str | None) -> StudySpec:
    if old == spec.name:
        raise InvalidInputError(f"--from: a changed problem is a new study, so give the file another name than {old!r}")
    return spec if old is None else spec.model_copy(update={"start_from": check_name(old)})


def with_budget(spec: StudySpec, budget: int) -> StudySpec:
    return spec.model_copy(update={"budget": budget})


def stored_status(client: Client, name: str) -> Status | None:
    with suppress(NotFoundError):
        return client.study(name).status()
    return None


def join(client: Client, spec: StudySpec, same_objective: bool, before: Status | None) -> Study:
    """The server raises a budget only to one that it has not been offered before."""
    study = client.register(spec, same_objective=same_objective)
    if before and before.budget < (budget := study.status().budget):
        note(f"The study's budget is raised from {before.budget:,} to {budget:,}.")
    return study


def own_budget(status: Status) -> int:
    """As a study file counts it: comparisons come on top."""
    return status.budget - status.compare_runs


def note_kept_budget(status: Status, offered: int) -> None:
    if own_budget(status) != offered:
        change = f"zonat budget {shlex.quote(status.name)} {offered + status.compare_runs}"
        note(f"The study keeps its budget of {status.budget:,}; `{change}` changes it.")


def settle_deadline(study: Study, until: Until | None, before: Status | None) -> Status:
    """A raised budget is a new night's work, so its deadline is a new one too."""
    status = study.status()
    if not until:
        return status
    if status.until is not None and until.is_repeat(status) and not (before and before.budget < status.budget):
        change = f"zonat deadline {shlex.quote(status.name)} WHEN"
        note(f"The study keeps its deadline of {moment(status.until)}; `{change}` sets another.")
        return status
    return study.set_deadline(until.at)
