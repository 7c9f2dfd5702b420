"""Numbers as programs print them, and as functions return them."""

import math
import re
import sys
from typing import Any

from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import plain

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
