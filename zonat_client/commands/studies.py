"""The commands that make and remove studies."""

import sys
from pathlib import Path

import click

from zonat_client.commands import joining
from zonat_client.commands.options import (
    Target,
    file_argument,
    json_option,
    name_argument,
    same_objective_option,
    with_target,
)
from zonat_client.commands.output import note, print_json
from zonat_client.commands.steering import print_progress
from zonat_client.commands.until import Until, until_option
from zonat_client.sentences import counted
from zonat_client.study_file import read_study_file


@click.command()
@file_argument
@joining.from_option
@until_option
@same_objective_option
@json_option
@with_target
def create(
    file: Path, old: str | None, until: Until | None, same_objective: bool, as_json: bool, target: Target
) -> None:
    """Register the study of a study file. Repeating this is harmless."""
    spec = joining.starting_from(read_study_file(file).spec, old)
    with target.open(create=not spec.start_from) as client:
        before = joining.stored_status(client, spec.name)
        status = joining.settle_deadline(joining.join(client, spec, same_objective, before), until, before)
    if status.note:
        note(status.note)
    joining.note_kept_budget(status, spec.budget)
    print_progress(status, as_json)


@click.command()
@name_argument
@click.option("--yes", "-y", is_flag=True, help="Do not ask, even at a terminal.")
@json_option
@with_target
def delete(name: str, yes: bool, as_json: bool, target: Target) -> None:
    """Delete a study and all its trials."""
    with target.open() as client:
        status = client.study(name).status()
        results = status.evaluations + status.imported
        if results and not yes and sys.stdin.isatty() and sys.stderr.isatty():
            click.confirm(f"Delete {name} and its {counted(results, 'result')}?", abort=True, err=True)
        client.delete_study(name)
    if as_json:
        print_json({"name": name, "deleted": True, "results": results})
    else:
        print(f"{name}: deleted, with {counted(results, 'result')}")
