"""The commands that steer a study, whoever is running it."""

import time
from collections.abc import Callable

import click

from zonat_client import sentences
from zonat_client.client import Study
from zonat_client.commands.answer import fetch, print_answer
from zonat_client.commands.options import Seconds, Target, json_option, name_argument, with_target
from zonat_client.commands.output import note, print_json
from zonat_client.commands.status import news, summary
from zonat_client.commands.until import FORMS, UntilType
from zonat_client.records import Status


def print_progress(status: Status, as_json: bool) -> None:
    if due := sentences.deadline(status, time.time()):
        note(str(due))
    if as_json:
        print_json(summary(status))
    else:
        done = f"{status.evaluations:,} of {sentences.counted(status.budget, 'evaluation')} done"
        print(f"{status.name}: {status.state}, {done}")


def steer(target: Target, name: str, change: Callable[[Study], Status], as_json: bool) -> Status:
    with target.open() as client:
        status = change(client.study(name))
    if idle := sentences.state(status, time.time()):
        note(str(idle))
    print_progress(status, as_json)
    return status


@click.command()
@name_argument
@json_option
@with_target
def finish(name: str, as_json: bool, target: Target) -> None:
    """End the search, and confirm the answer now.

    The study's workers run the confirmation; `zonat wait` returns when they are done.
    """
    steer(target, name, Study.finish, as_json)


@click.command()
@name_argument
@json_option
@with_target
def pause(name: str, as_json: bool, target: Target) -> None:
    """Hand out no more trials. Those that are running still count."""
    steer(target, name, Study.pause, as_json)


@click.command()
@name_argument
@json_option
@with_target
def resume(name: str, as_json: bool, target: Target) -> None:
    """Go on after a pause."""
    if steer(target, name, Study.resume, as_json).finished:
        note("It was not paused. `zonat budget` gives a finished study more to do.")


@click.command(epilog=f"WHEN is {FORMS}, or `none`.")
@name_argument
@click.argument("when")
@json_option
@with_target
def deadline(name: str, when: str, as_json: bool, target: Target) -> None:
    """Set the time by which the answer is to be confirmed."""
    until = None if when.lower() == "none" else UntilType().convert(when, None, click.get_current_context()).at
    steer(target, name, lambda study: study.set_deadline(until), as_json)


@click.command()
@name_argument
@click.argument("evaluations", metavar="N", type=int)
@json_option
@with_target
def budget(name: str, evaluations: int, as_json: bool, target: Target) -> None:
    """Set the total of evaluations. Raise it, and the search goes on."""
    steer(target, name, lambda study: study.set_budget(evaluations), as_json)


@click.command()
@name_argument
@click.option("--timeout", type=Seconds(min=0), metavar="SECONDS", help="Then give up, with exit code 1.")
@json_option
@with_target
def wait(name: str, timeout: float | None, as_json: bool, target: Target) -> None:
    """Wait until the study is finished, and print the answer. This runs no trials."""
    with target.open() as client:
        study = client.study(name)
        for text in news(study.status()):
            note(text)
        print_answer(fetch(study, study.wait(timeout)), as_json)
