"""What a Python function gave, as a result."""

from typing import Any

from zonat_client.errors import InvalidInputError
from zonat_client.numbers import as_result
from zonat_client.objectives.base import Result
from zonat_client.objectives.host import explained
from zonat_client.records import Failure


def returned(value: Any) -> Result:
    try:
        return Result(as_result("the objective's value", value))
    except InvalidInputError as error:
        return Result(None, Failure.ERROR, str(error))


def raised(error: BaseException) -> Result:
    return Result(None, Failure.ERROR, explained(error))
