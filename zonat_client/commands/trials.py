"""The commands that look at one trial: trial and files."""

import dataclasses
import sys
from collections.abc import Mapping
from pathlib import Path, PurePath

import click

from zonat_client.client import Study
from zonat_client.commands.answer import param_rows
from zonat_client.commands.options import PATH, Target, id_argument, json_option, name_argument, with_target
from zonat_client.commands.output import as_json_text, note, print_json, print_section, print_table, printable
from zonat_client.commands.status import iso
from zonat_client.errors import InvalidInputError, NotFoundError, brief
from zonat_client.records import Trial
from zonat_client.sentences import counted, duration


def _find(study: Study, number: int) -> Trial:
    found = next(study.trials(after=number - 1), None) if number > 0 else None
    if not found or found.id != number:
        raise NotFoundError(f"study {study.name!r} has no trial {number}")
    return found


def _file_rows(sizes: Mapping[str, int]) -> list[tuple[str, str]]:
    return [(name, counted(size, "byte")) for name, size in sizes.items()]


@click.command()
@name_argument
@id_argument
@json_option
@with_target
def trial(name: str, number: int, as_json: bool, target: Target) -> None:
    """Show one trial: its setting, its outputs or why it failed, and its kept files."""
    with target.open() as client:
        study = client.study(name)
        found, sizes = _find(study, number), study.files(number)
    times = {key: iso(getattr(found, key)) for key in ("issued_at", "finished_at")}
    fields = dataclasses.asdict(found) | times
    if as_json:
        return print_json(fields | {"files": sizes})
    if found.issued_at and found.finished_at:
        fields["took"] = duration(found.finished_at - found.issued_at)
    keys = ("id", "state", "failure", "value", "scenario", "seed", "role", "attempt", "worker", "issued_at", "took")
    print_table((key, fields[key]) for key in keys if fields.get(key) not in (None, ""))
    print_section("Parameters", param_rows(found.params))
    if list(found.outputs) != ["value"]:
        print_section("Outputs", ((output, as_json_text(value)) for output, value in found.outputs.items()))
    print_section("Kept files (`zonat files` fetches them)", _file_rows(sizes))
    if found.message:
        print(f"\n{printable(found.message)}")


def _place(name: str, folder: Path) -> Path:
    """Any client may have named the file, so it is held to the folder here."""
    path = folder / name
    if PurePath(name).is_absolute() or not path.resolve().is_relative_to(folder.resolve()):
        raise InvalidInputError(f"the kept file {brief(name)} would land outside {folder}")
    if path.exists():
        raise InvalidInputError(f"{path} exists already; fetch into a new folder")
    return path


@click.command()
@name_argument
@id_argument
@click.argument("wanted", metavar="[FILE]...", nargs=-1)
@click.option("--into", type=PATH, metavar="FOLDER", help="Fetch the files named, or all, into this folder.")
@json_option
@with_target
def files(name: str, number: int, wanted: tuple[str, ...], into: Path | None, as_json: bool, target: Target) -> None:
    """List the files that were kept from a trial, print one, or fetch them."""
    with target.open() as client:
        study = client.study(name)
        sizes = study.files(_find(study, number))
        if missing := [file for file in wanted if file not in sizes]:
            raise NotFoundError(f"trial {number} kept no file {brief(missing[0])}; it has {brief(list(sizes))}")
        sizes = {file: sizes[file] for file in wanted or sizes}
        if into:
            for file, path in {file: _place(file, into) for file in sizes}.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(study.read_file(number, file))
        elif wanted and not as_json:
            for data in (study.read_file(number, file) for file in wanted):
                sys.stdout.buffer.write(
                    printable(data.decode(errors="replace")).encode() if sys.stdout.isatty() else data
                )
            return
    if as_json:
        print_json(sizes)
    elif sizes:
        print_table(_file_rows({str(into / file) if into else file: size for file, size in sizes.items()}))
    else:
        note(
            f"Trial {number} kept no file. `keep` in the study file names those to keep; `zonat replay` runs it again."
        )
