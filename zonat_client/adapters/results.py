"""What a Python function gave, as a result."""

from collections.abc import Mapping, Sequence
from typing import Any

from zonat_client.numbers import as_number
from zonat_client.objectives.base import Result
from zonat_client.objectives.host import explained, flattened
from zonat_client.records import Failure


def returned(value: Any, needed: Sequence[str]) -> Result:
    """A table is read as a worker reads it. `needed` are the outputs that the study's terms name."""
    try:
        if isinstance(value, Mapping):
            return Result.of(flattened(value), needed)
        return Result(as_number("the objective's value", value))
    except (ValueError, TypeError, OverflowError) as error:
        return Result(None, Failure.ERROR, str(error))


def raised(error: BaseException) -> Result:
    return Result(None, Failure.ERROR, explained(error))
