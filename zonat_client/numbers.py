"""Numbers as programs print them, and as functions return them."""

import difflib
import math
import re
import sys
from collections.abc import Collection, Mapping
from typing import Any

from zonat_client import limits
from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import plain
from zonat_client.records import Outputs
from zonat_client.spec import StudySpec, check_name
from zonat_client.terms import VALUE

# Stricter than float(), which takes "1_000" and other scripts' digits. Fortran writes D for E.
NUMBER = re.compile(r"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:[ed][+-]?\d++)?|nan|inf|infinity)", re.ASCII | re.IGNORECASE)
MISSING = "the run gave no output named "
SHOWN = 20  # names in a message
LAST_SECOND = 253_370_764_800  # as the year 9999 begins: dates end with it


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


def as_time(field: str, value: Any) -> float:
    if not 0 <= (seconds := as_number(field, value)) <= LAST_SECOND:
        raise InvalidInputError(f"{field} must be a time from 1970 to 9998, in seconds, not {brief(value)}")
    return seconds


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


def missing_outputs(spec: StudySpec, result: float | Outputs | None) -> str:
    """What to say if a result lacks an output that the goal or a limit needs. Otherwise empty."""
    needed = spec.problem.outputs
    if isinstance(result, dict):
        given: Collection[str] = result
    elif result is None or not math.isfinite(result):  # a lone NaN says that the run failed, whatever its outputs
        return ""
    else:
        given = (VALUE,)
    if not (missing := [name for name in needed if name not in given]):
        return ""
    message = f"{MISSING}{_listed(missing)}; it gave {_listed(sorted(given))}."
    spare = {name.lower(): name for name in (*spec.parameters, *sorted(given)) if name not in needed}
    for name in missing[:3]:
        for close in difflib.get_close_matches(name.lower(), spare, 1):
            kind = "parameter" if spare[close] in spec.parameters else "output"
            message += f" Is {brief(name)} meant to be the {kind} {brief(spare[close])}?"
    return message


def _listed(names: list[str]) -> str:
    return ", ".join(map(brief, names[:SHOWN])) + (f" and {len(names) - SHOWN} more" if len(names) > SHOWN else "")
