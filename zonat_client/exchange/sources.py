"""The rows of a CSV or JSON Lines file, as people save them."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import count, islice, product, zip_longest
from typing import Any

from zonat_client.errors import InvalidInputError, brief
from zonat_client.exchange.columns import OPTIONAL, OUTPUT, Columns, listed
from zonat_client.exchange.decimals import readings

SEPARATORS = ",;\t| "
HEADER_WITHIN = 200  # lines
CELL_LENGTH = 2**22
csv.field_size_limit(CELL_LENGTH)

Text = Callable[[], io.TextIOBase]  # opens the file anew
Row = dict[str, Any]  # cells by the keys of `Columns`
Pairs = tuple[tuple[str, Any], ...]  # a JSON object, in which a repeated key still shows
_split = partial(csv.reader, skipinitialspace=True, strict=True)


def _find_header(lines: list[str], columns: Columns) -> tuple[int, str, list[str]]:
    """The row, under any of the separators, that names most of the study's columns."""
    headers = []
    for above, separator in product(range(len(lines)), SEPARATORS):
        try:  # a title's stray quote must not take in the lines below it, but a header's own cell may hold a break
            cells = next(_split(lines[above : above + 20], delimiter=separator))
        except csv.Error:
            continue
        cells = cells[1:] if separator == " " and cells[:1] == ["#"] else cells
        if found := columns.sought.intersection(keys := columns.keys(cells)):
            # A title that names the columns would pass for a header of words, so its other words count against it.
            others = len(columns.spare(keys)) if separator == " " else 0
            headers.append((len(columns.missing(found)) + (others > 0), others, above, separator, cells))
            if not headers[-1][0]:
                break
    if not headers:
        sought, start = columns.missing(()), "".join(lines).lstrip()
        cause = f"there is no header row with the columns {listed(sought)}. {columns.remedy(sought[-1], ())}"
        raise InvalidInputError(f"it starts {brief(start)}: {cause}" if start else "it is empty")
    return min(headers)[2:]


class Table:
    noun = "column"

    def __init__(self, text: Text, columns: Columns) -> None:
        lines = [line[:CELL_LENGTH] for line in islice(text(), HEADER_WITHIN)]
        self._text, (self._above, self._separator, self._written) = text, _find_header(lines, columns)
        self._header = ["", *self._written] if self._is_numbered() else self._written
        self._keys = columns.distinct_keys(place := f"row {self._above + 1}", self._header)
        if missing := columns.missing(set(self._keys)):
            cause = f"there is no column {listed(missing)}; the header has {listed(self._written)}"
            raise InvalidInputError(f"{place}: {cause}. {columns.remedy(missing[0], self._keys)}")
        self._needed = [at for at, key in enumerate(self._keys) if key in columns.sought and key not in OPTIONAL]
        self._first_choices = getattr(columns.inputs.get(self._keys[0]), "choices", ())
        self.usual_decimal = None if self._separator == ";" else "."

    def _is_numbered(self) -> bool:
        """pandas and R put a row's number before its cells, with no name above it."""
        rows = [cells for _, cells in islice(self.records(), HEADER_WITHIN) if not cells[0].startswith("#")]
        is_wider = self._separator in " \t" and any("".join(cells[len(self._written) :]) for cells in rows)
        return is_wider and any(all(str(n) == cells[0] for n, cells in enumerate(rows, first)) for first in (0, 1))

    def records(self) -> Iterator[tuple[str, list[str]]]:
        reader = _split(islice(self._text(), self._above, None), delimiter=self._separator)
        for row in count(self._above + 1):
            line = self._above + reader.line_num + 1
            place = f"row {row}" if row == line else f"row {row} (line {line})"
            try:
                if (cells := next(reader, None)) is None:
                    return
            except csv.Error as error:
                raise InvalidInputError(f"{place}: a cell's quotes do not pair up, or it is huge: {error}") from None
            if "".join(cells).strip() and cells != self._written:  # files that were joined repeat their header
                yield place, cells

    def _is_comment(self, place: str, cells: list[str]) -> bool:
        """A choice may start with #, and so may a run's label and a spreadsheet's #N/A."""
        if not cells[0].startswith("#") or cells[0].strip() in self._first_choices:
            return False
        if cells[0][:2].rstrip() != "#":
            return not "".join(cells[1:]).strip()
        if self._needed[0] > 0 and len(cells) > self._needed[-1] and any(readings(cells[at]) for at in self._needed):
            cause = "starts with # as a comment does, but holds a run"
            raise InvalidInputError(f"{place}: {cause}. Take the # away if it is a run, or delete the row if it is not")
        return True

    @cached_property
    def _last_number(self) -> int:
        """The last column that is needed, or holds a number in any row."""
        last, rows = self._needed[-1], (cells for _, cells in self.records() if not cells[0].startswith("#"))
        return max((at for cells in rows for at, cell in enumerate(cells[last:], last) if readings(cell)), default=last)

    def _misfit(self, cells: list[str]) -> str:
        """Empty cells at the end may be added or left off, unless a cell lost or split would look the same."""
        if len(cells) < (width := len(self._header)):
            return f"it ends before column {brief(self._header[len(cells)])}" if len(cells) <= self._last_number else ""
        is_shifted = len(cells) > width > self._needed[-1] + 1 and cells[width - 1].isdecimal()
        if "".join(cells[width:]).strip() or (is_shifted and self._separator == "," and "." not in "".join(cells)):
            return f"a cell that holds {self._separator!r} needs quotes, and a column of row numbers needs a name"
        return ""

    def rows(self) -> Iterator[tuple[str, Row]]:
        for place, cells in self.records():
            if self._is_comment(place, cells):
                continue
            if cause := self._misfit(cells):
                raise InvalidInputError(f"{place}: has {len(cells)} cells, and the header {len(self._header)}: {cause}")
            yield place, dict(zip_longest(self._keys, cells, fillvalue=""))


def _flattened(entry: Pairs) -> Iterator[tuple[str, Any]]:
    for key, value in entry:
        if not isinstance(value, tuple):
            yield key, value
        elif key.lower() == "outputs":  # an export has null for one that is not finite
            yield from ((OUTPUT + name, math.nan if number is None else number) for name, number in value)
        else:
            yield from ((name if key.lower() == "params" else f"{key}.{name}", cell) for name, cell in value)


class Objects:
    """JSON objects, flat or nested once: one a line, spread over lines, or in a list."""

    noun, usual_decimal = "key", "."
    START = re.compile(r'(?:\s|(?:#|//).*)*+\[?\s*+\{\s*"')
    _BETWEEN = re.compile(r"(?:[\s,\[\]\ufeff]|(?:#|//).*)*+")

    def __init__(self, text: Text, columns: Columns) -> None:
        self._text, self._columns = text().read(), columns

    def records(self) -> Iterator[tuple[str, Pairs]]:
        text, decoder = self._text, json.JSONDecoder(object_pairs_hook=tuple)
        line, start, end, on_line = 1, 0, 0, 0
        while (next_start := self._BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            breaks, start = text.count("\n", start, next_start), next_start
            line, on_line = line + breaks, 1 if breaks else on_line + 1
            place = f"line {line}" if on_line == 1 else f"line {line}, object {on_line}"
            try:
                entry, end = decoder.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                cause = "is nested too deeply" if isinstance(error, RecursionError) else f"is not valid JSON: {error}"
                raise InvalidInputError(f"{place}: {cause}") from None
            if not isinstance(entry, tuple):
                raise InvalidInputError(f"{place}: must be an object, not {brief(entry)}")
            yield place, entry

    def rows(self) -> Iterator[tuple[str, Row]]:
        header, keys = list[str](), list[str]()
        for place, entry in self.records():
            pairs = list(_flattened(entry))
            if header != (header := [name for name, _ in pairs]):
                keys = self._columns.distinct_keys(place, header)
            yield place, {key: cell for key, (_, cell) in zip(keys, pairs, strict=True)}
