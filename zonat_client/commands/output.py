"""Writing to the terminal. Results go to standard output, and all else to standard error."""

import json
import logging
import math
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any


def printable(text: object) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive a terminal. Lines are kept."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in str(text).replace("\r\n", "\n"))


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(value: Any) -> None:
    """On one line. JSON has no infinity and no NaN, so these are null."""
    print(json.dumps(_finite(value)))


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """In aligned columns, never wrapped or cut, so that any value can be copied."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        print(f"{indent}{'  '.join(padded)}".rstrip())


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            note(self.format(record))  # to whatever sys.stderr is now: a progress display takes it over
        except OSError:
            self.handleError(record)


def start_logging(*, timestamps: bool = False) -> None:
    """The client's news and the server's warnings; with `timestamps`, as for a service, the server's news too."""
    handler = _StandardError()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s" if timestamps else "%(message)s"))
    for name in ("zonat_client", "zonat_server"):
        logger = logging.getLogger(name)
        logger.handlers[:] = [handler]
        logger.setLevel(logging.INFO if timestamps or name.startswith("zonat_client") else logging.WARNING)
    logging.getLogger("zonat_server.cli").setLevel(logging.INFO)


def as_json_text(value: Any) -> str:
    """A setting in full, for people: a rounded point is not the one that was run."""
    return json.dumps(value, ensure_ascii=False)


def print_section(title: str, rows: Iterable[Sequence[object]]) -> None:
    """After an empty line, if there are any rows."""
    if rows := list(rows):
        print(f"\n{printable(title)}")
        print_table(rows, indent="  ")


def one_line(term: str) -> str:
    return printable(" ".join(term.split()))
