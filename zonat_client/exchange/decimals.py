"""Numbers as spreadsheets write them, with a decimal point or comma and with thousands marked."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from zonat_client.errors import brief
from zonat_client.numbers import NUMBER, parse_number

OTHER = {".": ",", ",": "."}
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,'\u2019\s])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?")
_HUNDREDS = re.compile(r"\s*[+-]?[1-9][0-9]{2}[.,]")


def readings(cell: str) -> dict[str, float]:
    """The number under each decimal mark with which the cell is one."""
    cell, found = cell.strip().replace("\N{MINUS SIGN}", "-"), {}
    grouped = _GROUPED.fullmatch(cell)
    for decimal, other in OTHER.items():
        text = cell.replace(grouped[1], "") if grouped and grouped[1] != decimal else cell
        if other not in text and NUMBER.fullmatch(text := text.replace(",", ".")):
            found[decimal] = parse_number(text)
    return found


class Decimals:
    """Only forms like 1,234 and 1.234 have two readings. The mark `given` decides, or else the file's other `cells`."""

    def __init__(self, given: str | None, usual: str | None, cells: Iterable[tuple[str, str]]) -> None:
        self._given, self._usual, self._cells = given, usual, cells

    def read(self, column: str, cell: str) -> float:
        found = {mark: number for mark, number in readings(cell).items() if self._given in (mark, None)}
        if not found:
            with_mark = {".": " with a decimal point", ",": " with a decimal comma", None: ""}[self._given]
            raise ValueError(f"{brief(cell)} is not a number{with_mark}")
        if len(found) == 1 or not ("." in cell or "," in cell):
            return found.popitem()[1]
        mark, (decimal, thousands) = "." if "." in cell else ",", self._shown
        for scope in (column, None):
            if decimal[scope] == {mark} or (mark == self._usual and not decimal[None]):
                return found[mark]
            if mark in thousands[scope] - decimal[scope]:
                return found[OTHER[mark]]
        both = f"--decimal point reads it as {found['.']:g}, and --decimal comma as {found[',']:g}"
        raise ValueError(f"{cell.strip()!r} is ambiguous: {both}")

    @cached_property
    def _shown(self) -> tuple[dict[str | None, set[str]], ...]:
        """The marks that cells show to be decimal marks, and to mark thousands: by column, and under None in all."""
        decimal, thousands = defaultdict[str | None, set[str]](set), defaultdict[str | None, set[str]](set)
        for column, cell in self._cells:
            if len(marks := list(readings(cell))) == 1:
                for scope in (column, None):
                    decimal[scope].add(marks[0])
                    # Files get pasted together, so it takes 1,250.5 or 980.5, not 0.5, to make 1,500 a large number.
                    if OTHER[marks[0]] in cell or (scope and _HUNDREDS.match(cell)):
                        thousands[scope].add(OTHER[marks[0]])
        return decimal, thousands
