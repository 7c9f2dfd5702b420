"""Failures told apart by their kind, exit code and message. Only numbers and paths are folded."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from zonat_client.records import Failure, Trial

CAUSES = 200  # distinct ones; further failures are counted by their kind alone
LINE_LENGTH = 300

STREAM = re.compile(r"^Its (?:standard |error )?output ends:$", re.MULTILINE)  # as an objective quotes them
TRACEBACK = "Traceback (most recent call last):"
FRAME = re.compile(r"\s|#\d+\s")  # of a stack trace, in most languages
ALARM = re.compile(r"error|exception|fatal|panic|assert|fail|fault\b|cannot|could not|diverge", re.IGNORECASE)
CODE = r"(?i:(?:exit(?:ed with)? (?:code|status)|return code|signal|errno)[ :=]*-?\d+)"
PATH = r"(?<![\w./\\-])(?:(?:~|\.{0,2}|[A-Za-z]:)[/\\][^\s'\",:;()]+|[\w.-]+(?:/[\w.-]+)+\.[A-Za-z]\w*)"
NUMBER = r"[-+]?(?<![^\W_])(?:0x[0-9a-fA-F]+|(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?)"
HASH = r"(?<![^\W_])[0-9a-fA-F]{8,}(?:-[0-9a-fA-F]{4,})*(?![^\W_])"  # a number in hexadecimal, or a UUID
VALUE = rf"(?:{HASH}(?!\.\d)|{NUMBER})"
VARYING = re.compile(rf"({CODE})|{PATH}|\s*{VALUE}(?:[\s,]+{VALUE})*\s*")

Key = tuple[str, ...]


def folded(line: str) -> str:
    return VARYING.sub(lambda match: match[1] or "#", line)


def _statements(text: str) -> list[str]:
    """The lines that are no part of a stack trace. Whatever came before a traceback is not its cause."""
    lines = [line.rstrip()[:LINE_LENGTH] for line in text.rpartition(TRACEBACK)[2].split("\n") if line.strip()]
    return [line for line in lines if not FRAME.match(line)] or [line.strip() for line in lines]


def _telling(failure: Failure | None, message: str) -> list[str]:
    """The lines that tell this failure from others: the summary, the one that says most, and any further ones."""
    summary, *streams = STREAM.split(message.strip())
    first = summary.partition("\n")[0].strip()[:LINE_LENGTH]
    if first == TRACEBACK:
        return _statements(summary)[:1]
    # What a program was printing when its time ran out is no cause.
    printed = [] if failure == Failure.TIMEOUT else [lines for text in streams[::-1] if (lines := _statements(text))]
    for lines in printed:
        if alarms := [line for line in lines[-10:] if ALARM.search(line)]:
            return [first, alarms[0], *lines[-2:]]
    return [first, *(lines[-1] for lines in printed), *(printed[0][-2:] if printed else ())]


def headline(failure: Failure | None, message: str) -> str:
    """One line, as `the command exited with code 3: the mesh is degenerate`. It is the user's text, unescaped."""
    return ": ".join(_telling(failure, message)[:2]) or "(no message)"


def cause_key(failure: Failure | None, message: str) -> Key:
    """Equal for failures of one cause."""
    return str(failure), *dict.fromkeys(map(folded, _telling(failure, message)))


@dataclass
class Cause:
    number: int  # in the order of first sight
    latest: Trial
    count: int = 0
    mixed: bool = False  # it stands for all of its kind that came after the limit

    @property
    def headline(self) -> str:
        return "(many other messages)" if self.mixed else headline(self.latest.failure, self.latest.message)


class Causes:
    """A running count of failed trials."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._causes: dict[Key, Cause] = {}
        for trial in trials:
            if trial.failure:
                self.add(trial)

    def add(self, trial: Trial) -> Cause:
        key = cause_key(trial.failure, trial.message)
        if mixed := key not in self._causes and len(self._causes) >= CAUSES:
            key = key[:1]
        cause = self._causes.setdefault(key, Cause(len(self._causes), trial, mixed=mixed))
        cause.count += 1
        cause.latest = max(cause.latest, trial, key=lambda other: other.id)
        return cause

    def commonest(self) -> list[Cause]:
        return sorted(self._causes.values(), key=lambda cause: -cause.count)
