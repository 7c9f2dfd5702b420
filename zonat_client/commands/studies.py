"""The commands that change whole studies: create, budget and delete."""

import sys
from typing import Annotated

import typer

from zonat_client.commands.answer import counted
from zonat_client.commands.options import Json, Name, SameObjective, StudyPath, Target
from zonat_client.commands.output import note, print_json
from zonat_client.commands.status import summary
from zonat_client.records import Status


def _print_progress(status: Status, as_json: bool) -> None:
    if as_json:
        print_json(summary(status))
    else:
        print(f"{status.name}: {status.state}, {status.evaluations:,} of {counted(status.budget, 'evaluation')} done")


def create(file: StudyPath, target: Target, same_objective: SameObjective = False, as_json: Json = False) -> None:
    """Register a study. Repeating this is harmless."""
    from zonat_client.study_file import read_study_file

    spec = read_study_file(file).spec
    with target.open(create=True) as client:
        status = client.register(spec, same_objective=same_objective).status()
    if status.note:
        note(status.note)
    if status.budget > spec.budget:
        note(f"The study keeps its budget of {status.budget:,}; `zonat budget` lowers it.")
    _print_progress(status, as_json)


def budget(
    name: Name,
    evaluations: Annotated[int, typer.Argument(metavar="N", help="The new total, not the number to add.")],
    target: Target,
    as_json: Json = False,
) -> None:
    """Change a study's budget. Raise it, and the search goes on."""
    with target.open() as client:
        _print_progress(client.study(name).set_budget(evaluations), as_json)


def delete(
    name: Name,
    target: Target,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even at a terminal.")] = False,
    as_json: Json = False,
) -> None:
    """Delete a study and all its trials."""
    with target.open() as client:
        status = client.study(name).status()
        results = status.evaluations + status.imported
        if results and not yes and sys.stdin.isatty() and sys.stderr.isatty():
            typer.confirm(f"Delete {name} and its {counted(results, 'result')}?", abort=True, err=True)
        client.delete_study(name)
    if as_json:
        print_json({"name": name, "deleted": True, "results": results})
    else:
        print(f"{name}: deleted, with {counted(results, 'result')}")
