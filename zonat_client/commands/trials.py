"""The commands for a loop of one's own: ask and tell."""

import time
from typing import Annotated

import typer

from zonat_client import limits
from zonat_client.client import Study
from zonat_client.commands.options import Json, Name, Target
from zonat_client.commands.output import note, print_json, printable
from zonat_client.errors import InvalidInputError, ZonatError, brief
from zonat_client.numbers import parse_number
from zonat_client.objectives.base import Given, Result
from zonat_client.objectives.output import parse_printed
from zonat_client.records import Attempt, Failure, Outputs, Receipt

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


def _number(field: str, text: str) -> float:
    try:
        return parse_number(text)
    except ValueError:
        hint = "; for a run that gave none, use --failed REASON"
        raise InvalidInputError(f"{field} must be a number, as in -7.5e-05, not {brief(text)}{hint}") from None


def _given(words: list[str]) -> Given:
    if len(words) == 1 and words[0].lstrip().startswith("{"):
        try:
            return parse_printed(words[0], "the VALUE given")
        except ValueError as error:
            raise InvalidInputError(str(error)) from None
    if len(words) == 1 and "=" not in words[0]:
        return _number("VALUE", words[0])
    outputs: Outputs = {}
    for word in words:
        name, _, text = (part.strip() for part in word.rpartition("="))
        if not name or name.startswith("--"):
            raise InvalidInputError(f"give one number, or each output as in cost=731 late=0.04, not {brief(word)}")
        if name in outputs:
            raise InvalidInputError(f"the output {brief(name)} is given twice")
        flag = text.lower() in ("true", "false")
        outputs[name] = float(text.lower() == "true") if flag else _number(f"the output {brief(name)}", text)
    return outputs


def _tell(study: Study, told: Attempt, given: Given) -> Receipt:
    result = Result.of(given, study.needed)
    value = given if isinstance(given, float) else result.value
    if value is None:
        raise InvalidInputError(f"{result.message}; for a run that gave none, use --failed REASON")
    receipt = study.tell(told, value)
    if result.failure == Failure.NON_FINITE and receipt == Receipt.ACCEPTED:  # `study` warns of a missing output
        note(f"As {result.message}, trial {told.trial} is recorded as a failure.")
    return receipt


def tell(
    name: Name,
    trial: Annotated[int, typer.Argument(metavar="ID", help="The trial's id.")],
    target: Target,
    values: Annotated[
        list[str] | None,
        typer.Argument(metavar="VALUE", help="A number, or outputs as in cost=731 late=0.04 or as a JSON object."),
    ] = None,
    failed: Annotated[str | None, typer.Option(metavar="REASON", help="The run gave no value.")] = None,
    attempt: Annotated[int | None, typer.Option(metavar="N", help="The `attempt` that ask printed.")] = None,
    as_json: Json = False,
) -> None:
    """Store a trial's value or outputs, or its failure. nan and inf are failures. Repeating this is harmless."""
    given = _given(values) if values else None
    if (given is None) == (failed is None):
        raise InvalidInputError("give either a VALUE or --failed REASON")
    with target.open() as client:
        study, told = client.study(name), Attempt(trial, attempt or 0)
        receipt = study.fail(told, failed or "") if given is None else _tell(study, told, given)
    if as_json:
        print_json({"id": trial, "receipt": receipt})
    else:
        print(receipt)
