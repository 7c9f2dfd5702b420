"""The rows of a CSV or JSON Lines file, as people save them."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, NamedTuple

from zonat_client.errors import InvalidInputError, brief
from zonat_client.exchange.columns import OPTIONAL, OUTPUT, Columns, loose
from zonat_client.exchange.decimals import is_number

SEPARATORS = ",;\t| "
HEADER_WITHIN = 200  # lines
CELL_LENGTH = 2**22
csv.field_size_limit(CELL_LENGTH)

Text = Callable[[], io.TextIOBase]  # opens the file anew


class Row(NamedTuple):
    place: str  # for messages
    cells: dict[str, Any]  # by the study's names
    further: dict[str, Any]  # by name, what may be outputs that no term needs


def _listed(names: list[str]) -> str:
    return ", ".join(map(brief, names[:8])) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def _split(lines: Any, separator: str, strict: bool = True) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


class Table:
    """The header is the row, under any of the separators, that names most of the study's columns."""

    noun = "column"

    def __init__(self, text: Text, columns: Columns) -> None:
        self._text = text
        self._above, self.separator, self._header = self._find_header(columns)
        try:
            self._places = columns.find(self._header)
            if missing := columns.missing(self._places):
                names = [name for name in self._header if name]
                raise ValueError(f"there is no column {_listed(missing)}; the header has {_listed(names)}")
        except ValueError as error:
            raise InvalidInputError(f"row {self._above + 1}: {error}") from None
        self._further = columns.further_outputs(self._header, self._places)
        used = {*self._places.values(), *self._further}
        self.ignored = dict.fromkeys(name for at, name in enumerate(self._header) if name and at not in used)
        self._first = next((name for name, at in self._places.items() if at == 0), None)  # None if it is not read
        self._first_choices = columns.choices.get(self._first or "", set())
        self._last_needed = max(at for name, at in self._places.items() if name not in OPTIONAL)
        self.usual_decimal = None if self.separator == ";" else "."

    def _find_header(self, columns: Columns) -> tuple[int, str, list[str]]:
        lines = [line[:CELL_LENGTH] for line in islice(self._text(), HEADER_WITHIN)]
        best: tuple[int, int, str, list[str]] | None = None
        for above in range(len(lines)):
            for separator in SEPARATORS:
                # A title's stray quote must not take in the lines below it, but a header's own cell may hold a break.
                cells = self._first_row(lines[above : above + 20], separator) or lines[above].split(separator)
                if separator == " " and cells[0] == "#":
                    del cells[0]
                lacks = len(columns.missing(found := columns.candidates(cells)))
                # Any title that names the columns would pass for a header of words, so it must have no others.
                plausible = found and (separator != " " or len(found) == len(list(filter(None, cells))))
                if plausible and (not best or lacks < best[0]):
                    best = lacks, above, separator, cells
            if best and not best[0]:
                break
        if not best:
            sought = _listed(columns.missing({}))
            raise InvalidInputError(f"there is no header row with the columns {sought}" if lines else "it is empty")
        return best[1:]

    @staticmethod
    def _first_row(lines: list[str], separator: str) -> list[str] | None:
        try:
            return next(_split(lines, separator))
        except csv.Error:
            return None

    def _records(self) -> Iterator[tuple[str, list[str]]]:
        reader: Any = _split(islice(self._text(), self._above, None), self.separator)
        next(reader, None)
        row = self._above + 1
        while True:
            row, line = row + 1, self._above + reader.line_num + 1
            place = f"row {row}" if row == line else f"row {row} (line {line})"
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                raise InvalidInputError(
                    f"{place}: a cell's quotes do not pair up, or it is too long ({error})"
                ) from None
            # Files that were joined repeat their header.
            if any(cell.strip() for cell in cells) and cells != self._header and not self._is_comment(place, cells):
                yield place, cells

    def _is_comment(self, place: str, cells: list[str]) -> bool:
        """No number or flag starts with #, but a choice may, and so may a run's label."""
        if not cells[0].startswith("#") or loose(cells[0]) in self._first_choices:
            return False
        if not any(cell.strip() for cell in cells[1:]):
            return True
        if cells[0][:2].rstrip() != "#":
            return False
        fits = len(cells) > self._last_needed and not any(cell.strip() for cell in cells[len(self._header) :])
        has_number = any(is_number(cells[at]) for at in self._places.values() if at < len(cells))
        if fits and has_number and self._first in (None, "message"):
            raise InvalidInputError(
                f"{place}: starts with # as a comment does, but holds a run. "
                "Take the # away if it is a run, or delete the row if it is not"
            )
        return True

    @cached_property
    def _last_number(self) -> int:
        """The last column that holds a number in any row."""
        last = self._last_needed
        for _, cells in self._records():
            beyond = range(last + 1, min(len(cells), len(self._header)))
            last = max((at for at in beyond if is_number(cells[at])), default=last)
        return last

    def _lines_up(self, cells: list[str]) -> bool:
        """Empty cells at the end may be added or left off, unless a cell lost or split would look the same."""
        width = len(self._header)
        if len(cells) < width:
            return len(cells) > self._last_number
        if any(cell.strip() for cell in cells[width:]):
            return False
        could_be_split = self.separator == "," and len(cells) > width > self._last_needed + 1
        return not (could_be_split and cells[width - 1].isdecimal() and not any("." in cell for cell in cells))

    def rows(self) -> Iterator[Row]:
        width = len(self._header)
        for place, cells in self._records():
            if not self._lines_up(cells):
                if len(cells) < width:
                    hint = f"it ends before column {brief(self._header[len(cells)])}"
                else:
                    hint = f"a cell that holds {self.separator!r} needs quotes around it"
                raise InvalidInputError(f"{place}: has {len(cells)} cells, and the header {width}: {hint}")
            cells += [""] * (width - len(cells))
            further = {name: cells[at] for at, name in self._further.items() if cells[at].strip()}
            yield Row(place, {name: cells[at] for name, at in self._places.items()}, further)


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if entries.setdefault(key, value) is not value:
            raise ValueError(f"the key {brief(key)} is there twice")
    return entries


class Objects:
    """JSON objects, each flat or with `params` and `outputs`: one a line, spread over lines, or in a list."""

    noun = "key"
    usual_decimal = "."
    START = re.compile(r'(?:\s|(?:#|//).*)*+\[?\s*+\{\s*"')
    _BETWEEN = re.compile(r"(?:[\s,\[\]\ufeff]|(?:#|//).*)*+")

    def __init__(self, text: Text, columns: Columns) -> None:
        self._text, self._columns = text().read(), columns
        self._layout = lru_cache(100)(self._find)
        self.ignored: dict[str, None] = {}

    def _find(self, keys: tuple[str, ...]) -> tuple[dict[str, int], dict[int, str]]:
        further = self._columns.further_outputs(keys, places := self._columns.find(keys))
        used = {*places.values(), *further}
        self.ignored |= dict.fromkeys(key for at, key in enumerate(keys) if at not in used)
        return places, further

    def _row(self, place: str, entry: Any) -> Row:
        if not isinstance(entry, dict):
            raise ValueError(f"must be an object, not {brief(entry)}")
        pairs: list[tuple[str, Any]] = []
        for key, value in entry.items():
            if key.lower() == "outputs" and isinstance(value, dict):
                pairs += ((OUTPUT + name, math.nan if number is None else number) for name, number in value.items())
            else:
                pairs += value.items() if key.lower() == "params" and isinstance(value, dict) else [(key, value)]
        places, further = self._layout(tuple(key for key, _ in pairs))
        given = {name: pairs[at][1] for at, name in further.items() if pairs[at][1] not in (None, "")}
        return Row(place, {name: pairs[at][1] for name, at in places.items()}, given)

    def rows(self) -> Iterator[Row]:
        text, decoder = self._text, json.JSONDecoder(object_pairs_hook=_unrepeated)
        line, start, end, on_line = 1, 0, 0, 0
        while (next_start := self._BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            breaks, start = text.count("\n", start, next_start), next_start
            line, on_line = line + breaks, 1 if breaks else on_line + 1
            place = f"line {line}" if on_line == 1 else f"line {line}, object {on_line}"
            try:
                entry, end = decoder.raw_decode(text, start)
                row = self._row(place, entry)
            except RecursionError:
                raise InvalidInputError(f"{place}: is nested too deeply") from None
            except json.JSONDecodeError as error:
                raise InvalidInputError(f"{place}: is not valid JSON: {error}") from None
            except ValueError as error:
                raise InvalidInputError(f"{place}: {error}") from None
            yield row
