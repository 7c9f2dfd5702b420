"""Numbers as programs print them, and as functions return them."""

import math
import re
import sys
from collections.abc import Mapping
from typing import Any

from zonat_client import limits
from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import plain
from zonat_client.records import Outputs
from zonat_client.spec import check_name

# Stricter than float(), which takes "1_000" and other scripts' digits. Fortran writes D for E.
NUMBER = re.compile(r"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:[ed][+-]?\d++)?|nan|inf|infinity)", re.ASCII | re.IGNORECASE)


def parse_number(text: str) -> float:
    """Raises `ValueError` unless the whole text, blanks around it aside, is one number. NaN and infinities count."""
    if not NUMBER.fullmatch(text := text.strip()):
        raise ValueError(f"{brief(text)} is not a number")
    return float(text.lower().replace("d", "e"))


def as_number(field: str, value: Any) -> float:
    if (masked := sys.modules.get("numpy.ma")) and masked.is_masked(value) and value.size == 1:
        return math.nan
    if not isinstance(value, str | bytes):
        try:
            return float(plain(value))
        except (TypeError, ValueError, OverflowError):
            pass
    raise InvalidInputError(f"{field} must be a number, not {brief(value)}")


def as_result(field: str, value: Any) -> float | Outputs:
    """What a run gave: one number, or a mapping of named ones. Among those, None is not finite."""
    if type(value) is float:
        return value
    if not isinstance(value, Mapping):
        return as_number(field, value)
    if not value:
        raise InvalidInputError(f"{field} must be a number, not an empty table of outputs")
    if len(value) > limits.OUTPUTS:
        raise InvalidInputError(f"{field} has {len(value)} outputs, past the limit of {limits.OUTPUTS}")
    return {
        _output_name(name): math.nan if number is None else as_number(f"the output {brief(name)}", number)
        for name, number in value.items()
    }


def _output_name(name: Any) -> str:
    if not isinstance(name, str):
        raise InvalidInputError(f"outputs: a name must be a text, not {brief(name)}")
    try:
        return check_name(str(name))
    except InvalidInputError as error:
        raise InvalidInputError(f"outputs: {error}") from None
