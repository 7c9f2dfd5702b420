"""`zonat replay`."""

from pathlib import Path

import click

from zonat_client.causes import headline
from zonat_client.commands.options import PATH, Target, file_argument, id_argument, json_option, with_target
from zonat_client.commands.output import note, print_json, print_table
from zonat_client.farm import replay as replaying
from zonat_client.farm.signals import Interrupted, interruptible
from zonat_client.records import Trial
from zonat_client.study_file import read_study_file


def _ending(run: Trial | replaying.Replay, otherwise: str = "") -> str:
    return f"failed ({run.failure})" if run.failure else otherwise if run.value is None else repr(run.value)


@click.command()
@file_argument
@id_argument
@click.option("--into", type=PATH, metavar="FOLDER", help="Run it in this folder, which must be new or empty.")
@json_option
@with_target
def replay(file: Path, number: int, into: Path | None, as_json: bool, target: Target) -> None:
    """Run a trial again here, with its seed, and print both values. Nothing is stored."""
    study_file = read_study_file(file, to_run=True)
    assert study_file.objective
    try:
        with interruptible(), target.open() as client:
            study = client.study(study_file.spec.name)
            again = replaying.replay(study, study_file.spec, study_file.objective, number, into)
    except Interrupted as interruption:
        raise click.exceptions.Exit(128 + interruption.number) from None
    trial, runs = again.trial, {"stored": again.trial, "replayed": again}
    if again.message:
        note(again.message)
    if as_json:
        kept = ("value", "outputs", "failure", "message")
        both = {label: {key: getattr(run, key) for key in kept} for label, run in runs.items()}
        setting = {key: getattr(trial, key) for key in ("id", "params", "seed", "scenario")}
        return print_json(setting | both | {"folder": again.folder and str(again.folder)})
    rows = [("", *runs), ("value", _ending(trial, f"none ({trial.state})"), _ending(again))]
    if (outputs := list(trial.outputs | again.outputs)) != ["value"]:
        rows += ((name, str(trial.outputs.get(name, "")), str(again.outputs.get(name, ""))) for name in outputs)
    print_table(rows)
    if trial.failure:
        note(f"The stored run failed with: {headline(trial.failure, trial.message)}")
    if again.folder:
        note(f"Its files are in {again.folder}")
