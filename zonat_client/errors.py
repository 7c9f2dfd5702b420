"""What can go wrong, the same over gRPC and in process."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # pydantic takes longer to load than all else that `zonat ask` does
    from pydantic import ValidationError


class ZonatError(Exception):
    """The message is written for the user."""

    exit_code = 1


class InvalidInputError(ZonatError, ValueError):
    """The input is malformed or past a limit. Nothing was changed."""

    exit_code = 2


class NotFoundError(ZonatError, LookupError):
    """There is no such study, trial or database."""

    exit_code = 2


class ConflictError(ZonatError):
    """The call contradicts what is stored: another problem under one name, or another value for one attempt."""

    exit_code = 2


class NoAnswerError(ZonatError):
    """No trial has succeeded, so there is nothing to recommend."""


class UnauthenticatedError(ZonatError):
    """The token is missing or wrong."""


class UnavailableError(ZonatError):
    """The server could not be reached in the time allowed."""


class NotFinishedError(ZonatError, TimeoutError):
    """The study did not finish in the time that `wait` was given. It goes on."""


class StorageError(ZonatError):
    """The database could not be written, as on a full disk. Nothing was changed, and the call can be repeated."""


class DamagedStoreError(ZonatError):
    """The database is corrupt, or is not one that this release can read."""


def explain(error: "ValidationError") -> InvalidInputError:
    """Name each field and what is wrong with it."""
    problems = []
    for problem in error.errors(include_url=False)[:5]:
        field = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            cause = "unknown key"
        elif problem["type"] == "missing":
            cause = "is missing"
        elif problem["type"] == "value_error":
            cause = str(problem["ctx"]["error"])
        else:
            cause = f"{problem['msg'].replace('Input should', 'must')}, not {brief(problem['input'])}"
        problems.append(f"{field}: {cause}" if field else cause)
    return InvalidInputError("; ".join(problems))


def brief(value: object) -> str:
    """A user's value, short enough to quote."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
