"""`zonat tell`."""

import click

from zonat_client.client import Study
from zonat_client.commands.options import Target, id_argument, json_option, name_argument, with_target
from zonat_client.commands.output import note, print_json
from zonat_client.errors import InvalidInputError, brief
from zonat_client.numbers import parse_number
from zonat_client.objectives.base import Given, Result
from zonat_client.objectives.output import parse_printed
from zonat_client.records import Attempt, Failure, Outputs, Receipt


def _number(field: str, text: str) -> float:
    try:
        return parse_number(text)
    except ValueError:
        hint = "; for a run that gave none, use --failed REASON"
        raise InvalidInputError(f"{field} must be a number, as in -7.5e-05, not {brief(text)}{hint}") from None


def _given(words: tuple[str, ...]) -> Given:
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


@click.command(context_settings={"ignore_unknown_options": True})  # a negative value looks like an option
@name_argument
@id_argument
@click.argument("values", metavar="[VALUE]...", nargs=-1)
@click.option("--failed", metavar="REASON", help="The run gave no value.")
@click.option("--attempt", type=int, metavar="N", help="The `attempt` that ask printed.")
@json_option
@with_target
def tell(
    name: str,
    number: int,
    values: tuple[str, ...],
    failed: str | None,
    attempt: int | None,
    as_json: bool,
    target: Target,
) -> None:
    """Store a trial's value or outputs, or its failure.

    VALUE is a number, or outputs as in cost=731 late=0.04 or as a JSON object. nan and inf are failures. Repeating this
    is harmless.
    """
    given = _given(values) if values else None
    if (given is None) == (failed is None):
        raise InvalidInputError("give either a VALUE or --failed REASON")
    with target.open() as client:
        study, told = client.study(name), Attempt(number, attempt or 0)
        receipt = study.fail(told, failed or "") if given is None else _tell(study, told, given)
    if as_json:
        print_json({"id": number, "receipt": receipt})
    else:
        print(receipt)
