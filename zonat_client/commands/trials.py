"""The commands for a loop of one's own: ask and tell."""

import math
import time
from typing import Annotated

import typer

from zonat_client import limits
from zonat_client.commands.options import Json, Name, Target
from zonat_client.commands.output import note, print_json, printable
from zonat_client.errors import InvalidInputError, ZonatError, brief
from zonat_client.numbers import parse_number
from zonat_client.records import Attempt, Receipt

POLL_SECONDS = 0.5
PRINTED = ("id", "params", "seed", "group", "role", "attempt")


def ask(
    name: Name,
    target: Target,
    count: Annotated[
        int, typer.Option("--count", "-n", metavar="N", min=1, max=limits.BATCH, help="At most this many trials.")
    ] = 1,
    block: Annotated[
        bool, typer.Option("--block", help="Wait for a trial, so that no output means a finished study.")
    ] = False,
    lease: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Issue a trial again if untold by then.", show_default="a day"),
    ] = None,
    worker: Annotated[str, typer.Option(metavar="TEXT", help="Who runs the trials, for the record.")] = "",
    request_id: Annotated[str, typer.Option(metavar="TEXT", help="The same id gives the same trials again.")] = "",
) -> None:
    """Take trials to run, as JSON lines with id, params and seed."""
    worker, request_id = printable(worker), printable(request_id)  # an argument may hold bytes that are not text
    with target.open() as client:
        study = client.study(name)
        while not (trials := study.ask(count, lease=lease, worker=worker, request_id=request_id)):
            if trials.finished:
                if reason := study.status().reason:
                    raise ZonatError(f"study {name!r} stopped: {reason}\n`zonat create` starts it again.")
                return note("The study is finished.")
            if not block:
                return note("Nothing to give until more results are in: wait, and ask again.")
            time.sleep(POLL_SECONDS)
    for trial in trials:
        print_json({field: getattr(trial, field) for field in PRINTED})


def _value(text: str) -> float:
    try:
        return parse_number(text)
    except ValueError:
        hint = "; for a run that gave none, use --failed REASON"
        raise InvalidInputError(f"VALUE must be a number, as in -7.5e-05, not {brief(text)}{hint}") from None


def tell(
    name: Name,
    trial: Annotated[int, typer.Argument(metavar="ID", help="The trial's id.")],
    target: Target,
    value: Annotated[str | None, typer.Argument(metavar="VALUE", help="nan and inf are failures.")] = None,
    failed: Annotated[str | None, typer.Option(metavar="REASON", help="The run gave no value.")] = None,
    attempt: Annotated[int | None, typer.Option(metavar="N", help="The `attempt` that ask printed.")] = None,
    as_json: Json = False,
) -> None:
    """Store a trial's value, or its failure. Repeating this is harmless."""
    number = None if value is None else _value(value)
    if (number is None) == (failed is None):
        raise InvalidInputError("give either a VALUE or --failed REASON")
    with target.open() as client:
        study, told = client.study(name), Attempt(trial, attempt or 0)
        receipt = study.fail(told, failed or "") if number is None else study.tell(told, number)
    if number is not None and not math.isfinite(number) and receipt == Receipt.ACCEPTED:
        note(f"{number} is not a finite number, so trial {trial} is recorded as a failure.")
    if as_json:
        print_json({"id": trial, "receipt": receipt})
    else:
        print(receipt)
