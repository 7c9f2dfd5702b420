"""Numbers as spreadsheets write them, with a decimal point or comma and with thousands marked."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from zonat_client.errors import brief
from zonat_client.numbers import parse_number

OTHER = {".": ",", ",": "."}
MARK_NAMES = {".": "point", ",": "comma"}
_AMBIGUOUS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,'\u2019\s])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?")


def _tidy(cell: str) -> str:
    return cell.strip().replace("\N{MINUS SIGN}", "-")


def _read(text: str, decimal: str) -> float:
    if (grouped := _GROUPED.fullmatch(text)) and grouped[1] != decimal:
        text = text.replace(grouped[1], "")
    if OTHER[decimal] in text:
        raise ValueError(text)
    return parse_number(text.replace(",", "."))


def _readings(text: str) -> dict[str, float]:
    """The number under each decimal mark with which the text is one."""
    readings = {}
    for decimal in OTHER:
        try:
            readings[decimal] = _read(text, decimal)
        except ValueError:
            continue
    return readings


def is_number(cell: str) -> bool:
    return bool(_readings(_tidy(cell)))


class Decimals:
    """Reads the numbers of one file. Only forms like 1,234 and 1.234 have two readings; the other cells decide.

    `given` is the user's word on the decimal mark. `usual` holds where no cell shows one. `cells` yields the column
    and text of every number in the file, and is called only if it is needed.
    """

    def __init__(self, given: str | None, usual: str | None, cells: Callable[[], Iterable[tuple[str, str]]]) -> None:
        self._given, self._usual, self._cells = given, usual, cells

    def read(self, column: str, cell: str) -> float:
        text = _tidy(cell)
        if ambiguous := _AMBIGUOUS.fullmatch(text):
            return _read(text, self._given or self._decide(column, text, ambiguous[1]))
        for decimal in self._given or OTHER:
            try:
                return _read(text, decimal)
            except ValueError:
                continue
        with_mark = f" with a decimal {MARK_NAMES[self._given]}" if self._given else ""
        raise ValueError(f"{brief(cell)} is not a number{with_mark}")

    @cached_property
    def _shown(self) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
        """By column, the marks that some cell shows to be decimal marks, and those shown to mark thousands."""
        decimal: dict[str, set[str]] = defaultdict(set)
        thousands: dict[str, set[str]] = defaultdict(set)
        for column, cell in self._cells():
            if len(readings := _readings(text := _tidy(cell))) == 1:
                decimal[column].update(readings)
                if grouped := _GROUPED.fullmatch(text):
                    thousands[column].add(grouped[1])
        return decimal, thousands

    @cached_property
    def _in_file(self) -> set[str | None]:
        return {mark for marks in self._shown[0].values() for mark in marks} or {self._usual}

    def _decide(self, column: str, text: str, mark: str) -> str:
        decimal, thousands = (shown.get(column, set()) for shown in self._shown)
        if (decimal or self._in_file) == {mark}:
            return mark
        # A reading that is 1,000 times larger needs more than the other mark nearby: files get pasted together.
        if mark in thousands and mark not in decimal:
            return OTHER[mark]
        point, comma = (f"{_read(text, mark):g}" for mark in OTHER)
        raise ValueError(f"{text!r} is ambiguous: --decimal point reads it as {point}, and --decimal comma as {comma}")
